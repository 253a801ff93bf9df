// One task as a line, in the list or among another task's blockers.

import { reasonOf } from "./causes.js";
import { drawBar, el, setText } from "./dom.js";
import { choose, now, state } from "./state.js";
import { timing } from "./words.js";

const MOST_NOTE = 300;

export const makeRow = () => el("button", "", el("i", "mark"), el("span"), el("time"), el("small"));

// A sweep is blocked by its own items, so it is shown as what they are doing.
export function shownPhase({ phase, items }) {
  if (!items || phase !== "blocked") return phase;
  return ["running", "requeued", "ready"].find((each) => items[each]) ?? phase;
}

export const classOf = (task) => `${shownPhase(task)}${task.traits.rejected ? " rejected" : ""}`;

export function fillRow(row, task) {
  const [, label, time, note] = row.children;
  row.className = `row ${classOf(task)}`;
  row.task = task;
  row.ariaCurrent = task.seq === state.selected;
  row.title = `${task.label}\n${task.name}: ${task.phase}`;
  row.onclick = () => choose({ selected: task.seq });
  setText(label, task.label);
  setText(time, timing(task, now()));
  setText(note, reasonOf(task).slice(0, MOST_NOTE));
  if (task.items) drawBar(row.children[4] ?? row.appendChild(el("i", "bar")), task.items);
}
