// The list of users, and the page of one.

import { go } from "../core/address.js";
import { call, create, describe, path, send } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { watch } from "../core/live.js";
import { session } from "../core/session.js";
import { ask, destructive, notify } from "../widgets/dialog.js";
import * as field from "../widgets/fields.js";
import { badge, button, heading, link } from "../widgets/panels.js";
import { wholeTable } from "../widgets/table.js";
import { limitsCard } from "./limits.js";
import { permissionCards } from "./permissions.js";

const knownTags = ["management", "policymaker", "monitoring", "administrator", "impersonator"];

/** @param {string[]} tags */
const tagsField = (tags) => field.checkboxes("Tags", [...new Set([...knownTags, ...tags])], tags);

/** A password that is typed twice. @param {string} hint what leaving it empty means */
function passwordField(hint) {
  const first = field.text("Password", { type: "password", autocomplete: "new-password", hint });
  const second = field.text("Password again", { type: "password", autocomplete: "new-password" });
  function read() {
    if (first.read() !== second.read()) throw new Error("The two passwords differ.");
    return first.read();
  }
  return { node: h("div", "side-by-side", first.node, second.node), read };
}

export const users = () => [
  heading("Users", "", button("Add user", addUser, "primary")),
  h("div", "card", wholeTable("users", {
    noun: "user",
    key: (/** @type {User} */ u) => [u.name],
    columns: [
      { title: "Name", sort: "name", kind: "name", cell: (u) => link(path`users/${u.name}`, u.name) },
      { title: "Tags", cell: (u) => u.tags.map((tag) => badge(tag)) },
      { title: "Password", cell: (u) => (u.password_hash ? "set" : "none") },
    ],
  })),
];

const addUser = () => ask("Add a user", {
  verb: "Add user",
  fields: {
    name: field.text("Name", { required: true }),
    password: passwordField("Empty: no login by password."),
    tags: tagsField([]),
  },
  async submit({ name, password, tags }) {
    await create(path`users/${name}`, { tags: tags.join(","), ...(password ? { password } : { password_hash: "" }) });
    go(path`users/${name}`);
    return `Added user “${name}”, with no access to any virtual host yet.`;
  },
});

/** @param {string} name */
export function user(name) {
  const target = path`users/${name}`;
  const about = h("span");
  watch(() => target, (/** @type {User} */ u) => patch(about, "User", u.tags.map((tag) => badge(tag))));
  const consequence = name === session.user?.name
    ? "This is you: you will be logged out and unable to log in again."
    : "Their permissions will be deleted and their connections closed.";
  return [
    heading(name, about,
      button("Edit", () => call("GET", target).then(editUser, (error) => notify(describe(error)))),
      destructive("Delete", `user “${name}”`, consequence, async () => {
        await send("DELETE", target);
        go("users");
        return `Deleted user “${name}”.`;
      })),
    permissionCards(target, { user: name }),
    limitsCard("user", name),
  ];
}

/** @param {User} current */
const editUser = ({ name, tags, password_hash, hashing_algorithm }) => ask(`Edit user “${name}”`, {
  verb: "Save",
  fields: { password: passwordField("Empty: keep the present one."), tags: tagsField(tags) },
  async submit({ password, tags }) {
    // An update with neither a password nor its hash would clear the password.
    const secret = password ? { password } : { password_hash, hashing_algorithm };
    await send("PUT", path`users/${name}`, { tags: tags.join(","), ...secret });
    return `Saved user “${name}”.`;
  },
});
