// Context growth by source, a column for each call, with cache breaks and compactions marked.

import { fill, h, range, svg } from "./dom.js";
import { bytes } from "./format.js";
import { icon } from "./icons.js";
import { t } from "./preferences.js";
import { SOURCES } from "./recording.js";
import { go } from "./route.js";
import { swatch } from "./widgets.js";

const MOST_COLUMNS = 400;
const FEWEST_COLUMNS = 8;
const MOST_MARKS = 48;

const total = (row) => row.bytes.reduce((sum, size) => sum + size, 0);

export function growthStrip(recording) {
  const [bars, marks, cursor, scale, tip] = [h(".bars"), h(".strip-marks"), h(".cursor"), h("span.scale"), h(".tip", { hidden: true })];
  const plot = h(".plot", { role: "slider", tabindex: 0, "aria-label": t("growth") }, cursor, bars, scale, tip);
  let [rows, slots, selected, thread] = [[], 1, null, null];

  const left = (position) => `${(100 * position) / slots}%`;

  /** Where calls outnumber columns, a column shows its largest call. Other threads than the reader's are faint. */
  function drawBars() {
    const count = Math.min(rows.length, MOST_COLUMNS);
    const span = rows.length / count;
    const columns = range(0, count).map((column) =>
      rows.slice(Math.round(column * span), Math.round((column + 1) * span)).reduce((a, b) => (total(b) > total(a) ? b : a)),
    );
    const peak = Math.max(1, ...columns.map(total));
    const gap = count <= 120 ? 0.14 : 0;
    const alone = rows.filter((row) => row.thread === thread).length < 2;
    const shapes = new Map();
    columns.forEach((row, column) => {
      let floor = 100;
      row.bytes.forEach((size, source) => {
        const [height, name] = [(100 * size) / peak, `from-${SOURCES[source]} ${row.thread === thread || alone ? "" : "faint"}`];
        floor -= height;
        if (size) shapes.set(name, `${shapes.get(name) ?? ""}M${(column + gap / 2) * span} ${floor}h${(1 - gap) * span}v${height}h${(gap - 1) * span}z`);
      });
    });
    const paths = [...shapes].map(([name, d]) => svg("path", { class: name, d }));
    fill(bars, svg("svg", { viewBox: `0 0 ${slots} 100`, preserveAspectRatio: "none", "aria-hidden": "true" }, paths));
    fill(scale, rows.length > 0 && bytes(peak));
  }

  function drawMarks() {
    const placed = new Map();
    rows.forEach((row, position) => {
      const kinds = [row.compacted && "compaction", recording.breaks.has(row.seq) && "cacheBreak"].filter(Boolean);
      const slot = `${Math.floor((position * MOST_MARKS) / slots)} ${row.compacted}`;
      if (!kinds.length || placed.has(slot)) return;
      const label = [t("call", `${row.seq}`), ...kinds.map((kind) => t(kind))].join(" · ");
      const attributes = { href: recording.link(row.seq, { tab: "changes" }), title: label, "aria-label": label, tabindex: -1 };
      const signs = kinds.map((kind) => (kind === "compaction" ? h("span.compaction", icon("cut")) : h("span.break", icon("bolt"))));
      placed.set(slot, h("a", { ...attributes, style: { left: left(position + 0.5) } }, signs));
    });
    fill(marks, [...placed.values()]);
  }

  function draw() {
    rows = [...recording.rows.values()].filter((row) => row.bytes);
    slots = Math.max(rows.length, FEWEST_COLUMNS);
    drawBars();
    drawMarks();
    select(selected);
  }

  function select(seq) {
    const position = rows.findIndex((row) => row.seq === seq);
    selected = seq;
    cursor.hidden = position < 0;
    cursor.style.cssText = `left:${left(position)};width:${left(1)}`;
    Object.assign(plot, { ariaValueMin: rows[0]?.seq, ariaValueMax: rows.at(-1)?.seq, ariaValueNow: seq });
    if (position >= 0 && rows[position].thread !== thread) {
      thread = rows[position].thread;
      drawBars();
    }
  }

  function rowAt(event) {
    const box = plot.getBoundingClientRect();
    return rows[Math.floor(((event.clientX - box.left) / box.width) * slots)];
  }

  plot.addEventListener("click", (event) => rowAt(event) && go(recording.link(rowAt(event).seq)));
  plot.addEventListener("pointerleave", () => (tip.hidden = true));
  plot.addEventListener("pointermove", (event) => {
    const row = rowAt(event);
    tip.hidden = !row;
    if (!row) return;
    const line = (size, source) => size > 0 && h("", swatch(SOURCES[source]), t(`source.${SOURCES[source]}`), h("b", bytes(size)));
    fill(tip, h("", h("strong", t("call", `${row.seq}`)), h("b", bytes(total(row)))), row.bytes.map(line));
    tip.style.left = `${Math.max(100, event.clientX - plot.getBoundingClientRect().left)}px`;
  });
  plot.addEventListener("keydown", (event) => {
    const position = rows.findIndex((row) => row.seq === selected);
    const next = rows[{ ArrowLeft: position - 1, ArrowRight: position + 1, Home: 0, End: rows.length - 1 }[event.key]];
    if (next) go(recording.link(next.seq), { replace: true });
  });

  const legend = h(".legend", SOURCES.map((source) => h("span", { title: t(`source.${source}`) }, swatch(source), t(`legend.${source}`))));
  return { element: h(".strip", marks, plot, legend), draw, select };
}
