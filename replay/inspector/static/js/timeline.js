// The steps of a turn, each as wide as its tokens.

import { h, range } from "./dom.js";
import { number } from "./format.js";
import { t } from "./preferences.js";

const MOST_STEPS = 100;

export function timeline(recording, call) {
  const rows = recording.turnOf(call);
  const span = Math.ceil(rows.length / MOST_STEPS);
  const steps = range(0, Math.ceil(rows.length / span)).map((step) => {
    const group = rows.slice(step * span, (step + 1) * span);
    const tokens = group.reduce((sum, row) => (row.tokens == null ? sum : sum + row.tokens), null);
    const seqs = span > 1 ? `${group[0].seq}–${group.at(-1).seq}` : `${group[0].seq}`;
    const label = `${t("call", seqs)} · ${tokens == null ? t("tokensNotRecorded") : t("tokens", number(tokens))}`;
    const current = group.some((row) => row.seq === call.seq) && "step";
    const attributes = { href: recording.link(group[0].seq), title: label, "aria-label": label, "aria-current": current, tabindex: -1 };
    const look = group.some((row) => row.failed) ? "failed" : tokens == null ? "unmeasured" : "";
    return h(`a.${look}`, { ...attributes, style: { "flex-grow": tokens ?? (rows.some((row) => row.tokens) ? 0 : 1) } }, h("span", span === 1 && seqs));
  });
  const position = rows.findIndex((row) => row.seq === call.seq) + 1;
  return h(".timeline", h("span", t("stepOfTurn", call.turn, position, rows.length)), h(`.steps.${steps.length > 40 ? "dense" : ""}`, steps));
}
