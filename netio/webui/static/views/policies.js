// Policies, and the operator policies that only an administrator may change.

import { create, path, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { may, scoped } from "../core/session.js";
import { ask, destructive } from "../widgets/dialog.js";
import * as field from "../widgets/fields.js";
import { button, card, entries, heading } from "../widgets/panels.js";
import { numberColumn, textColumn, vhostColumn, wholeTable } from "../widgets/table.js";
import { policyKeys } from "./arguments.js";

/** @typedef {{ title: string, noun: string, collection: string, tag: string, targets: string[] }} Kind */

const queueTargets = ["queues", "classic_queues", "quorum_queues", "streams"];

/** @type {Kind[]} */
const kinds = [
  { title: "Policies", noun: "policy", collection: "policies", tag: "policymaker", targets: ["all", "exchanges", ...queueTargets] },
  { title: "Operator policies", noun: "operator policy", collection: "operator-policies", tag: "administrator", targets: queueTargets },
];

export const policies = () => [
  heading("Policies", "Of the policies that match a name, the one with the highest priority applies."),
  kinds.map(policiesCard),
];

/** @param {Kind} kind @param {Named} policy */
const policyPath = (kind, { vhost, name }) => path`${kind.collection}/${vhost}/${name}`;

/** @param {Kind} kind */
const policiesCard = (kind) =>
  card(kind.title, wholeTable(scoped(kind.collection), {
    noun: kind.noun,
    key: (/** @type {Policy} */ p) => [p.name, p.vhost],
    columns: [
      { ...textColumn("Name", "name"), kind: "name" },
      vhostColumn(),
      { title: "Pattern", cell: (p) => h("code", "", p.pattern) },
      textColumn("Applies to", "apply-to"),
      { title: "Definition", cell: (p) => entries(p.definition) },
      numberColumn("Priority", "priority"),
      may(kind.tag) && { title: "", kind: "controls", cell: (p) => [button("Edit", () => edit(kind, p)), deleteButton(kind, p)] },
    ],
  }), may(kind.tag) && button(`Add ${kind.noun}`, () => edit(kind)));

/** @param {Kind} kind @param {Policy} policy */
const deleteButton = (kind, policy) =>
  destructive("Delete", `${kind.noun} “${policy.name}”`, "It will stop applying at once.", async () => {
    await send("DELETE", policyPath(kind, policy));
    return `Deleted ${kind.noun} “${policy.name}”.`;
  });

/** @param {Kind} kind @param {Policy} [existing] */
function edit(kind, existing) {
  const vhost = field.vhost(existing?.vhost);
  vhost.input.disabled = !!existing;
  ask(`${existing ? "Edit" : "Add"} ${kind.noun}`, {
    verb: "Save",
    fields: {
      name: field.text("Name", { required: true, value: existing?.name ?? "", disabled: !!existing }),
      vhost,
      pattern: field.text("Pattern", { value: existing?.pattern ?? "", hint: "A regular expression. An empty one matches every name." }),
      "apply-to": field.select("Applies to", [...new Set([...kind.targets, existing?.["apply-to"] ?? "queues"])], existing?.["apply-to"]),
      priority: field.integer("Priority", { required: true, value: String(existing?.priority ?? 0) }),
      definition: field.pairs("Definition", policyKeys, existing?.definition),
    },
    async submit({ name, vhost, ...policy }) {
      const target = policyPath(kind, { vhost, name });
      await (existing ? send("PUT", target, policy) : create(target, policy));
      return `Saved ${kind.noun} “${name}”.`;
    },
  });
}
