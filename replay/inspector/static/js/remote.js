// The data, from the inspector's server. embedded.js gives the same from inside an exported file.

import { parse } from "./json.js";
import { t } from "./preferences.js";

const token = new URLSearchParams(location.search).get("token") ?? "";

async function send(name, parameters, options) {
  const given = Object.entries({ ...parameters, token }).filter(([, value]) => value != null);
  const response = await fetch(`api/${name}?${new URLSearchParams(given)}`, options).catch(() => {
    throw new Error(t("unreachable"));
  });
  if (!response.ok) throw new Error(response.status === 401 ? t("staleToken") : await response.text());
  return response;
}

async function json(name, parameters, options) {
  return parse(await (await send(name, parameters, options)).text());
}

async function text(name, parameters) {
  return new TextDecoder("utf-8", { ignoreBOM: true }).decode(await (await send(name, parameters)).arrayBuffer());
}

export const remote = {
  live: true,
  sessions: () => json("sessions"),
  search: (text, session) => json("search", { text, session }),
  remove: (session) => json("session", { session }, { method: "DELETE" }),
  settings: () => json("settings"),
  saveSettings: (outputDir) => json("settings", { outputDir }, { method: "PUT" }),
  open: (session) => ({
    index: (since) => json("index", { session, since }),
    findings: () => json("findings", { session }),
    call: (seq) => json("call", { session, seq }),
    messages: (seq, at) => json("messages", { session, seq, at }),
    text: (seq, at, part) => json("text", { session, seq, at, part }),
    value: (seq, at) => json("value", { session, seq, at }),
    kinds: (seq) => json("kinds", { session, seq }),
    sources: (seq) => json("sources", { session, seq }),
    fields: (seq) => json("fields", { session, seq }),
    tools: (seq) => json("tools", { session, seq }),
    diff: (seq, against) => json("diff", { session, seq, against }),
    reply: (seq) => json("reply", { session, seq }),
    stream: (seq) => text("stream", { session, seq }),
    request: (seq) => text("request", { session, seq }),
    async export(options) {
      const response = await send("export", { session, ...options });
      const [, name] = response.headers.get("Content-Disposition").match(/filename="(.*)"/);
      const [masked, leftOut] = ["X-Masked", "X-Left-Out"].map((header) => Number(response.headers.get(header)));
      return { name, masked, leftOut, blob: await response.blob() };
    },
  }),
};
