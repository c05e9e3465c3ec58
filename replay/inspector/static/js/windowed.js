// A long list of messages of which only some are drawn. The gaps between them open on a click.

import { h } from "./dom.js";
import { t } from "./preferences.js";
import { toast } from "./widgets.js";

const BATCH = 50;

/** `draw(indices)` resolves to their elements. `shown` is the set of indices to start with. */
export async function windowed(indices, shown, draw) {
  const wanted = indices.filter((index) => shown.has(index));
  const drawn = wanted.length ? await draw(wanted) : [];
  const elements = [];
  let hidden = [];
  for (const index of indices) {
    if (!shown.has(index)) hidden.push(index);
    else {
      elements.push(gap(hidden, draw), drawn.shift());
      hidden = [];
    }
  }
  return [...elements, gap(hidden, draw)].flat().filter(Boolean);
}

function gap(indices, draw) {
  if (!indices.length) return null;
  async function open(some) {
    try {
      const elements = await windowed(indices, new Set(some), draw);
      element.replaceWith(...elements);
      elements[0].tabIndex = -1;
      elements[0].focus({ preventScroll: true });
    } catch (error) {
      toast(error.message, "bad");
    }
  }
  const button = (label, some) => h("button.link", { onclick: () => open(some) }, label);
  const buttons = indices.length <= BATCH ? button(t("show"), indices) : [button(t("showFirst", BATCH), indices.slice(0, BATCH)), button(t("showLast", BATCH), indices.slice(-BATCH))];
  const element = h(".gap", h("span", t("messagesAt", indices.length, span(indices))), buttons);
  return element;
}

export function span(indices) {
  return indices.length > 1 ? `[${indices[0]}–${indices.at(-1)}]` : `[${indices[0]}]`;
}

/** All of a short list. Of a long one: its start, its end, and what stands around each of `marks`. */
export function firstShown(indices, marks, tail = 16) {
  if (indices.length <= 2 * tail) return new Set(indices);
  const around = marks.flatMap((mark) => {
    const position = indices.indexOf(mark);
    return position < 0 ? [] : indices.slice(Math.max(0, position - 2), position + 4);
  });
  return new Set([...indices.slice(0, 2), ...around, ...indices.slice(-tail)]);
}
