// The pieces that views are laid out with.

import { exchangeName, exchangePath, queuePath } from "../core/api.js";
import { h } from "../core/dom.js";
import { literal } from "../core/format.js";

/** @param {string} title @param {Child} subtitle @param {Child[]} actions */
export function heading(title, subtitle, ...actions) {
  document.title = `${title} · lepus`;
  return h("header", "heading",
    h("div", "", h("h1", "", title), h("p", "subtitle", subtitle)),
    h("div", "actions", actions));
}

/** @param {string} title @param {Child} content @param {Child[]} actions */
export const card = (title, content, ...actions) =>
  h("section", { className: "card", ariaLabel: title },
    h("header", "", h("h2", "", title), h("div", "actions", actions)),
    content);

/** @param {Child[]} cards */
export const columns = (...cards) => h("div", "columns", cards);

/** @param {string} label @param {() => void} onclick @param {"" | "primary" | "danger"} [className] */
export const button = (label, onclick, className = "") =>
  h("button", { type: "button", className, onclick }, label);

/** @param {string} target @param {string} text */
export const link = (target, text) => h("a", { href: `#/${target}`, title: text }, text);

/** @param {Named} queue */
export const queueLink = (queue) => link(queuePath(queue), queue.name);

/** @param {Named} exchange */
export const exchangeLink = (exchange) => link(exchangePath(exchange), exchangeName(exchange.name));

/** A headline figure, which may lead to a view. @param {string} label @param {string} value */
export const stat = (label, value, target = "") =>
  h(target ? "a" : "div", { className: "stat", ...(target && { href: `#/${target}` }) },
    h("span", "", label), h("strong", "", value));

/** @param {string} text */
export const badge = (text, title = "") => h("span", { className: "badge", title }, text);

/** @type {Record<string, string>} */
const tones = {
  running: "good", active: "good", flow: "warn", blocking: "warn", blocked: "bad", down: "bad", minority: "bad", retrying: "bad", stopped: "bad",
};

/** @param {string} [name] */
export const state = (name) => name && h("span", `state ${tones[name] ?? ""}`, name);

/** The entries of a field table. @param {Table} [table] */
export const entries = (table) =>
  Object.entries(table ?? {}).map(([key, value]) => badge(`${key}: ${literal(value)}`, literal(value)));

const abbreviations = new Map([
  ["x-message-ttl", "TTL"],
  ["x-dead-letter-exchange", "DLX"],
  ["x-dead-letter-routing-key", "DLK"],
  ["x-single-active-consumer", "single consumer"],
]);

/** @param {Resource} resource */
export const features = (resource) => [
  !resource.durable && badge("transient"),
  resource.auto_delete && badge("auto-delete"),
  resource.exclusive && badge("exclusive"),
  resource.internal && badge("internal"),
  resource.policy && badge(`policy: ${resource.policy}`),
  Object.entries(resource.arguments ?? {})
    .filter(([key]) => key !== "x-queue-type")
    .map(([key, value]) => badge(abbreviations.get(key) ?? key.replace(/^x-/, ""), `${key}: ${literal(value)}`)),
];

/** Labelled values, without those that are empty. @param {Record<string, Child>} values */
export const facts = (values) =>
  h("dl", "facts", Object.entries(values).map(([label, value]) => {
    const definition = h("dd", "", value);
    return definition.hasChildNodes() && [h("dt", "", label), definition];
  }));

/** A field table in full. @param {Table} [table] */
export const tableFacts = (table) =>
  facts(Object.fromEntries(Object.entries(table ?? {}).map(([key, value]) => [key, literal(value) || '""'])));

/** @param {string} label @param {number} share from 0 to 1 @param {Child} figure @param {Child} [note] */
export const meter = (label, share, figure, note) =>
  h("div", "meter",
    h("span", "", label), h("strong", "", figure),
    h("meter", { ariaLabel: label, value: Number.isFinite(share) ? share : 0, low: 0.7, high: 0.9, optimum: 0 }),
    note && h("small", "", note));

/** @param {Child[]} text */
export const empty = (...text) => h("p", "empty", text);
