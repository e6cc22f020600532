// Shovels and federation links as they run, and the upstreams that federation takes from.

/** @import { Column } from "../widgets/table.js" */
import { describe, path, send, withQuery } from "../core/api.js";
import { h } from "../core/dom.js";
import { rate } from "../core/format.js";
import { refresh, watch } from "../core/live.js";
import { may, scoped } from "../core/session.js";
import { destructive, notify } from "../widgets/dialog.js";
import { badge, button, card, entries, exchangeLink, heading, queueLink, state } from "../widgets/panels.js";
import { localTable, nodeColumn, numberColumn, textColumn, vhostColumn, wholeTable } from "../widgets/table.js";
import { addParameter, editButton, parameterPath, shovelForm, upstreamForm, withoutSecrets } from "./link_forms.js";

export const links = () => [
  heading("Links", "A shovel moves messages from one place to another. Federation follows a policy that names an upstream."),
  card("Shovels", may("monitoring") ? shovelsTable() : parametersTable(shovelForm),
    may("policymaker") && button("Add shovel", () => addParameter(shovelForm))),
  may("monitoring") && card("Federation", federationTable(scoped("federation-links"))),
  may("policymaker") && card("Upstreams", parametersTable(upstreamForm), button("Add upstream", () => addParameter(upstreamForm))),
];

/** The links of a queue or an exchange, on show only while it has any. @param {"queue" | "exchange"} kind @param {Named} of */
export function federationCard(kind, { vhost, name }) {
  if (!may("monitoring")) return undefined;
  const node = federationTable(withQuery(path`federation-links/${vhost}`, { [kind]: name }), (rows) => (section.hidden = !rows.length));
  const section = card("Federation", node);
  section.hidden = true;
  return section;
}

/**
 * A table of links, to each of which it adds its rate since the last answer.
 * @template {LinkStatus} T
 * @param {string} target
 * @param {import("../widgets/table.js").Listing<T>} listing
 * @param {(rows: T[]) => void} [shown]
 */
function statusTable(target, listing, shown) {
  const { node, show } = localTable({ ...listing, controlsNeedOnlyKey: true });
  /** @type {Map<string, LinkStatus>} */
  let before = new Map();
  let beforeMs = 0;
  watch(() => target, (/** @type {T[]} */ rows) => {
    // Answers that come close together, as a remembered one and its successor do, give no true rate.
    const seconds = (performance.now() - beforeMs) / 1000;
    before = new Map(rows.map((row) => {
      const id = JSON.stringify(listing.key(row));
      const last = before.get(id);
      row.rate = last && seconds > 1 && row.forwarded >= last.forwarded ? (row.forwarded - last.forwarded) / seconds : last?.rate;
      return [id, row];
    }));
    beforeMs = performance.now();
    show(rows);
    shown?.(rows);
  });
  node.classList.add("links");
  return node;
}

/** Two lines: a thing, and what qualifies it. @param {Child} main @param {string | false} [note] */
const noted = (main, note) => [h("div", "", main), note && h("small", { title: note }, note)];

/** @param {string} uri @param {{ queue?: string, exchange?: string, key?: string, address?: string }} at */
function end(uri, { queue, exchange, key, address }) {
  const routed = [exchange && `exchange ${exchange}`, key && `key ${key}`].filter(Boolean).join(", ");
  const text = (queue && `queue ${queue}`) || address || routed || "as published";
  return noted(h("span", { title: text }, text), uri.replace(/^amqps?:\/\/(\/|$)/, (_, slash) => (slash ? "this broker, " : "this broker")));
}

/** @param {string} name @param {LinkStatus} link @returns {Child} */
const health = (name, { last_error, last_error_timestamp }) => [
  state(name),
  last_error && h("p", name === "running" ? "cause past" : "cause", name === "running" ? `At ${last_error_timestamp}: ${last_error}` : last_error),
];

/** @type {Column<LinkStatus>[]} */
const figures = [numberColumn("Rate", "rate", rate), numberColumn("Forwarded", "forwarded"), numberColumn("Pending", "pending")];

/** @param {string} target @param {string} what */
const restartButton = (target, what) =>
  button("Restart", () => send("DELETE", `${target}/restart`).then(() => {
    notify(`Restarted ${what}.`);
    refresh();
  }, (error) => notify(describe(error))));

const shovelsTable = () => statusTable(scoped("shovels"), {
  noun: "shovel",
  key: (/** @type {Shovel} */ s) => [s.name, s.vhost ?? ""],
  columns: [
    { title: "Name", sort: "name", kind: "name", cell: (s) => [s.name, s.type === "static" && badge("static"), s.internal && badge("protected")] },
    vhostColumn(),
    nodeColumn(),
    { title: "From", cell: (s) => end(s.src_uri, { queue: s.src_queue, exchange: s.src_exchange, key: s.src_exchange_key, address: s.src_address }) },
    { title: "To", cell: (s) => end(s.dest_uri, { queue: s.dest_queue, exchange: s.dest_exchange, key: s.dest_exchange_key, address: s.dest_address }) },
    { title: "State", sort: "state", cell: (s) => health(s.state !== "terminated" ? s.state : s.retrying ? "retrying" : "stopped", s) },
    ...figures,
    may("policymaker") && { title: "", kind: "controls", cell: shovelControls },
  ],
});

/** @param {Shovel} shovel */
function shovelControls({ vhost, name }) {
  if (!vhost) return restartButton(path`shovels/static/${name}`, `shovel “${name}”`);
  return [restartButton(path`shovels/vhost/${vhost}/${name}`, `shovel “${name}”`), changeButtons(shovelForm, { vhost, name })];
}

/** @param {string} target @param {(rows: FederationLink[]) => void} [shown] */
const federationTable = (target, shown) => statusTable(target, {
  noun: "federation link",
  key: (/** @type {FederationLink} */ l) => [l.queue ?? l.exchange ?? "", l.upstream, l.vhost, l.id],
  columns: [
    { title: "Name", kind: "name", cell: ({ vhost, queue, exchange, type }) =>
      [queue ? queueLink({ vhost, name: queue }) : exchangeLink({ vhost, name: exchange ?? "" }), badge(type)] },
    vhostColumn(),
    nodeColumn(),
    textColumn("Upstream", "upstream"),
    { title: "From", cell: (l) => end(l.uri, { queue: l.upstream_queue, exchange: l.upstream_exchange }) },
    { title: "State", sort: "status", cell: (l) => health(l.status === "error" ? "retrying" : l.blocked ? "blocked" : l.status, l) },
    ...figures,
    may("policymaker") && { title: "", kind: "controls", cell: (l) =>
      restartButton(path`federation-links/vhost/${l.vhost}/${l.id}/${l.node}`, `the link from “${l.upstream}”`) },
  ],
}, shown);

/** @param {ParameterForm} form @param {Named} named */
const changeButtons = (form, named) => [
  editButton(form, named),
  destructive("Delete", `${form.noun} “${named.name}”`, form.afterDeletion, async () => {
    // Only a shovel's own route spares one that is protected.
    await send("DELETE", form === shovelForm ? path`shovels/vhost/${named.vhost}/${named.name}` : parameterPath(form, named));
    return `Deleted ${form.noun} “${named.name}”.`;
  }),
];

/** @param {ParameterForm} form */
const parametersTable = (form) => wholeTable(scoped(`parameters/${form.component}`), {
  noun: form.noun,
  key: (/** @type {Parameter} */ p) => [p.name, p.vhost],
  columns: [
    { ...textColumn("Name", "name"), kind: "name" },
    vhostColumn(),
    { title: "Definition", cell: (p) => entries(withoutSecrets(p.value)) },
    { title: "", kind: "controls", cell: (p) => changeButtons(form, p) },
  ],
});
