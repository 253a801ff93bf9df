// The timeline: a lane for each worker, and a line from each broken attempt to its successor.

import { $, drawLines, el, place, setText, sync } from "../dom.js";
import { choose, filtering, now, state, taskAt } from "../state.js";
import { CRASHES, clock, day, duration, outcomeName, plural, toneOf } from "../words.js";
import { BAR, lanesOf } from "./lanes.js";

const view = $("#timeline");
const sheet = view.firstElementChild;
const [names, svg, bars] = sheet.children;
const range = $("#range");

const [LEFT, RIGHT] = [124, 18]; // the room beside the bars
const LULL = 300; // seconds with nothing running that set two runs apart
const STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600];

let zoom = null;
let timeAt = () => 0;

export function drawTimeline({ reveal = false } = {}) {
  const present = now();
  const spans = [...state.spans.values()].filter((span) => taskAt(span.task)?.inPlan);
  spans.sort((a, b) => a.started - b.started);
  const latest = new Map();
  for (const span of spans) {
    span.end = Math.max(span.started, span.ended ?? present);
    span.successor = span.y = null;
    if (latest.has(span.task)) latest.get(span.task).successor = span;
    latest.set(span.task, span);
  }
  const [from, to] = period(spans, present);
  const width = view.clientWidth - LEFT - RIGHT;
  const x = (time) => LEFT + (width * (Math.min(Math.max(time, from), to) - from)) / (to - from);
  timeAt = (left) => from + ((left - LEFT) / width) * (to - from);

  const shown = spans.filter((span) => span.started <= to && reach(span) >= from);
  for (const span of shown) span.clipped = span.end > to;
  const lanes = lanesOf(shown, x, from);
  const height = lanes.reduce((sum, lane) => sum + lane.height, 0);
  sheet.style.height = `${height}px`;
  $("#no-attempts").hidden = lanes.length > 0;
  sync(names, lanes, () => el("div", "lane", el("span")), (element, lane) => {
    element.style.height = `${lane.height}px`;
    element.firstChild.title = lane.key;
    setText(element.firstChild, lane.name);
  });

  const ticks = lanes.length ? ticksOf(from, to, width) : [];
  sync($("#axis"), ticks, () => el("span"), (element, tick) => {
    element.style.left = `${x(tick.key)}px`;
    setText(element, tick.text);
  });
  const lines = { grid: ticks.map((tick) => `M${Math.round(x(tick.key)) + 0.5} 0V${height}`) };
  sync(bars, lanes.flatMap((lane) => lane.bars), () => el("button", "", el("span")), fillBar);
  drawLines(svg, Object.assign(lines, breaks(shown, x, from)));
  if (reveal) revealAttempt(spans.findLast((span) => span.task === state.selected), shown);
}

// Scroll to the selected task's last attempt, or else to the first that the filters match.
function revealAttempt(chosen, shown) {
  const span = chosen ?? (filtering() && shown.find(({ task }) => taskAt(task).matches));
  if (!span?.y) return;
  const seen = span.y - BAR >= view.scrollTop && span.y + BAR <= view.scrollTop + view.clientHeight;
  if (!seen) view.scrollTop = span.y - view.clientHeight / 2;
}

// When its backoff ended, or will end. A person can cut it short.
function reach(span) {
  if (!span.successor && taskAt(span.task).phase !== "requeued") return span.end;
  return Math.max(span.end, Math.min(span.not_before ?? 0, span.successor?.started ?? Infinity));
}

function period(spans, present) {
  if (range.value === "zoomed") return zoom;
  if (Number(range.value) || !spans.length) return [present - (Number(range.value) || 60), present];
  let from = spans[0].started;
  let [to, busy] = [from, from];
  for (const span of spans) {
    if (range.value === "latest" && span.started > busy + LULL) from = span.started;
    to = Math.max(to, reach(span));
    // A plain claim can lie untouched for weeks, and must not join every run since into one.
    const untouched = !span.host && (!span.ended || span.outcome === "orphaned");
    busy = Math.max(busy, untouched ? span.started : reach(span));
  }
  // A long backoff runs off the edge.
  to = Math.min(to, present + Math.max(5, (present - from) / 4));
  const live = spans.some((span) => !span.ended);
  return [from, from + Math.max((to - from) * 1.01, live ? 5 : 0.5)];
}

function fillBar(bar, { span, left, right, count, mark, room }) {
  const task = taskAt(span.task);
  const outcome = outcomeName(span);
  place(bar, left, span.y - BAR / 2, Math.max(2, right - left - 1), BAR);
  bar.className = `attempt ${toneOf(span.outcome)}`;
  bar.classList.toggle("dim", !task.matches && task.seq !== state.selected);
  bar.classList.toggle("crash", CRASHES.includes(span.outcome));
  bar.classList.toggle("brief", Boolean(mark));
  bar.classList.toggle("clipped", span.clipped);
  bar.ariaCurrent = span.task === state.selected;
  bar.tabIndex = -1; // the keyboard reaches every attempt through its task
  bar.onclick = () => choose({ selected: span.task });
  const about = [
    `${task.label}: ${outcome}${span.reason ? ` (${span.reason})` : ""}`,
    `${clock(span.started)}, for ${duration(span.end - span.started)}`,
    span.resumed && "resumed from a checkpoint",
    reach(span) > span.end && `then a backoff of ${duration(reach(span) - span.end)}`,
  ];
  const many = `${plural(count, "attempt")} ${mark ? "broke" : outcome}`;
  bar.title = count > 1 ? `${many}\nDrag to zoom in` : about.filter(Boolean).join("\n");
  bar.ariaLabel = count > 1 ? many : about[0];
  const sign = count > 99 ? "99" : count > 1 ? count : CRASHES.includes(span.outcome) ? "×" : "!";
  bar.dataset.sign = sign;
  const label = span.epoch > 1 ? `${task.label}, attempt ${span.epoch}` : task.label;
  // A mark's name goes beside it, as far as the next mark.
  bar.firstChild.style.maxWidth = mark ? `${Math.min(200, room - 6)}px` : "";
  const roomy = (mark ? room : right - left) > (count > 1 ? 100 : 40);
  setText(bar.firstChild, !roomy ? "" : count > 1 ? plural(count, "attempt") : label);
}

// A backoff runs along the foot of the lane, since the worker goes on to other tasks meanwhile.
function breaks(spans, x, from) {
  const lines = {};
  const singled = spans.some((span) => span.task === state.selected && span.successor);
  for (const span of spans) {
    if (span.y === null || !span.ended || span.clipped) continue;
    const faint = singled ? span.task !== state.selected : !taskAt(span.task).matches;
    const add = (kind, path) => (lines[faint ? `${kind} dim` : kind] ??= []).push(path);
    const foot = span.y + BAR / 2 + 6;
    const [end, due, next] = [x(span.end), x(reach(span)), span.successor];
    if (reach(span) > span.end) add("backoff", `M${end} ${foot}H${Math.max(due, end + 3)}`);
    if (!next?.y || next.started < from) continue;
    const start = x(next.started) + 3;
    const down = next.y > foot ? 1 : -1;
    const tip = next.y - down * (BAR / 2 - 3);
    add("successor", `M${due} ${foot}H${start}V${tip - down * 5}`);
    add("arrow", `M${start} ${tip}l-4 ${-down * 6}h8z`);
  }
  return lines;
}

function ticksOf(from, to, width) {
  const least = ((to - from) * 90) / Math.max(90, width);
  const step = STEPS.find((each) => each >= least) ?? 86400 * Math.ceil(least / 86400);
  const offset = new Date(from * 1000).getTimezoneOffset() * 60;
  const today = day(from) === day(now());
  const ticks = [];
  for (let n = Math.ceil((from - offset) / step); n * step + offset <= to - least / 6; n++) {
    const key = n * step + offset;
    const time = clock(key + 0.01).slice(0, step < 60 ? 8 : 5);
    const tenths = step < 1 ? key.toFixed(1).slice(-2) : "";
    const dated = step >= 21600 || (!today && !ticks.length);
    ticks.push({ key, text: `${dated ? `${day(key)} ` : ""}${time}${tenths}` });
  }
  return ticks;
}

range.onchange = () => drawTimeline();
view.ondblclick = () => {
  range.value = "latest";
  drawTimeline();
};
view.onpointerdown = (down) => {
  if (down.button || down.pointerType !== "mouse" || down.target === view) return;
  const band = el("div", "band");
  const edge = sheet.getBoundingClientRect().left;
  const ends = (event) => [down.clientX - edge, event.clientX - edge].sort((a, b) => a - b);
  view.onpointermove = (move) => {
    const [left, right] = ends(move);
    if (right - left < 6) return; // still a click
    view.setPointerCapture(down.pointerId);
    place(sheet.appendChild(band), left, 0, right - left, sheet.clientHeight);
  };
  const finish = (up) => {
    view.onpointermove = null;
    if (!band.isConnected) return;
    band.remove();
    const [from, to] = ends(up).map(timeAt);
    zoom = [from, Math.max(to, from + 0.05)];
    range.value = "zoomed";
    drawTimeline();
  };
  addEventListener("pointerup", finish, { once: true });
};
