// The permissions of one user, or in one virtual host.

import { path, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { ask, destructive } from "../widgets/dialog.js";
import * as field from "../widgets/fields.js";
import { button, card, link } from "../widgets/panels.js";
import { wholeTable } from "../widgets/table.js";

/** @param {{ vhost: string, user: string }} permission */
const permissionPath = ({ vhost, user }) => path`permissions/${vhost}/${user}`;

/** @param {string} source */
const pattern = (source) => (source ? h("code", "", source) : h("span", "faint", "nothing"));

/** @param {string} target @param {Partial<Permission>} shared the user or the virtual host */
export const permissionsCard = (target, shared) =>
  card("Permissions", wholeTable(target, {
    noun: "permission",
    key: (/** @type {Permission} */ p) => [p.user, p.vhost],
    columns: [
      shared.user
        ? { title: "Virtual host", sort: "vhost", kind: "name", cell: (p) => link(path`vhosts/${p.vhost}`, p.vhost) }
        : { title: "User", sort: "user", kind: "name", cell: (p) => link(path`users/${p.user}`, p.user) },
      { title: "Configure", cell: (p) => pattern(p.configure) },
      { title: "Write", cell: (p) => pattern(p.write) },
      { title: "Read", cell: (p) => pattern(p.read) },
      { title: "", kind: "controls", cell: (p) => [button("Edit", () => setPermission(p)), revokeButton(p)] },
    ],
  }), button("Set permission", () => setPermission(shared)));

/** @param {Permission} p */
const revokeButton = (p) =>
  destructive("Revoke", `the access of “${p.user}”`, `They will no longer be able to use “${p.vhost}”.`, async () => {
    await send("DELETE", permissionPath(p));
    return "Revoked the permission.";
  });

/** @param {Partial<Permission>} given */
const setPermission = (given) => ask("Set a permission", {
  verb: "Save",
  text: "Each pattern is a regular expression for names of queues and exchanges. An empty one allows nothing.",
  fields: {
    user: field.text("User", { required: true, value: given.user ?? "" }),
    vhost: field.vhost(given.vhost),
    configure: field.text("Configure", { value: given.configure ?? ".*" }),
    write: field.text("Write", { value: given.write ?? ".*" }),
    read: field.text("Read", { value: given.read ?? ".*" }),
  },
  async submit({ user, vhost, ...patterns }) {
    await send("PUT", permissionPath({ user, vhost }), patterns);
    return `Set the permission of “${user}” in “${vhost}”.`;
  },
});
