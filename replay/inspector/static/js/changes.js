// A call against its parent, or against any other.

import { changeChips } from "./chips.js";
import { h } from "./dom.js";
import { bytes, visible } from "./format.js";
import { t, translated } from "./preferences.js";
import { go } from "./route.js";
import { source } from "./source.js";
import { longText } from "./text.js";
import { batched, problem } from "./widgets.js";
import { firstShown, windowed } from "./windowed.js";

const EDITS = 40;
const TAGS = { same: "span", removed: "del", added: "ins" };

function spanView([kind, text]) {
  if (kind === "skipped") return h("span.skipped", t("sameCharacters", Number(text)));
  return h(TAGS[kind], text.length > 2000 ? longText(text) : visible(text));
}

function editView({ path, offset, spans, note }) {
  const where = [note && translated("note", note), offset != null && t("atCharacter", offset)].filter(Boolean).join(" · ");
  return h(".edit", h("header", h("code", visible(path)), h("span.muted", where)), h(".spans", spans.map(spanView)));
}

async function messageRows(recording, seq, kind, messages) {
  const byIndex = new Map(messages.map((message) => [message.index, message]));
  const row = ({ index, role, preview, bytes: size }) =>
    h(
      `a.diff-row.${kind}`,
      { href: recording.link(seq, { tab: "dialogue", at: index }) },
      h("code", `${kind === "new" ? "+" : "−"} ${index}`),
      h("strong", translated("role", role)),
      h("span.clip", visible(preview)),
      h("span.muted", bytes(size)),
    );
  const indices = [...byIndex.keys()];
  const rows = await windowed(indices, firstShown(indices, []), async (some) => some.map((index) => row(byIndex.get(index))));
  return messages.length > 0 && h("section", h("h3", t(`heading.${kind}`, `${seq}`)), h(".diff-rows", rows));
}

function picker(recording, call, against) {
  const input = h("input", { type: "number", min: 1, value: against, id: "against", required: true });
  function onsubmit(event) {
    event.preventDefault();
    go(recording.link(call.seq, { against: Number(input.value) }));
  }
  const back = call.parent && against !== call.parent && h("a", { href: recording.link(call.seq) }, t("backToParent", `${call.parent}`));
  const note = back || h("span.muted", against ? against === call.parent && t("itsParent") : t("noParent"));
  if (!source.live) return h(".toolbar", against && t("comparedWith", `${against}`), note);
  return h("form.toolbar", { onsubmit }, h("label", { for: "against" }, t("compareWith")), input, h("button", t("compare")), note);
}

async function diffView(recording, call, against) {
  const diff = await recording.read.diff(call.seq, against);
  const chips = changeChips(diff.changes);
  const names = (kind, list) => list.map((name) => h(TAGS[kind], visible(name)));
  return [
    h(".chips.diff-summary", chips.length ? chips : h("strong", t("identical")), h("span.muted", t("unchanged", diff.unchanged))),
    diff.edits.length > 0 && h("section", h("h3", t("heading.edits")), batched(diff.edits, EDITS, editView)),
    diff.toolsAdded.length + diff.toolsRemoved.length > 0 &&
      h("section", h("h3", t("source.tools")), h(".spans.names", names("removed", diff.toolsRemoved), names("added", diff.toolsAdded))),
    await messageRows(recording, diff.before, "disappeared", diff.disappeared),
    await messageRows(recording, diff.after, "new", diff.new),
  ];
}

export async function changesTab(recording, call, { against }) {
  if (!call.step) return { content: call.damage ? problem(call.damage) : h("p.notice", t("noStep")) };
  return { content: [picker(recording, call, against ?? call.parent), await diffView(recording, call, against).catch(problem)] };
}
