// What the inbox and the review share: titled sections, with a card for each task.

import { el, moreButton, setText, sync } from "../dom.js";
import { classOf } from "../row.js";
import { choose } from "../state.js";
import { number } from "../words.js";

// `groups` maps each title to its items, which have a `key`. A section shows `most` at first.
export function drawGroups(parent, titles, groups, { most, make, fill, redraw }) {
  const sections = titles.filter((key) => groups.has(key)).map((key) => ({ key }));
  const makeSection = ({ key }) => {
    const more = moreButton(el("button", "more"), most);
    return el("section", "", el("h3", "", key, el("span")), el("div"), more);
  };
  sync(parent, sections, makeSection, ({ children: [title, list, more] }, { key }) => {
    setText(title.lastChild, number(groups.get(key).length));
    sync(list, more.first(groups.get(key), redraw), make, fill);
  });
}

export function makeCard(...parts) {
  const top = el("header", "", el("i", "mark"), el("h4", "", el("button", "link")), el("code"));
  return Object.assign(el("article", "item", top, ...parts), { tabIndex: -1 });
}

export function fillTop(top, task) {
  const title = top.querySelector("button");
  top.className = classOf(task);
  setText(title, task.label);
  title.onclick = () => choose({ selected: task.seq });
  setText(top.lastChild, task.name);
}
