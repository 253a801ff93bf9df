// Asking the server.

const token = new URLSearchParams(location.search).get("token");

// An error from here has a `status` if the server answered.
export async function ask(path, query = {}, body = undefined) {
  const url = `/api/${path}?${new URLSearchParams({ ...query, token })}`;
  const reply = await fetch(url, body && { method: "POST", body: JSON.stringify(body) });
  if (reply.ok) return reply.json();
  const isJson = reply.headers.get("content-type") === "application/json";
  const message = isJson ? (await reply.json()).error.message : await reply.text();
  throw Object.assign(new Error(message), { status: reply.status });
}

// For a view that shows something which it must ask for. It gives `{ value, error }` at once, as
// last heard for that query, and asks again when the query or the `stamp` has changed. A `value`
// stays the same object until it differs.
export function remote(path, onArrival) {
  let known = {};
  let asking = false;
  return (query, stamp) => {
    const key = JSON.stringify(query);
    if (known.key !== key) known = { key, restsUntil: 0 };
    const started = performance.now();
    if (asking || known.stamp === `${stamp}` || started < known.restsUntil) return known;
    const mine = Object.assign(known, { stamp: `${stamp}` });
    const before = { ...mine };
    asking = true;
    const heard = (value) => {
      if (JSON.stringify(value) !== JSON.stringify(mine.value)) mine.value = value;
      mine.error = undefined;
    };
    const failed = (error) => {
      mine.error = error.status && error.message; // or else the top of the page says what is wrong
      setTimeout(() => (mine.stamp = null), 1000);
    };
    ask(path, query).then(heard, failed).then(() => {
      asking = false;
      // However costly the answer, and however busy the graph, leave the server time for others.
      mine.restsUntil = performance.now() + 2 * (performance.now() - started);
      if (known !== mine || mine.value !== before.value || mine.error !== before.error) onArrival();
    });
    return known;
  };
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
