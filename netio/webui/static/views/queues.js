// The list of queues, and the page of one.

import { go } from "../core/address.js";
import { call, create, queuePath, send } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { bytes, count, counted } from "../core/format.js";
import { watch } from "../core/live.js";
import { may, scoped, session } from "../core/session.js";
import { depthChart, messageRateChart, rangePicker, sampled } from "../widgets/chart.js";
import { ask, destructive } from "../widgets/dialog.js";
import * as field from "../widgets/fields.js";
import { badge, button, card, columns, entries, facts, features, heading, queueLink, stat, state } from "../widgets/panels.js";
import { nodeColumn, numberColumn, pagedTable, rateColumn, textColumn, vhostColumn } from "../widgets/table.js";
import { queueArguments, queueTypes } from "./arguments.js";
import { bindingsCard } from "./bindings.js";
import { consumersCard } from "./channels.js";
import { addParameter, shovelForm } from "./link_forms.js";
import { federationCard } from "./links.js";
import { messagesCard, publishButton } from "./messages.js";

export const queues = () => [
  heading("Queues", "", button("Add queue", addQueue, "primary")),
  h("div", "card", pagedTable(scoped("queues"), {
    noun: "queue",
    key: (/** @type {Queue} */ q) => [q.vhost, q.name],
    fields: ["vhost", "durable", "auto_delete", "exclusive", "arguments", "policy"],
    columns: [
      { title: "Name", sort: "name", kind: "name", cell: queueLink },
      vhostColumn(),
      nodeColumn(),
      textColumn("Type", "type"),
      { title: "Features", cell: features },
      { title: "State", sort: "state", cell: (q) => state(q.state) },
      numberColumn("Ready", "messages_ready"),
      numberColumn("Unacked", "messages_unacknowledged"),
      numberColumn("Consumers", "consumers"),
      rateColumn("In", "publish"),
      rateColumn("Out", "deliver_get"),
    ],
  })),
];

const addQueue = () => ask("Add a queue", {
  verb: "Add queue",
  fields: {
    name: field.text("Name", { required: true }),
    vhost: field.vhost(),
    type: field.select("Type", queueTypes),
    durable: field.checkbox("Durable: survives a restart", true),
    auto_delete: field.checkbox("Delete when the last consumer leaves"),
    extra: field.pairs("Arguments", queueArguments),
  },
  async submit({ vhost, name, type, extra, ...flags }) {
    await create(queuePath({ vhost, name }), { ...flags, arguments: { ...extra, ...(type && { "x-queue-type": type }) } });
    go(queuePath({ vhost, name }));
    return `Added queue “${name}”.`;
  },
});

/** @param {Queue} q @param {string} node one of its members */
function role(q, node) {
  if (node === q.leader) return "leader";
  const standing = q.online?.includes(node) ? "follower" : "unreachable";
  const lag = q.lag?.[node];
  return lag ? `${standing}, ${count(lag)} ${lag === 1 ? "entry" : "entries"} behind` : standing;
}

/** @param {string} vhost @param {string} name */
export function queue(vhost, name) {
  const target = queuePath({ vhost, name });
  const [about, totals, settings] = [h("span"), h("div", "stats"), h("div")];
  const [rates, depth, consumers] = [messageRateChart(), depthChart(), consumersCard()];
  const messages = messagesCard({ vhost, name });

  watch(() => sampled(target, "lengths", "msg_rates"), (/** @type {Queue} */ q) => {
    patch(about, `Queue in ${vhost}`, state(q.state));
    patch(totals,
      stat("Ready", count(q.messages_ready)),
      stat("Unacknowledged", count(q.messages_unacknowledged)),
      stat("Size of bodies", bytes(q.message_bytes)),
      stat("Consumers", count(q.consumers)));
    patch(settings, facts({
      Type: q.type,
      Node: session.clustered && !q.members && q.node,
      Members: session.clustered && q.members?.map((node) => badge(`${node}: ${role(q, node)}`)),
      Durable: q.durable ? "yes" : "no",
      "Auto-delete": q.auto_delete && "yes",
      Exclusive: q.exclusive && "yes",
      Arguments: entries(q.arguments),
      Policy: q.policy,
      "Operator policy": q.operator_policy,
      "From policies": entries(q.effective_policy_definition),
    }));
    rates.show(q.message_stats);
    depth.show(q);
    consumers.show(q.consumer_details ?? []);
  });

  return [
    heading(name, about,
      publishButton({ vhost, name: "" }, name),
      button("Move", () => move({ vhost, name }, messages.clear)),
      may("policymaker") && button("Shovel", () => addParameter(shovelForm, { vhost, name, value: { "src-queue": name } })),
      destructive("Purge", `queue “${name}”`, "Every message that is ready for delivery will be lost.", async () => {
        await send("DELETE", `${target}/contents`);
        messages.clear();
        return `Purged queue “${name}”.`;
      }),
      destructive("Delete", `queue “${name}”`, "Its messages and bindings will be lost, and its consumers cancelled.", async () => {
        await send("DELETE", target);
        go("queues");
        return `Deleted queue “${name}”.`;
      })),
    totals,
    columns(card("Message rates", rates.node, rangePicker()), card("Queued messages", depth.node)),
    federationCard("queue", { vhost, name }),
    messages.node,
    columns(bindingsCard("Bindings", `${target}/bindings`, { vhost, destination: name }), card("Settings", settings)),
    consumers.node,
  ];
}

/** @param {Named} source @param {() => void} done */
const move = (source, done) => ask(`Move messages from “${source.name}”`, {
  verb: "Move",
  fields: {
    destination: field.objectName("To queue", () => ["queues", source.vhost]),
    count: field.integer("Number of messages", { min: "1", placeholder: "all" }),
  },
  async submit(request) {
    const { moved } = await call("POST", `${queuePath(source)}/move`, request);
    done();
    return `Moved ${counted(moved, "message")} to “${request.destination}”.`;
  },
});
