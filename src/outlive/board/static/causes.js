// Why a task is held. The server reads a log for that, so it is asked only of the tasks in view.

import { ask } from "./api.js";
import { redraw, taskAt } from "./state.js";
import { waitOf } from "./waits.js";

const MOST_AT_ONCE = 200;
const wanted = new Set();
let asking = false;

const stampOf = (task) => `${task.epoch} ${task.event}`;

// `by` and `said` if a person held or rejected it, else the `output` that it ended with, or that it
// is `landable`. Empty until known.
export function causeOf(task) {
  if (task.phase !== "held" && !task.traits.rejected) return {};
  if (task.cause?.stamp === stampOf(task)) return task.cause;
  wanted.add(task.seq);
  queueMicrotask(fetchWanted);
  return {};
}

// The one line that says most.
export function reasonOf(task) {
  const { by, said, output } = causeOf(task);
  if (task.traits.release === "answer") return task.traits.question;
  if (by && task.traits.rejected) return `rejected by ${by}${said ? `: ${said}` : ""}`;
  if (by) return `${by}: ${task.note}`;
  return output?.at(-1)?.trim() ?? (waitOf(task) || noteOf(task));
}

// The commands that a hold offers for its work are buttons here.
export const noteOf = (task) => task.note.replace(/^(.*) To accept it: `outlive land .*/, "$1");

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
