import { svg } from "./dom.js";

const PATHS = {
  logo: "M3 3.5h10L3 8h10L3 12.5h10",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9M10.5 10.5l3 3",
  chevron: "M6 4l4 4-4 4",
  copy: "M5.5 5.5h8v8h-8zM10.5 5.5v-3h-8v8h3",
  download: "M8 2.5v8M4.5 7L8 10.5 11.5 7M3 13.5h10",
  trash: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.5 9h7l.5-9",
  settings: "M2.5 5h6M11.5 5h2M2.5 11h2M7.5 11h6M10 3.5a1.5 1.5 0 1 0 .01 0M6 9.5a1.5 1.5 0 1 0 .01 0",
  theme: "M8 2.5a5.5 5.5 0 1 0 5.5 6A4.5 4.5 0 0 1 8 2.5",
  panel: "M2.5 3h11v10h-11zM2.5 7h11",
  top: "M4.5 7.5L8 4l3.5 3.5M4.5 12L8 8.5l3.5 3.5",
  bottom: "M4.5 4L8 7.5 11.5 4M4.5 8.5L8 12l3.5-3.5",
  tool: "M3 4.5L6.5 8 3 11.5M8.5 12H13",
  result: "M3.5 3v6h9M9.5 6l3 3-3 3",
  bolt: "M9 2L3.5 9H8l-1 5 5.5-7H8z",
  cut: "M2.5 8h11M8 1.5v4M6 3.5l2 2 2-2M8 14.5v-4M6 12.5l2-2 2 2",
  warning: "M8 2.5l6 10.5H2zM8 6.5v3M8 11.3v.01",
  check: "M3.5 8.5l3 3 6-7",
};

export function icon(name) {
  return svg("svg", { class: `icon ${name}-icon`, viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}
