// The Export dialog.

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { t } from "./preferences.js";
import { ask, toast } from "./widgets.js";

const FORMATS = ["html", "markdown", "har", "json", "chat-jsonl"];

function choice(name, label, options) {
  return h("label.choice", label, h("select", { name }, options.filter(Boolean).map(([value, text]) => h("option", { value }, text))));
}

async function download(recording, { seq, thread, turn } = {}, form) {
  const selection = { thread: { thread }, turn: { thread, turn }, call: { seq } }[form.get("scope")];
  const options = { format: form.get("format"), ...selection, mask: form.has("mask") ? 1 : 0 };
  const { name, masked, leftOut, blob } = await recording.read.export(options);
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60e3);
  const said = [name, options.mask ? t("maskedCount", masked) : t("notMasked"), leftOut && t("problems", leftOut)];
  toast(said.filter(Boolean).join(" · "), leftOut ? "bad" : "");
}

export function exportButton(recording, selected) {
  function open() {
    const row = recording.rows.get(selected());
    const body = [
      choice("format", t("format"), FORMATS.map((format) => [format, t(`format.${format}`)])),
      choice("scope", t("scope"), [
        ["session", t("wholeSession")],
        row?.thread && ["thread", t("thisThread")],
        row?.thread && ["turn", t("thisTurn")],
        row && ["call", t("call", `${row.seq}`)],
      ]),
      h("label.check", h("input", { type: "checkbox", name: "mask", checked: true }), t("mask")),
    ];
    ask(t("export"), body, t("download"), (form) => download(recording, row, form));
  }
  return h("button", { onclick: open }, icon("download"), t("export"));
}
