// The frame around every page, and the choice of page.

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { applyPreferences, switchLanguage, switchTheme, t } from "./preferences.js";
import { currentPlace } from "./route.js";
import { searchBox } from "./search.js";
import { sessionPage } from "./session.js";
import { sessionsPage } from "./sessions.js";
import { keyList, settingsPage } from "./settings.js";
import { source } from "./source.js";
import { ask, iconButton } from "./widgets.js";

const PAGES = { sessions: sessionsPage, settings: settingsPage, session: sessionPage };
const KEYS = { "/": () => document.querySelector(".search input").select(), "?": () => ask(t("keys"), keyList()) };

let shown = null;

function changeLanguage() {
  switchLanguage();
  route({ again: true });
  document.querySelector(".language").focus();
}

function frame(place) {
  const [main, title, actions] = [h("main"), h(".title"), h(".actions")];
  const bar = h(
    "header.topbar",
    h("a.brand", { href: source.live && "#/", title: source.live && t("sessions") }, icon("logo"), "llmfold"),
    title,
    searchBox(place.folder),
    actions,
    h("button.quiet.language", { onclick: changeLanguage }, t("otherLanguage")),
    iconButton("theme", t("theme"), switchTheme),
    source.live && h("a.button.quiet.square", { href: "#/settings", title: t("settings"), "aria-label": t("settings") }, icon("settings")),
  );
  return { main, title, actions, parts: [bar, h(".connection"), main, h(".toasts", { role: "status" })] };
}

function route({ again }) {
  const place = source.live ? currentPlace() : { tab: "dialogue", ...currentPlace(), page: "session", folder: source.folder };
  const key = `${place.page}/${place.folder}`;
  if (again || shown?.key !== key) {
    shown?.leaving.abort();
    applyPreferences();
    document.title = "llmfold";
    const [{ parts, ...slots }, leaving] = [frame(place), new AbortController()];
    for (const element of document.body.querySelectorAll(":scope > :not(script)")) element.remove();
    document.body.prepend(...parts);
    shown = { key, leaving, page: PAGES[place.page]({ ...slots, signal: leaving.signal, place }) };
  }
  shown.page?.show(place);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (document.querySelector("dialog[open], :popover-open")) return;
  if (event.target.matches("input, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const act = KEYS[event.key] ?? shown.page?.keys[event.key];
  if (act) {
    event.preventDefault();
    act();
  }
}

addEventListener("hashchange", route);
addEventListener("keydown", onKey);
route({});
