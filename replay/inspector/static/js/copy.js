// The Copy menu.

import { bytes } from "./format.js";
import { icon } from "./icons.js";
import { t } from "./preferences.js";
import { copy, menu } from "./widgets.js";

const LIMIT = 50e6;

function quoted(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** For a POSIX shell. Its `printf` is built in, so the body may be longer than a command line. */
async function curl(recording, call) {
  const body = await recording.read.request(call.seq);
  const { method, url, headers, keyHeader } = call.curl;
  const words = [
    `curl -sSNg -X ${quoted(method)} --url ${quoted(url)}`,
    ...headers.map((header) => `-H ${quoted(header)}`),
    keyHeader && `-H "${keyHeader}$API_KEY"`,
    body && "--data-binary @-",
  ];
  return (body && `printf %s ${quoted(body)} |\n`) + words.filter(Boolean).join(" \\\n  ");
}

function replyText({ read }, { seq }) {
  return read.reply(seq).then((value) => JSON.stringify(value, null, 2), () => read.stream(seq));
}

async function wholeTurn(recording, call) {
  const rows = recording.turnOf(call);
  const size = rows.flatMap((row) => row.bytes ?? []).reduce((sum, part) => sum + part, 0);
  if (size > LIMIT) throw new Error(t("tooLargeToCopy", bytes(size)));
  const requests = [];
  for (const row of rows) requests.push((await recording.read.request(row.seq)).trim());
  return `[\n${requests.join(",\n")}\n]`;
}

export function copyMenu(recording, call) {
  const item = (key, make) => [t(key), () => copy(make)];
  return menu(
    [icon("copy"), t("copy")],
    [
      item("copyRequest", () => recording.read.request(call.seq)),
      call.response && item("copyReply", () => replyText(recording, call)),
      call.step && item("copyTurn", () => wholeTurn(recording, call)),
      call.curl && item("copyCurl", () => curl(recording, call)),
      item("copyLink", () => new URL(recording.link(call.seq), location).href),
    ],
  );
}
