// The permissions and topic permissions of one user, or in one virtual host.

import { path, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { ask, destructive } from "../widgets/dialog.js";
import * as field from "../widgets/fields.js";
import { button, card, link } from "../widgets/panels.js";
import { textColumn, wholeTable } from "../widgets/table.js";

/**
 * @typedef {object} Kind
 * @property {string} title
 * @property {string} noun
 * @property {string} collection
 * @property {["configure" | "write" | "read", string][]} rights with their labels
 * @property {string} text what the patterns match
 * @property {boolean} [ofExchange]
 */

/** @type {Kind[]} */
const kinds = [
  { title: "Permissions", noun: "permission", collection: "permissions", text: "names of queues and exchanges",
    rights: [["configure", "Configure"], ["write", "Write"], ["read", "Read"]] },
  { title: "Topic permissions", noun: "topic permission", collection: "topic-permissions", text: "routing keys of a topic exchange",
    rights: [["write", "Write"], ["read", "Read"]], ofExchange: true },
];

/** @param {Kind} kind @param {{ vhost: string, user: string }} permission */
const permissionPath = (kind, { vhost, user }) => path`${kind.collection}/${vhost}/${user}`;

/** @param {string} [source] */
const pattern = (source) => (source ? h("code", "", source) : h("span", "faint", "nothing"));

/** @param {string} owner its path @param {Partial<Permission>} shared the user or the virtual host */
export const permissionCards = (owner, shared) => kinds.map((kind) =>
  card(kind.title, wholeTable(`${owner}/${kind.collection}`, {
    noun: kind.noun,
    key: (/** @type {Permission} */ p) => [p.user, p.vhost, p.exchange ?? ""],
    columns: [
      shared.user
        ? { title: "Virtual host", sort: "vhost", kind: "name", cell: (p) => link(path`vhosts/${p.vhost}`, p.vhost) }
        : { title: "User", sort: "user", kind: "name", cell: (p) => link(path`users/${p.user}`, p.user) },
      !!kind.ofExchange && textColumn("Exchange", "exchange"),
      ...kind.rights.map(([right, title]) => ({ title, cell: (/** @type {Permission} */ p) => pattern(p[right]) })),
      { title: "", kind: "controls", cell: (p) => [button("Edit", () => setPermission(kind, p)), (kind.ofExchange ? liftButton : revokeButton)(kind, p)] },
    ],
  }), button(`Set ${kind.noun}`, () => setPermission(kind, shared))));

/** @param {Kind} kind @param {Permission} p */
const revokeButton = (kind, p) =>
  destructive("Revoke", `the access of “${p.user}”`, `They will no longer be able to use “${p.vhost}”.`, async () => {
    await send("DELETE", permissionPath(kind, p));
    return "Revoked the permission.";
  });

/** @param {Kind} kind @param {Permission} p */
const liftButton = (kind, p) =>
  destructive("Lift", `the topic permission of “${p.user}”`, `They will be able to use any routing key with “${p.exchange}”.`, async () => {
    await send("DELETE", permissionPath(kind, p) + path`/${p.exchange ?? ""}`);
    return "Lifted the topic permission.";
  });

/** @param {Kind} kind @param {Partial<Permission>} given */
const setPermission = (kind, given) => ask(`Set a ${kind.noun}`, {
  verb: "Save",
  text: `Each pattern is a regular expression for ${kind.text}. An empty one allows nothing.`,
  fields: {
    user: field.text("User", { required: true, value: given.user ?? "" }),
    vhost: field.vhost(given.vhost),
    ...(kind.ofExchange && { exchange: field.text("Exchange", { required: true, value: given.exchange ?? "amq.topic" }) }),
    ...Object.fromEntries(kind.rights.map(([right, label]) => [right, field.text(label, { value: given[right] ?? ".*" })])),
  },
  async submit({ user, vhost, ...patterns }) {
    await send("PUT", permissionPath(kind, { user, vhost }), patterns);
    return `Set the ${kind.noun} of “${user}” in “${vhost}”.`;
  },
});
