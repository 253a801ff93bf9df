// Numbers, times and states as people say them.

const numbers = new Intl.NumberFormat("en");
export const number = (n) => numbers.format(n);
export const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const dollars = (sum) => `$${sum.toFixed(sum < 0.1 ? 3 : 2)}`;

export function duration(seconds, digits = 1) {
  const whole = Math.floor(Math.max(0, seconds));
  if (whole < 10 && digits) return `${Math.max(0, seconds).toFixed(digits)} s`;
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

const times = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const days = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });
export const clock = (moment) => times.format(moment * 1000);
export const day = (moment) => days.format(moment * 1000);

export const total = (counts) => Object.values(counts).reduce((sum, count) => sum + count, 0);

// How far a sweep's items have come.
export function progressOf(items) {
  const active = ["held", "running", "requeued"].filter((phase) => items[phase]);
  const done = `${number(items.done ?? 0)} of ${plural(total(items), "item")} done`;
  return [done, ...active.map((phase) => `${number(items[phase])} ${phase}`)].join(", ");
}

// A task's phase, and what more there is to say of it in a word.
export function standingOf({ phase, traits }) {
  if (traits.landing) return "landing";
  if (traits.rejected) return "rejected";
  return phase === "held" && traits.hold_kind ? `held: ${traits.hold_kind}` : phase;
}

// The part of a task's standing that moves with the time.
export function timing(task, now) {
  if (task.phase === "running") return task.moment ? duration(now - task.moment, 0) : "";
  if (task.phase !== "requeued") return "";
  return task.moment > now ? `in ${duration(Math.ceil(task.moment - now), 0)}` : "due";
}

export const CRASHES = ["crashed", "timeout", "lapsed", "orphaned"];

// The phase whose colour and mark an attempt borrows.
export function toneOf(outcome) {
  if (!outcome) return "running";
  if (outcome === "completed") return "done";
  return [...CRASHES, "failed", "gave_up"].includes(outcome) ? "held" : "blocked";
}

export const outcomeName = ({ words, outcome }) => words ?? outcome ?? "running";
