// A tool call with what came back for it, and a result where it stands in the request.

import { fill, h } from "./dom.js";
import { bytes, duration, visible } from "./format.js";
import { icon } from "./icons.js";
import { parse } from "./json.js";
import { glimpse, jsonTree } from "./jsontree.js";
import { mediaView } from "./media.js";
import { t } from "./preferences.js";
import { longText } from "./text.js";
import { batched, fold, later } from "./widgets.js";

function statusBadge(status) {
  return h(`span.badge.is-${status}`, { title: status === "unknown" && t("unknownStatus") }, t(`status.${status}`));
}

/** Null unless the arguments are a JSON object. */
function fieldsOf(text) {
  try {
    return text.trimStart().startsWith("{") ? parse(text) : null;
  } catch {
    return null;
  }
}

function shortArguments(text) {
  const fields = fieldsOf(text);
  return fields ? glimpse(fields, 140) : visible(text.slice(0, 200));
}

function argumentsView(text) {
  const fields = fieldsOf(text);
  return fields ? jsonTree(fields, 4) : longText(text, { selector: "code" });
}

async function resultView(recording, run) {
  if (run?.resultSeq == null) return h("p.muted", t("noResult"));
  const [{ parts, error }] = await recording.read.messages(run.resultSeq, [run.resultIndex]);
  if (error) throw new Error(error);
  const ours = parts.some((part) => part.callId === run.id) ? (part) => part.callId === run.id : (part) => part.source === "tool";
  const shown = batched([...parts.entries()].filter(([, part]) => ours(part)), 20, ([position, part]) => {
    const load = async () => (part.hidden ? recording.read.text(run.resultSeq, run.resultIndex, position) : part.text);
    return part.kind === "media" ? mediaView(part, load) : longText(part.text, { hidden: part.hidden, load, selector: "code", characters: 4000, lines: 40 });
  });
  const href = recording.link(run.resultSeq, { tab: "dialogue", at: run.resultIndex });
  return [shown, h("a.small", { href }, t("resultIn", `${run.resultSeq}`, `${run.resultIndex}`), ` · ${bytes(run.resultBytes)}`)];
}

export function toolCard(recording, part, run, load, open) {
  const [outcome, result] = [h("span.outcome"), h(".tool-result")];
  const drawOutcome = () => fill(outcome, run?.ms != null && h("span.muted", duration(run.ms)), statusBadge(run?.status ?? "unknown"));
  const summary = [icon("tool"), h("code.name", visible(part.name)), h("code.clip.muted", shortArguments(part.text)), drawOutcome()];
  const body = async () => [h("h4", t("arguments")), argumentsView(await load()), h("h4", t("result")), later(() => resultView(recording, run), result)];
  const card = fold("tool-card", summary, body, open);
  card.update = (runs) => {
    const next = runs.find((other) => other.id === run?.id && other.arguments === run.arguments);
    if (!next || next.resultSeq === run.resultSeq) return;
    run = next;
    drawOutcome();
    if (result.isConnected) later(() => resultView(recording, run), result);
  };
  return card;
}

export function resultCard(part, body, open) {
  const status = part.kinds.includes("error") && h("span.outcome", statusBadge("failed"));
  const summary = [icon("result"), h("code.name", visible(part.category)), h("code.clip.muted", visible(part.text.slice(0, 200))), status];
  return fold("result-card", summary, body, open);
}
