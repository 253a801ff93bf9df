// What a task is waiting for: the landing queue, a limit, or its own items.

import { remote } from "./api.js";
import { now, redraw, state } from "./state.js";
import { duration, progressOf } from "./words.js";

const RECHECK = 2000;
const sweeps = remote("sweeps", redraw);

export function waitOf(task) {
  const { phase, traits, moment } = task;
  if (task.items && phase !== "held") return sweepWait(task);
  if (traits.landing) return queueWait(task);
  const due = phase === "ready" || (phase === "requeued" && moment <= now());
  return due ? limitWait(traits.uses ?? []) : "";
}

function queueWait(task) {
  const queue = state.queues.get(task.plan ?? "");
  if (queue?.paused) return "waits for the paused queue";
  return queue?.checking.includes(task.id) ? "being checked" : "waits for its turn at the checks";
}

function limitWait(uses) {
  const full = uses.filter((name) => state.full.has(name));
  const named = full.map((name) => `${name} (${state.full.get(name)})`);
  return full.length ? `waits for the limit ${named.join(" and ")}` : "";
}

function sweepWait(task) {
  if (task.phase === "done") return progressOf(task.items);
  const { value = [] } = sweeps({}, Math.floor(Date.now() / RECHECK));
  const sweep = value.find(({ key }) => key === task.name);
  const left = sweep?.seconds_left && `about ${duration(Math.ceil(sweep.seconds_left), 0)} left`;
  const limit = limitWait(sweep?.waits_for ?? []);
  return [progressOf(task.items), limit, left].filter(Boolean).join("; ");
}
