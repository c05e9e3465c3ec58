// The settings page: the output folder, and the keys.

import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { t } from "./preferences.js";
import { go } from "./route.js";
import { source } from "./source.js";
import { facts, later, problem, toast } from "./widgets.js";

const KEYS = [["j k", "keyStep"], ["1 2 3 4 5", "keyTabs"], ["g G", "keyEnds"], ["o", "overview"], ["/", "keySearch"], ["Esc", "keyBack"], ["?", "keyHelp"]];

export function keyList() {
  return h("ul.keys", KEYS.map(([names, key]) => h("li", h("span", t(key)), names.split(" ").map((name) => h("kbd", name)))));
}

function folderForm(settings) {
  const input = h("input", { id: "output-dir", value: settings.configured, placeholder: settings.default, spellcheck: "false" });
  const status = h("");
  const show = ({ outputDir, configFile, overriddenBy }) =>
    fill(
      status,
      overriddenBy && h("p.notice", icon("warning"), t("overridden", overriddenBy)),
      facts([[t("inUse"), h("code", outputDir)], [t("configFile"), h("code", configFile)]]),
    );
  async function onsubmit(event) {
    event.preventDefault();
    try {
      settings = await source.saveSettings(input.value || settings.default);
      show(settings);
      toast(t("saved"));
    } catch (error) {
      show(settings).prepend(problem(error));
    }
  }
  return h(
    "form",
    { onsubmit },
    h("h2", h("label", { for: "output-dir" }, t("outputFolder"))),
    h("p.muted", t("outputFolderHint")),
    h(".field", input, h("button.primary", t("save"))),
    show(settings),
  );
}

export function settingsPage({ main }) {
  const page = h(
    ".page.narrow",
    h("header", h("h1", t("settings")), h("a", { href: "#/" }, t("allSessions"))),
    later(async () => folderForm(await source.settings()), h("section.card")),
    h("section.card", h("h2", t("keys")), keyList()),
  );
  fill(main, page);
  return { show() {}, keys: { Escape: () => go("#/") } };
}
