// The request as a dialogue: this turn open, history folded, and the reply at the end.

import { fill, h, range } from "./dom.js";
import { bytes, visible } from "./format.js";
import { jsonTree } from "./jsontree.js";
import { messageView } from "./message.js";
import { t } from "./preferences.js";
import { failureNotice, noReply } from "./response.js";
import { longText } from "./text.js";
import { batched, fold, later, problem, swatch } from "./widgets.js";
import { firstShown, span, windowed } from "./windowed.js";

// `read.kinds` gives a character for each message: "0" plus a bit for each of these that it holds.
const KINDS = ["user", "model", "reasoning", "tool", "injected", "error"];

export function markOf({ changes, parent }, index) {
  if (!parent) return null;
  if (changes.new.some(([start, stop]) => start <= index && index < stop)) return "new";
  return changes.rewritten.some(([, after]) => after === index) ? "rewritten" : null;
}

/** Where the divider goes: ahead of the last run of new messages, or of this turn's part of it. */
export function firstNewOf({ changes, parent, turnStart }) {
  const [start, stop] = (parent && changes.new.at(-1)) ?? [];
  return stop > turnStart ? Math.max(start, turnStart) : start;
}

export async function unsplitBody(recording, call) {
  if (call.damage) return problem(call.damage);
  const body = await recording.read.request(call.seq);
  return [h("p.notice", t("noStep")), body ? longText(body, { selector: "code", characters: 4000, lines: 60 }) : h("p.blank", t("noBody"))];
}

function toolDefinitions(recording, call, open) {
  const one = ({ name, description, value }) => fold("definition", [h("code", visible(name)), h("span.clip.muted", visible(description))], () => jsonTree(value, 3));
  const summary = [swatch("tools"), h("strong", t("source.tools")), h("span.muted", `${t("tools", call.toolCount)} · ${bytes(call.toolBytes)}`)];
  return fold("group.definitions", summary, async () => batched(await recording.read.tools(call.seq), 200, one), open);
}

async function systemPrompt(recording, call, isTarget) {
  const [message] = await recording.read.messages(call.seq, ["system"]);
  const opening = h("span.muted.clip", `${bytes(message.bytes)} · `, visible(message.parts?.at(-1)?.text.slice(0, 200) ?? ""));
  const summary = [swatch("system"), h("strong", t("source.system")), call.changes.system && h("span.chip.rewritten", t("mark.rewritten")), opening];
  const group = fold("group.system", summary, () => messageView(recording, call, message, null, isTarget));
  if (isTarget) await group.expand();
  return group;
}

async function replySection(recording, call, isTarget) {
  const heading = h(".divider.reply-divider", h("a", { href: recording.link(call.seq, { tab: "response" }) }, t("replyOf", `${call.seq}`)));
  if (call.outcome === "no-reply") return [heading, noReply(recording, call)];
  const message = messageView(recording, call, (await recording.read.messages(call.seq, ["reply"]))[0], null, isTarget);
  const failure = (!recording.kinds.size || recording.kinds.has("error")) && failureNotice(call);
  return (message || failure) && [heading, message, failure];
}

async function conversation(recording, call, at) {
  const filter = KINDS.reduce((bits, kind, bit) => bits | (recording.kinds.has(kind) << bit), 0);
  const kinds = filter && (await recording.read.kinds(call.seq));
  const matching = (start, stop) => range(start, stop).filter((index) => !filter || (kinds.charCodeAt(index) - 48) & filter);
  const [history, turn] = [matching(0, call.turnStart), matching(call.turnStart, call.messageCount)];
  const firstNew = firstNewOf(call);
  const marks = [at, firstNew, ...call.changes.rewritten.slice(0, 4).map(([, after]) => after)];
  const draw = async (indices) =>
    (await recording.read.messages(call.seq, indices)).map((message) => [
      message.at === firstNew && h(".divider.new-divider", t("newSince", `${call.parent}`)),
      messageView(recording, call, message, markOf(call, message.at), message.at === at),
    ]);
  const list = (indices) => windowed(indices, firstShown(indices, marks), draw);
  const heading = (key, indices) => [h("strong", t(key)), h("span.muted", t("messagesAt", indices.length, span(indices)))];
  const inside = (mark, count = history.filter((index) => markOf(call, index) === mark).length) => count > 0 && h(`span.chip.${mark}`, t(`change.${mark}`, count));
  const opening = !filter && call.systemMessages > 0;
  const named =
    opening && history.length <= call.systemMessages
      ? [swatch("system"), heading("source.system", history)]
      : [heading("history", history), opening && h("span.muted", `· ${t("withSystem")}`)];
  const earlier = history.length > 0 && fold("group.history", [named, inside("new"), inside("rewritten")], () => list(history));
  const tools = call.toolCount > 0 && !filter && toolDefinitions(recording, call, at === "tools");
  const reply = later(() => replySection(recording, call, at === "reply"), h(".reply"));
  const [system, current] = await Promise.all([
    call.hasSystem && !filter && systemPrompt(recording, call, at === "system"),
    list(turn),
    earlier && (filter || history.includes(at)) && earlier.expand(),
    at === "tools" && tools && tools.expand(),
    reply.ready,
  ]);
  return [
    call.onServer && h("p.notice", t("onServer"), call.parent && h("a", { href: recording.link(call.parent) }, t("call", `${call.parent}`))),
    tools,
    system,
    earlier,
    turn.length > 0 && h(".turn-heading", heading("thisTurn", turn)),
    current,
    filter > 0 && !history.length && !turn.length && h("p.blank", t("noMatch")),
    reply,
  ];
}

export async function dialogueTab(recording, call, { at }) {
  if (!call.step) return { content: await unsplitBody(recording, call) };
  if (at != null) recording.kinds.clear(); // a link's target must not be filtered away
  const box = fill(h(".dialogue"), await conversation(recording, call, at));
  let latest;

  function toggle(kind) {
    const button = h("button.toggle", { "aria-pressed": String(recording.kinds.has(kind)) }, swatch(kind), t(`kind.${kind}`));
    button.addEventListener("click", async () => {
      if (!recording.kinds.delete(kind)) recording.kinds.add(kind);
      button.ariaPressed = String(recording.kinds.has(kind));
      const mine = (latest = conversation(recording, call, null).catch(problem));
      const content = await mine;
      if (mine === latest) fill(box, content);
    });
    return button;
  }

  /** What the reader has opened stays open. */
  async function refresh(next) {
    const wasOpen = call.outcome === "no-reply";
    call = next;
    if (wasOpen) await later(() => replySection(recording, call), box.querySelector(".reply")).ready;
    else for (const card of box.querySelectorAll(".reply .tool-card")) card.update(call.toolRuns);
  }

  const counts = h("span.counts.clip", t("counts", call.turnStart, call.messageCount - call.turnStart));
  const target = at === "tools" ? box.querySelector(".definitions") : box.querySelector(".target");
  return {
    content: [h(".toolbar", { role: "group", "aria-label": t("filter") }, h("span.muted", t("filter")), KINDS.map(toggle), counts), box],
    focus: target ?? box.querySelector(".new-divider") ?? (call.parent && box.querySelector(".reply-divider")),
    refresh,
  };
}
