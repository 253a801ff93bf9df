// What the page knows and what the reader has chosen. Views read this, and call `choose`.

import { score } from "./search.js";

// Most urgent first.
export const PHASES = ["held", "orphaned", "running", "requeued", "ready", "blocked", "done"];
const MOST_SPANS = 5000;

const all = new Map(); // every task, by seq
let reshaped = true;
let skew = 0;

export const state = {
  version: null,
  plans: [],
  tasks: [], // those of the chosen plan, oldest first
  layers: [], // the same, each a layer after its last blocker
  path: [], // the longest chain of unfinished tasks
  counts: {},
  needy: [], // the held and orphaned tasks of every plan
  spans: new Map(),
  runs: [], // those that are live
  queues: new Map(), // the landing queues that have tasks in them, by plan
  full: new Map(), // the limits that allow no more
  decisions: {}, // each Reject, Land and Sync that is under way, or whose end is unread
  // Chosen by the reader:
  view: "tasks",
  selected: null, // a seq
  plan: "",
  search: "",
  phases: new Set(),
  group: null, // a folded part of the graph: its first and last layer
};

export const CLEARED = { search: "", phases: new Set(), group: null, plan: "" };

export const now = () => Date.now() / 1000 + skew;
export const taskAt = (seq) => all.get(seq);
export const everyTask = () => [...all.values()];
export const taskNamed = (name) => everyTask().find((task) => task.name === name);
export const filtering = () => Boolean(state.search.trim() || state.phases.size || state.group);
export const changes = new EventTarget();

export function choose(choices) {
  reshaped ||= (choices.plan ?? state.plan) !== state.plan;
  Object.assign(state, choices);
  derive();
  announce(choices);
}

const announce = (detail) => changes.dispatchEvent(new CustomEvent("change", { detail }));

// For a view that has learnt something of its own.
export const redraw = () => announce({ version: state.version });

// `show` takes the place of the usual drawing, when the reader's place is yet to be found.
export function take(update, show = () => choose({ version: update.version })) {
  skew = update.now - Date.now() / 1000;
  if (update.version === state.version && !update.whole) return;
  const chosen = taskAt(state.selected)?.id;
  if (update.whole) {
    all.clear();
    state.spans.clear();
    reshaped = true;
  }
  for (const seq of update.removed) reshaped = all.delete(seq) || reshaped;
  for (const row of update.tasks) takeTask(row);
  if (taskAt(state.selected)?.id !== chosen) state.selected = null; // a seq can be used again
  for (const span of update.spans) state.spans.set(`${span.task}.${span.epoch}`, span);
  for (const [key, span] of state.spans) {
    if (state.spans.size <= MOST_SPANS) break;
    if (span.ended) state.spans.delete(key);
  }
  const { version, decisions, traffic } = update;
  const [queues, full] = [traffic.queues, traffic.full].map((by) => new Map(Object.entries(by)));
  Object.assign(state, { version, decisions, runs: traffic.runs, queues, full });
  show();
}

function takeTask(row) {
  const [seq, id, name, subject, plan, blockedBy, phase, note, moment, epoch, event, traits] = row;
  const old = all.get(seq);
  const task = old ?? { seq, blockers: [], dependents: [], layer: 0, chain: 0, onPath: false };
  if (!old) all.set(seq, task);
  // A plan's task with no subject of its own is known by its key, less the plan's name.
  const own = plan && subject.startsWith(`${plan}/`) ? subject.slice(plan.length + 1) : subject;
  reshaped ||= old?.traits.sweep !== traits.sweep || traits.finished_chore;
  reshaped ||= old?.subject !== own || old.plan !== plan || `${old.blockedBy}` !== `${blockedBy}`;
  Object.assign(task, { id, name, subject: own, plan, blockedBy, phase, note, moment, epoch });
  Object.assign(task, { event, traits, texts: null });
}

function derive() {
  if (reshaped) {
    findLayers();
    findLabels();
  }
  reshaped = false;
  findPath();
  score(state.tasks, state.search);
  const { phases, group } = state;
  state.counts = Object.fromEntries(PHASES.map((phase) => [phase, 0]));
  for (const task of state.tasks) {
    state.counts[task.phase]++;
    task.matches =
      (!phases.size || phases.has(task.phase)) &&
      (!group || (task.layer >= group.first && task.layer <= group.last)) &&
      task.score > 0;
  }
  countItems();
  state.needy = everyTask().filter(({ phase }) => phase === "held" || phase === "orphaned");
  state.needy.sort((a, b) => a.seq - b.seq);
}

// Gives a sweep the `items` that it waits for, in each phase, and gives each item its `sweep`.
function countItems() {
  for (const task of state.tasks) {
    if (!task.traits.sweep || task.traits.item) continue;
    task.items = {};
    for (const item of task.blockers) {
      if (!item.traits.item || item.traits.sweep !== task.traits.sweep) continue;
      task.items[item.phase] = (task.items[item.phase] ?? 0) + 1;
      item.sweep = task;
    }
  }
}

// A task is called by its subject, and by its plan too if another plan has that subject.
function findLabels() {
  for (const [subject, tasks] of Map.groupBy(all.values(), (task) => task.subject)) {
    const shared = tasks.some((task) => task.plan !== tasks[0].plan);
    for (const task of tasks) {
      task.label = shared && task.plan ? `${task.plan}: ${subject}` : subject;
    }
  }
}

function findLayers() {
  const tasks = [...all.values()].sort((a, b) => a.seq - b.seq);
  state.plans = [...new Set(tasks.map((task) => task.plan))].filter(Boolean);
  if (!state.plans.includes(state.plan)) state.plan = "";
  for (const task of tasks) {
    task.inPlan = (!state.plan || task.plan === state.plan) && !task.traits.finished_chore;
    task.dependents = [];
    task.sweep = task.items = null;
    task.layer = task.waiting = 0;
  }
  for (const task of tasks) {
    task.blockers = task.blockedBy.map(taskAt).filter(Boolean);
    for (const blocker of task.blockers) {
      blocker.dependents.push(task);
      if (blocker.inPlan) task.waiting++;
    }
  }
  state.tasks = tasks.filter((task) => task.inPlan);
  state.layers = [];
  for (let layer = state.tasks.filter((task) => !task.waiting); layer.length; ) {
    state.layers.push(layer);
    const next = [];
    for (const task of layer) {
      for (const dependent of task.dependents) {
        if (!dependent.inPlan || --dependent.waiting) continue;
        dependent.layer = state.layers.length;
        next.push(dependent);
      }
    }
    layer = next.sort((a, b) => a.seq - b.seq);
  }
}

// Length is counted in tasks: how long one will take is not known.
function findPath() {
  let end = null;
  for (const layer of state.layers) {
    for (const task of layer) {
      task.previous = null;
      task.chain = 0;
      if (task.phase === "done") continue;
      for (const blocker of task.blockers) {
        if (blocker.inPlan && blocker.chain > (task.previous?.chain ?? 0)) task.previous = blocker;
      }
      task.chain = 1 + (task.previous?.chain ?? 0);
      if (task.chain > (end?.chain ?? 1)) end = task;
    }
  }
  for (const task of state.path) task.onPath = false;
  state.path = [];
  for (let task = end; task; task = task.previous) {
    task.onPath = true;
    state.path.push(task);
  }
  state.path.reverse();
}
