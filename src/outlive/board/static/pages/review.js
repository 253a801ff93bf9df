// The review: the branches that are left to merge, then what each task did, flags first.

import { drawActions, drawSyncButton, makeActions } from "../actions.js";
import { adviceOn, commandLine, drawAdvice, stranded } from "../advice.js";
import { remote } from "../api.js";
import { reasonOf } from "../causes.js";
import { $, el, setText, sync } from "../dom.js";
import { state } from "../state.js";
import { drawDiff, makeDiff } from "../task/diff.js";
import { dollars, duration, number, plural } from "../words.js";
import { drawGroups, fillTop, makeCard } from "./items.js";

const RECHECK = 3000; // a person merges with git, and no event says so
const SMALL_DIFF = 200; // a flagged one of up to this many lines starts unfolded
const GROUPS = {
  needs_you: "Needs you",
  flagged: "Flagged",
  landing: "In the landing queue",
  done: "Done",
  rejected: "Rejected",
  skipped: "Skipped",
  unfinished: "Unfinished",
};
const FLAGS = {
  protected: "Protected",
  tests_changed: "Tests changed",
  no_change: "No change",
  denied: "Tool refused",
};

const workOf = remote("review", drawReview);
const branchesOf = remote("branches", drawReview);

export function drawReview() {
  if (state.view !== "review") return;
  const stamp = [JSON.stringify(state.decisions), Math.floor(Date.now() / RECHECK)];
  const branches = branchesOf({}, stamp).value;
  const { value, error } = workOf({ plan: state.plan }, [state.version, JSON.stringify(branches)]);
  setText($("#review-title"), state.plan ? `Review of ${state.plan}` : "Review");
  setText($("#review > .refusal"), error || "");
  const groups = Map.groupBy(itemsOf(value ?? []), ({ task, work }) => {
    return GROUPS[task.traits.landing ? "landing" : work.group];
  });
  setText($("#review-totals"), value ? totalsOf(value) : "Reading…");
  const how = { most: 100, make: makeItem, fill: fillItem, redraw: drawReview };
  drawGroups($("#review-items"), Object.values(GROUPS), groups, how);
  drawAdvice($("#review-advice"), state.tasks.filter(stranded).map(adviceOn));
  drawBranches(branches, value ?? []);
  drawUnfold();
}

function drawUnfold() {
  const [any, folded] = [".diff:not([hidden])", ".diff:not([hidden], [open])"].map(diffs);
  $("#unfold").hidden = any.length < 2;
  setText($("#unfold"), folded.length ? "Unfold all diffs" : "Fold all diffs");
  $("#unfold").onclick = () => {
    for (const diff of any) diff.open = folded.length > 0;
    drawUnfold();
  };
}

const diffs = (selector) => $("#review-items").querySelectorAll(selector);

// A sweep has one card for all of its items that there is nothing to say of.
function itemsOf(works) {
  const tasks = new Map(state.tasks.map((task) => [task.id, task]));
  const items = new Map();
  for (const work of works) {
    const task = tasks.get(work.id);
    if (!task) continue;
    if (!task.sweep || work.file_count || !["done", "unfinished"].includes(work.group)) {
      items.set(task.id, { key: task.id, task, work });
      continue;
    }
    const { id, phase } = task.sweep;
    const group = phase === "done" ? "done" : "unfinished";
    const cost = (items.get(id)?.work.cost ?? 0) + (work.cost ?? 0);
    items.set(id, { key: id, task: task.sweep, work: { group, cost, flags: [] } });
  }
  return [...items.values()].sort((a, b) => b.work.flags.length - a.work.flags.length);
}

function totalsOf(works) {
  if (!works.length) return "No task has been started, so there is nothing to review.";
  const groups = Map.groupBy(works, (work) => work.group);
  const counts = Object.keys(GROUPS).filter((key) => groups.has(key)).map((key) => {
    const { length } = groups.get(key);
    const words = key === "needs_you" && length > 1 ? "need you" : GROUPS[key].toLowerCase();
    return `${number(length)} ${words}`;
  });
  const started = new Set(works.map((work) => work.id));
  const waiting = state.tasks.filter((t) => !(started.has(t.id) || t.items || t.phase === "done"));
  if (waiting.length) counts.push(`${number(waiting.length)} not started`);
  const cost = works.reduce((sum, work) => sum + (work.cost ?? 0), 0);
  return `${counts.join(", ")}.${cost ? ` ${dollars(cost)} spent.` : ""}`;
}

function makeItem({ work }) {
  const diff = makeDiff(work.flags.length > 0 && work.added + work.removed <= SMALL_DIFF);
  const text = [el("p", "soft figures"), el("div"), el("p", "reason"), el("p", "summary")];
  return makeCard(...text, makeActions(), diff);
}

function fillItem(item, { task, work }) {
  const [top, figures, flags, reason, summary, actions, diff] = item.children;
  fillTop(top, task);
  const facts = [
    work.cost && dollars(work.cost),
    work.attempts && `${plural(work.attempts, "attempt")}, ${duration(work.seconds)}`,
    work.commit && `commit ${work.commit.slice(0, 8)}${work.merged ? ", merged" : ""}`,
    work.worktree && task.phase === "held" && `its work is in ${work.worktree}`,
  ];
  setText(figures, facts.filter(Boolean).join(" · "));
  const found = work.flags.map((flag) => ({ key: JSON.stringify(flag), ...flag }));
  sync(flags, found, makeFlag, () => {});
  const why = reasonOf(task);
  setText(reason, work.flags.some(({ detail }) => why.startsWith(detail)) ? "" : why);
  setText(summary, work.summary ?? "");
  drawActions(actions, task, { landed: Boolean(work.commit) });
  diff.hidden = !work.file_count && !work.worktree;
  drawDiff(diff, task, work);
}

function makeFlag({ name, detail, reason }) {
  const what = el("p", "", el("b", "", `${FLAGS[name] ?? name}: `), detail);
  return el("div", "flag", what, reason && el("p", "", `Its reason: ${reason}`));
}

function drawBranches(branches, works) {
  const shown = (branches ?? []).filter(({ plan }) => !state.plan || plan === state.plan);
  const merged = works.some((work) => work.commit && work.merged);
  $("#review-merged").hidden = !branches || shown.length > 0 || !merged;
  const items = shown.map((branch) => ({ key: branch.merge, branch }));
  const make = ({ key }) => {
    const merge = el("div", "merge", el("span", "", "To merge it:"), commandLine(key));
    return el("section", "item branch", el("h3"), el("p", "soft"), merge, makeActions());
  };
  sync($("#review-branches"), items, make, ({ children: [title, aside, , actions] }, item) => {
    const { branch, plan, commits, behind, conflicts } = item.branch;
    const base = item.branch.base ?? "HEAD";
    setText(title, `${branch} has ${plural(commits, "commit")} to merge into ${base}`);
    const moved = `${base} has ${plural(behind, "commit")} that it lacks`;
    const clash = conflicts ? ", and the two conflict. Sync first" : "";
    setText(aside, behind ? `${moved}${clash}.` : "");
    drawSyncButton(actions, { plan: plan ?? "", label: branch, base, urgent: conflicts });
  });
}
