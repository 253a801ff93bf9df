// A task's diff.

import { el } from "../dom.js";
import { plural } from "../words.js";

const CHUNK = 200; // lines that the browser lays out together, and only when they come into view
const LINE_HEIGHT = 18;
const KINDS = { "+": "added", "-": "removed", "@": "remark" };

export function fileDiff({ path, lines, left_out: leftOut }) {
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
  const line = el("div", KINDS[sign], text);
  line.dataset.at = sign === "@" ? "" : `${now ?? old} ${sign}`;
  return line;
}
