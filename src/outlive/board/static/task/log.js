// An attempt's log, followed as it grows. What a person is reading or has selected never moves.

import { ask, sleep } from "../api.js";
import { $, el, setText } from "../dom.js";

const section = $("#log-section");
const pane = $("#log");
const more = $("#log-more");
// An attempt that has ended can still print, as it is stopped.
const [RUNNING_PAUSE, ENDED_PAUSE] = [300, 1000];

let shown = null;

export function showLog(attempt, number, running) {
  const key = attempt?.logged ? `${attempt.task_id} ${attempt.epoch}` : undefined;
  section.hidden = !key;
  if (key !== shown?.key) {
    pane.replaceChildren();
    more.hidden = $("#log-cut").hidden = true;
    const query = key && { id: attempt.task_id, epoch: attempt.epoch };
    shown = key && { key, query, lines: new Map(), waiting: new Map() };
    if (key) follow(shown);
    else enlargeLog(false);
  }
  if (!key) return;
  setText($("#log-title"), `Log of attempt ${number}`);
  shown.running = running;
}

async function follow(log) {
  for (; log === shown; await sleep(log.running ? RUNNING_PAUSE : ENDED_PAUSE)) {
    if (document.hidden) continue;
    const update = await ask("log", log.query).catch(() => null);
    if (update && log === shown) draw(log, update);
  }
}

const atEnd = () => pane.scrollHeight - pane.scrollTop - pane.clientHeight < 20;

function draw(log, { reading, version, first, cut, lines }) {
  const selection = getSelection();
  const selected = (node) => !selection.isCollapsed && selection.containsNode(node, true);
  const following = atEnd() && !selected(pane);
  if (reading !== log.query.reading) {
    pane.replaceChildren();
    log.lines.clear();
    log.waiting.clear();
  }
  Object.assign(log.query, { reading, since: version });
  for (const [number, runs] of lines) log.waiting.set(number, runs);
  for (const [number, runs] of log.waiting) {
    let line = log.lines.get(number);
    if (!line) {
      if (log.lines.size && !log.lines.has(number - 1)) pane.append(el("div", "gap", "[…]\n"));
      log.lines.set(number, (line = pane.appendChild(el("div"))));
    } else if (!line.matches(".blank") && selected(line)) continue;
    line.className = runs[0] === "" ? "blank" : "";
    line.replaceChildren(...runs.map(styled), "\n");
    log.waiting.delete(number);
  }
  if (!following) {
    more.hidden &&= !lines.length;
    return;
  }
  for (const [number, line] of log.lines) {
    if (number >= first) break;
    line.remove();
    log.lines.delete(number);
  }
  $("#log-cut").hidden = !cut;
  toEnd();
}

function toEnd() {
  pane.scrollTop = pane.scrollHeight;
  more.hidden = true;
}

// A name such as "brightred" has a colour in the theme. Others come as six hex digits.
function colourOf(name) {
  if (/^[0-9a-f]{6}$/.test(name)) return `color-mix(in srgb, #${name} 45%, var(--text))`;
  return `var(--ansi-${name.replace(/^b.ight/, "")})`;
}

function styled(run) {
  if (typeof run === "string") return run;
  const [text, { colour, background, ...flags }] = run;
  const span = el("span", Object.keys(flags).join(" "), text);
  if (colour) span.style.color = colourOf(colour);
  if (background) span.style.background = `color-mix(in srgb, ${colourOf(background)} 18%, #0000)`;
  return span;
}

export const logIsLarge = () => section.matches(".large");

export function enlargeLog(large) {
  const following = atEnd();
  section.classList.toggle("large", large);
  setText($("#log-size"), large ? "Shrink" : "Enlarge");
  if (following) toEnd();
}

$("#log-size").onclick = () => enlargeLog(!logIsLarge());
pane.onscroll = () => (more.hidden ||= atEnd());
more.onclick = () => {
  getSelection().removeAllRanges();
  toEnd();
  pane.focus();
};
