// The list of virtual hosts, and the page of one.

import { go } from "../core/address.js";
import { create, path, send } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { count } from "../core/format.js";
import { watch } from "../core/live.js";
import { loadVhosts } from "../core/session.js";
import { ask, destructive } from "../widgets/dialog.js";
import * as field from "../widgets/fields.js";
import { button, heading, link, stat } from "../widgets/panels.js";
import { numberColumn, rateColumn, textColumn, wholeTable } from "../widgets/table.js";
import { queueTypes } from "./arguments.js";
import { limitsCard } from "./limits.js";
import { permissionCards } from "./permissions.js";

export const vhosts = () => [
  heading("Virtual hosts", "", button("Add virtual host", addVhost, "primary")),
  h("div", "card", wholeTable("vhosts", {
    noun: "virtual host",
    key: (/** @type {Vhost} */ v) => [v.name],
    columns: [
      { title: "Name", sort: "name", kind: "name", cell: (v) => link(path`vhosts/${v.name}`, v.name) },
      textColumn("Description", "description"),
      numberColumn("Ready", "messages_ready"),
      numberColumn("Unacked", "messages_unacknowledged"),
      rateColumn("In", "publish"),
      rateColumn("Out", "deliver_get"),
    ],
  })),
];

const addVhost = () => ask("Add a virtual host", {
  verb: "Add virtual host",
  fields: {
    name: field.text("Name", { required: true }),
    description: field.text("Description"),
    type: field.select("Type of queues that name none", queueTypes),
  },
  async submit({ name, description, type }) {
    await create(path`vhosts/${name}`, { description, default_queue_type: type || undefined });
    await loadVhosts();
    go(path`vhosts/${name}`);
    return `Added virtual host “${name}”.`;
  },
});

/** @param {string} name */
export function vhost(name) {
  const target = path`vhosts/${name}`;
  const [about, totals] = [h("span"), h("div", "stats")];
  watch(() => target, (/** @type {Vhost} */ v) => {
    patch(about, v.description || "Virtual host");
    patch(totals,
      stat("Ready", count(v.messages_ready)),
      stat("Unacknowledged", count(v.messages_unacknowledged)),
      stat("Default queue type", v.default_queue_type ?? "–"));
  });
  const consequence = "Every queue, message, exchange, policy and permission in it will be lost.";
  return [
    heading(name, about, destructive("Delete", `virtual host “${name}”`, consequence, async () => {
      await send("DELETE", target);
      await loadVhosts();
      go("vhosts");
      return `Deleted virtual host “${name}”.`;
    })),
    totals,
    permissionCards(target, { vhost: name }),
    limitsCard("vhost", name),
  ];
}
