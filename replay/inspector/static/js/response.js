// The reply: how it ended, what it took, and its bytes.

import { fill, h } from "./dom.js";
import { bytes, duration, number, visible } from "./format.js";
import { icon } from "./icons.js";
import { jsonTree } from "./jsontree.js";
import { t } from "./preferences.js";
import { longText } from "./text.js";
import { facts, fold } from "./widgets.js";

export function noReply(recording, call) {
  const waiting = recording.inFlight.has(call.seq);
  return h(`p.notice.no-reply.${waiting ? "waiting" : ""}`, t(waiting ? "waitingLong" : "noReplyLong"));
}

function failureLine({ status, code, message }) {
  return [h("strong", visible([status, code].filter(Boolean).join(" "))), longText(message ?? "", { characters: 600 })];
}

export function failureNotice(call) {
  if (!call.failed && call.outcome !== "max-tokens") return null;
  const { failure } = call.response;
  return h("p.notice.bad", icon("warning"), h("span.failure-line", failure ? failureLine(failure) : t(`ended.${call.outcome}`)));
}

function attempts(recording, call) {
  const row = (attempt) =>
    h(".attempt-row", h("a", { href: recording.link(attempt.seq) }, t("call", `${attempt.seq}`)), h("span.failure-line", attempt.failure ? failureLine(attempt.failure) : t(`outcome.${attempt.outcome}`)), h("span.muted", duration(attempt.ms)));
  return [
    call.attempts.length > 0 && h("section.attempts", h("h3", t("attempts", call.attempts.length)), call.attempts.map(row)),
    call.retriedBy && h("p", h("a", { href: recording.link(call.retriedBy) }, t("retriedBy", `${call.retriedBy}`))),
  ];
}

async function answer(recording, call) {
  const { response } = call;
  const known = (value, shown) => (value == null ? h("span.muted", t("notRecorded")) : shown(value));
  // What is no JSON, such as a gateway's error page, shows as it came.
  const value = response.bytes === 0 ? undefined : await recording.read.reply(call.seq).catch((error) => (response.bytes ? undefined : Promise.reject(error)));
  const reply = value !== undefined && fold("group.reply-json", h("strong", t("replyJson")), () => jsonTree(value, 6));
  const stream = async () => longText(await recording.read.stream(call.seq), { selector: "code", characters: 20_000, lines: 400 });
  const headers = (given) => jsonTree(Object.fromEntries(Object.entries(given).map(([name, value]) => [name, value ?? t("valueNotStored")])), 1);
  const raw = response.bytes > 0 && fold("group.raw-stream", [h("strong", t("rawStream")), h("span.muted", bytes(response.bytes))], stream);
  if (reply || raw) await (reply || raw).expand();
  return [
    facts([
      [t("finish"), visible(response.finish || t(`outcome.${call.outcome}`))],
      [t("httpStatus"), known(response.status, String)],
      [t("firstByte"), known(response.firstByteMs, duration)],
      [t("firstToken"), known(response.firstTokenMs, duration)],
      [t("duration"), known(call.ms, duration)],
      [t("outputCharacters"), number(response.outputCharacters)],
      [t("reasoningCharacters"), number(response.reasoningCharacters)],
      [t("bodyBytes"), known(response.bytes, bytes)],
    ]),
    failureNotice(call),
    response.flags.map((flag) => h("p.notice", t(`flag.${flag}`))),
    attempts(recording, call),
    raw,
    response.bytes == null && h("p.notice", t("noWire")),
    response.headers && fold("group", [h("strong", t("headers")), h("span.muted.clip", visible(call.route))], () => [h("h4", t("request")), headers(call.headers), h("h4", t("tab.response")), headers(response.headers)]),
    response.bytes === 0 ? h("p.notice", t("noBody")) : reply,
  ];
}

export async function responseTab(recording, call) {
  const content = h(".response");
  const draw = async () => fill(content, call.response ? await answer(recording, call) : [noReply(recording, call), attempts(recording, call)]);
  await draw();
  return { content, refresh: (next) => !call.response && ((call = next), draw()) };
}
