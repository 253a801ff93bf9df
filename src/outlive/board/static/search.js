// Which tasks a search finds, and how well.

// A plan's name is in all of its keys, so a key is searched without it.
function textsOf(task) {
  const own = task.plan && task.name.startsWith(`${task.plan}/`);
  const key = own ? task.name.slice(task.plan.length + 1) : task.name;
  return [key, task.subject, task.note, task.name, task.id].map((text) => text.toLowerCase());
}

const LETTER = /[\p{L}\p{N}]/u;

function fit(text, word) {
  const at = text.indexOf(word);
  if (at < 0) return 0;
  if (text === word) return 5;
  const [starts, ends] = [at - 1, at + word.length].map((n) => !LETTER.test(text[n] ?? ""));
  return starts ? 3 + ends : 2;
}

// Gives each task a `score`: 0 if it lacks a word, and otherwise higher for a closer match.
export function score(tasks, search) {
  for (const task of tasks) task.score = 1;
  for (const word of search.toLowerCase().split(/\s+/).filter(Boolean)) {
    let fits = tasks.map((task) => {
      const [key, subject, note] = (task.texts ??= textsOf(task));
      return Math.max(fit(key, word), fit(subject, word), note.includes(word));
    });
    // Only a word that no task has of its own means a plan, a whole key or an id.
    if (word.includes("/") || !fits.some(Boolean)) {
      const named = ({ texts }) => Math.max(fit(texts[3], word), texts[4].startsWith(word));
      fits = fits.map((own, n) => Math.max(own, named(tasks[n])));
    }
    tasks.forEach((task, n) => (task.score = task.score && fits[n] && task.score + fits[n]));
  }
}
