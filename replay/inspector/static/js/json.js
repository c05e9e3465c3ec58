// JSON whose long integers, such as a seed, are not rounded on their way through the browser.

export function parse(text) {
  if (!JSON.rawJSON || !/[:,[]\s*-?\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source }) => (Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value));
}

export function isNested(value) {
  return value !== null && typeof value === "object" && !JSON.isRawJSON?.(value) && Object.keys(value).length > 0;
}
