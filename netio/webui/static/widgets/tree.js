// Draws a tree from left to right. Each leaf has a row of its own, so no two lines cross.

import { svg } from "../core/dom.js";
import { clip } from "../core/format.js";

/**
 * @typedef {object} Branch
 * @property {"exchange" | "queue" | "more"} kind
 * @property {string} name
 * @property {string} note a word or two under the name
 * @property {string} target the view that it links to
 * @property {string} label on the line that leads here
 * @property {boolean} lit
 * @property {boolean} [dashed]
 * @property {Branch[]} children
 */

const box = { width: 184, height: 42 };
const [rowHeight, bendWidth, labelWidth, margin] = [54, 60, 150, 4];
const columnWidth = box.width + bendWidth + labelWidth;

/** @param {Branch} root */
export function tree(root) {
  /** @type {Record<"idle" | "lit" | "boxes", SVGElement[]>} In the order of painting. */
  const layers = { idle: [], lit: [], boxes: [] };
  let [rows, width] = [0, 0];

  /** @param {Branch} branch @param {number} x @returns {number} the height of its middle */
  function place(branch, x) {
    const order = layers.boxes.length;
    const ys = branch.children.map((child) => place(child, x + columnWidth));
    const y = ys.length ? (ys[0] + ys[ys.length - 1]) / 2 : (rows++ + 0.5) * rowHeight;
    branch.children.forEach((child, i) => layers[child.lit ? "lit" : "idle"].push(line(child, x + box.width, y, ys[i])));
    layers.boxes.splice(order, 0, node(branch, x, y)); // Tab reaches a parent before its children.
    width = Math.max(width, x + box.width + margin);
    return y;
  }

  place(root, margin);
  const height = rows * rowHeight;
  return svg("svg", { class: "tree", width, height, viewBox: `0 0 ${width} ${height}` }, Object.values(layers));
}

/** @param {Branch} to @param {number} x @param {number} fromY @param {number} toY */
function line({ label, lit, dashed }, x, fromY, toY) {
  const [middle, end] = [x + bendWidth / 2, x + bendWidth + labelWidth];
  return svg("g", { class: `edge${lit ? " lit" : ""}${dashed ? " dashed" : ""}` },
    svg("title", {}, label),
    svg("path", { d: `M${x} ${fromY}C${middle} ${fromY} ${middle} ${toY} ${x + bendWidth} ${toY}H${end}` }),
    svg("text", { x: end - 10, y: toY - 7 }, clip(label, 20)));
}

/** @param {Branch} branch @param {number} x @param {number} y */
function node({ kind, name, note, target, lit }, x, y) {
  return svg("a", { class: `node ${kind}${lit ? " lit" : ""}`, href: `#/${target}`, transform: `translate(${x} ${y})` },
    svg("title", {}, lit ? `${name}, on the route` : name),
    svg("rect", { ...box, y: -box.height / 2, rx: kind === "exchange" ? box.height / 2 : 7 }),
    svg("text", { x: 18, y: note ? -2 : 4 }, clip(name, 21)),
    svg("text", { x: 18, y: 12, class: "note" }, note));
}
