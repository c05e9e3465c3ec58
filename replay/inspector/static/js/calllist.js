// The calls, by thread, turn and segment. Only the lines in view exist, so 10,000 cost as much as 20.

import { fill, h, refill } from "./dom.js";
import { did, duration, short, visible } from "./format.js";
import { icon } from "./icons.js";
import { t } from "./preferences.js";

const HEIGHTS = { thread: 34, turn: 28, segment: 24, call: 46 };
const MARGIN = 300;
const ERRANDS = ["title", "compaction"]; // threads with no turns to speak of
const WELL = ["stop", "tool-calls"];

const isOneOff = ({ kind, prompts }) => kind === "other" && prompts.length === 1 && prompts[0]; // its prompt names it
const hasTurns = (thread) => !ERRANDS.includes(thread.kind) && !isOneOff(thread) && (thread.prompts.length > 1 || thread.prompts[0]);

export function outcomeBadge(state) {
  return h(`span.badge.is-${state}`, t(`outcome.${state}`));
}

function toolsAsked({ tool }, words) {
  return tool && words.startsWith(tool) ? [h("b", tool), words.slice(tool.length)] : h("b", words);
}

export function callList(recording) {
  const sheet = h(".sheet");
  const scroller = h(".scroller", { onscroll: () => paint(), tabindex: -1 }, sheet);
  const closed = new Set();
  const arrivals = h("a.arrivals", { hidden: true });
  let [lines, selected, onlyProblems, painted] = [[], null, false, ""];
  let seen = null; // calls after this one came while the page was open, and the reader has not been to them

  const isProblem = (row) => !WELL.includes(recording.state(row)) || row.failedTools || recording.breaks.has(row.seq);

  function layOut() {
    const groups = Map.groupBy(recording.rows.values(), (row) => row.thread ?? 0);
    let top = 0;
    lines = [];
    const add = (kind, key, row, count) => {
      lines.push({ kind, key: `${kind}-${key}`, row, count, top });
      top += HEIGHTS[kind];
    };
    for (const [id, all] of [...groups].sort(([a], [b]) => !a - !b || isMain(b) - isMain(a))) {
      const rows = onlyProblems ? all.filter(isProblem) : all;
      if (rows.length) add("thread", id, rows[0], all.length);
      let before = { segment: 1 };
      for (const row of closed.has(id) ? [] : rows) {
        if (id && row.segment !== before.segment) add("segment", row.seq, row);
        if (id && row.turn !== before.turn && hasTurns(recording.threads.get(id))) add("turn", row.seq, row);
        add("call", row.seq, row);
        before = row;
      }
    }
    sheet.style.height = `${top + 8}px`;
  }

  const isMain = (id) => recording.threads.get(id)?.kind === "main";

  const LINES = {
    thread({ row, count }) {
      const id = row.thread ?? 0;
      const thread = recording.threads.get(id);
      const onclick = () => (closed.delete(id) || closed.add(id), draw());
      const origin = thread?.spawnedBy && h("span.muted", t("fromCall", `${thread.spawnedBy}`));
      const name = thread && isOneOff(thread) ? h("strong.clip.prompt", visible(thread.prompts[0])) : h("strong", t(thread ? `thread.${thread.kind}` : "otherCalls"));
      return h("button", { onclick, "aria-expanded": String(!closed.has(id)) }, icon("chevron"), name, origin, h("span.count", t("calls", count)));
    },
    turn({ row }) {
      const prompt = visible(recording.threads.get(row.thread).prompts[row.turn - 1] ?? "");
      return h("", { title: prompt }, h("strong", t("turn", row.turn)), h("span.clip", prompt));
    },
    segment: ({ row }) => h("", icon("cut"), t(row.compacted ? "segmentCompacted" : "segment", row.segment)),
    call({ row }) {
      const state = recording.state(row);
      const words = did(row, state === "in-flight");
      const figures = [row.thread && t("messagesShort", row.messages), row.tokens != null && t("tokensShort", short(row.tokens)), row.ms != null && duration(row.ms)];
      return h(
        `a.${row.retriedBy ? "attempt" : ""}`,
        { href: recording.link(row.seq), "aria-current": row.seq === selected && "true", "data-seq": row.seq, title: words },
        h("span.seq", `${row.seq}`),
        h("span.did.clip", row.outcome === "tool-calls" ? toolsAsked(row, words) : words),
        h("span.figures.clip", figures.filter(Boolean).join(" · ")),
        h(
          "span.marks",
          recording.breaks.has(row.seq) && h("span.break", { title: t("cacheBreak") }, icon("bolt")),
          row.failedTools > 0 && h("span.failure", { title: t("failedTools", row.failedTools) }, icon("warning")),
          outcomeBadge(state),
        ),
      );
    },
  };

  function paint(again) {
    const [from, to] = [scroller.scrollTop - MARGIN, scroller.scrollTop + scroller.clientHeight + MARGIN];
    const inView = lines.filter((line) => line.top >= from && line.top <= to);
    const extent = `${inView[0]?.key} ${inView.length}`;
    if (extent === painted && !again) return;
    painted = extent;
    const made = inView.map((line) => {
      const element = LINES[line.kind](line);
      element.classList.add("line", `${line.kind}-line`);
      element.dataset.key = line.key;
      element.style.cssText = `top:${line.top}px;height:${HEIGHTS[line.kind]}px`;
      return element;
    });
    refill(sheet, made, onlyProblems && !lines.length && h("p.blank", t("noProblems")));
  }

  function drawArrivals() {
    const seqs = [...recording.rows.keys()];
    seen = Math.max(seen ?? seqs.at(-1) ?? 0, seqs.includes(selected) ? selected : 0);
    const count = seqs.filter((seq) => seq > seen).length;
    arrivals.hidden = !count;
    fill(arrivals, icon("bottom"), t("newCalls", count)).href = recording.link(seqs.at(-1));
  }

  /** Lines may come in above the reader, who must stay where they are. */
  function draw() {
    const anchor = scroller.scrollTop > 0 && lines.find((line) => line.top >= scroller.scrollTop);
    layOut();
    const moved = anchor && lines.find((line) => line.key === anchor.key);
    if (moved) scroller.scrollTop += moved.top - anchor.top;
    paint(true);
    drawArrivals();
  }

  function select(seq) {
    const followed = sheet.contains(document.activeElement);
    selected = seq;
    if (closed.delete(recording.rows.get(seq)?.thread ?? 0)) layOut();
    const line = lines.find(({ key }) => key === `call-${seq}`);
    if (line) {
      const lowest = line.top + 2 * HEIGHTS.call - scroller.clientHeight;
      const distance = Math.max(lowest - scroller.scrollTop, scroller.scrollTop - line.top);
      if (distance > MARGIN) scroller.scrollTop = line.top - scroller.clientHeight / 2;
      else if (distance > 0) scroller.scrollTop = lowest > scroller.scrollTop ? lowest : line.top - HEIGHTS.thread - HEIGHTS.turn;
    }
    paint(true);
    drawArrivals();
    if (followed) sheet.querySelector("[aria-current]")?.focus({ preventScroll: true });
  }

  /** The call above or below, as the list shows them. */
  function beside(seq, by) {
    const order = lines.filter((line) => line.kind === "call").map((line) => line.row.seq);
    return order.includes(seq) ? order[order.indexOf(seq) + by] : (order.find((other) => other > seq) ?? order.at(-1));
  }

  const toggle = h("button.toggle", { "aria-pressed": "false" }, t("onlyProblems"));
  toggle.addEventListener("click", () => {
    toggle.ariaPressed = String((onlyProblems = !onlyProblems));
    draw();
  });
  new ResizeObserver(() => paint()).observe(scroller);
  const header = h("header", h("h2", t("column.calls")), h("span.hint", h("kbd", "j"), h("kbd", "k")), toggle);
  return { element: h("nav.calls", { "aria-label": t("column.calls") }, header, scroller, arrivals), draw, select, beside };
}
