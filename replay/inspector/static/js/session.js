// A session's page: the overview on top, calls on the left, one call on the right.

import { callList } from "./calllist.js";
import { detailPane } from "./detail.js";
import { fill, h } from "./dom.js";
import { exportButton } from "./export.js";
import { findingsPanel } from "./findings.js";
import { bytes, money, number, percent, short, visible } from "./format.js";
import { t } from "./preferences.js";
import { Recording } from "./recording.js";
import { TABS, address, go } from "./route.js";
import { source } from "./source.js";
import { growthStrip } from "./strip.js";
import { facts, fold, iconButton, poll, problem, repeat } from "./widgets.js";

function totalsOf({ totals, size }) {
  const partial = totals.cost != null && totals.withoutPrice + totals.withoutUsage > 0;
  return facts([
    [t("column.calls"), number(totals.calls)],
    [t("column.tokens"), short(totals.tokens.total)],
    [t("token.hitRate"), percent(totals.tokens.hitRate)],
    [t("column.cost"), h("span", { title: partial && t("partialCost") }, partial && "≥ ", money(totals.cost))],
    size != null && [t("onDisk"), bytes(size)],
  ]);
}

export function sessionPage({ main, title, actions, signal, place }) {
  const recording = new Recording(place.folder);
  const [list, strip, findings, detail] = [callList, growthStrip, findingsPanel, detailPane].map((make) => make(recording));
  const [totals, problems] = [h(".totals"), h(".problems")];
  const overview = h(".overview", h(".growth", totals, strip.element), findings.element);
  const toggleOverview = () => (overview.hidden = !overview.hidden);
  let [seq, explained] = [null, null];

  function select() {
    if (!recording.index) return;
    seq = place.seq ?? seq ?? list.beside(0, 1) ?? null;
    recording.tab = place.tab;
    list.select(seq);
    strip.select(seq);
    detail.show({ ...place, seq });
  }

  function drawSession() {
    const { index } = recording;
    const name = visible(index.title || t("untitled"));
    const about = [index.id, index.client, index.masked != null && t("maskedCount", index.masked)].filter(Boolean).join(" · ");
    const parent = index.parentFolder && [" · ", h("a", { href: address({ folder: index.parentFolder }) }, t("parentSession"))];
    document.title = `${name} · llmfold`;
    fill(title, h("h1.clip", { title: name }, name), h("code.clip", { title: about }, visible(about), parent));
    fill(totals, totalsOf(index));
    if (index.problems.length !== Number(problems.dataset.count ?? 0)) {
      problems.dataset.count = index.problems.length;
      fill(problems, fold("damage", t("problems", index.problems.length), () => index.problems.slice(0, 100).map(problem)));
    }
    list.draw();
    strip.draw();
  }

  async function update() {
    const changed = await recording.update();
    if (!changed || signal.aborted) return;
    drawSession();
    if (seq === null || (changed.has(seq) && !detail.isShowing(seq))) select();
    else detail.refresh(changed);
  }

  /** Apart from `update`, since findings take longer than new calls should wait. */
  async function explain() {
    const { index } = recording;
    if (index === explained) return;
    await detail.drawn();
    try {
      await recording.updateFindings();
    } catch (error) {
      return findings.fail(error);
    }
    explained = index;
    for (const part of [findings, list, strip]) part.draw();
    detail.drawNotes();
  }

  function step(by) {
    const next = list.beside(seq, by);
    if (next) go(recording.link(next), { replace: true });
  }

  async function start() {
    try {
      fill(main, h(".session", problems, overview, list.element, detail.element));
      await update();
    } catch (error) {
      return fill(main, h(".page.narrow", problem(error), source.live && h("a", { href: "#/" }, t("allSessions"))));
    }
    if (signal.aborted) return;
    fill(actions, source.live && exportButton(recording, () => seq), iconButton("panel", t("overview"), toggleOverview));
    if (!source.live) return explain();
    poll(signal, 500, update);
    repeat(signal, 500, explain);
  }

  start();
  const keys = {
    j: () => step(1),
    k: () => step(-1),
    g: () => detail.scrollToEnd(false),
    G: () => detail.scrollToEnd(true),
    o: toggleOverview,
    Escape: () => source.live && go("#/"),
    ...Object.fromEntries(TABS.map((tab, index) => [index + 1, () => seq && go(recording.link(seq, { tab }))])),
  };
  return { keys, show: (next) => ((place = next), select()) };
}
