// The buttons that change something, and the dialog that some of them open.

import { changedFileOf } from "./advice.js";
import { ask } from "./api.js";
import { causeOf } from "./causes.js";
import { $, el, setText, sync } from "./dom.js";
import { now } from "./state.js";

const dialog = $("#confirm");
const SLOW = 2000;

// One with a `means` asks first, and may then take some text in a `field`, and tick an `option`.
// Each sends its own name as the action, unless its `request` says otherwise. Both `means` and
// `request` may be functions of the task.
const ACTIONS = {
  retry: { label: "Retry" },
  hurry: { label: "Retry now", request: { action: "retry" } },
  advise: {
    label: "Retry with a message",
    request: { action: "retry" },
    means: "Every later attempt gets the message, as an instruction from you.",
    field: "Message (optional)",
    option: ["fresh", "Start afresh: drop its checkpoint, conversation and steps"],
  },
  repeat: {
    label: "Retry",
    request: { action: "retry" },
    means: "It is marked as unsafe to repeat, so check first what its last attempt did.",
  },
  outdated: {
    label: "Retry",
    request: { action: "retry" },
    means: (task) =>
      `${changedFileOf(task).path} has changed, but this runs the task as it was last loaded.`,
  },
  answer: { label: "Answer", means: (task) => task.traits.question ?? task.note, field: "Answer" },
  approve: {
    label: "Approve",
    request: { action: "answer", text: "yes" },
    means: "It is completed, so its dependents can start. This is final.",
  },
  decline: { label: "Decline", request: { action: "answer", text: "no" } },
  hold: {
    label: "Hold",
    means: "Its attempt is stopped, and it waits until you retry it.",
    field: "Reason (optional)",
  },
  skip: {
    label: "Skip",
    means: "It is completed without being done, so its dependents can start. This is final.",
    field: "Reason (optional)",
  },
  redo: {
    label: "Redo",
    means: "A new task takes over its key. An agent carries on from the work that has landed.",
    field: "What should change? (optional)",
    option: ["downstream", "Also redo the finished tasks that depend on it"],
  },
  revive: {
    label: "Redo what it needs",
    request: (task) => ({ action: "redo", ...rejectedUnder(task) }),
    means: "The rejected work is done again, and this task then goes on by itself.",
    field: "What should change? (optional)",
  },
  reject: {
    label: "Reject",
    means:
      "Its commit is reverted on the plan's branch, if that passes the checks. " +
      "Unfinished tasks that wait for it are held.",
    field: "Why? (optional)",
    option: ["downstream", "--downstream: also revert the tasks that landed on top of it"],
  },
  land: {
    label: "Land",
    means: "Its worktree lands as it stands, if it passes the checks. No agent is run.",
  },
  sync: {
    label: "Sync",
    means: ({ base }) =>
      `The new commits of ${base} are merged into this branch. If that conflicts or fails the ` +
      "checks, a task is added for the plan's agent to mend it.",
  },
};

// What a person can do to a task as it stands. Of a held one, the first is what ends the hold.
function actionsFor(task, landed) {
  const { phase, moment, traits } = task;
  if (phase === "done") {
    return [traits.redoable && "redo", landed && !traits.rejected && "reject"].filter(Boolean);
  }
  if (phase === "requeued" && moment > now()) return ["hold", "skip", "hurry"];
  if (phase !== "held") return ["hold", "skip"];
  if (traits.release === "approve") return ["approve", "decline"];
  if (traits.release === "answer") return ["answer", "skip"];
  if (traits.hold_kind === "question") {
    if (rejectedUnder(task)) return ["revive", "skip"];
    const { stamp, landable } = causeOf(task);
    if (!stamp) return []; // no button may change its meaning under the pointer
    if (landable) return ["land", "advise", "skip"];
  }
  if (traits.hold_kind === "manual") return ["repeat", "skip"];
  return [changedFileOf(task) ? "outdated" : "retry", "advise", "skip"];
}

// Where the rejected work that a task waits for begins, and whether others built on it.
function rejectedUnder(task) {
  const blocker = task.blockers.find(({ traits }) => traits.rejected && traits.redoable);
  const earlier = blocker && rejectedUnder(blocker);
  return earlier ? { ...earlier, downstream: true } : blocker && { id: blocker.id };
}

export const makeActions = () => el("div", "actions", el("div"), alertLine());
const alertLine = () => Object.assign(el("p", "refusal"), { role: "alert" });

// `landed` says that the task has a commit on its plan's branch.
export function drawActions(box, task, { landed = false } = {}) {
  const target = { id: task.id, epoch: task.epoch };
  const names = actionsFor(task, landed);
  // Work that the gate has stopped may be a cheat, so Land is never the obvious button.
  drawButtons(box, names, task, target, task.phase === "held" && names[0] !== "land");
}

export function drawSyncButton(box, branch) {
  drawButtons(box, ["sync"], branch, { plan: branch.plan }, branch.urgent);
}

const given = (part, subject) => (typeof part === "function" ? part(subject) : part);

// `subject` is what the dialog speaks of, and `target` is how a request names it.
function drawButtons(box, names, subject, target, urgent) {
  const [buttons, refusal] = box.children;
  if (box.subject !== subject.id) setText(refusal, "");
  box.subject = subject.id;
  const focused = buttons.contains(document.activeElement);
  const items = names.map((key) => ({ key, ...ACTIONS[key] }));
  sync(buttons, items, () => el("button"), (button, action) => {
    setText(button, action.means ? `${action.label}…` : action.label);
    button.className = urgent && action === items[0] ? "primary" : "";
    button.onclick = ({ detail: clicks }) => {
      // The second click of a double one may fall on a button that the first put there.
      if (clicks > 1) return;
      const request = { action: action.key, ...target, ...given(action.request, subject) };
      if (action.means) confirm(action, request, subject);
      else send(request, box, refusal);
    };
  });
  if (focused && !buttons.contains(document.activeElement)) box.closest("[tabindex]")?.focus();
}

function confirm({ label, means, field, option }, request, subject) {
  const form = dialog.firstElementChild;
  const [title, meaning, text, choice, refusal] = form.children;
  const [tick, tickLabel] = choice.children;
  const name = subject.label.length > 100 ? `${subject.label.slice(0, 100)}…` : subject.label;
  title.replaceChildren(`${label}: `, el("bdi", "", name));
  setText(meaning, given(means, subject));
  setText(refusal, "");
  setText(form.querySelector(".primary"), label);
  setText(tickLabel, option?.[1] ?? "");
  choice.hidden = !option;
  Object.assign(text, { hidden: !field, placeholder: field, ariaLabel: field });
  // What was typed is still there if the same dialog is opened again, as after a stray Esc.
  const purpose = `${label} ${request.id ?? request.plan}`;
  if (form.purpose !== purpose) form.reset();
  Object.assign(form, { purpose, ariaBusy: null });
  form.onsubmit = async (event) => {
    event.preventDefault();
    const typed = field ? { text: text.value } : {};
    if (option) typed[option[0]] = tick.checked;
    if (!(await send({ ...typed, ...request }, form, refusal)) || form.purpose !== purpose) return;
    form.purpose = null;
    dialog.close();
  };
  dialog.showModal();
}

// Returns whether it was done. What was typed stays in `box` until then.
async function send(request, box, refusal) {
  if (box.ariaBusy) return false;
  box.ariaBusy = true;
  setText(refusal, "");
  const late = "The board is not answering. It has not done this yet, and will when it answers.";
  const slow = setTimeout(setText, SLOW, refusal, late);
  const error = await ask("steer", {}, request).then(() => null, (error) => error);
  clearTimeout(slow);
  box.ariaBusy = null;
  const unheard = "The board has stopped, so this may not have been done.";
  setText(refusal, !error ? "" : error.status ? error.message : unheard);
  if (!error) box.dispatchEvent(new Event("acted"));
  return !error;
}

dialog.querySelector("[type=button]").onclick = () => dialog.close();
addEventListener("keydown", (event) => {
  const { target, key, shiftKey, isComposing } = event;
  if (!target.matches("textarea") || key !== "Enter" || shiftKey || isComposing) return;
  event.preventDefault();
  target.form.requestSubmit();
});
