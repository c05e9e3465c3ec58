// Collapsible JSON. A node's children are made when it opens.

import { h } from "./dom.js";
import { visible } from "./format.js";
import { isNested } from "./json.js";
import { t } from "./preferences.js";
import { longText } from "./text.js";
import { batched, fold } from "./widgets.js";

const BATCH = 200;
const SMALL = 24; // a larger node starts closed, however shallow

export function keyLabel(key) {
  return key != null && h(typeof key === "number" ? "span.json-index" : "span.json-key", visible(`${key}`.slice(0, 200)));
}

export function glimpse(value, length = 60) {
  const shown = (item) => (isNested(item) ? (Array.isArray(item) ? "[…]" : "{…}") : JSON.stringify(typeof item === "string" ? item.slice(0, length) + (item.length > length ? "…" : "") : item));
  const keys = Object.keys(value);
  return visible([...keys.slice(0, 4).map((key) => `${key.slice(0, 60)}: ${shown(value[key])}`), ...(keys.length > 4 ? ["…"] : [])].join(", "));
}

function children(value, depth) {
  const keys = Array.isArray(value) ? [...value.keys()] : Object.keys(value);
  return batched(keys, BATCH, (key) => jsonNode(key, value[key], keys.length > SMALL ? 0 : depth));
}

/** Open `depth` levels deep. */
export function jsonNode(key, value, depth) {
  if (typeof value === "string") return h(".json-leaf", keyLabel(key), longText(value, { selector: "json-string", characters: 600, lines: 8 }));
  if (!isNested(value)) return h(".json-leaf", keyLabel(key), h("span.json-literal", JSON.stringify(value)));
  const summary = [keyLabel(key), Array.isArray(value) ? h("span.muted", `[ ${t("items", value.length)} ]`) : h("span.glimpse.clip", `{ ${glimpse(value)} }`)];
  return fold("json-node", summary, () => children(value, depth - 1), depth > 0);
}

export function jsonTree(value, depth) {
  return h(".json", isNested(value) ? children(value, depth - 1) : jsonNode(null, value, 0));
}
