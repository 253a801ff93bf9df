// What to type when the page alone cannot move a task on.

import { el, setText, sync } from "./dom.js";
import { state } from "./state.js";

// Whether a task needs a run, and none that is live would take it.
export const stranded = (task) =>
  task.traits.needs_run && !state.runs.some(({ plan }) => plan === null || plan === task.plan);

// Each piece of advice has some `text`, and the `command` that it leads to.
export function drawAdvice(box, advice) {
  const items = advice.filter(Boolean).map((each) => ({ key: each.command, ...each }));
  const make = ({ command }) => el("div", "advice", el("span"), commandLine(command));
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
