// What to type when the page alone cannot move a task on.

import { remote } from "./api.js";
import { el, setText, sync } from "./dom.js";
import { redraw, state } from "./state.js";

const RECHECK = 2000;
const changedFiles = remote("changed-files", redraw);

const runsFor = (task) => state.runs.filter(({ plan }) => plan === null || plan === task.plan);

// Whether a task is due, and needs a run, and no run that is awake would take it.
export const stranded = (task) =>
  ["ready", "requeued"].includes(task.phase) &&
  task.traits.needs_run &&
  runsFor(task).every((run) => run.suspended);

// The file of an unfinished task's plan, if it is no longer what was loaded.
export function changedFileOf(task) {
  if (!task.plan || !["held", "ready", "requeued"].includes(task.phase)) return undefined;
  const { value = [] } = changedFiles({}, Math.floor(Date.now() / RECHECK));
  return value.find(({ plan }) => plan === task.plan);
}

// Each piece of advice has some `text`, and the `command` that it leads to.
export function adviceOn(task) {
  const [run] = runsFor(task);
  const file = changedFileOf(task);
  if (file) {
    const text = `${file.path} has changed since it was loaded. To use it as it is now:`;
    return { text, command: `outlive ${run ? "load" : "run"} ${file.to_type}` };
  }
  if (task.phase === "orphaned") {
    return { text: "To take it over:", command: `outlive resume ${task.id.slice(0, 8)}` };
  }
  if (!stranded(task)) return undefined;
  if (run) return { text: "The run is suspended. To wake it:", command: `kill -CONT ${run.pid}` };
  return { text: "No run is live, so nothing starts. To start one:", command: "outlive run" };
}

export function drawAdvice(box, advice) {
  const byCommand = new Map(advice.filter(Boolean).map((each) => [each.command, each.text]));
  const items = [...byCommand].map(([key, text]) => ({ key, text }));
  const make = ({ key }) => el("div", "advice", el("span"), commandLine(key));
  sync(box, items, make, (line, { text }) => setText(line.firstChild, text));
}

export function commandLine(command) {
  const copy = el("button", "", "Copy");
  const line = el("span", "command", el("code", "", command), copy);
  copy.onclick = async () => {
    getSelection().selectAllChildren(line.firstChild);
    const copied = await navigator.clipboard.writeText(command).then(() => true, () => false);
    setText(copy, copied ? "Copied" : "Selected");
    setTimeout(setText, 2000, copy, "Copy");
  };
  return line;
}
