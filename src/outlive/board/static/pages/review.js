// The review: the branches that are left to merge, then what each task did, flags first.

import { drawActions, drawSyncButton, makeActions } from "../actions.js";
import { adviceOn, commandLine, drawAdvice, stranded } from "../advice.js";
import { remote } from "../api.js";
import { causeOf, reasonOf } from "../causes.js";
import { $, el, setText, sync } from "../dom.js";
import { state } from "../state.js";
import { drawDiff, makeDiff } from "../task/diff.js";
import { dollars, duration, number, plural } from "../words.js";
import { drawGroups, fillTop, makeCard } from "./items.js";

const RECHECK = 3000; // a person merges with git, and no event says so
const SMALL_DIFF = 200; // a flagged one of up to this many lines starts unfolded
const GROUPS = {
  flagged: "Flagged",
  needs_you: "Held",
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
  gone: "Gone",
};

const workOf = remote("review", drawReview);
const branchesOf = remote("branches", drawReview);
const known = { branches: undefined, moves: 0 }; // when a branch moves, tasks may have been merged

export function drawReview() {
  if (state.view !== "review") return;
  const stamp = [JSON.stringify(state.decisions), Math.floor(Date.now() / RECHECK)];
  const branches = branchesOf({}, stamp).value;
  if (known.branches && branches !== known.branches) known.moves++;
  known.branches = branches;
  const { value, error } = workOf({ plan: state.plan }, [state.version, known.moves]);
  setText($("#review-title"), state.plan ? `Review of ${state.plan}` : "Review");
  setText($("#review > .refusal"), error || "");
  const items = itemsOf(value ?? []);
  setText($("#review-totals"), value ? totalsOf(items) : "Reading…");
  const groups = Map.groupBy(items.filter((item) => !item.inSweep), titleOf);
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

function titleOf({ task, work: { group, flags } }) {
  if (task.traits.landing) return GROUPS.landing;
  return GROUPS[group === "needs_you" && flags.length ? "flagged" : group];
}

// A sweep has one card for all of its items that there is nothing to say of.
function itemsOf(works) {
  const tasks = new Map(state.tasks.map((task) => [task.id, task]));
  const items = works.filter(({ id }) => tasks.has(id)).map((work) => {
    const task = tasks.get(work.id);
    const quiet = !work.file_count && ["done", "unfinished"].includes(work.group);
    return { key: task.id, task, work, inSweep: quiet && task.sweep };
  });
  const bySweep = Map.groupBy(items.filter((item) => item.inSweep), (item) => item.inSweep);
  const sweeps = [...bySweep].map(([task, its]) => {
    const group = task.phase === "done" ? "done" : "unfinished";
    return { key: task.id, task, work: { group, cost: costOf(its), flags: [] }, isSweep: true };
  });
  return [...items, ...sweeps];
}

const costOf = (items) => items.reduce((sum, { work }) => sum + (work.cost ?? 0), 0);

function totalsOf(cards) {
  const items = cards.filter((item) => !item.isSweep);
  if (!items.length) return "No task has been started, so there is nothing to review.";
  const groups = Map.groupBy(items, titleOf);
  const titles = Object.values(GROUPS).filter((title) => groups.has(title));
  const counts = titles.map((each) => `${number(groups.get(each).length)} ${each.toLowerCase()}`);
  const started = new Set(items.map((item) => item.task));
  const waiting = state.tasks.filter((t) => !(started.has(t) || t.items || t.phase === "done"));
  if (waiting.length) counts.push(`${number(waiting.length)} not started`);
  const cost = costOf(items);
  const flagged = groups.has(GROUPS.flagged) && counts[1] ? `${counts.shift()}. Of the rest: ` : "";
  return `${flagged}${counts.join(", ")}.${cost ? ` ${dollars(cost)} spent.` : ""}`;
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
    work.commit && `commit ${work.commit.slice(0, 8)}`,
    work.commit && work.merged && !task.traits.rejected && "merged",
    causeOf(task).output?.length && task.note.split("\n")[0],
  ];
  setText(figures, facts.filter(Boolean).join(" · "));
  const found = work.flags.map((flag) => ({ key: JSON.stringify(flag), ...flag }));
  sync(flags, found, makeFlag, () => {});
  const why = reasonOf(task);
  setText(reason, work.flags.some(({ detail }) => why.startsWith(detail)) ? "" : why);
  setText(summary, work.summary ?? "");
  drawActions(actions, task, { landed: Boolean(work.commit) });
  diff.hidden = !work.file_count && !work.unlanded;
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
