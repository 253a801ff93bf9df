// The inbox: all that waits for a person, in every plan, each with its reason and its way on.

import { drawActions, makeActions } from "../actions.js";
import { adviceOn, drawAdvice, stranded } from "../advice.js";
import { causeOf, reasonOf } from "../causes.js";
import { $, el, moreButton, setText, sync } from "../dom.js";
import { choose, everyTask, state } from "../state.js";
import { number, plural } from "../words.js";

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
  const groups = Map.groupBy(needy, (task) => titles.find((title) => SECTIONS[title](task)));
  const sections = titles.filter((key) => groups.has(key)).map((key) => ({ key }));
  sync($("#inbox-items"), sections, makeSection, ({ children: [title, list, more] }, { key }) => {
    setText(title.lastChild, number(groups.get(key).length));
    const items = more.first(groups.get(key), drawInbox).map((task) => ({ key: task.id, task }));
    sync(list, items, makeItem, fillItem);
  });
}

function makeSection({ key }) {
  const more = moreButton(el("button", "more"), 30);
  return el("section", "", el("h3", "", key, el("span")), el("div"), more);
}

function makeItem() {
  const title = el("h4", "", el("button", "link"));
  const top = el("header", "", el("i", "mark"), title, el("code"));
  const output = Object.assign(el("pre"), { tabIndex: 0 });
  const parts = [top, el("p", "reason"), el("p", "soft"), output, el("div"), makeActions()];
  return Object.assign(el("article", "item", ...parts), { tabIndex: -1 });
}

function fillItem(item, { task }) {
  const [top, reason, aside, output, advice, actions] = item.children;
  const { output: lines = [] } = causeOf(task);
  top.className = task.phase;
  setText(top.querySelector("button"), task.label);
  top.querySelector("button").onclick = () => choose({ selected: task.seq });
  setText(top.lastChild, task.name);
  setText(reason, reasonOf(task));
  const waiting = task.dependents.filter((each) => each.phase !== "done").length;
  const notes = [lines.length && task.note, waiting && `holds up ${plural(waiting, "task")}`];
  setText(aside, notes.filter(Boolean).join(" · "));
  output.hidden = lines.length < 2;
  setText(output, lines.join("\n"));
  drawAdvice(advice, [adviceOn(task)]);
  drawActions(actions, task);
}
