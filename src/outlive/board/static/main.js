// The page. Changes flow one way: from the server or the reader, into state.js, out to the views.
//
//   state, search, address    what is known and chosen, what a search finds, and the address
//   connection, api           asking the server
//   causes, waits, advice     why a task is held, what it waits for, and what to type
//   header, notices           the top of the page, and its foot
//   list, row                 the list, and one task as a line
//   charts/                   the graph (fold and layout say what is drawn where) and the timeline
//   task/                     the chosen task: its detail, attempts, log and diff
//   pages/                    the other views: the inbox, the review and the strategies
//   actions                   the buttons that change something
//   keys, dom, words          the keyboard, elements, wording

import { restorePlace } from "./address.js";
import { drawGraph } from "./charts/graph.js";
import { drawTimeline } from "./charts/timeline.js";
import { follow } from "./connection.js";
import { $ } from "./dom.js";
import { drawHeader } from "./header.js";
import "./keys.js";
import { drawList, tickList } from "./list.js";
import { drawNotices } from "./notices.js";
import { drawInbox } from "./pages/inbox.js";
import { drawReview } from "./pages/review.js";
import { drawStrategies } from "./pages/strategies.js";
import { changes, state } from "./state.js";
import { drawDetail } from "./task/detail.js";

const TICK = 500;

function drawTasks(choices) {
  const reveal = ["selected", "search", "phases", "group", "view"].some((key) => key in choices);
  drawList({ reveal });
  // The graph takes the room that the timeline leaves.
  drawTimeline({ reveal });
  drawGraph({ reveal });
}

const VIEWS = {
  tasks: drawTasks,
  inbox: drawInbox,
  review: drawReview,
  strategies: drawStrategies,
};

function draw(choices = {}) {
  if (state.version === null) return;
  drawHeader();
  drawNotices();
  const empty = !state.tasks.length && state.view === "tasks";
  $("#empty").hidden = !empty || !$("#problem").hidden;
  $("main").hidden = empty;
  if (empty) return;
  document.body.dataset.view = state.view;
  document.body.classList.toggle("searching", Boolean(state.search.trim()));
  for (const view in VIEWS) $(`#${view}`).hidden = view !== state.view;
  drawDetail();
  VIEWS[state.view](choices);
}

changes.addEventListener("change", ({ detail }) => draw(detail));
addEventListener("resize", () => draw());
setInterval(() => {
  if (document.hidden || $("main").hidden || document.body.matches(".stale")) return;
  drawDetail();
  if (state.view !== "tasks") return VIEWS[state.view]();
  tickList();
  if (state.counts.running || state.counts.requeued || Number($("#range").value)) drawTimeline();
}, TICK);
follow(restorePlace);
