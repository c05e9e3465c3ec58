// Where a request's bytes come from.

import { h } from "./dom.js";
import { bytes, percent, visible } from "./format.js";
import { t, translated } from "./preferences.js";
import { fold, problem, swatch } from "./widgets.js";

export async function sourcesTab(recording, call) {
  if (!call.step) return { content: call.damage ? problem(call.damage) : h("p.notice", t("noStep")) };
  const total = call.contextBytes || 1;
  const shares = await recording.read.sources(call.seq);
  const turn = shares.reduce((sum, share) => sum + share.turnBytes, 0);
  const width = (size) => ({ style: { width: `${(100 * size) / total}%` } });
  const figures = (size, ofTurn) => [
    h("span.meter", h("i.earlier", width(size - (ofTurn ?? size))), h("i", width(ofTurn ?? size))),
    h("span.numeric", bytes(size)),
    h("span.numeric", percent(size / total)),
    h("span.numeric.muted", ofTurn == null ? "" : ofTurn ? bytes(ofTurn) : "–"),
  ];
  const category = ([name, size]) => h(".source-row", h("span.clip", translated("category", name, visible(name))), figures(size));
  const row = (share) =>
    fold(
      `source.from-${share.source}`,
      h(".source-row", h("strong", swatch(share.source), t(`source.${share.source}`)), figures(share.bytes, share.turnBytes)),
      () => Object.entries(share.categories).sort((a, b) => b[1] - a[1]).map(category),
    );
  const content = h(
    ".sources",
    h("p.lead", t("sourcesLead", bytes(call.contextBytes), bytes(turn), percent(turn / total))),
    h(".stack", shares.map((share) => h(`i.from-${share.source}`, { ...width(share.bytes), title: t(`source.${share.source}`) }))),
    h(".source-row.source-head", h("span", t("source")), h("span"), ["column.size", "share", "thisTurn"].map((key) => h("span.numeric", t(key)))),
    shares.map(row),
    h("p.muted.small", t("bytesNotTokens")),
  );
  return { content };
}
