// Placing the timeline's attempts: a lane for each worker, and in it as many rows as they need.

import { state, taskAt } from "../state.js";
import { toneOf } from "../words.js";

export const [ROW, BAR] = [31, 18];
const MARK = 18; // the width of a broken attempt that is too short to hold its mark
const MOST_LANES = 64;
const MOST_ROWS = 4; // of bars in one lane, and again of marks

// Gives each span the height `y` of its middle, and each lane its `bars`. `x` places a time.
export function lanesOf(spans, x, from) {
  const hosts = new Set(spans.map((span) => span.host).filter(Boolean));
  const laneOf = ({ worker, host }) => (host ? `${worker} on ${host}` : worker);
  const lanes = [...Map.groupBy(spans, laneOf)].map(([key, attempts]) => {
    const { worker, host } = attempts[0];
    const name = hosts.size > 1 && host ? `${host} ${worker.replace("worker ", "")}` : worker;
    const chosen = attempts.some((span) => span.task === state.selected);
    const end = chosen ? Number.MAX_VALUE : Math.max(...attempts.map((span) => span.end));
    return { key, name, attempts, end };
  });
  lanes.sort((a, b) => b.end - a.end).splice(MOST_LANES);
  lanes.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  let top = 0;
  for (const lane of lanes) {
    // A mark that is wider than its attempt would sit on a neighbour, so it goes in a row below.
    const brief = (span) => toneOf(span.outcome) === "held" && x(span.end) - x(span.started) < MARK;
    const apart = (one, next) => x(one.started) + MARK <= x(next.started);
    const rows = pack(lane.attempts.filter((span) => !brief(span)), (a, b) => a.end <= b.started);
    const marks = pack(lane.attempts.filter(brief), apart);
    [...rows, ...marks].forEach((row, n) => {
      for (const span of row) span.y = top + n * ROW + 5 + BAR / 2;
    });
    const visible = (row) => row.filter((span) => span.end >= from);
    lane.bars = [
      ...rows.flatMap((row) => barsOf(visible(row), x)),
      ...marks.flatMap((row) => marksOf(visible(row), x)),
    ];
    top += lane.height = (rows.length + marks.length) * ROW;
  }
  return lanes;
}

function pack(spans, fitsAfter) {
  const rows = [];
  for (const span of spans) {
    const n = rows.findIndex((row) => fitsAfter(row.at(-1), span));
    (rows[n < 0 ? Math.min(rows.length, MOST_ROWS - 1) : n] ??= []).push(span);
  }
  return rows;
}

const keyOf = (span) => `${span.task}.${span.epoch}`;

// Attempts that ended alike, and cannot be told apart at this scale, become one bar.
function barsOf(spans, x) {
  const bars = [];
  for (const span of spans) {
    const [left, right, last] = [x(span.started), x(span.end), bars.at(-1)];
    const tiny = right - left < 4 || (last && left < last.right - 2);
    const plain = span.task !== state.selected && !span.resumed;
    const look = plain && tiny && `${span.outcome} ${taskAt(span.task).matches}`;
    if (look && last?.look === look && left - last.right < 2) {
      last.right = Math.max(last.right, right);
      last.count++;
    } else bars.push({ key: keyOf(span), span, left, right, look, count: 1 });
  }
  return bars;
}

// Only in the last row can marks collide. There, one stands for several and shows their number.
function marksOf(spans, x) {
  const marks = [];
  for (const span of spans) {
    const [left, last] = [x(span.started), marks.at(-1)];
    if (last && left < last.right) {
      last.count++;
      continue;
    }
    if (last) last.room = left - last.right;
    const room = x(Infinity) - left - MARK;
    marks.push({ key: keyOf(span), span, left, right: left + MARK, count: 1, mark: true, room });
  }
  return marks;
}
