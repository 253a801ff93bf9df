// Making elements. Text only ever goes in as text.

import { number } from "./words.js";

export const $ = (selector) => document.querySelector(selector);

export function el(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

// Writing the same text again would drop the reader's selection.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function place(element, x, y, width, height) {
  const size = `width:${width}px;height:${height}px`;
  element.style.cssText = `left:${x}px;top:${y}px;${size}`;
}

// Give `parent` one child for each item. A child whose `key` stays is kept, and so are the focus
// and a click that has begun on it.
export function sync(parent, items, make, update) {
  const wanted = new Set(items.map((item) => item.key));
  const kept = new Map();
  for (const child of [...parent.children]) {
    if (wanted.has(child.key)) kept.set(child.key, child);
    else child.remove();
  }
  const focused = document.activeElement;
  let next = parent.firstChild;
  for (const item of items) {
    const child = kept.get(item.key) ?? Object.assign(make(item), { key: item.key });
    update(child, item);
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
  if (focused !== document.activeElement && focused.isConnected) {
    focused.focus({ preventScroll: true });
  }
}

// Has a button show a long list a part at a time. `button.first(items, redraw)` gives the part.
export function moreButton(button, limit) {
  button.first = (items, redraw) => {
    button.hidden = items.length <= limit;
    setText(button, `${number(items.length - limit)} more…`);
    button.onclick = () => {
      limit += 150;
      redraw();
    };
    return items.slice(0, limit);
  };
  return button;
}

// One path for each class of line, drawn in the order given.
export function drawLines(svg, lines) {
  const paths = Object.entries(lines).map(([name, parts]) => {
    const path = document.createElementNS(svg.namespaceURI, "path");
    path.setAttribute("class", name);
    path.setAttribute("d", parts.join(""));
    return path;
  });
  svg.replaceChildren(...paths);
}

export function curve(x1, y1, x2, y2, bend = (x2 - x1) / 2) {
  return `M${x1} ${y1}C${x1 + bend} ${y1} ${x2 - bend} ${y2} ${x2} ${y2}`;
}

// Fill a bar with each phase's share of some tasks.
export function drawBar(bar, counts) {
  const order = ["done", "running", "requeued", "held", "orphaned", "ready", "blocked"];
  const parts = order.filter((phase) => counts[phase]).map((key) => ({ key }));
  sync(bar, parts, ({ key }) => el("i", key), (part, { key }) => {
    part.style.flexGrow = counts[key];
  });
}
