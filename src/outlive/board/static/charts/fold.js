// Choosing what of the graph to draw. What cannot be read is folded into groups.
//
// The result is columns of units. A unit is one task, or a group such as a sweep's items.

import { PHASES, filtering, state, taskAt } from "../state.js";

const SMALL = 150; // a graph of up to this many tasks is folded only where a layer is very wide
const WIDE = 24;
const FEW_LAYERS = 8; // a larger graph with more than these has whole layers folded,
const MOST_LAYERS = 16; // all but about this many
const URGENCY = Object.fromEntries(PHASES.map((phase, n) => [phase, n]));
const [NEIGHBOUR, MATCH, OTHER] = [10, 20, 30];

export function fold(rows) {
  const { layers, tasks } = state;
  const small = tasks.filter((task) => !task.sweep).length <= SMALL;
  const rank = ranking();
  const most = small ? WIDE : rows;
  const open = small || layers.length <= FEW_LAYERS ? null : openLayers(rank, most);
  // A few samples say what a wide layer holds. Samples from many layers would be a wall.
  const wide = layers.filter((layer, n) => layer.length > most && (!open || open.has(n)));
  const samples = Math.floor(most / wide.length);
  const columns = [];
  for (let first = 0; first < layers.length; ) {
    let last = first;
    if (open && !open.has(first)) while (last + 1 < layers.length && !open.has(last + 1)) last++;
    if (last > first) columns.push([group(layers.slice(first, last + 1).flat(), first, last)]);
    else columns.push(foldLayer(first, most, samples, rank));
    first = last + 1;
  }
  columns.forEach((units, n) => units.forEach((unit) => (unit.column = n)));
  return { columns, edges: edgesOf(columns, small) };
}

// Lower comes first: the selected task, its neighbours, what the filters match, then by urgency.
function ranking() {
  const selected = taskAt(state.selected);
  const near = new Set(selected ? [...selected.blockers, ...selected.dependents] : []);
  const filtered = filtering();
  return (task) => {
    if (task === selected) return 0;
    const urgency = Math.min(URGENCY[task.phase], task.onPath ? URGENCY.ready - 0.5 : Infinity);
    return (near.has(task) ? NEIGHBOUR : filtered && task.matches ? MATCH : OTHER) + urgency;
  };
}

// The layers of the tasks that matter most, with the narrow ones around them and at the ends.
function openLayers(rank, rows) {
  const { layers } = state;
  const best = layers.map((layer) => layer.reduce((low, task) => Math.min(low, rank(task)), 99));
  const narrow = (n) => layers[n]?.length <= rows;
  const live = (task) => URGENCY[task.phase] < URGENCY.blocked;
  // In a long chain every layer is on the path, so there that is no reason to show one.
  const matters = (n) =>
    best[n] < OTHER || (narrow(n) ? layers[n].some(live) : best[n] < OTHER + URGENCY.ready);
  const open = new Set([0, layers.length - 1].filter(narrow));
  for (const n of [...layers.keys()].filter(matters).sort((a, b) => best[a] - best[b])) {
    if (open.size >= MOST_LAYERS) break;
    for (const each of [n, ...[n - 1, n + 1, n + 2].filter(narrow)]) open.add(each);
  }
  return open;
}

function foldLayer(n, rows, samples, rank) {
  const apart = (task) => task.seq === state.selected || (state.search.trim() && task.matches);
  const bySweep = Map.groupBy(state.layers[n], (task) => (apart(task) ? null : task.sweep));
  const sweeps = [...bySweep].filter(([sweep]) => sweep).map(([sweep, items]) => {
    return Object.assign(group(items, n, n), { key: `sweep ${sweep.seq} ${n}`, sweep });
  });
  return [...foldTasks(bySweep.get(null) ?? [], n, rows, samples, rank), ...sweeps];
}

function foldTasks(layer, n, rows, samples, rank) {
  if (layer.length <= rows) return layer.map(single);
  // The path's task always shows, or the path would seem to break.
  const byRank = Map.groupBy(layer, (task) => (task.onPath ? 0 : rank(task)));
  const ranked = [...byRank.keys()].sort((a, b) => a - b).flatMap((key) => byRank.get(key));
  let count = 0;
  const notable = (task) => task.onPath || rank(task) < OTHER + URGENCY.ready;
  while (count < rows - 2 && (count < samples || notable(ranked[count]))) count++;
  const shown = ranked.slice(0, count).sort((a, b) => a.seq - b.seq);
  return [...shown.map(single), group(ranked.slice(count), n, n)];
}

function single(task) {
  return (task.unit = { key: task.seq, task });
}

function group(tasks, first, last) {
  const unit = { key: `group ${first}`, size: tasks.length, first, last, counts: {} };
  for (const task of tasks) {
    task.unit = unit;
    unit.counts[task.phase] = (unit.counts[task.phase] ?? 0) + 1;
    unit.matches ||= task.matches;
  }
  return unit;
}

// A large graph keeps the edges of the path and of the selected task, and of the others only those
// that reach the next column and say something: between two folded layers, any task has some
// edge to the rest.
function edgesOf(columns, small) {
  for (const unit of columns.flat()) unit.edges = new Map();
  const folded = columns.map((units) => units.some((unit) => unit.size));
  for (const task of state.tasks) {
    const to = task.unit;
    for (const blocker of task.blockers) {
      const from = blocker.unit;
      if (!blocker.inPlan || from === to) continue;
      const onPath = task.onPath && task.previous === blocker;
      const selected = task.seq === state.selected || blocker.seq === state.selected;
      const vague = !from.size !== !to.size && folded[from.column] && folded[to.column];
      if (!(small || onPath || selected || (to.column - from.column === 1 && !vague))) continue;
      let edge = to.edges.get(from);
      if (!edge) to.edges.set(from, (edge = { from, to }));
      edge.onPath ||= onPath;
      edge.selected ||= selected;
      edge.waiting ||= blocker.phase !== "done";
    }
  }
  return columns.flat().flatMap((unit) => [...unit.edges.values()]);
}
