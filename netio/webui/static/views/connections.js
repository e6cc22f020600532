// The list of connections, and the page of one.

import { go } from "../core/address.js";
import { path, send } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { byteRate, bytes, literal } from "../core/format.js";
import { watch } from "../core/live.js";
import { may, session } from "../core/session.js";
import { chart, growth, rangePicker, sampled } from "../widgets/chart.js";
import { destructive } from "../widgets/dialog.js";
import { badge, card, columns, facts, heading, link, state, tableFacts } from "../widgets/panels.js";
import { localTable, nodeColumn, numberColumn, pagedTable, textColumn, vhostColumn, wholeTable } from "../widgets/table.js";
import { channelListing, clientsPath } from "./channels.js";

export const connections = () => [
  heading("Connections", !may("monitoring") && "Only your own are shown."),
  h("div", "card", pagedTable(clientsPath("connections"), {
    noun: "connection",
    key: (/** @type {Connection} */ c) => [c.name],
    columns: [
      { title: "Name", sort: "name", kind: "name", cell: (c) => link(path`connections/${c.name}`, c.name) },
      { title: "Client", cell: ({ client_properties: p }) => literal(p?.connection_name ?? p?.client_id ?? p?.product ?? "") },
      vhostColumn(),
      nodeColumn(),
      textColumn("User", "user"),
      { title: "Protocol", sort: "protocol", cell: (c) => [c.protocol, c.ssl && badge("TLS")] },
      { title: "State", sort: "state", cell: (c) => state(c.state) },
      numberColumn("Channels", "channels"),
      numberColumn("From client", "recv_oct_details.rate", byteRate),
      numberColumn("To client", "send_oct_details.rate", byteRate),
    ],
  })),
];

/** The links of a connection of AMQP 1.0. @param {string} target */
function linksOf(target) {
  const { node, show } = localTable({
    noun: "link",
    key: (/** @type {Link} */ l) => [String(l.session), String(l.handle), l.link_name],
    columns: [
      textColumn("Name", "link_name"),
      numberColumn("Session", "session"),
      { title: "Client", cell: (l) => ("source_address" in l ? "receives from" : "sends to") },
      { title: "Address", cell: (l) => l.source_address ?? l.target_address ?? "each message’s own" },
      numberColumn("Credit", "credit"),
      numberColumn("Delivery count", "delivery_count"),
    ],
  });
  watch(() => `${target}/sessions`, (/** @type {Session10[]} */ sessions) => {
    show(sessions.flatMap((s) => [...s.incoming_links, ...s.outgoing_links].map((l) => ({ ...l, session: s.channel_number }))));
  });
  return node;
}

/** @param {string} name */
export function connection(name) {
  const target = path`connections/${name}`;
  const [about, details, client, traffic] = [h("span"), h("div"), h("div"), chart(byteRate)];
  const close = destructive("Close", `connection “${name}”`, "Its unacknowledged messages will be requeued. The client may reconnect.", async () => {
    await send("DELETE", target);
    go("connections");
    return "Closed the connection.";
  });
  const links = card("Links", linksOf(target));
  close.hidden = links.hidden = true;

  watch(() => sampled(target, "data_rates"), (/** @type {Connection} */ c) => {
    close.hidden = !may("administrator") && c.user !== session.user?.name;
    links.hidden = c.protocol !== "AMQP 1-0";
    patch(about, `Connection to ${c.vhost}`, state(c.state));
    traffic.show([growth("From client", c.recv_oct_details), growth("To client", c.send_oct_details)]);
    patch(details, facts({
      User: c.user,
      Node: session.clustered && c.node,
      Protocol: [c.protocol, c.ssl && badge("TLS")],
      Container: c.container_id,
      Login: c.auth_mechanism,
      Connected: !!c.connected_at && new Date(c.connected_at).toLocaleString(),
      Heartbeat: c.timeout ? `${c.timeout} s` : "off",
      "Largest frame": !!c.frame_max && bytes(c.frame_max),
    }));
    patch(client, tableFacts(c.client_properties));
  });

  return [
    heading(name, about, close),
    columns(card("Traffic", traffic.node, rangePicker()), card("Details", details)),
    card("Channels", wholeTable(`${target}/channels`, channelListing())),
    links,
    card("Client properties", client),
  ];
}
