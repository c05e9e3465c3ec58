// Numbers and times as people read them. What is unknown is a dash or a word, never 0.

import { locale, t, translated } from "./preferences.js";

const UNKNOWN = "–";
const SHORT = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const FULL = new Intl.NumberFormat("en-US");
const AGES = [["day", 86400], ["hour", 3600], ["minute", 60]];

export function number(value) {
  return value == null ? UNKNOWN : FULL.format(value);
}

export function short(value) {
  return value == null || value < 1000 ? number(value) : SHORT.format(value).replace("K", "k");
}

export function bytes(size) {
  if (size == null) return UNKNOWN;
  const power = [999.5, 999.5e3, 999.5e6].filter((limit) => size >= limit).length;
  const scaled = size / 1000 ** power;
  return `${scaled.toFixed(power && scaled < 99.95 ? 1 : 0)} ${["B", "KB", "MB", "GB"][power]}`;
}

export function duration(ms) {
  if (ms == null) return UNKNOWN;
  return ms < 999.5 ? `${Math.round(ms)} ms` : ms < 120e3 ? `${(ms / 1000).toFixed(1)} s` : `${Math.round(ms / 60e3)} min`;
}

export function money(dollars) {
  if (dollars == null) return UNKNOWN;
  if (dollars > 0 && dollars < 0.00005) return "<$0.0001";
  return `$${dollars.toFixed(dollars >= 1 || !dollars ? 2 : dollars >= 0.1 ? 3 : 4)}`;
}

export function percent(share) {
  if (share == null) return UNKNOWN;
  const digits = (share > 0 && share < 0.01) || (share > 0.99 && share < 1) ? 1 : 0;
  return share > 0 && share < 0.0005 ? "<0.1%" : `${(share * 100).toFixed(digits)}%`;
}

export function moment(timestamp) {
  const date = new Date(timestamp);
  return isNaN(date) ? "" : date.toLocaleString(locale(), { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });
}

export function age(timestamp) {
  const seconds = (Date.now() - new Date(timestamp ?? NaN)) / 1000;
  const [unit, length] = AGES.find(([, size]) => seconds >= size) ?? [];
  if (!unit) return isNaN(seconds) ? UNKNOWN : t("justNow");
  return new Intl.RelativeTimeFormat(locale(), { style: "narrow" }).format(-Math.floor(seconds / length), unit);
}

/** Control characters and marks that reorder text, made visible. */
export function visible(text) {
  return text.replace(/[\0-\x08\x0b\x0c\x0e-\x1f\u202a-\u202e\u2066-\u2069]/g, (mark) => {
    const code = mark.charCodeAt(0);
    return code < 32 ? String.fromCharCode(0x2400 + code) : `\\u${code.toString(16)}`;
  });
}

/** The analysis's line on what a call did, with its opening words in the page's language. */
export function did(call, inFlight) {
  if (call.outcome === "no-reply") return t(inFlight ? "waiting" : "outcome.no-reply");
  if (call.outcome === "tool-calls") return visible(call.did);
  return visible(call.did).replace(/^[a-z]+( [a-z]+)*/, (words) => translated("did", words));
}
