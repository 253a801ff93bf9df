// The graph: cards in layers from left to right, with their edges.

import { $, curve, drawBar, drawLines, el, place, setText, sync } from "../dom.js";
import { firstListed } from "../list.js";
import { fold } from "./fold.js";
import { layOut } from "./layout.js";
import { PHASES, choose, filtering, state, taskAt } from "../state.js";
import { number, plural } from "../words.js";

const view = $("#graph");
const sheet = view.firstElementChild;
const [svg, cards] = sheet.children;
const ruler = document.createElement("canvas").getContext("2d");

const MARGIN = 18;
const GAP = 26; // between columns, at least
const TRIM = 35; // what a card needs beside its text
const [GROUP_WIDTH, NARROW, SCROLLING, WIDE] = [112, 128, 160, 240]; // widths of cards
const SMALLEST = 0.85;
const [ONE_LINE, TWO_LINES, GROUP] = [26, 38, 48];

let columns = [];
let following = true; // the view stays on the work in hand until the reader moves it

export function drawGraph({ reveal = false } = {}) {
  const rows = Math.max(5, Math.floor((view.clientHeight - 2 * MARGIN) / (TWO_LINES + 8)));
  const folded = fold(Math.min(rows, 14));
  columns = folded.columns;
  const units = columns.flat();
  const { lefts, scale } = measure();
  const height = layOut(columns, folded.edges, view.clientHeight - 4 * MARGIN) + 2 * MARGIN;
  sheet.style.cssText = `width:${lefts.at(-1).right + MARGIN}px;height:${height}px;zoom:${scale}`;

  const selected = units.find((unit) => unit.key === state.selected);
  const near = neighbours(taskAt(state.selected));
  const first = (...phases) => units.find(({ task }) => phases.includes(task?.phase));
  const active = first("running") ?? first("held", "orphaned", "requeued") ?? first("ready");
  const tabStop = selected ?? active ?? units[0];
  sync(cards, units, makeCard, (card, unit) => {
    const { left, right } = lefts[unit.column];
    place(card, left, MARGIN + unit.y - unit.height / 2, right - left, unit.height);
    card.tabIndex = unit === tabStop ? 0 : -1;
    (unit.task ? fillCard : fillGroup)(card, unit);
    const matches = unit.task?.matches ?? unit.matches;
    card.classList.toggle("dim", !matches && unit !== selected && !near.has(unit));
    unit.card = card;
  });
  drawEdges(folded.edges, lefts);

  const hidden = units.reduce((sum, unit) => sum + (unit.size ?? 0), 0);
  const shape = `${plural(state.tasks.length, "task")} in ${plural(state.layers.length, "layer")}`;
  setText($("#folded"), hidden ? `${shape}, ${number(hidden)} folded` : shape);
  $("#path").hidden = !state.path.length;
  setText($("#path span"), `longest remaining path: ${plural(state.path.length, "task")}`);
  const wanted = taskAt(state.selected) ?? (filtering() && firstListed());
  if (reveal && wanted?.inPlan) bringIntoView([wanted.unit, ...neighbours(wanted)]);
  else if (following && !wanted && active) keepUpWith(active.card);
}

function neighbours(task) {
  const tasks = task?.inPlan ? [...task.blockers, ...task.dependents] : [];
  return new Set(tasks.filter((each) => each.inPlan).map((each) => each.unit));
}

// Each column is as wide as its text. To fit them all, text wraps, and then everything shrinks a
// little. If that is not enough either, the graph scrolls at its full size.
function measure() {
  ruler.font = `12px ${getComputedStyle(view).fontFamily}`;
  const widthOf = (text) => Math.ceil(ruler.measureText(text).width) + TRIM;
  const limits = columns.map((units) => {
    for (const unit of units) unit.wants = unit.task ? widthOf(unit.task.label) : GROUP_WIDTH;
    const wrapped = ({ task }) =>
      task ? Math.min(NARROW, inTwo(task.label, widthOf)) : GROUP_WIDTH;
    return [Math.max(...units.map(wrapped)), Math.max(...units.map((unit) => unit.wants))];
  });
  const widths = (most) => limits.map(([least, full]) => Math.max(least, Math.min(full, most)));
  const total = (most) => widths(most).reduce((sum, width) => sum + width + GAP, 2 * MARGIN - GAP);
  const room = view.clientWidth - 1;
  let most = WIDE;
  while (most > 0 && total(most) > room) most -= 5;
  let scale = Math.min(1, room / total(most));
  if (scale < SMALLEST) [most, scale] = [SCROLLING, 1];
  const spare = Math.max(0, room - total(most)) / columns.length;
  const gap = GAP + Math.floor(Math.min(spare, 48));
  let right = MARGIN - gap;
  const lefts = widths(most).map((width, n) => {
    for (const unit of columns[n]) {
      unit.height = unit.size ? GROUP : unit.wants > width ? TWO_LINES : ONE_LINE;
    }
    const left = right + gap;
    right = left + width;
    return { left, right };
  });
  return { lefts, scale };
}

// The width of a text that is broken at the space nearest to its middle.
function inTwo(text, widthOf) {
  const half = text.length / 2;
  const cuts = [text.lastIndexOf(" ", half), text.indexOf(" ", half)].filter((cut) => cut > 0);
  const broken = (cut) => Math.max(widthOf(text.slice(0, cut)), widthOf(text.slice(cut + 1)));
  return Math.min(widthOf(text), ...cuts.map(broken));
}

function makeCard({ task }) {
  if (task) return el("button", "", el("i", "mark"), el("span"));
  return el("button", "", el("b"), el("span"), el("div", "bar"));
}

function fillCard(card, { task }) {
  card.className = `card ${task.phase}`;
  card.classList.toggle("rejected", Boolean(task.traits.rejected));
  card.classList.toggle("on-path", task.onPath);
  card.ariaCurrent = task.seq === state.selected;
  card.ariaLabel = `${task.label}, ${task.phase}`;
  card.title = `${task.label}\n${task.name}: ${task.phase}${task.note ? `, ${task.note}` : ""}`;
  card.onclick = () => choose({ selected: task.seq });
  setText(card.lastChild, task.label);
}

function fillGroup(card, { size, first, last, counts, sweep }) {
  const [title, more, bar] = card.children;
  const phases = PHASES.filter((phase) => counts[phase]);
  const shares = phases.map((phase) => `${number(counts[phase])} ${phase}`);
  card.className = "group";
  card.title = `${shares.join(", ")}\nClick to list them`;
  card.onclick = () => choose(sweep ? { selected: sweep.seq } : { group: { first, last } });
  const whole = last > first || size === state.layers[first].length;
  const tasks = whole ? plural(size, "task") : `${number(size)} more`;
  setText(title, sweep ? plural(size, "item") : tasks);
  const summary = phases.length > 1 ? shares[0] : `all ${phases[0]}`;
  setText(more, last > first ? `in ${plural(last - first + 1, "layer")}` : summary);
  drawBar(bar, counts);
}

function drawEdges(edges, lefts) {
  const lines = { met: [], waiting: [], selected: [], path: [] };
  for (const edge of edges) {
    const kind = edge.selected ? "selected" : edge.waiting ? "waiting" : "met";
    const line = lines[edge.onPath ? "path" : kind];
    let from = edge.from;
    for (const to of [...edge.via, edge.to]) {
      const { left, right } = lefts[to.column];
      line.push(curve(lefts[from.column].right, MARGIN + from.y, left, MARGIN + to.y));
      if (to !== edge.to) line.push(`H${right}`);
      from = to;
    }
  }
  drawLines(svg, lines);
}

// Scroll as little as shows the first unit, and as many of the others as fit beside it.
function bringIntoView(units) {
  const outer = view.getBoundingClientRect();
  const boxes = units.map((unit) => unit.card.getBoundingClientRect());
  const shift = (start, end, room) => {
    let [low, high] = [boxes[0][start] - 6, boxes[0][end] + 6];
    for (const box of boxes) {
      const wider = [Math.min(low, box[start] - 6), Math.max(high, box[end] + 6)];
      if (wider[1] - wider[0] <= room) [low, high] = wider;
    }
    return Math.min(low - outer[start], Math.max(0, high - outer[start] - room));
  };
  view.scrollLeft += shift("left", "right", view.clientWidth);
  view.scrollTop += shift("top", "bottom", view.clientHeight);
}

function keepUpWith(card) {
  const [inner, outer] = [card.getBoundingClientRect(), view.getBoundingClientRect()];
  if (inner.left < outer.left || inner.right > outer.right - outer.width / 3) {
    view.scrollLeft += inner.left - outer.left - outer.width / 4;
  }
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    view.scrollTop += inner.top - outer.top - outer.height / 2;
  }
}

export const graphCard = (seq) => [...cards.children].find((card) => card.key === seq);

// The card above (-1) or below (1) the one that has the focus.
export function cardBeside(step) {
  const unit = columns.flat().find(({ card }) => card === document.activeElement);
  const column = unit && columns[unit.column].toSorted((a, b) => a.y - b.y);
  return column?.[column.indexOf(unit) + step]?.card;
}

view.addEventListener("wheel", () => (following = false), { passive: true });
view.addEventListener("pointerdown", (down) => {
  following = false;
  if (down.button || down.pointerType !== "mouse" || down.target.closest("button")) return;
  if (down.target === view && down.offsetX >= view.clientWidth) return; // on a scrollbar
  if (down.target === view && down.offsetY >= view.clientHeight) return;
  view.setPointerCapture(down.pointerId);
  view.onpointermove = (move) => view.scrollBy(-move.movementX, -move.movementY);
  view.onlostpointercapture = () => (view.onpointermove = null);
});
