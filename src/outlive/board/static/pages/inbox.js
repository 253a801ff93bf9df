// The inbox: all that waits for a person, in every plan, each with its reason and its way on.

import { drawActions, makeActions } from "../actions.js";
import { adviceOn, drawAdvice, stranded } from "../advice.js";
import { causeOf, reasonOf } from "../causes.js";
import { $, el, setText } from "../dom.js";
import { everyTask, state } from "../state.js";
import { drawDiff, makeDiff } from "../task/diff.js";
import { plural } from "../words.js";
import { drawGroups, fillTop, makeCard } from "./items.js";

// What needs only a word comes first.
const SECTIONS = {
  Questions: ({ traits }) => traits.hold_kind === "question" && traits.release !== "approve",
  Approvals: ({ traits }) => traits.release === "approve",
  Failures: ({ phase, traits }) => phase === "orphaned" || FAILURES.includes(traits.hold_kind),
  "On hold": () => true,
};
const FAILURES = ["failed", "manual"];

export function drawInbox() {
  const { needy } = state;
  drawAdvice($("#inbox-advice"), everyTask().filter(stranded).map(adviceOn));
  $("#inbox-empty").hidden = needy.length > 0;
  const titles = Object.keys(SECTIONS);
  const items = needy.map((task) => ({ key: task.id, task }));
  const groups = Map.groupBy(items, ({ task }) => titles.find((title) => SECTIONS[title](task)));
  const how = { most: 30, make: makeItem, fill: fillItem, redraw: drawInbox };
  drawGroups($("#inbox-items"), titles, groups, how);
}

function makeItem() {
  const output = Object.assign(el("pre"), { tabIndex: 0 });
  const text = [el("p", "reason"), el("p", "soft"), output, el("div")];
  return makeCard(...text, makeActions(), makeDiff(true));
}

function fillItem(item, { task }) {
  const [top, reason, aside, output, advice, actions, diff] = item.children;
  const { output: lines = [], landable } = causeOf(task);
  fillTop(top, task);
  setText(reason, reasonOf(task));
  const waiting = task.dependents.filter((each) => each.phase !== "done").length;
  const notes = [lines.length && task.note, waiting && `holds up ${plural(waiting, "task")}`];
  setText(aside, notes.filter(Boolean).join(" · "));
  output.hidden = lines.length < 2;
  setText(output, lines.join("\n"));
  drawAdvice(advice, [adviceOn(task)]);
  drawActions(actions, task);
  diff.hidden = !landable;
  drawDiff(diff, task);
}
