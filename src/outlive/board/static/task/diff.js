// A task's diff. It is asked for only when it is unfolded and near the screen.

import { remote } from "../api.js";
import { el, setText } from "../dom.js";
import { number, plural } from "../words.js";

const CHUNK = 200; // lines that the browser lays out together, and only when they come into view
const LINE_HEIGHT = 18;
const KINDS = { "+": "added", "-": "removed", "@": "remark" };

const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      target.near = isIntersecting;
      if (target.isConnected) load(target);
      else watcher.unobserve(target);
    }
  },
  { scrollMargin: "400px" },
);

export function makeDiff(open = false) {
  const title = el("summary", "", el("span", "added"), el("span", "removed"), el("span"));
  const box = el("details", "diff", title, el("div", "", el("p", "soft", "Reading…")));
  Object.assign(box, { open, foldings: 0, diffOf: remote("diff", () => load(box)) });
  box.ontoggle = () => {
    if (!box.open) box.foldings++; // a person may mend the worktree before the next look
    load(box);
  };
  watcher.observe(box);
  return box;
}

// `work` is what the review says of the task, where that is known.
export function drawDiff(box, task, work) {
  const [added, removed, files] = box.firstChild.children;
  setText(added, work?.file_count ? `+${number(work.added)} ` : "");
  setText(removed, work?.file_count ? `−${number(work.removed)} ` : "");
  setText(files, work?.file_count ? filesOf(work) : "Its changes");
  box.task = task;
  load(box);
}

function filesOf({ files, file_count: count }) {
  const more = count > files.length ? ` and ${number(count - files.length)} more` : "";
  return `${files.join(", ")}${more}`;
}

function load(box) {
  if (!box.open || !box.near) return;
  const { id, epoch, phase } = box.task;
  const { value, error } = box.diffOf({ id }, [epoch, phase, box.foldings]);
  const found = error || value;
  if (!found || found === box.drawn) return;
  box.drawn = found;
  const parts = error ? [el("p", "refusal", error)] : value.map(fileDiff);
  const none = el("p", "soft", "It changed nothing, or its work is not on this machine.");
  box.lastChild.replaceChildren(...(parts.length ? parts : [none]));
}

function fileDiff({ path, lines, left_out: leftOut }) {
  const file = el("details", "file", el("summary", "", el("code", "", path)));
  file.open = true;
  for (let start = 0; start < lines.length; start += CHUNK) {
    const some = lines.slice(start, start + CHUNK);
    const chunk = file.appendChild(el("div", "lines", ...some.map(diffLine)));
    chunk.style.containIntrinsicBlockSize = `auto ${some.length * LINE_HEIGHT}px`;
  }
  const rest = `${plural(leftOut, "more line")}: \`outlive review\` with the task's key has them.`;
  if (leftOut) file.append(el("p", "soft", rest));
  return file;
}

// The numbers and the sign are drawn by the style sheet, so that a copy holds only the code.
function diffLine([sign, text, old, now]) {
  const line = el("div", KINDS[sign], text || el("br"));
  line.dataset.at = sign === "@" ? "" : `${now ?? old} ${sign}`;
  return line;
}
