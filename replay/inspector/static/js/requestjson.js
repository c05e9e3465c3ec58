// The request as JSON, in the client's key order. A message is fetched when it opens.

import { firstNewOf, markOf, unsplitBody } from "./dialogue.js";
import { h, range } from "./dom.js";
import { bytes, visible } from "./format.js";
import { jsonNode, jsonTree, keyLabel } from "./jsontree.js";
import { t } from "./preferences.js";
import { fold } from "./widgets.js";
import { firstShown, span, windowed } from "./windowed.js";

async function messageList(recording, call, at) {
  async function node(message) {
    const mark = markOf(call, message.at);
    const summary = [
      keyLabel(message.at),
      h("span.json-role", message.role),
      mark && h(`span.chip.${mark}`, t(`mark.${mark}`)),
      h("span.glimpse.clip", visible(message.error ?? message.parts.slice(0, 4).map((part) => (part.mime ?? part.text).slice(0, 160)).join(" "))),
      h("span.links", bytes(message.bytes), h("a.to-dialogue", { href: recording.link(call.seq, { tab: "dialogue", at: message.at }) }, t("tab.dialogue"))),
    ];
    const body = async () => jsonTree(await recording.read.value(call.seq, message.at), 5);
    const element = fold(`json-node.json-message.${message.at === at ? "target" : ""}`, summary, body);
    element.dataset.at = message.at;
    if (message.at === at) await element.expand();
    return [message.at === firstNew && h(".divider.new-divider", t("newSince", `${call.parent}`)), element];
  }
  const firstNew = firstNewOf(call);
  const draw = async (indices) => Promise.all((await recording.read.messages(call.seq, indices)).map(node));
  const list = (indices) => windowed(indices, firstShown(indices, [at, firstNew]), draw);
  const [history, turn] = [range(0, call.turnStart), range(call.turnStart, call.messageCount)];
  const earlier = history.length > 0 && fold("json-node.history", h("span.muted", `${t("history")} · ${t("messagesAt", history.length, span(history))}`), () => list(history));
  if (history.includes(at)) await earlier.expand();
  return [earlier, await list(turn)];
}

export async function jsonTab(recording, call, { at }) {
  if (call.damage) return { content: await unsplitBody(recording, call) };
  const fields = await recording.read.fields(call.seq);
  if (!Object.keys(fields).length) return { content: await unsplitBody(recording, call) };
  const nodes = Object.entries(fields).map(async ([key, value]) => {
    if (key === call.historyKey && call.listed) {
      const summary = [keyLabel(key), h("span.muted", `[ ${t("items", call.messageCount)} ]`)];
      const node = fold("json-node", summary, () => messageList(recording, call, at));
      await node.expand();
      return node;
    }
    const isTarget = at === "system" ? key === call.systemKey : at === 0 && !call.listed && key === call.historyKey;
    const node = jsonNode(key, value, isTarget ? 3 : key === "tools" ? 0 : 1);
    node.classList.toggle("target", isTarget);
    node.classList.toggle("is-changed", call.changes.parameters.includes(key) || (key === "tools" && call.changes.tools) || (key === call.systemKey && call.changes.system));
    return node;
  });
  const content = h(".json.request-json", await Promise.all(nodes));
  return { content, focus: content.querySelector(".target") };
}
