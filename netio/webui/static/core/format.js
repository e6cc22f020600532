// Figures as text. A figure that the broker has not reported is a dash, never a zero.

const unknown = "–";
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} [n] */
export const count = (n) => (typeof n === "number" ? whole.format(n) : unknown);

/** @param {number} n */
export const compact = (n) => short.format(n);

/** @param {number} n @param {string} noun */
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} [n] */
export const rate = (n) => (typeof n === "number" ? `${(n < 100 ? tenths : whole).format(n)}/s` : unknown);

/** @param {number} [n] */
export function bytes(n) {
  if (typeof n !== "number") return unknown;
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  return `${tenths.format(n / 1024 ** power)} ${units[power]}`;
}

/** @param {number} [n] */
export const byteRate = (n) => (typeof n === "number" ? `${bytes(n)}/s` : unknown);

/** @param {number} [ms] */
export function duration(ms) {
  if (typeof ms !== "number") return unknown;
  const minutes = Math.floor(ms / 60_000);
  const hours = Math.floor(minutes / 60);
  if (hours >= 24) return `${Math.floor(hours / 24)} d ${hours % 24} h`;
  if (hours > 0) return `${hours} h ${minutes % 60} min`;
  return minutes > 0 ? `${minutes} min` : `${Math.floor(ms / 1000)} s`;
}

/** @param {number} timestampMs */
export const clock = (timestampMs) => new Date(timestampMs).toLocaleTimeString("en-GB");

/** A value from a field table. @param {unknown} value */
export const literal = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** @param {string} text @param {number} length */
export function clip(text, length) {
  const characters = [...text];
  return characters.length > length ? `${characters.slice(0, length - 1).join("")}…` : text;
}
