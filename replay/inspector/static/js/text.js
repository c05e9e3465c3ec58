// Recorded text, a stretch at a time, so that no length can freeze the page.

import { fill, h } from "./dom.js";
import { visible } from "./format.js";
import { t } from "./preferences.js";
import { copy, toast } from "./widgets.js";

const STRETCH = 40_000;

function endOfFirst(text, characters, lines) {
  let end = -1;
  for (let line = 0; line < lines; line++) if ((end = text.indexOf("\n", end + 1)) < 0 || end > characters) return characters;
  return end;
}

/** `text` may be only the start, if `hidden` more characters come from `load()`. */
export function longText(text, { hidden = 0, load, characters = 1200, lines = 12, selector = "" } = {}) {
  const [shown, controls] = [h("span"), h("span.text-controls")];
  let end = 0;

  async function whole() {
    if (hidden) [text, hidden] = [await load(), 0];
    return text;
  }

  function extend(to) {
    if (text.length + hidden - to < 200) to = text.length;
    if (/[\ud800-\udbff]/.test(text[to - 1] ?? "")) to++;
    shown.append(h(end ? "span.stretch" : "span", visible(text.slice(end, to))));
    end = Math.min(to, text.length);
    const left = text.length + hidden - end;
    const more = () => whole().then(() => extend(end + STRETCH), (error) => toast(error.message, "bad"));
    const focused = controls.contains(document.activeElement);
    fill(controls, left > 0 && [h("button.link", { onclick: more }, t("moreCharacters", left)), h("button.link", { onclick: () => copy(whole) }, t("copyAll"))]);
    if (focused) controls.firstChild?.focus({ preventScroll: true });
  }

  extend(endOfFirst(text, characters, lines));
  return h(`span.text.${selector}`, shown, controls);
}
