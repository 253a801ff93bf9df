// The selected task's attempts, and which one's log is shown.

import { $, setText, sync } from "../dom.js";
import { makeRow } from "../row.js";
import { now, redraw, state } from "../state.js";
import { clock, dollars, duration, outcomeName, toneOf } from "../words.js";
import { showLog } from "./log.js";

const rows = $("#attempts");
const later = $("#later-attempt");

// The epoch whose log shows. A new attempt does not take it away from someone who is reading.
let reading = null;
let awaited = false; // unless that person has just asked for it

export const followNextAttempt = () => (awaited = true);

export function drawAttempts(task, attempts) {
  const latest = attempts.at(-1);
  const shown = (!awaited && attempts.find((each) => each.epoch === reading)) || latest;
  const arrived = shown && shown.epoch !== reading;
  reading = shown?.epoch ?? null;
  awaited &&= Boolean(shown) && !arrived;
  $("#attempts-section").hidden = !latest;
  const cost = attempts.reduce((sum, attempt) => sum + (attempt.cost ?? 0), 0);
  const totals = [attempts.length > 3 && attempts.length, cost && `${dollars(cost)} in all`];
  setText($("#attempts-section h3 span"), totals.filter(Boolean).join(" · "));

  const items = attempts.map((attempt, n) => ({ key: `attempt ${n}`, attempt, number: n + 1 }));
  sync(rows, items, makeRow, (row, { attempt, number }) => {
    fillAttempt(row, task, attempt, number);
    row.ariaCurrent = attempts.length > 1 && attempt === shown;
    row.onclick = () => read(attempt);
  });
  showLog(shown, attempts.indexOf(shown) + 1, task?.phase === "running" && shown === latest);
  if (arrived) rows.scrollTop = rows.scrollHeight;
  later.hidden = shown === latest;
  setText(later, `Go to attempt ${attempts.length}, the latest`);
  later.onclick = () => {
    read(latest);
    rows.scrollTop = rows.scrollHeight;
    $("#log").focus();
  };
}

function read(attempt) {
  [reading, awaited] = [attempt.epoch, false];
  redraw();
}

function fillAttempt(row, task, attempt, number) {
  const [, label, time, note] = row.children;
  const { epoch, started, ended, worker, not_before: notBefore, cost, commit } = attempt;
  // The history ends an attempt only when somebody requeues its task.
  const unlogged = !ended && task.phase !== "running";
  const ending = unlogged ? state.spans.get(`${task.seq}.${epoch}`) : attempt;
  row.className = `row ${toneOf(ending?.outcome)}`;
  row.title = "Show this attempt's log";
  setText(label, `${number}. ${ending ? outcomeName(ending) : "ended"}`);
  setText(time, `${clock(started)} · ${duration((ending?.ended ?? now()) - started)}`);
  const notes = [
    worker ? `worker ${worker}` : attempt.owner,
    ending?.reason,
    attempt.resumed && "resumed from a checkpoint",
    notBefore > ended && `backoff ${duration(notBefore - ended)}`,
    cost && dollars(cost),
    commit && `commit ${commit.slice(0, 8)}`,
  ];
  setText(note, notes.filter(Boolean).join(" · "));
}
