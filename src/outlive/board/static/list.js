// The list of tasks, with those that need a person first.

import { $, el, setText, sync } from "./dom.js";
import { fillRow, makeRow, shownPhase } from "./row.js";
import { CLEARED, choose, filtering, state } from "./state.js";
import { number } from "./words.js";

const list = $("#list");
const PAGE = 30;
const SECTIONS = {
  "Needs you": ["held", "orphaned"],
  Running: ["running"],
  "Landing queue": ["landing"],
  Requeued: ["requeued"],
  Ready: ["ready"],
  Blocked: ["blocked"],
  Done: ["done"],
};
const limits = {};

let sections = [];

function sectionsOf(tasks) {
  // A sweep's row stands for its items, but for those that need a person or are looked for.
  const apart = (task) => !task.sweep || task.phase === "held" || task.seq === state.selected;
  const rows = filtering() ? tasks : tasks.filter(apart);
  const byPhase = Map.groupBy(rows, (task) => (task.traits.landing ? "landing" : shownPhase(task)));
  byPhase.get("done")?.reverse();
  const found = Object.entries(SECTIONS).map(([title, phases]) => {
    return { title, tasks: phases.flatMap((phase) => byPhase.get(phase) ?? []) };
  });
  if (!state.search.trim()) return found;
  const ranked = found.flatMap((section) => section.tasks).sort((a, b) => b.score - a.score);
  return [{ title: "Matches", tasks: ranked }];
}

export function drawList({ reveal = false } = {}) {
  const matches = state.tasks.filter((task) => task.matches);
  const items = [filtering() && filterNote(matches.length), elsewhereNote()].filter(Boolean);
  sections = sectionsOf(matches).filter(({ tasks }) => tasks.length);
  for (const { title, tasks } of sections) {
    // Of a long section, the first rows show, and those around the selected task.
    const limit = limits[title] ?? PAGE;
    const at = tasks.findIndex((task) => task.seq === state.selected);
    const from = Math.max(limit, at - PAGE / 2);
    const to = at < limit ? limit : at + PAGE / 2;
    const rows = (some) => some.map((task) => ({ key: task.seq, task }));
    const more = (key, count, upTo) => {
      const act = () => {
        limits[title] = upTo;
        drawList();
      };
      return count > 0 ? [{ key: `${key} ${title}`, text: `${number(count)} more…`, act }] : [];
    };
    items.push(
      { key: title, title, count: tasks.length },
      ...rows(tasks.slice(0, limit)),
      ...more("between", from - limit, limit + 5 * PAGE),
      ...rows(tasks.slice(from, to)),
      ...more("after", tasks.length - to, to + 5 * PAGE),
    );
  }
  const rows = items.filter((item) => item.task);
  const tabStop = rows.find((item) => item.key === state.selected) ?? rows[0];
  sync(list, items, make, (element, item) => {
    if (item.task) {
      fillRow(element, item.task);
      element.tabIndex = item === tabStop ? 0 : -1;
    } else if (item.title) setText(element.lastChild, number(item.count));
    else {
      setText(element, item.text);
      element.onclick = item.act;
    }
  });
  if (reveal && state.selected === null) list.scrollTop = filtering() ? 0 : list.scrollTop;
  else if (reveal) listRow(state.selected)?.scrollIntoView({ block: "nearest" });
}

function filterNote(count) {
  const { group, tasks } = state;
  const [first, last] = group ? [number(group.first + 1), number(group.last + 1)] : [];
  const layers = first === last ? `layer ${first}` : `layers ${first}–${last}`;
  const where = group ? ` in ${layers}` : "";
  const text = `${number(count)} of ${number(tasks.length)}${where}. Show all`;
  return { key: "filter", text, act: () => choose({ ...CLEARED, plan: state.plan }) };
}

function elsewhereNote() {
  const count = state.needy.filter((task) => !task.inPlan).length;
  const text = `${number(count)} in other plans ${count === 1 ? "needs" : "need"} you`;
  return count && { key: "elsewhere", text, act: () => choose({ view: "inbox" }) };
}

function make({ task, title }) {
  if (task) return makeRow();
  return title ? el("h2", "", title, el("span")) : el("button", "more");
}

export function tickList() {
  for (const row of list.querySelectorAll(".row:is(.running, .requeued), .row:has(.bar)")) {
    fillRow(row, row.task);
  }
}

export const listRow = (seq) => [...list.children].find((row) => row.key === seq);
export const firstListed = () => sections[0]?.tasks[0];

// The task after (1) or before (-1) the selected one, whether or not it has a row yet.
export function listedBeside(step) {
  const tasks = sections.flatMap((section) => section.tasks);
  const at = tasks.findIndex((task) => task.seq === state.selected);
  return at < 0 ? tasks[0] : tasks[at + step];
}
