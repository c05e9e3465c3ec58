// What `llmfold explain` found: ranked beside the strip, and in full at the calls concerned.

import { h, refill } from "./dom.js";
import { money, short, visible } from "./format.js";
import { icon } from "./icons.js";
import { t, translated } from "./preferences.js";
import { problem } from "./widgets.js";

const TAB_OF = { "cache-break": "changes", "failed-attempts": "response" };
const LISTED_CALLS = 12;

const tabOf = (finding) => TAB_OF[finding.kind] ?? "dialogue";
const titleOf = (finding) => translated("cause", finding.cause, finding.title);
const sign = ({ kind }) => h(kind === "cache-break" ? "span.break" : "span.waste", icon(kind === "cache-break" ? "bolt" : "warning"));

function loss(tokens, cost, estimated) {
  const figures = [tokens != null && t("tokensShort", short(tokens)), cost != null && money(cost)].filter(Boolean);
  return figures.length ? `${estimated ? "≈ " : ""}${figures.join(" · ")}` : "";
}

function placeOf(recording, finding, seq) {
  const at = { "unused-tools": "tools", "repeated-call": "reply" }[finding.kind];
  return recording.link(seq, { tab: tabOf(finding), at, finding: finding.cause });
}

export function findingsPanel(recording) {
  const list = h(".finding-list", h("p.blank", t("analysing")));
  const heading = h("h2", t("findings"));
  const item = (finding, rank) =>
    h(
      "a.finding",
      { href: placeOf(recording, finding, finding.seq), title: titleOf(finding), "data-key": rank },
      sign(finding),
      h("span.clip", titleOf(finding)),
      h("span.muted", loss(finding.tokens, null, finding.estimated) || t("calls", finding.calls.length), finding.cost != null && h("span.money", ` · ${money(finding.cost)}`)),
    );
  function draw() {
    refill(heading, t("findings"), recording.findings.length > 0 && h("span.count", `${recording.findings.length}`));
    const notes = recording.notes.map((note) => h("p.caveat", note));
    refill(list, recording.findings.length ? recording.findings.map(item) : h("p.blank", icon("check"), t("noFindings")), notes);
  }
  return { element: h("aside.findings", heading, list), draw, fail: (error) => refill(list, problem(error)) };
}

export function breakChip(recording, call) {
  return recording.breaks.has(call.seq) && h("a.chip.cache-break", { href: recording.link(call.seq, { tab: "changes" }) }, icon("bolt"), t("cacheBreak"));
}

function breakFacts(found) {
  const side = (tag, [ahead, changed, behind]) => h("", visible(ahead), h(tag, visible(changed)), visible(behind));
  const where = [t(`verdict.${found.verdict}`), t("againstCall", `${found.parent}`), found.offset != null && t("atCharacter", found.offset), found.detail];
  return [
    h("p", found.path && [h("code", visible(found.path)), " · "], visible(where.filter(Boolean).join(" · "))),
    found.before && h(".spans", side("del", found.before), side("ins", found.after)),
  ];
}

/** A cache break always shows with the diff. Waste shows where the reader has followed its link. */
export function findingNotes(recording, call, place) {
  const found = recording.breaks.get(call.seq);
  const shows = (finding) => (finding.kind === "cache-break" ? place.tab === "changes" : finding.cause === place.finding);
  return recording.findings
    .filter((finding) => shows(finding) && finding.calls.includes(call.seq))
    .map((finding) => {
      const isBreak = finding.kind === "cache-break";
      const start = Math.max(0, Math.min(finding.calls.indexOf(call.seq) - 4, finding.calls.length - LISTED_CALLS));
      const link = (seq) => h("a", { href: placeOf(recording, finding, seq), "aria-current": seq === call.seq && "true" }, `${seq}`);
      const cost = isBreak ? t("paidTwice", loss(found.lostTokens, found.lostCost, found.estimated)) : loss(finding.tokens, finding.cost, finding.estimated);
      return h(
        `.note.${finding.kind}`,
        h("header", sign(finding), h("strong", titleOf(finding)), h("span.loss", cost)),
        isBreak && breakFacts(found),
        finding.detail && h("p", visible(finding.detail)),
        finding.kind !== "failed-attempts" && h("p", h("b", t("fix")), translated("fix", finding.cause, finding.fix)),
        finding.calls.length > 1 && h("p.other-calls", h("b", t("inCalls", finding.calls.length)), finding.calls.slice(start, start + LISTED_CALLS).map(link)),
      );
    });
}
