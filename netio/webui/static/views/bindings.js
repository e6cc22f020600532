// Bindings: all of them, or those of one queue or exchange.

import { path, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { watch } from "../core/live.js";
import { scoped } from "../core/session.js";
import { ask, destructive } from "../widgets/dialog.js";
import * as field from "../widgets/fields.js";
import { badge, button, card, entries, exchangeLink, heading, queueLink } from "../widgets/panels.js";
import { localTable, vhostColumn } from "../widgets/table.js";
import { bindingArguments } from "./arguments.js";

export const bindings = () => [
  heading("Bindings", "Besides these, the default exchange reaches every queue by its name.",
    button("Add binding", () => addBinding({}), "primary")),
  h("div", "card", bindingTable(scoped("bindings"), {})),
];

/** @param {string} title @param {string} target @param {Partial<Binding>} shared what they all have in common */
export const bindingsCard = (title, target, shared) =>
  card(title, bindingTable(target, shared), button("Add binding", () => addBinding(shared)));

/** @param {Pick<Binding, "vhost" | "source" | "destination"> & { destination_type: string }} b */
const endsPath = (b) => path`bindings/${b.vhost}/e/${b.source}/${b.destination_type[0]}/${b.destination}`;

/** @param {string} target @param {Partial<Binding>} shared */
function bindingTable(target, shared) {
  const { node, show } = localTable({
    noun: "binding",
    key: (/** @type {Binding} */ b) => [b.source, b.destination, b.routing_key],
    columns: [
      !shared.source && { title: "From", sort: "source", cell: (b) => exchangeLink({ vhost: b.vhost, name: b.source }) },
      !shared.vhost && vhostColumn(),
      { title: "Key and arguments", sort: "routing_key", cell: (b) => [b.routing_key && h("code", "", b.routing_key), entries(b.arguments)] },
      !shared.destination && { title: "To", sort: "destination", cell: destination },
      { title: "", kind: "controls", cell: unbindButton },
    ],
  });
  watch(() => target, (/** @type {Binding[]} */ all) => show(all.filter(({ source }) => source)));
  return node;
}

/** @param {Binding} binding */
const destination = ({ vhost, destination: name, destination_type: type }) =>
  type === "queue" ? queueLink({ vhost, name }) : [exchangeLink({ vhost, name }), badge("exchange")];

/** @param {Binding} b */
const unbindButton = (b) =>
  destructive("Unbind", `“${b.destination}” from “${b.source}”`, `The binding with the key “${b.routing_key}” will be deleted.`, async () => {
    await send("DELETE", endsPath(b) + path`/${b.properties_key}`);
    return "Deleted the binding.";
  });

/** @param {Partial<Binding>} given */
function addBinding(given) {
  const vhost = field.vhost(given.vhost);
  const type = field.select("To a", ["queue", "exchange"], given.destination_type);
  ask("Add a binding", {
    verb: "Bind",
    fields: {
      vhost,
      source: field.objectName("From exchange", () => ["exchanges", vhost.read()], given.source),
      destination_type: type,
      destination: field.objectName("Destination", () => [`${type.read()}s`, vhost.read()], given.destination),
      routing_key: field.text("Routing key"),
      extra: field.pairs("Arguments", bindingArguments),
    },
    async submit({ routing_key, extra, ...ends }) {
      await send("POST", endsPath(ends), { routing_key, arguments: extra });
      return `Bound “${ends.destination}” to “${ends.source}”.`;
    },
  });
}
