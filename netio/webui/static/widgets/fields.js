// The controls of a form. Each reads its own value, or throws an error that says what is wrong.

import { call, path, withQuery } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { literal } from "../core/format.js";
import { likelyVhost, session } from "../core/session.js";
import { button } from "./panels.js";

/**
 * @template T
 * @typedef {{ node: HTMLElement, read(): T }} Field
 */

/** @typedef {Partial<HTMLInputElement> & { hint?: string }} InputOptions */

/** @param {string} label @param {HTMLElement} control @param {Child} [after] */
const labelled = (label, control, after) => h("label", "field", h("span", "", label), control, after);

/** @param {string} label @param {InputOptions} [options] */
export function text(label, { hint, ...properties } = {}) {
  const input = h("input", { autocomplete: "off", spellcheck: false, ...properties });
  return { node: labelled(label, input, hint && h("small", "", hint)), input, read: () => input.value };
}

/** A whole number, or undefined if left empty. @param {string} label @param {InputOptions} [options] */
export function integer(label, options) {
  const { node, input } = text(label, { type: "number", ...options });
  return { node, input, read: () => (input.value ? input.valueAsNumber : undefined) };
}

/** @param {string} label */
export function multiline(label) {
  const area = h("textarea", { rows: 6, spellcheck: false });
  return { node: labelled(label, area), read: () => area.value };
}

/** @param {string} label */
export function checkbox(label, checked = false) {
  const input = h("input", { type: "checkbox", checked });
  return { node: h("label", "check", input, label), read: () => input.checked };
}

/** Any number of some names. @param {string} label @param {string[]} names @param {string[]} chosen */
export function checkboxes(label, names, chosen) {
  const boxes = names.map((name) => checkbox(name, chosen.includes(name)));
  return {
    node: h("fieldset", "", h("legend", "", label), boxes.map(({ node }) => node)),
    read: () => names.filter((_, i) => boxes[i].read()),
  };
}

/** @typedef {(string | [value: string, label: string])[]} Choices */

/** @param {Choices} choices @param {string} [chosen] */
export const options = (choices, chosen) =>
  choices.map((choice) => {
    const [value, label] = typeof choice === "string" ? [choice, choice] : choice;
    return h("option", { value, selected: value === chosen }, label);
  });

/** @param {string} label @param {Choices} choices @param {string} [chosen] */
export function select(label, choices, chosen) {
  const input = h("select", "", options(choices, chosen));
  return { node: labelled(label, input), input, read: () => input.value };
}

export function vhost(chosen = likelyVhost()) {
  const field = select("Virtual host", session.vhosts, chosen);
  field.input.required = true;
  return field;
}

let lists = 0;

/** @param {HTMLInputElement} input @param {string[]} values */
function suggestions(input, values) {
  const list = h("datalist", { id: `suggestions-${++lists}` }, options(values));
  input.setAttribute("list", list.id);
  return list;
}

/**
 * The name of a queue or an exchange, with a few suggestions that follow what is typed.
 * @param {string} label
 * @param {() => [collection: string, vhost: string]} among
 */
export function objectName(label, among, value = "") {
  const field = text(label, { required: true, value });
  const list = field.node.appendChild(suggestions(field.input, []));
  field.input.onfocus = field.input.oninput = async () => {
    const [collection, vhost] = among();
    const name = field.read();
    const query = { page: 1, page_size: 20, columns: "name", name };
    /** @type {Paged<Named> | undefined} The form works without suggestions. */
    const page = await call("GET", withQuery(path`${collection}/${vhost}`, query)).catch(() => {});
    if (name === field.read()) fill(list, options(page?.items.map((item) => item.name).filter(Boolean) ?? []));
  };
  return field;
}

/** @typedef {"string" | "number" | "boolean" | "JSON"} ValueType */

/** @param {string} key @param {string} source @param {string} type @returns {unknown} */
function parse(key, source, type) {
  if (type === "string") return source;
  let value;
  try {
    value = JSON.parse(source);
  } catch {
    // Reported below, as any other value of the wrong type is.
  }
  if (value === undefined || (type !== "JSON" && typeof value !== type)) {
    throw new Error(`The value of “${key}” is not a valid ${type} value.`);
  }
  if (typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER) {
    throw new Error(`The value of “${key}” is too large for a browser to send exactly.`);
  }
  return value;
}

/**
 * A field table, as rows of key, value and type.
 * @param {string} label
 * @param {Record<string, ValueType>} [known] keys to suggest, and their types
 * @param {Table} [initial]
 * @returns {Field<Table>}
 */
export function pairs(label, known = {}, initial = {}) {
  /** @type {Set<() => [string, string, string]>} */
  const rows = new Set();
  const add = button("Add", () => addRow("", "").focus());
  add.ariaLabel = `Add to ${label.toLowerCase()}`;
  const node = h("fieldset", "", h("legend", "", label), add);

  /** @param {string} name @param {unknown} content */
  function addRow(name, content) {
    const key = h("input", { ariaLabel: "Key", placeholder: "key", value: name, spellcheck: false });
    const value = h("input", { ariaLabel: "Value", placeholder: "value", value: literal(content) });
    const type = h("select", { ariaLabel: "Type" },
      options(["string", "number", "boolean", "JSON"], typeof content === "object" ? "JSON" : typeof content));
    key.oninput = () => Object.hasOwn(known, key.value) && (type.value = known[key.value]);

    /** @returns {[string, string, string]} */
    const read = () => [key.value, value.value, type.value];
    const remove = button("Remove", () => {
      rows.delete(read);
      remove.parentElement?.remove();
      add.focus();
      node.dispatchEvent(new Event("input", { bubbles: true }));
    });
    rows.add(read);
    add.before(h("div", "pair", key, value, type, remove, suggestions(key, Object.keys(known))));
    return key;
  }

  function read() {
    const table = new Map();
    for (const [key, value, type] of [...rows].map((row) => row())) {
      if (!key && !value) continue;
      if (!key) throw new Error(`The value “${value}” needs a key.`);
      if (table.has(key)) throw new Error(`The key “${key}” appears twice.`);
      table.set(key, parse(key, value, type));
    }
    return Object.fromEntries(table);
  }

  for (const [key, value] of Object.entries(initial)) addRow(key, value);
  return { node, read };
}
