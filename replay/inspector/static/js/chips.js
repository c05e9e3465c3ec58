// A call's tokens, and how it differs from its parent.

import { h } from "./dom.js";
import { money, number, percent, visible } from "./format.js";
import { t } from "./preferences.js";

export function tokenChips({ tokens, cost }) {
  const chip = (name, value, shown = number, lacking = "notRecorded") =>
    h(`span.token.${value == null ? "unknown" : ""}`, { "data-token": name }, h("small", t(`token.${name}`)), h("b", value == null ? t(lacking) : shown(value)));
  if (cost == null && Object.values(tokens).every((value) => value == null)) {
    return h(".tokens", h("span.token.unknown", h("small", t("column.tokens")), h("b", t("notRecorded"))));
  }
  return h(
    ".tokens",
    chip("input", tokens.input),
    chip("cacheRead", tokens.cacheRead),
    tokens.cacheWrite > 0 && chip("cacheWrite", tokens.cacheWrite),
    chip("output", tokens.output),
    tokens.reasoning > 0 && chip("reasoning", tokens.reasoning),
    chip("total", tokens.total),
    chip("hitRate", tokens.hitRate, percent),
    chip("cost", cost, money, tokens.prompt == null ? "notRecorded" : "noPrice"),
  );
}

export function counted(ranges) {
  return ranges.reduce((sum, [start, stop]) => sum + stop - start, 0);
}

/** With `href`, each chip opens the diff. */
export function changeChips(changes, href) {
  const chip = (kind, count, label) => count > 0 && h(`${href ? "a" : "span"}.chip.${kind}`, { href }, label ?? t(`change.${kind}`, count));
  const names = visible(changes.parameters.join(", "));
  return [
    chip("new", counted(changes.new)),
    chip("disappeared", counted(changes.disappeared)),
    chip("rewritten", changes.rewritten.length),
    chip("rewritten", +changes.system, t("change.system")),
    chip("rewritten", +changes.tools, t("change.tools")),
    chip("parameter", changes.parameters.length, t("change.parameters", names)),
  ].filter(Boolean);
}
