// The selected task in full.

import { drawActions, makeActions } from "../actions.js";
import { adviceOn, drawAdvice, stranded } from "../advice.js";
import { remote } from "../api.js";
import { noteOf, reasonOf } from "../causes.js";
import { $, el, moreButton, setText, sync } from "../dom.js";
import { classOf, fillRow, makeRow } from "../row.js";
import { PHASES, choose, everyTask, now, state, taskAt } from "../state.js";
import { waitOf } from "../waits.js";
import { clock, duration, number, standingOf, timing } from "../words.js";
import { drawAttempts, followNextAttempt } from "./attempts.js";
import { drawDiff, makeDiff } from "./diff.js";

const panel = $("#detail");
const actions = $("#detail-actions").appendChild(makeActions());
const FIRST_LISTED = 12;
const detailOf = remote("task", drawDetail);

let detail = null; // what the server last said of the selected task
let drawn = null; // the id of the task that the panel shows

export function drawDetail() {
  const task = taskAt(state.selected);
  panel.hidden = !task;
  if (task?.id !== drawn) {
    drawn = task?.id;
    drawAttempts(task, []);
    $("#detail-below").replaceChildren();
    panel.scrollTop = 0;
  }
  if (!task) return;
  // A function's steps change with no event of the task's own.
  const moving = task.traits.function && task.phase === "running";
  detail = detailOf({ id: task.id }, [task.event, task.phase, moving && Math.floor(now())]).value;

  $("#detail-phase").className = `pill ${task.traits.rejected ? classOf(task) : task.phase}`;
  setText($("#detail-phase span"), standingOf(task));
  setText($("#detail-name"), task.name);
  setText($("#detail-subject"), task.subject);
  $("#detail-why").className = task.phase;
  setText($("#detail-why"), why(task));
  drawAdvice($("#detail-advice"), [adviceOn(task)]);
  const landed = Boolean(detail?.history.at(-1)?.commit);
  drawActions(actions, task, { landed });
  drawSections($("#detail-above"), [
    prose("Description", detail?.description),
    prose("Messages", detail?.messages.map(message).join("\n\n")),
  ]);
  drawAttempts(task, detail?.history ?? []);
  drawSections($("#detail-below"), [
    prose("Result", detail?.result, "pre"),
    (landed || detail?.cause.landable) && diff(task),
    prose("Arguments", detail?.arguments, "pre"),
    detail?.step_count && steps(detail),
    prose("Checkpoint", detail?.checkpoint, "pre"),
    related("Children", everyTask().filter((each) => each.traits.parent === task.seq)),
    related(task.items ? "Items" : "Blockers", task.blockers),
    related("Parent", [taskAt(task.traits.parent)].filter(Boolean)),
    related("Blocks", task.dependents),
    detail && { key: "Details", make: () => el("dl"), fill: (list) => drawFacts(list, task) },
  ]);
}

function why(task) {
  const time = timing(task, now());
  const { by, said, output = [] } = (detail?.phase === task.phase && detail.cause) || {};
  switch (task.phase) {
    case "held":
      if (by) return `Held by ${by}: ${task.note}`;
      return [output.at(-1)?.trim(), noteOf(task)].filter(Boolean).join("\n");
    case "requeued":
      if (waitOf(task)) return waitOf(task);
      if (time === "due" && stranded(task)) return task.note;
      return `${task.note}${task.note && "; "}the next attempt is ${time}`;
    case "running":
      return task.traits.landing ? waitOf(task) : `${task.note}${time && `, for ${time}`}`;
    case "done":
      if (task.traits.rejected) return reasonOf(task);
      return by && said !== "skipped" ? `${task.note}: ${said}` : task.note;
    default:
      return reasonOf(task);
  }
}

function message({ question, by, text }) {
  return `${question ? `It asked: ${question}\n` : ""}${by}: ${text}`;
}

function drawSections(parent, sections) {
  const make = (each) => el("section", "", el("h3", "", each.key, el("span")), each.make());
  sync(parent, sections.filter(Boolean), make, (section, { fill, aside }) => {
    setText(section.firstChild.lastChild, aside ?? "");
    fill(section.lastChild);
  });
}

function prose(key, text, tag = "p") {
  const make = () => Object.assign(el(tag), { tabIndex: 0 }); // so that keys can scroll it
  return text && { key, make, fill: (body) => setText(body, text) };
}

const diff = (task) => ({ key: "Diff", make: makeDiff, fill: (box) => drawDiff(box, task) });

// A section that lists some things, a part at a time.
function listing(key, things, makeOne, fillOne, aside = number(things.length)) {
  const make = () => el("div", "", el("div"), moreButton(el("button", "more"), FIRST_LISTED));
  const fill = ({ children: [rows, more] }) =>
    sync(rows, more.first(things, drawDetail), makeOne, fillOne);
  return things.length && { key, aside, make, fill };
}

function related(key, tasks) {
  const byPhase = Map.groupBy(tasks, (task) => task.phase);
  const urgentFirst = PHASES.flatMap((phase) => byPhase.get(phase) ?? []);
  const items = urgentFirst.map((task) => ({ key: task.seq, task }));
  return listing(key, items, makeRow, (row, { task }) => fillRow(row, task));
}

// The latest first, since that is how far the function has come.
function steps({ steps: last, step_count: count }) {
  const items = last.map((step, n) => ({ ...step, key: count - last.length + n + 1 })).reverse();
  const make = () => el("div", "row done", el("i", "mark"), el("span"), el("time"), el("small"));
  const fill = ({ children: [, label, when, note] }, { key, name, time, value }) => {
    setText(label, `${key}. ${name}`);
    setText(when, clock(time));
    setText(note, value);
  };
  const aside = count > last.length ? `the last ${number(last.length)} of ` : "";
  return listing("Steps", items, make, fill, `${aside}${number(count)}`);
}

function drawFacts(list, task) {
  const { history } = detail;
  const tokens = history.reduce((sum, attempt) => sum + (Number(attempt.tokens) || 0), 0);
  const facts = {
    tokens: tokens && number(tokens),
    function: task.traits.function,
    item: detail.item,
    command: detail.command,
    verify: detail.verify,
    agent: history.at(-1)?.profile,
    worktree: task.phase === "held" && history.at(-1)?.worktree,
    host: history.at(-1)?.host,
    model: detail.model,
    uses: detail.uses.join(", "),
    capability: detail.capability,
    priority: detail.priority,
    timeout: detail.timeout && duration(detail.timeout),
    retries: detail.retries,
    restarts: detail.restarts,
    resume: detail.resume === "manual" && "manual",
    milestone: detail.milestone && "yes",
    id: detail.id,
  };
  const items = Object.keys(facts).filter((key) => facts[key]).map((key) => ({ key }));
  const make = ({ key }) => el("div", "", el("dt", "", key), el("dd"));
  sync(list, items, make, (fact, { key }) => setText(fact.lastChild, `${facts[key]}`));
}

actions.addEventListener("acted", followNextAttempt);
$("#close").onclick = () => choose({ selected: null });
