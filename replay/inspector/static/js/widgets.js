// Small controls that every page uses.

import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { t } from "./preferences.js";

export function toast(text, kind = "") {
  const note = h(`.toast.${kind}`, text);
  fill(document.querySelector(".toasts"), note);
  setTimeout(() => note.remove(), kind ? 8000 : 3000);
}

export function problem(error) {
  return h("p.notice.bad", { role: "alert" }, icon("warning"), h("span", error.message ?? error));
}

export function iconButton(name, label, onclick) {
  return h("button.quiet.square", { title: label, "aria-label": label, "data-key": name, onclick }, icon(name));
}

/** A box that fills itself with what `make` gives, or with why it failed. */
export function later(make, box = h("")) {
  box.setAttribute("aria-busy", "true");
  box.ready = (async () => make())().catch(problem).then((content) => {
    fill(box, content).removeAttribute("aria-busy");
  });
  return box;
}

/** A `<details>` whose body is made when it first opens. `expand()` opens it, and tells when it is drawn. */
export function fold(selector, summary, make, open = false) {
  const details = h(`details.${selector}`, h("summary", icon("chevron"), summary));
  let body;
  details.expand = () => {
    details.open = true;
    body ??= details.appendChild(later(make, h(".fold-body")));
    return body.ready;
  };
  details.addEventListener("toggle", () => details.open && details.expand());
  if (open) details.expand();
  return details;
}

/** The elements for the first `size` items, and a button for as many more. */
export function batched(items, size, make) {
  function from(start) {
    const rest = items.length - start - size;
    const more = rest > 0 && h("button.link.rest", { onclick: () => more.replaceWith(...from(start + size)) }, t("showMore", rest));
    return [...items.slice(start, start + size).map(make), more].filter(Boolean);
  }
  return from(0);
}

export function menu(label, items) {
  const choice = ([text, act]) => h("button", { onclick: () => (list.hidePopover(), act()) }, text);
  const list = h(".menu", { popover: "auto" }, items.filter(Boolean).map(choice));
  const button = h("button", { "data-key": "menu" }, label);
  button.popoverTargetElement = list;
  list.addEventListener("beforetoggle", () => {
    const { bottom, right } = button.getBoundingClientRect();
    list.style.inset = `${bottom + 4}px ${innerWidth - right}px auto auto`;
  });
  return [button, list];
}

/** Asks before `act`. The dialog stays open, and says why, if that fails. With no `action` it only tells. */
export function ask(title, body, action, act, style = "primary") {
  const [outcome, confirm] = [h(""), action && h(`button.${style}`, action)];
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, t(action ? "cancel" : "close"));
  const form = h("form", h("h2", title), body, outcome, h("footer", cancel, confirm));
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    await act(new FormData(form)).then(() => dialog.close(), (error) => fill(outcome, problem(error)));
    confirm.disabled = false;
  });
  document.body.append(dialog);
  dialog.showModal();
}

export async function copy(makeText) {
  try {
    const text = await makeText();
    if (!navigator.clipboard) throw new Error(t("noClipboard"));
    await navigator.clipboard.writeText(text);
    toast(t("copied"));
  } catch (error) {
    toast(error.message, "bad");
  }
}

export function command(text) {
  return h(".command", h("code", text), iconButton("copy", t("copy"), () => copy(() => text)));
}

export function facts(pairs) {
  return h("dl.facts", pairs.filter(Boolean).map(([label, value]) => h("", h("dt", label), h("dd", value))));
}

export function swatch(source) {
  return h(`i.swatch.from-${source}`);
}

/** Calls `tick` again and again until `signal` aborts: less often if it is slow, and not while the page is hidden. */
export async function repeat(signal, ms, tick) {
  while (!signal.aborted) {
    const started = performance.now();
    if (!document.hidden) await tick();
    await new Promise((resolve) => setTimeout(resolve, Math.max(ms, 4 * (performance.now() - started))));
  }
}

/** The same, with a banner for as long as `tick` fails. */
export function poll(signal, ms, tick) {
  const banner = document.querySelector(".connection");
  repeat(signal, ms, () => tick().then(() => fill(banner), (error) => fill(banner, problem(error))));
}
