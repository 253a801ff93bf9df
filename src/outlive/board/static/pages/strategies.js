// The strategies, and what the latest trial has found.

import { remote } from "../api.js";
import { commandLine } from "../advice.js";
import { $, el, setText } from "../dom.js";
import { dollars, number, plural } from "../words.js";

const REFRESH = 2000;
const evidence = remote("evidence", drawStrategies);
let drawn = null;

const percent = (share) => `${Math.round(100 * share)}%`;
const setting = (param, value) => `${param} = ${JSON.stringify(value)}`;

export function drawStrategies() {
  // A run counts its results by the clock, with no event to say so.
  const { value, error } = evidence({}, Math.floor(Date.now() / REFRESH));
  setText($("#strategies > .refusal"), error ?? "");
  if (!value || value === drawn) return;
  drawn = value;
  const { strategies, trial } = value;
  const none = el("p", "soft", "There are no strategies yet. A trial compares agents, models or ",
    "instructions on your own tasks: ", commandLine("outlive strategy --help"));
  $("#evidence").replaceChildren(
    ...(trial ? [trialSection(trial)] : []),
    strategies.length ? strategySection(strategies) : none,
  );
}

function trialSection({ number: n, on, evolves, verdict, drawn: tasks, counted, worth, options }) {
  const facts = [
    `${plural(tasks, "task")} drawn`,
    `${number(counted)} counted`,
    worth && `a finished task is worth ${dollars(worth)}`,
  ];
  const rows = options.map((option) => {
    const name = evolves ? setting(option.param, option.value) : option.value;
    return [[name, option.beaten && el("span", "tag", "beaten")], option];
  });
  return el(
    "section",
    "item",
    el("h3", "", `Trial ${n} ${on ? "is on" : "is over"}`),
    el("p", "reason", verdict),
    el("p", "soft", facts.filter(Boolean).join(" · ")),
    table(evolves ? "value" : "strategy", rows, true),
  );
}

function strategySection(strategies) {
  const rows = strategies.map((strategy) => {
    const params = Object.entries(strategy.params).map((pair) => setting(...pair));
    const active = strategy.active && el("span", "tag", "active");
    return [[strategy.id, active, el("small", "soft", params.join(", "))], strategy];
  });
  return el("section", "item", el("h3", "", "All strategies"), table("strategy", rows, false));
}

function table(subject, rows, onTrial) {
  const titles = [subject, "results", "quality, with its 95% interval", "cost"];
  if (onTrial) titles.push("chance best");
  const body = rows.map(([name, { counted, quality, interval, cost, chance_best: chance }]) => {
    const cells = [number(counted), qualityOf(quality, interval), cost ? dollars(cost) : "–"];
    if (onTrial) cells.push(percent(chance));
    return el("tr", "", el("th", "", ...name), ...cells.map((cell) => el("td", "", cell)));
  });
  const head = el("tr", "", ...titles.map((title) => el("th", "", title)));
  return el("table", "", el("thead", "", head), el("tbody", "", ...body));
}

function qualityOf(quality, interval) {
  if (quality === null) return "–";
  const [low, high] = interval;
  const scale = el("span", "interval");
  for (const [name, at] of Object.entries({ low, high, quality })) {
    scale.style.setProperty(`--${name}`, percent(at));
  }
  const range = el("span", "soft", ` ${low.toFixed(2)}–${high.toFixed(2)}`);
  return el("span", "", quality.toFixed(2), range, scale);
}
