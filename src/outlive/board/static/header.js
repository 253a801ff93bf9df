// The top of the page: how the run stands, the views, and the filters.

import { $, drawBar, el, setText, sync } from "./dom.js";
import { PHASES, choose, state } from "./state.js";
import { number } from "./words.js";

export function drawHeader() {
  const { counts, tasks, needy } = state;
  const progress = tasks.length ? `${number(counts.done)} of ${number(tasks.length)} done` : "";
  setText($("#verdict"), progress);
  const title = [needy.length && `(${needy.length})`, progress && `${progress} ·`];
  document.title = [...title, $("#workspace").textContent].filter(Boolean).join(" ");
  drawBar($("#progress"), counts);
  for (const tab of $("#views").children) tab.ariaCurrent = tab.value === state.view && "page";
  setText($("#needy"), number(needy.length));
  $("#needy").className = needy.length ? "held" : "";
  drawPhases();

  const plans = ["", ...state.plans].map((key) => ({ key }));
  sync($("#plan"), plans, ({ key }) => new Option(key || "All plans", key), () => {});
  $("#plan").hidden = state.plans.length < 2 && !state.plan;
  if ($("#plan").value !== state.plan) $("#plan").value = state.plan;
  if ($("#search").value !== state.search) $("#search").value = state.search;
}

// Every count has room for all the tasks, and keeps its place at nought, so that none moves
// from under the pointer. The rare orphans come and go at the free end.
function drawPhases() {
  const { counts, tasks, phases } = state;
  const usual = PHASES.filter((phase) => phase !== "orphaned");
  const keys = counts.orphaned || phases.has("orphaned") ? ["orphaned", ...usual] : usual;
  const make = ({ key }) => el("button", `chip ${key}`, el("i", "mark"), el("b"), ` ${key}`);
  $("#phases").hidden = !tasks.length;
  sync($("#phases"), keys.map((key) => ({ key })), make, (chip, { key }) => {
    setText(chip.children[1], number(counts[key]));
    chip.children[1].style.width = `${number(tasks.length).length}ch`;
    chip.classList.toggle("none", !counts[key]);
    chip.ariaPressed = phases.has(key);
    chip.onclick = () => {
      const chosen = new Set(phases);
      if (!chosen.delete(key)) chosen.add(key);
      choose({ phases: chosen, view: "tasks" });
    };
  });
}

for (const tab of $("#views").children) {
  tab.onclick = () => choose({ view: tab.value, selected: null });
}
$("#search").oninput = ({ target }) => {
  // On a phone an open task fills the screen, and would hide the results.
  const covered = getComputedStyle($("#detail")).position === "absolute";
  choose({ search: target.value, view: "tasks", selected: covered ? null : state.selected });
};
$("#plan").onchange = ({ target }) => choose({ plan: target.value, group: null });

// A cookie, unlike local storage, is still there when the board comes back on another port.
const root = document.documentElement;
root.dataset.theme = document.cookie.match(/\boutlive-theme=(light|dark)/)?.[1] ?? "";
$("#theme").onclick = () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  // Switching back follows the system again.
  const other = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = other === system ? "" : other;
  document.cookie = `outlive-theme=${root.dataset.theme}; max-age=31536000; samesite=strict`;
};
