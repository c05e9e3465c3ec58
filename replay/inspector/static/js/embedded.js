// The data of an exported file, unfolded on demand. replay/exports/html.py describes its blocks.

import { parse } from "./json.js";
import { t } from "./preferences.js";

const HITS = 200;
const AROUND = 60;

function block(id) {
  return document.getElementById(id)?.textContent;
}

async function unpacked(id) {
  if (!block(id)) throw new Error(t("notInFile"));
  const packed = Uint8Array.from(atob(block(id)), (character) => character.charCodeAt(0));
  return parse(await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).text());
}

function object(number) {
  return parse(block(`object-${number}`));
}

/** A part's text is stored as the keys that lead to it, where the message holds it as it is. */
function piece(number) {
  const message = object(number);
  for (const part of message.parts) if (Array.isArray(part.text)) part.text = part.text.reduce((value, key) => value[key], message.value);
  return message;
}

function answered(result) {
  if (result?.error) throw new Error(result.error);
  return result?.value;
}

export function embedded() {
  if (!block("session")) return null;
  const { index, findings, lists, firsts } = JSON.parse(block("session"));
  const packs = new Map();
  const pack = (seq) => packs.get(seq) ?? packs.set(seq, unpacked(`call-${seq}`)).get(seq);

  function listed(seq) {
    const [chain, entries] = [[], []];
    for (let list = lists[seq]; list; list = lists[list.base]) chain.push(list);
    for (const { splices } of chain.reverse()) for (const splice of splices) entries.splice(...splice);
    return entries;
  }

  async function messages(seq, wanted) {
    const [{ others }, entries] = [await pack(seq), listed(seq)];
    return wanted.map((at) => {
      const entry = typeof at === "number" ? entries[at] : others[at];
      if (!entry) throw new Error(t("notInFile"));
      return { ...piece(entry.object), ...entry, at };
    });
  }

  async function fields(seq) {
    return Object.fromEntries(answered((await pack(seq)).fields).map(([key, number]) => [key, object(number)]));
  }

  async function request(seq) {
    const { call, body } = await pack(seq);
    if (body) return answered(body);
    const value = await fields(seq);
    if (call.listed) value[call.historyKey] = listed(seq).map((entry) => object(entry.object).value);
    return JSON.stringify(value);
  }

  async function search(text) {
    const pattern = new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "iu");
    const hits = [];
    for (const [number, seq, at] of firsts) {
      const { role, parts } = piece(number);
      const found = parts.map((part) => !part.mime && pattern.exec(part.text)).find(Boolean);
      if (!found) continue;
      if (hits.length === HITS) return { hits, more: true };
      const [start, stop] = [found.index, found.index + found[0].length];
      const [before, after] = [found.input.slice(Math.max(0, start - AROUND), start), found.input.slice(stop, stop + AROUND)];
      hits.push({ folder: index.folder, seq, at, role, before, match: found[0], after });
    }
    return { hits };
  }

  const reader = {
    messages,
    fields,
    request,
    index: async () => index,
    findings: async () => findings,
    call: async (seq) => (await pack(seq)).call,
    text: async (seq, at, part) => (await messages(seq, [at]))[0].parts[part].text,
    value: async (seq, at) => (await messages(seq, [at]))[0].value,
    kinds: async (seq) => listed(seq).map((entry) => entry.kinds).join(""),
    sources: async (seq) => (await pack(seq)).sources,
    tools: async (seq) => object((await pack(seq)).tools),
    reply: async (seq) => answered((await unpacked(`reply-${seq}`)).reply),
    stream: async (seq) => answered((await unpacked(`reply-${seq}`)).stream),
    async diff(seq, against) {
      const { call, diff } = await pack(seq);
      if (against && against !== call.parent) throw new Error(t("parentOnly"));
      return answered(diff);
    },
  };
  return { live: false, folder: index.folder, search, open: () => reader };
}
