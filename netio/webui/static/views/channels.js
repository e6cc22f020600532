// The list of channels, the page of one, and the consumers of a channel or a queue.

import { path } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { count } from "../core/format.js";
import { watch } from "../core/live.js";
import { may, session } from "../core/session.js";
import { messageRateChart, rangePicker, sampled } from "../widgets/chart.js";
import { card, columns, facts, heading, link, queueLink, state } from "../widgets/panels.js";
import { localTable, numberColumn, pagedTable, rateColumn, textColumn, vhostColumn } from "../widgets/table.js";

/** The path of the connections or channels of the chosen virtual host. @param {string} collection */
export const clientsPath = (collection) => (session.vhost && path`vhosts/${session.vhost}/`) + collection;

/** @param {string} [name] */
const channelLink = (name) => name && link(path`channels/${name}`, name);

/** @param {Channel} c */
const mode = (c) => (c.confirm && "confirms") || (c.transactional && "transactions");

/** @returns {import("../widgets/table.js").Listing<Channel>} */
export const channelListing = () => ({
  noun: "channel",
  key: (c) => [c.name],
  columns: [
    { title: "Name", sort: "name", kind: "name", cell: (c) => channelLink(c.name) },
    vhostColumn(),
    textColumn("User", "user"),
    { title: "Mode", cell: mode },
    { title: "State", sort: "state", cell: (c) => state(c.state) },
    numberColumn("Consumers", "consumer_count"),
    numberColumn("Prefetch", "prefetch_count"),
    numberColumn("Unacked", "messages_unacknowledged"),
    rateColumn("Published", "publish"),
    rateColumn("Delivered", "deliver_get"),
  ],
});

export const channels = () => [
  heading("Channels", !may("monitoring") && "Only your own are shown."),
  h("div", "card", pagedTable(clientsPath("channels"), channelListing())),
];

/** @param {string} name */
export function channel(name) {
  const [about, details, rates, consumers] = [h("span"), h("div"), messageRateChart(), consumersCard()];
  watch(() => sampled(path`channels/${name}`, "msg_rates"), (/** @type {Channel} */ c) => {
    const connection = c.connection_details?.name;
    patch(about, `Channel in ${c.vhost}`, state(c.state));
    patch(details, facts({
      Connection: connection && link(path`connections/${connection}`, connection),
      User: c.user,
      Mode: mode(c),
      Prefetch: c.prefetch_count ? count(c.prefetch_count) : "no limit",
      Unacknowledged: count(c.messages_unacknowledged),
      Unconfirmed: count(c.messages_unconfirmed),
    }));
    rates.show(c.message_stats);
    consumers.show(c.consumer_details ?? []);
  });
  return [
    heading(name, about),
    columns(card("Message rates", rates.node, rangePicker()), card("Details", details)),
    consumers.node,
  ];
}

export function consumersCard() {
  const { node, show } = localTable({
    noun: "consumer",
    key: (/** @type {Consumer} */ c) => [c.consumer_tag, c.channel_details?.name ?? ""],
    columns: [
      textColumn("Tag", "consumer_tag"),
      { title: "Queue", sort: "queue.name", cell: (c) => queueLink(c.queue) },
      { title: "Channel", sort: "channel_details.name", cell: (c) => channelLink(c.channel_details?.name) },
      { title: "Acknowledges", cell: (c) => (c.ack_required ? "yes" : "no") },
      { title: "State", cell: (c) => state(c.active === false ? "waiting" : "active") },
      numberColumn("Prefetch", "prefetch_count"),
    ],
  });
  return { node: card("Consumers", node), show };
}
