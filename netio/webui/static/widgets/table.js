// Live tables. However long a list is, only one page of it is ever in the document.

import { address, remember } from "../core/address.js";
import { withQuery } from "../core/api.js";
import { fill, h, patch } from "../core/dom.js";
import { count, rate } from "../core/format.js";
import { watch } from "../core/live.js";
import { session } from "../core/session.js";
import { button, empty } from "./panels.js";

const pageSize = 50;
const typingPauseMs = 80;

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: T) => Child} cell
 * @property {string} [sort] the dotted name of the field to sort by
 * @property {"name" | "number" | "controls"} [kind]
 */

/**
 * @template T
 * @typedef {object} Listing
 * @property {string} noun what one row is
 * @property {(Column<T> | false)[]} columns
 * @property {(row: T) => string[]} key what tells a row from the others, and what the filter searches
 * @property {boolean} [controlsNeedOnlyKey] so a row whose figures change keeps its buttons
 */

/** @typedef {{ filter: string, sort: string, reverse: boolean, page: number }} Query */

/** @param {any} row @param {string} field */
const pick = (row, field) => field.split(".").reduce((value, part) => value?.[part], row);

/** @param {string} title @param {string} field @returns {Column<unknown>} */
export const textColumn = (title, field) => ({ title, sort: field, cell: (row) => pick(row, field) });

/** @param {string} title @param {string} field @returns {Column<unknown>} */
export const numberColumn = (title, field, format = count) => ({
  title,
  sort: field,
  kind: "number",
  cell: (row) => h("span", pick(row, field) ? "" : "faint", format(pick(row, field))),
});

/** @param {string} title @param {string} counter */
export const rateColumn = (title, counter) => numberColumn(title, `message_stats.${counter}_details.rate`, rate);

/** Names the virtual host, unless every row would have the same. */
export const vhostColumn = () => !session.vhost && session.vhosts.length > 1 && textColumn("Virtual host", "vhost");

/** Names the node, if there are several. */
export const nodeColumn = () => session.clustered && textColumn("Node", "node");

/**
 * A table that the broker filters, sorts and pages, and whose state is part of the address.
 * @template T
 * @param {string} target
 * @param {Listing<T> & { fields?: string[] }} listing with the fields to ask for, if not all
 */
export function pagedTable(target, listing) {
  const { state } = address();
  /** @type {Query} */
  const query = {
    filter: state.get("filter") ?? "",
    sort: state.get("sort") ?? "name",
    reverse: state.has("reverse"),
    page: Math.max(1, parseInt(state.get("page") ?? "") || 1),
  };
  const sorted = listing.columns.flatMap((column) => (column && column.sort) || []);
  const url = () => withQuery(target, {
    page: query.page,
    page_size: pageSize,
    name: query.filter,
    sort: query.sort,
    sort_reverse: query.reverse,
    columns: listing.fields ? [...listing.fields, ...sorted].join(",") : "",
  });
  const view = table(listing, query, () => {
    remember({ ...query, reverse: query.reverse || "" });
    reload();
  });
  // The broker refuses a page that lies past the end, as one may once the list has shrunk.
  const reload = watch(url, view.show, (error) => error.status === 400 && view.turnBack());
  return view.node;
}

/**
 * A table of rows that are all at hand.
 * @template T
 * @param {Listing<T>} listing
 */
export function localTable(listing) {
  /** @type {T[]} */
  let rows = [];
  /** @type {Query} */
  const query = { filter: "", sort: "", reverse: false, page: 1 };
  const view = table(listing, query, () => show(rows));

  /** @param {T[]} all */
  function show(all) {
    rows = all;
    const filter = query.filter.toLowerCase();
    const matching = all.filter((row) => listing.key(row).some((part) => part.toLowerCase().includes(filter)));
    if (query.sort) {
      matching.sort((a, b) => {
        const [x, y] = [pick(a, query.sort) ?? "", pick(b, query.sort) ?? ""];
        return (Number(x > y) - Number(x < y)) * (query.reverse ? -1 : 1);
      });
    }
    query.page = Math.max(1, Math.min(query.page, Math.ceil(matching.length / pageSize)));
    const items = matching.slice((query.page - 1) * pageSize, query.page * pageSize);
    view.show({ items, filtered_count: matching.length, total_count: all.length });
    view.node.classList.toggle("short", all.length <= 10 && !filter);
  }

  view.node.classList.add("short");
  return { node: view.node, show };
}

/**
 * A table of a list that the broker sends whole.
 * @template T
 * @param {string} target
 * @param {Listing<T>} listing
 */
export function wholeTable(target, listing) {
  const { node, show } = localTable(listing);
  watch(() => target, show);
  return node;
}

/**
 * @template T
 * @param {Listing<T>} listing
 * @param {Query} query which the controls change
 * @param {() => void} changed
 */
function table(listing, query, changed) {
  const { noun } = listing;
  const columns = listing.columns.filter((column) => !!column);
  /** @param {Partial<Query>} changes */
  const change = (changes) => {
    Object.assign(query, { page: 1 }, changes);
    changed();
  };

  const label = `Filter ${noun} names`;
  const filter = h("input", { type: "search", placeholder: "Filter", ariaLabel: label, value: query.filter });
  let typing = 0;
  filter.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => filter.isConnected && change({ filter: filter.value }), typingPauseMs);
  };

  const heads = columns.map(({ title, sort, kind }) =>
    h("th", { className: kind ?? "", scope: "col" }, !sort ? title : button(title, () =>
      change({ sort, reverse: query.sort === sort ? !query.reverse : kind === "number" }))));
  const previous = button("Previous", () => change({ page: Math.max(1, query.page - 1) }));
  const next = button("Next", () => change({ page: query.page + 1 }));
  const summary = h("span", "summary");
  const nothing = empty("Loading…");
  const body = h("tbody");
  const node = h("div", { className: "table single-page", onkeydown: moveFocus },
    h("div", "toolbar", filter, summary, previous, next),
    h("div", "scroll", h("table", "", h("thead", "", h("tr", "", heads)), body)),
    nothing);
  const showRows = rowKeeper(body, columns, listing);

  /** @param {Paged<T>} page */
  function show({ items, filtered_count: matching }) {
    const skipped = (query.page - 1) * pageSize;
    showRows(items);
    columns.forEach(({ sort }, i) => {
      heads[i].ariaSort = sort !== query.sort ? null : query.reverse ? "descending" : "ascending";
    });
    const paged = matching > pageSize || skipped > 0;
    node.classList.toggle("single-page", !paged);
    patch(summary, paged ? `${count(skipped + 1)}–${count(skipped + items.length)} of ${count(matching)}` : `${count(matching)} in all`);
    previous.disabled = query.page === 1;
    next.disabled = skipped + pageSize >= matching;
    fill(nothing, items.length === 0 && (query.filter ? `No ${noun} matches “${query.filter}”.` : `No ${noun} yet.`));
  }

  return { node, show, turnBack: () => query.page > 1 && change({}) };
}

/**
 * Returns a function that shows rows. A row keeps its element, so that a refresh does not move
 * the focus, and a button never comes to stand beside another object than the one it acts on.
 * @template T
 * @param {HTMLElement} body
 * @param {Column<T>[]} columns
 * @param {Listing<T>} listing
 */
function rowKeeper(body, columns, { key, controlsNeedOnlyKey }) {
  /** @type {Map<string, HTMLElement>} */
  let elements = new Map();
  const controlled = !controlsNeedOnlyKey && columns.some(({ kind }) => kind === "controls");
  /** @param {T[]} rows */
  return (rows) => {
    const old = elements;
    elements = new Map(rows.map((row) => {
      // Controls hold on to their row's values, so any change to those makes a new row.
      const id = JSON.stringify(controlled ? row : key(row));
      const element = old.get(id) ?? h("tr");
      old.delete(id);
      patch(element, columns.map(({ kind, cell }) => h("td", kind, cell(row))));
      return [id, element];
    }));
    for (const gone of old.values()) gone.remove();
    [...elements.values()].forEach((element, i) => {
      if (body.children[i] !== element) body.insertBefore(element, body.children[i] ?? null);
    });
    while (body.children.length > elements.size) body.lastChild?.remove();
  };
}

/** The arrow keys go from the filter through the first link of each row. @param {KeyboardEvent} event */
function moveFocus(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  const table = /** @type {HTMLElement} */ (event.currentTarget);
  const stops = [...table.querySelectorAll("input, td.name a")];
  const stop = stops[stops.findIndex((element) => element === event.target) + step];
  if (!(stop instanceof HTMLElement)) return;
  event.preventDefault();
  stop.focus();
}
