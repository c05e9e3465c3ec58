// Images that a message embeds are shown. Whatever lies elsewhere is named, and never loaded.

import { h } from "./dom.js";
import { bytes, visible } from "./format.js";
import { t } from "./preferences.js";
import { later } from "./widgets.js";

export function mediaView(part, load) {
  const note = (...words) => h("p.media-note", h("strong", visible(part.name)), words);
  if (part.url) return note(t("remoteMedia"), h("code", visible(part.url)));
  if (!part.mime) return note(bytes(part.bytes));
  return later(async () => {
    const data = await load();
    const image = h("img", { src: data.startsWith("data:") ? data : `data:${part.mime};base64,${data}`, alt: t("embeddedImage") });
    const button = h("button.image", { onclick: () => button.classList.toggle("large") }, image);
    return image.decode().then(() => button, () => note(t("badImage")));
  });
}
