// Every place has an address: #/s/FOLDER/SEQ/TAB?at=MESSAGE&against=SEQ&finding=CAUSE

export const TABS = ["dialogue", "json", "changes", "sources", "response"];

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

export function currentPlace() {
  const [path, query] = location.hash.slice(1).split("?");
  const [, page, folder, seq, tab] = path.split("/").map(decoded);
  if (page !== "s" || !folder) return { page: page === "settings" ? page : "sessions" };
  const options = new URLSearchParams(query);
  const at = options.get("at");
  return {
    page: "session",
    folder,
    seq: Number(seq) || null,
    tab: TABS.includes(tab) ? tab : TABS[0],
    at: /^\d+$/.test(at) ? Number(at) : at, // a message's index, "system", "tools" or "reply"
    against: Number(options.get("against")) || null,
    finding: options.get("finding"),
  };
}

export function address({ folder, seq, tab, ...options }) {
  const query = new URLSearchParams(Object.entries(options).filter(([, value]) => value != null));
  const path = [encodeURIComponent(folder), seq, seq && tab !== TABS[0] && tab].filter(Boolean).join("/");
  return `#/s/${path}${query.size ? `?${query}` : ""}`;
}

/** Stepping through calls replaces the history entry, so that Back does not retrace every step. */
export function go(hash, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", hash);
  dispatchEvent(new HashChangeEvent("hashchange"));
}
