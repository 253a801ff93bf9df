// The reader's place, kept after the # of the address, so that reload, Back and a copy all keep it.

import { PHASES, changes, choose, state, taskAt, taskNamed } from "./state.js";

const VIEWS = ["inbox", "review", "strategies"];
let restoring = false;

export function restorePlace() {
  const place = new URLSearchParams(location.hash.slice(1));
  const [first, last] = place.get("layers")?.match(/^(\d+)-(\d+)$/)?.slice(1).map(Number) ?? [];
  restoring = true;
  choose({
    view: VIEWS.find((view) => view === place.get("view")) ?? "tasks",
    selected: taskNamed(place.get("task"))?.seq ?? null,
    plan: place.get("plan") ?? "",
    search: place.get("search") ?? "",
    phases: new Set(place.getAll("phase").filter((phase) => PHASES.includes(phase))),
    group: first ? { first: first - 1, last: last - 1 } : null,
  });
  restoring = false;
}

function written() {
  const { view, selected, plan, search, phases, group } = state;
  const parts = [
    ["view", view !== "tasks" && view],
    ["task", taskAt(selected)?.name],
    ["plan", plan],
    ["search", search],
    ...[...phases].map((phase) => ["phase", phase]),
    ["layers", group && `${group.first + 1}-${group.last + 1}`],
  ];
  return `${new URLSearchParams(parts.filter(([, value]) => value))}`.replaceAll("%2F", "/");
}

changes.addEventListener("change", ({ detail: choices }) => {
  const place = written();
  if (restoring || "version" in choices || place === location.hash.slice(1)) return;
  // A search is one step back, and not one for each letter.
  const typing = Object.keys(choices).includes("search") && Boolean(state.search);
  const step = typing && history.state?.typing ? "replaceState" : "pushState";
  history[step]({ typing }, "", place ? `#${place}` : location.pathname + location.search);
});
addEventListener("popstate", restorePlace);
