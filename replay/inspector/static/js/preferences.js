// The language and the theme, which the browser remembers.

import { STRINGS } from "./strings.js";

const LANGUAGES = ["en", "zh"];

function stored(key, value) {
  try {
    if (value) localStorage.setItem(`llmfold.${key}`, value);
    return localStorage.getItem(`llmfold.${key}`);
  } catch {
    return value; // storage is off, so the choice lasts for this page
  }
}

let language = stored("language") ?? (navigator.language.startsWith("zh") ? "zh" : "en");

export function locale() {
  return language === "zh" ? "zh-CN" : "en-US";
}

export function applyPreferences() {
  document.documentElement.lang = locale();
  document.documentElement.dataset.theme ??= stored("theme") ?? "system";
}

export function switchLanguage() {
  language = stored("language", language === "zh" ? "en" : "zh");
}

export function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme === "system" ? matchMedia("(prefers-color-scheme: dark)").matches : dataset.theme === "dark";
  dataset.theme = stored("theme", dark ? "light" : "dark");
}

/** The string for `key`. `{0}` is the first value, and `{s}` a plural ending for the number before it. */
export function t(key, ...values) {
  let last;
  return STRINGS[key][Math.max(0, LANGUAGES.indexOf(language))].replace(/\{(\d|s)\}/g, (_, name) => {
    if (name === "s") return last === 1 ? "" : "s";
    last = values[name];
    return typeof last === "number" ? last.toLocaleString("en-US") : last;
  });
}

/** For words that come from the analysis or a recording, where there may be no string. */
export function translated(group, word, otherwise = word) {
  const key = `${group}.${word}`;
  return Object.hasOwn(STRINGS, key) && t(key) ? t(key) : otherwise;
}
