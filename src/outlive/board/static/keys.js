// The keyboard.

import { cardBeside, graphCard } from "./charts/graph.js";
import { $ } from "./dom.js";
import { firstListed, listRow, listedBeside } from "./list.js";
import { CLEARED, choose, state, taskAt } from "./state.js";
import { enlargeLog, logIsLarge } from "./task/log.js";

let trail = []; // the steps that ← and → have taken, so that the other arrow retraces them

const within = (selector) => document.activeElement.closest(selector);

function visit(task, elementOf) {
  if (!task) return;
  choose({ selected: task.seq });
  elementOf(task.seq)?.focus();
}

function down(step) {
  if (state.view !== "tasks") return false;
  visit(listedBeside(step), listRow);
}

function along(step) {
  if (within("#detail")) return false; // there, the arrows scroll
  if (!within("#graph")) return down(step);
  const card = cardBeside(step);
  card?.focus();
  visit(taskAt(card?.key), graphCard);
}

function across(side) {
  const from = taskAt(state.selected);
  const tasks = from?.[side].filter((task) => task.inPlan);
  if (within("#detail") || state.view !== "tasks" || !tasks?.length) return false;
  if (trail.at(-1)?.to !== from) trail = [];
  if (tasks.includes(trail.at(-1)?.from)) return visit(trail.pop().from, graphCard);
  const unfinished = tasks.find((task) => task.phase !== "done");
  const to = tasks.find((task) => task.onPath) ?? unfinished ?? tasks[0];
  trail.push({ from, to });
  visit(to, graphCard);
}

function enter() {
  const focused = document.activeElement;
  const onSelected = within("#tasks") && focused.key === state.selected;
  if (!taskAt(state.selected) || !(onSelected || focused === document.body)) return false;
  $("#detail").focus();
}

function escape() {
  if (logIsLarge()) return enlargeLog(false);
  const { selected } = state;
  const inside = within("#detail");
  choose(taskAt(selected) ? { selected: null } : CLEARED);
  if (inside) graphCard(selected)?.focus();
}

// Each returns false to leave the key to the browser.
const KEYS = {
  "/": () => $("#search").select(),
  "?": () => $("#keys").showModal(),
  j: () => down(1),
  k: () => down(-1),
  ArrowDown: () => along(1),
  ArrowUp: () => along(-1),
  ArrowLeft: () => across("blockers"),
  ArrowRight: () => across("dependents"),
  Enter: enter,
  Escape: escape,
};

const firstMatch = () => visit(firstListed(), listRow);
const SEARCH_KEYS = {
  Enter: firstMatch,
  ArrowDown: firstMatch,
  Escape: () => {
    choose({ search: "" });
    $("#search").blur();
  },
};

addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.shiftKey && key.length > 1) return; // with an arrow, it selects text
  if ($("dialog[open]") || target.matches("textarea")) return;
  if (target.matches("select") && key !== "Escape") return;
  const act = (target === $("#search") ? SEARCH_KEYS : KEYS)[key];
  if (act && act() !== false) event.preventDefault();
});

$("#help").onclick = KEYS["?"];
