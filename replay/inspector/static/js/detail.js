// One call: its heading, its tabs, and the open tab's content.

import { outcomeBadge } from "./calllist.js";
import { changesTab } from "./changes.js";
import { changeChips, tokenChips } from "./chips.js";
import { copyMenu } from "./copy.js";
import { dialogueTab } from "./dialogue.js";
import { fill, h, refill } from "./dom.js";
import { breakChip, findingNotes } from "./findings.js";
import { bytes, moment, visible } from "./format.js";
import { t } from "./preferences.js";
import { jsonTab } from "./requestjson.js";
import { responseTab } from "./response.js";
import { TABS } from "./route.js";
import { sourcesTab } from "./sources.js";
import { timeline } from "./timeline.js";
import { iconButton, problem } from "./widgets.js";

// A tab resolves to {content, focus, refresh}: what to show, where to scroll, and how to take in a changed call.
const VIEWS = { dialogue: dialogueTab, json: jsonTab, changes: changesTab, sources: sourcesTab, response: responseTab };

export function detailPane(recording) {
  const [named, copying, figures, notes, content] = [h(".named"), h(""), h(".figures"), h(".notes"), h(".content")];
  const ends = [iconButton("top", t("top"), () => scrollToEnd(false)), iconButton("bottom", t("bottom"), () => scrollToEnd(true))];
  const head = h("header.call-head", { hidden: true }, h(".heading", named, ends, copying), figures);
  const body = h(".call-body", { tabindex: 0 }, notes, content);
  let [call, view, wanted, drawing] = [null, null, null, null];

  function drawHead() {
    const link = (tab) => recording.link(call.seq, { tab });
    const about = [call.model, call.step ? t("contextOf", call.messageCount, bytes(call.contextBytes)) : call.route, moment(call.at)];
    const tab = (name) => h("a", { href: link(name), "aria-current": name === wanted.tab && "page", "data-key": name }, t(`tab.${name}`));
    const spawned = [...recording.threads.values()].filter(({ kind, spawnedBy }) => kind === "sub-agent" && spawnedBy === call.seq);
    const origin = recording.threads.get(call.seq)?.spawnedBy;
    const chips = [
      origin && h("a.chip", { href: recording.link(origin) }, t("fromCall", `${origin}`)),
      spawned.slice(0, 3).map(({ id }) => h("a.chip", { href: recording.link(id) }, t("startsThread", `${id}`))),
      call.attempts.length > 0 && h("a.chip.rewritten", { href: link("response") }, t("afterAttempts", call.attempts.length)),
      breakChip(recording, call),
      call.parent && changeChips(call.changes, link("changes")),
    ];
    fill(named, h("h2", t("call", `${call.seq}`)), outcomeBadge(recording.state(call)), h("span.about.clip", visible(about.filter(Boolean).join(" · "))));
    refill(figures, tokenChips(call), call.step && timeline(recording, call), h(".tab-row", h("nav.tabs", TABS.map(tab)), h(".chips", chips)));
  }

  function drawNotes() {
    if (!call) return;
    const [height, top] = [notes.offsetHeight, body.scrollTop];
    fill(notes, findingNotes(recording, call, wanted));
    if (top) body.scrollTop = top + notes.offsetHeight - height;
    drawHead();
  }

  async function draw(place) {
    wanted = place;
    let [next, made] = [null, { content: h("p.blank", t("noCalls")) }];
    try {
      if (place.seq) {
        next = await recording.read.call(place.seq);
        if (wanted === place) made = await VIEWS[place.tab](recording, next, place);
      }
    } catch (error) {
      made = { content: problem(error) };
    }
    if (wanted !== place) return;
    [call, view] = [next, made];
    head.hidden = !call;
    fill(notes);
    refill(copying, call && copyMenu(recording, call));
    fill(content, view.content);
    body.scrollTop = 0;
    drawNotes();
    if (view.focus) body.scrollTop = view.focus.getBoundingClientRect().top - body.getBoundingClientRect().top - 96;
    Object.assign(element.dataset, { seq: place.seq, tab: place.tab });
  }

  async function refresh(changed) {
    await drawing;
    const place = wanted;
    if (!call) return;
    if (changed.has(call.seq)) {
      const next = await recording.read.call(call.seq);
      if (wanted !== place) return;
      if (next.response && !call.response) refill(copying, copyMenu(recording, next)); // else an open menu stays open
      call = next;
      await view.refresh?.(next);
    }
    drawHead();
  }

  const scrollToEnd = (bottom) => (body.scrollTop = bottom ? body.scrollHeight : 0);
  const element = h("section.detail", head, body);
  return {
    element,
    drawNotes,
    scrollToEnd,
    show: (place) => (drawing = draw(place)),
    refresh: (changed) => refresh(changed).catch(() => {}), // the next poll reports a lost server
    drawn: () => drawing,
    isShowing: (seq) => call?.seq === seq,
  };
}
