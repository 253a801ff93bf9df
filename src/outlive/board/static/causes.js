// Why a task is held. The server reads a log for that, so it is asked only of the tasks in view.

import { ask } from "./api.js";
import { redraw, taskAt } from "./state.js";

const MOST_AT_ONCE = 200;
const wanted = new Set();
let asking = false;

const stampOf = (task) => `${task.epoch} ${task.event}`;

// `by` and `said` if a person held it, else the `output` that it ended with. Empty until known.
export function causeOf(task) {
  if (task.phase !== "held") return {};
  if (task.cause?.stamp === stampOf(task)) return task.cause;
  wanted.add(task.seq);
  queueMicrotask(fetchWanted);
  return {};
}

// The one line that says most.
export function reasonOf(task) {
  const { by, output } = causeOf(task);
  if (task.traits.release === "answer") return task.traits.question;
  return by ? `${by}: ${task.note}` : (output?.at(-1)?.trim() ?? task.note);
}

async function fetchWanted() {
  if (asking || !wanted.size) return;
  const tasks = [...wanted].slice(0, MOST_AT_ONCE).map(taskAt).filter(Boolean);
  const stamps = tasks.map(stampOf);
  wanted.clear();
  asking = true;
  const seqs = JSON.stringify(tasks.map((task) => task.seq));
  const found = await ask("causes", { seqs }).catch(() => null);
  asking = false;
  if (!found) return; // the top of the page says what is wrong
  tasks.forEach((task, n) => (task.cause = { ...found[task.seq], stamp: stamps[n] }));
  redraw();
}
