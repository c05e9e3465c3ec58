// The table of sessions.

import { fill, h, refill } from "./dom.js";
import { age, bytes, moment, money, number, short, visible } from "./format.js";
import { t } from "./preferences.js";
import { address, go } from "./route.js";
import { source } from "./source.js";
import { ask, command, iconButton, later, poll, toast } from "./widgets.js";

const PAGE = 100;
const NUMERIC = { calls: number, tokens: short, cost: money, size: bytes, at: age };
const COLUMNS = ["title", "client", "model", ...Object.keys(NUMERIC)];

async function howToConnect() {
  const { proxyPort, commands } = await source.settings();
  const base = `http://127.0.0.1:${proxyPort}`;
  const step = (key, ...lines) => h("section", h("h2", t(key)), lines.map(command));
  return [
    h("h1", t("empty")),
    h("p.muted", t("emptyHint")),
    step("connectDemo", commands.demo),
    step("connectRun", `${commands.run} -- python agent.py`),
    step("connectServe", commands.serve, `export OPENAI_BASE_URL=${base}/v1`, `export ANTHROPIC_BASE_URL=${base}`),
  ];
}

export function sessionsPage({ main, signal }) {
  let listing, drawn;
  let [limit, sortedBy, descending] = [PAGE, "at", true];

  function remove(session) {
    const body = [h("p", t("deleteWarning", session.calls ?? 0, bytes(session.size))), h("code.named", visible(session.id))];
    const act = () => source.remove(session.folder).then(load).then(() => toast(t("deleted")));
    ask(t("deleteTitle"), body, t("delete"), act, "danger");
  }

  function row(session) {
    const href = address({ folder: session.folder });
    const title = visible(session.title || t("untitled"));
    const link = h("a.clip", { href, title, "data-key": session.folder }, title);
    return h(
      "tr",
      { onclick: (event) => event.target.closest("a, button") || go(href) },
      h("td", link, h("code.clip", visible(session.id), session.parent && ` · ${t("childOf", visible(session.parent))}`), session.problem && h("small.clip.failure", session.problem)),
      [session.client, session.model].map((text) => h("td.clip", { title: text }, visible(text || "–"))),
      Object.entries(NUMERIC).map(([key, shown]) => h("td.numeric", { title: key === "at" && moment(session.at) }, shown(session[key]))),
      h("td", iconButton("trash", t("delete"), () => remove(session))),
    );
  }

  function heading(key) {
    const sort = () => {
      [sortedBy, descending] = [key, key === sortedBy ? !descending : key in NUMERIC];
      draw();
    };
    const order = key === sortedBy && (descending ? "descending" : "ascending");
    return h(`th.${key}-column.${key in NUMERIC ? "numeric" : ""}`, { "aria-sort": order }, h("button", { onclick: sort, "data-key": key }, t(`column.${key}`)));
  }

  function draw() {
    if (!listing.sessions.length) {
      return fill(main, h(".page.narrow", later(howToConnect, h(".connect")), h("p.muted", t("watching", listing.folder))));
    }
    const value = (session) => session[sortedBy] ?? (sortedBy in NUMERIC && sortedBy !== "at" ? -1 : "");
    const sorted = listing.sessions.toSorted((a, b) => ((value(a) > value(b)) - (value(a) < value(b))) * (descending ? -1 : 1));
    const more = () => ((limit += PAGE * 5), draw());
    const page = h(
      ".page",
      h("header", h("h1", t("sessions")), h("span.muted.clip", t("sessionsIn", sorted.length, listing.folder))),
      h("table.sessions", h("thead", h("tr", COLUMNS.map(heading), h("td.delete-column"))), h("tbody", sorted.slice(0, limit).map(row))),
      sorted.length > limit && h("button.more", { onclick: more, "data-key": "more" }, t("showMore", sorted.length - limit)),
    );
    refill(main, page);
  }

  async function load() {
    listing = await source.sessions();
    const state = JSON.stringify([listing, new Date().getMinutes()]);
    if (state !== drawn) draw();
    drawn = state;
  }

  function step(by) {
    const links = [...main.querySelectorAll("tbody a")];
    links[Math.max(0, links.indexOf(document.activeElement) + by)]?.focus();
  }

  poll(signal, 1500, load);
  return { show() {}, keys: { j: () => step(1), k: () => step(-1) } };
}
