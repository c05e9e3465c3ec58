// One message of the dialogue.

import { h } from "./dom.js";
import { bytes, visible } from "./format.js";
import { t, translated } from "./preferences.js";
import { mediaView } from "./media.js";
import { longText } from "./text.js";
import { resultCard, toolCard } from "./toolcard.js";
import { batched, fold, problem, swatch } from "./widgets.js";

const PARTS = 50;

function folded(label, part, body, open) {
  const summary = [swatch(part.kinds.includes("reasoning") ? "reasoning" : part.source), h("strong", label), h("span.clip.muted", visible(part.text.slice(0, 200)))];
  return fold("aside", summary, body, open);
}

/** Null if the filter leaves nothing of it. A message that a link points at has all its parts open. */
export function messageView(recording, call, message, mark, isTarget) {
  const { at, role, producedBy } = message;
  if (message.error) return problem(message.error);
  let asked = 0;
  const all = message.parts.map((part, position) => ({ part, position, run: part.kind === "tool-call" ? message.runs[asked++] : null }));
  const passes = ({ part, run }) => [...part.kinds, run?.status === "failed" && "error"].some((kind) => recording.kinds.has(kind));

  function partView({ part, position, run }) {
    const load = async () => (part.hidden ? recording.read.text(call.seq, at, position) : part.text);
    const room = (isTarget || at === "reply") && { characters: 4000, lines: 80 };
    const text = (selector) => longText(part.text, { hidden: part.hidden, load, selector, isProse: selector !== "code", ...room });
    if (part.kind === "tool-call") return toolCard(recording, part, run, load, isTarget && at !== "reply");
    if (part.kind === "tool-result") return resultCard(part, () => text("code"), isTarget);
    if (part.kind === "media") return mediaView(part, load);
    if (part.kind === "reasoning") return folded(t("kind.reasoning"), part, () => text("thought"), isTarget || recording.kinds.has("reasoning"));
    if (part.kind !== "text") return folded(visible(part.name || part.kind), part, () => text("code"), isTarget);
    if (part.source === "injected") return folded(`${t("kind.injected")} · ${translated("category", part.category, visible(part.category))}`, part, text, isTarget);
    return part.source === "system" && !isTarget && at !== "system" ? longText(part.text, { hidden: part.hidden, load, characters: 280, lines: 3 }) : text();
  }

  const parts = batched(recording.kinds.size ? all.filter(passes) : all, PARTS, partView);
  if (!parts.length && (at === "reply" || recording.kinds.size)) return null;
  const sources = message.parts.map((part) => part.source);
  const source = role === "assistant" ? "model" : (["user", "tool", "system", "injected", "tools"].find((name) => sources.includes(name)) ?? "system");
  const links = [
    producedBy && h("a.origin", { href: recording.link(producedBy, { tab: "dialogue", at: "reply" }) }, t("fromCall", `${producedBy}`)),
    h("span", bytes(message.bytes)),
    h("a.to-json", { href: recording.link(call.seq, at === "reply" ? { tab: "response" } : { tab: "json", at }) }, "JSON"),
  ];
  const isLine = ["tool", "injected"].includes(source) && parts[0]?.matches("details"); // its first part names it
  return h(
    `article.message.from-${source}.${isLine ? "is-line" : ""}.${mark ? `is-${mark}` : ""}.${isTarget ? "target" : ""}`,
    { "data-at": at },
    h("span.index", typeof at === "number" && `${at}`),
    h(
      "header",
      !isLine && h("strong", { title: role }, t(`speaker.${source}`)),
      mark && h(`a.chip.${mark}`, { href: recording.link(call.seq, { tab: "changes" }), tabindex: -1 }, t(`mark.${mark}`)),
      h("span.links", links),
    ),
    h(".parts", parts.length ? parts : h("span.muted", t("emptyMessage"))),
  );
}
