// The search box: over the open session, or over all of them.

import { fill, h } from "./dom.js";
import { visible } from "./format.js";
import { icon } from "./icons.js";
import { t, translated } from "./preferences.js";
import { address } from "./route.js";
import { source } from "./source.js";
import { problem } from "./widgets.js";

const PAUSE_MS = 200;

function hitLink(hit, named) {
  const where = [named && hit.session, t("call", `${hit.seq}`), translated("role", hit.role)].filter(Boolean);
  return h(
    "a.hit",
    { href: address({ folder: hit.folder, seq: hit.seq, at: hit.at }) },
    h("small.clip", visible(where.join(" · "))),
    h("span", visible(hit.before), h("mark", visible(hit.match)), visible(hit.after)),
  );
}

function sessionLink({ folder, id, title }) {
  return h("a.hit", { href: address({ folder }) }, h("small.clip", h("mark", visible(id))), h("span", visible(title || t("untitled"))));
}

export function searchBox(folder) {
  const label = t(folder ? "searchSession" : "searchAll");
  const input = h("input", { type: "search", placeholder: label, "aria-label": label, spellcheck: "false" });
  const results = h(".results", { hidden: true, onclick: () => (results.hidden = true) });
  let timer;

  async function run() {
    const text = input.value;
    results.hidden = !text.trim();
    if (results.hidden) return;
    fill(results, h("p.count", t("searching")));
    const content = await source.search(text, folder).then(
      ({ hits, more, sessions = [], problems = [] }) => [
        h("p.count", t(more ? "firstHits" : hits.length + sessions.length ? "hits" : "noHits", hits.length + sessions.length)),
        problems.map(problem),
        sessions.map(sessionLink),
        hits.map((hit) => hitLink(hit, !folder)),
      ],
      problem,
    );
    if (text === input.value) fill(results, content);
  }

  function onkeydown(event) {
    const stops = [input, ...results.querySelectorAll("a")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    if (step) stops[stops.indexOf(event.target) + step]?.focus();
    else if (event.key === "Enter" && event.target === input) results.hidden ? run() : stops[1]?.click();
    else if (event.key === "Escape") {
      results.hidden = true;
      event.target.blur();
    } else return;
    if (event.key === "Enter" && stops[1]) input.blur();
    event.preventDefault();
    event.stopPropagation();
  }

  input.addEventListener("input", () => {
    clearTimeout(timer);
    fill(results, h("p.count", t("searching")));
    timer = setTimeout(run, PAUSE_MS);
  });
  input.addEventListener("focus", () => (results.hidden = !input.value.trim()));
  results.addEventListener("mousedown", (event) => event.preventDefault()); // Safari gives links no focus
  results.addEventListener("click", () => document.activeElement.blur());
  const onfocusout = (event) => box.contains(event.relatedTarget) || (results.hidden = true);
  const box = h(".search", { role: "search", onkeydown, onfocusout }, icon("search"), input, h("kbd", "/"), results);
  return box;
}
