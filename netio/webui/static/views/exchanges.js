// The list of exchanges, and the page of one.

import { go } from "../core/address.js";
import { call, create, describe, exchangeName, exchangePath, send, withQuery } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { watch } from "../core/live.js";
import { scoped } from "../core/session.js";
import { rangePicker, rateChart, sampled } from "../widgets/chart.js";
import { ask, destructive, notify } from "../widgets/dialog.js";
import * as field from "../widgets/fields.js";
import { button, card, columns, empty, entries, exchangeLink, facts, features, heading } from "../widgets/panels.js";
import { pagedTable, rateColumn, textColumn, vhostColumn } from "../widgets/table.js";
import { exchangeArguments } from "./arguments.js";
import { bindingsCard } from "./bindings.js";
import { federationCard } from "./links.js";
import { publishButton } from "./messages.js";

export const exchanges = () => [
  heading("Exchanges", "", button("Add exchange", () => addExchange().catch((error) => notify(describe(error))), "primary")),
  h("div", "card", pagedTable(scoped("exchanges"), {
    noun: "exchange",
    key: (/** @type {Resource} */ x) => [x.vhost, x.name],
    columns: [
      { title: "Name", sort: "name", kind: "name", cell: exchangeLink },
      vhostColumn(),
      textColumn("Type", "type"),
      { title: "Features", cell: features },
      rateColumn("In", "publish_in"),
      rateColumn("Out", "publish_out"),
    ],
  })),
];

async function addExchange() {
  /** @type {{ exchange_types: { name: string }[] }} */
  const { exchange_types: types } = await call("GET", "overview");
  ask("Add an exchange", {
    verb: "Add exchange",
    fields: {
      name: field.text("Name", { required: true }),
      vhost: field.vhost(),
      type: field.select("Type", types.map(({ name }) => name), "direct"),
      durable: field.checkbox("Durable: survives a restart", true),
      auto_delete: field.checkbox("Delete when the last binding goes"),
      internal: field.checkbox("Internal: takes messages only from other exchanges"),
      arguments: field.pairs("Arguments", exchangeArguments),
    },
    async submit({ vhost, name, ...settings }) {
      await create(exchangePath({ vhost, name }), settings);
      go(exchangePath({ vhost, name }));
      return `Added exchange “${name}”.`;
    },
  });
}

/** @param {string} vhost @param {string} name */
export function exchange(vhost, name) {
  const target = exchangePath({ vhost, name });
  const isDefault = name === exchangeName("");
  const settings = h("div");
  const rates = rateChart({ publish_in: "In", publish_out: "Out" });

  watch(() => sampled(target, "msg_rates"), (/** @type {Resource} */ x) => {
    rates.show(x.message_stats);
    patch(settings, facts({
      Type: x.type,
      Durable: x.durable ? "yes" : "no",
      "Auto-delete": x.auto_delete && "yes",
      Internal: x.internal && "yes",
      Arguments: entries(x.arguments),
      Policy: x.policy,
    }));
  });

  return [
    heading(name, `Exchange in ${vhost}`,
      !isDefault && button("Trace a route", () => go(withQuery("topology", { vhost, exchange: name }))),
      publishButton({ vhost, name }),
      !name.startsWith("amq.") && destructive("Delete", `exchange “${name}”`, "Its bindings will go with it.", async () => {
        await send("DELETE", target);
        go("exchanges");
        return `Deleted exchange “${name}”.`;
      })),
    columns(card("Message rates", rates.node, rangePicker()), card("Settings", settings)),
    federationCard("exchange", { vhost, name }),
    isDefault ? card("Bindings", empty("The default exchange routes to the queue whose name is the routing key.")) : [
      bindingsCard("Bindings from here", `${target}/bindings/source`, { vhost, source: name }),
      bindingsCard("Bindings to here", `${target}/bindings/destination`, { vhost, destination: name, destination_type: "exchange" }),
    ],
  ];
}
