// The foot of the page: how a Reject, Land or Sync is going, and what is keeping a run waiting.

import { ask } from "./api.js";
import { $, el, setText, sync } from "./dom.js";
import { state } from "./state.js";

export function drawNotices() {
  const { decisions, queues, runs } = state;
  const waits = [
    ...[...queues].map(([plan, { paused }]) => [`The landing queue${of(plan)} is paused`, paused]),
    ...runs.map((run) => [`The run${of(run.plan)} is waiting`, run.waiting_for]),
  ];
  const items = [
    ...[...new Map(waits.filter(([, text]) => text))].map(([title, text]) => {
      return { key: title, phase: "requeued", title, text };
    }),
    ...Object.entries(decisions).map(([key, each]) => ({ key, number: Number(key), ...each })),
  ];
  sync($("#notices"), items, makeNotice, (notice, { phase, title, text, number }) => {
    const [, words, dismiss] = notice.children;
    notice.className = `notice ${phase}`;
    setText(words.firstChild, `${title}: `);
    setText(words.lastChild, text);
    dismiss.hidden = !number || phase === "running";
  });
}

const of = (plan) => (plan ? ` of ${plan}` : "");

function makeNotice({ number }) {
  const words = Object.assign(el("p", "", el("b"), el("span")), { tabIndex: 0 });
  const dismiss = Object.assign(el("button", "icon", "×"), { ariaLabel: "Dismiss" });
  // If this fails, the top of the page says why.
  dismiss.onclick = () => ask("steer", {}, { action: "dismiss", number }).catch(() => {});
  return el("div", "", el("i", "mark"), words, dismiss);
}
