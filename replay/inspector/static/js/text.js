// Recorded text, a stretch at a time, so that no length can freeze the page.

import { fill, h } from "./dom.js";
import { visible } from "./format.js";
import { t } from "./preferences.js";
import { copy, toast } from "./widgets.js";

const STRETCH = 40_000;
const MARKDOWN = /^(?<fence> {0,3}```[^`\n]*\n[^]*?(?:^ {0,3}```+[ \t\r]*(?:\n|$)|(?![^])))|^(?<title>#{1,6} .+)|(?<inline>`[^`\n]{1,200}`)|(?<bold>\*\*[^*\s][^*\n]{0,200}\*\*)/gm;

/** Markdown's code, headings and bold get a style. Every character stays, the marks too. */
function styled(text) {
  const nodes = [];
  let end = 0;
  for (const found of text.matchAll(MARKDOWN)) {
    const kind = Object.keys(found.groups).find((name) => found.groups[name]);
    nodes.push(text.slice(end, found.index), h(`span.md-${kind}`, found[0]));
    end = found.index + found[0].length;
  }
  return [nodes, text.slice(end)];
}

function endOfFirst(text, characters, lines) {
  let end = -1;
  for (let line = 0; line < lines; line++) if ((end = text.indexOf("\n", end + 1)) < 0 || end > characters) return characters;
  return end;
}

/** `text` may be only the start, if `hidden` more characters come from `load()`. */
export function longText(text, { hidden = 0, load, characters = 1200, lines = 12, selector = "", isProse = false } = {}) {
  const [shown, controls] = [h("span"), h("span.text-controls")];
  let end = 0;

  async function whole() {
    if (hidden) [text, hidden] = [await load(), 0];
    return text;
  }

  function extend(to) {
    if (text.length + hidden - to < 200) to = text.length;
    if (/[\ud800-\udbff]/.test(text[to - 1] ?? "")) to++;
    if (end < STRETCH) fill(shown, isProse ? styled(visible(text.slice(0, to))) : visible(text.slice(0, to)));
    else shown.append(h("span.stretch", visible(text.slice(end, to))));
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
