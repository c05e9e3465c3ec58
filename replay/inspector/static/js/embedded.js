// The data of an exported file, unfolded on demand. replay/exports/html.py describes its blocks.

import { range } from "./dom.js";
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
  const { index, findings, entries } = JSON.parse(block("session"));
  const packs = new Map();
  const pack = (seq) => packs.get(seq) ?? packs.set(seq, unpacked(`call-${seq}`)).get(seq);
  const listed = async (seq) => (await pack(seq)).runs.flatMap(([start, stop]) => range(start, stop));

  async function messages(seq, wanted) {
    const [{ others }, numbers] = [await pack(seq), await listed(seq)];
    return wanted.map((at) => {
      const entry = entries[typeof at === "number" ? numbers[at] : others[at]];
      if (!entry) throw new Error(t("notInFile"));
      return { ...piece(entry.piece), ...entry.links, at };
    });
  }

  async function fields(seq) {
    return Object.fromEntries(answered((await pack(seq)).fields).map(([key, number]) => [key, object(number)]));
  }

  async function request(seq) {
    const { call, body } = await pack(seq);
    if (body) return answered(body);
    const value = await fields(seq);
    if (call.listed) value[call.historyKey] = (await listed(seq)).map((number) => object(entries[number].piece).value);
    return JSON.stringify(value);
  }

  async function search(text) {
    const pattern = new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "iu");
    const hits = [];
    for (const { piece: number, first } of entries.filter((entry) => entry.first)) {
      const { role, parts } = piece(number);
      const found = parts.map((part) => !part.mime && pattern.exec(part.text)).find(Boolean);
      if (!found) continue;
      if (hits.length === HITS) return { hits, more: true };
      const [start, stop] = [found.index, found.index + found[0].length];
      const [before, after] = [found.input.slice(Math.max(0, start - AROUND), start), found.input.slice(stop, stop + AROUND)];
      hits.push({ folder: index.folder, seq: first[0], at: first[1], role, before, match: found[0], after });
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
