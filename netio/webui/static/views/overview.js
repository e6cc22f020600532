// The first page: totals, rates, the load on each core, and the node's resources.

import { withQuery } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { bytes, count, counted, duration, rate } from "../core/format.js";
import { watch } from "../core/live.js";
import { may } from "../core/session.js";
import { depthChart, messageRateChart, rangePicker, sampled } from "../widgets/chart.js";
import { badge, card, columns, empty, facts, heading, meter, queueLink, stat } from "../widgets/panels.js";

export function overview() {
  const [about, totals, alarms] = [h("span"), h("div", "stats"), h("div", { className: "error", role: "alert" })];
  const listeners = h("div");
  const [rates, depth] = [messageRateChart(), depthChart()];

  watch(() => sampled("overview", "lengths", "msg_rates"), (/** @type {Overview} */ broker) => {
    const objects = broker.object_totals ?? {};
    patch(about, broker.cluster_name);
    patch(totals,
      stat("Messages", count(broker.queue_totals?.messages), "queues?sort=messages_ready&reverse=true"),
      stat("Queues", count(objects.queues), "queues"),
      stat("Exchanges", count(objects.exchanges), "exchanges"),
      stat("Connections", count(objects.connections), "connections"),
      stat("Channels", count(objects.channels), "channels"),
      stat("Consumers", count(objects.consumers), "queues?sort=consumers&reverse=true"));
    rates.show(broker.message_stats);
    depth.show(broker.queue_totals);
    patch(listeners, facts({
      Listening: broker.listeners?.filter(({ node }) => node === broker.node).map(({ protocol, ip_address, port }) => badge(`${protocol} ${port}`, ip_address)),
    }));
  });

  return [
    heading("Overview", about, rangePicker()),
    alarms,
    totals,
    columns(card("Message rates", rates.node), card("Queued messages", depth.node)),
    may("monitoring") && card("Cores", cores()),
    columns(card("Longest queues", longestQueues()), may("monitoring") && card("Resources", [nodes(alarms), listeners])),
  ];
}

function cores() {
  const node = h("div", "meters");
  watch(() => "cores", (/** @type {Core[]} */ all) => patch(node, all.map((core) => {
    const pinned = typeof core.cpu === "number" && core.cpu >= 0;
    return meter(`Core ${core.core}${pinned ? ` · CPU ${core.cpu}` : ""}`, core.busy, `${Math.round(core.busy * 100)}% busy`, [
      h("span", "", `${rate(core.publish_rate)} in · ${rate(core.deliver_rate)} out`),
      h("span", "", `${counted(core.connections, "connection")} · ${counted(core.queues, "queue")}`),
    ]);
  })));
  return node;
}

function longestQueues() {
  const node = h("div", "ranking");
  const query = { page: 1, page_size: 5, sort: "messages", sort_reverse: true, columns: "name,vhost,messages" };
  watch(() => withQuery("queues", query), (/** @type {Paged<Queue>} */ { items }) => {
    const longest = items.filter(({ messages }) => messages);
    patch(node, longest.length === 0 ? empty("No queue holds a message.") : longest.map((queue) => [
      queueLink(queue),
      h("meter", { ariaHidden: "true", max: longest[0].messages, value: queue.messages }),
      h("span", "", count(queue.messages)),
    ]));
  });
  return node;
}

/** @param {HTMLElement} alarms where to say that publishers are blocked */
function nodes(alarms) {
  const node = h("div");
  watch(() => "nodes", (/** @type {BrokerNode[]} */ all) => {
    patch(alarms, all.map(({ name, running, being_drained, mem_alarm, disk_free_alarm }) => [
      running === false && h("p", "", `${name} cannot be reached.`),
      being_drained && h("p", "", `${name} is in maintenance mode, and takes no clients.`),
      mem_alarm && h("p", "", `${name} is short of memory, so publishers are blocked.`),
      disk_free_alarm && h("p", "", `${name} is short of disk space, so publishers are blocked.`),
    ]));
    patch(node, all.filter((n) => n.running !== false).map((n) => [
      h("div", "meters",
        meter("Memory", Number(n.mem_used) / Number(n.mem_limit), bytes(n.mem_used), `alarm at ${bytes(n.mem_limit)}`),
        meter("Free disk", Number(n.disk_free_limit) / Number(n.disk_free), bytes(n.disk_free), `alarm at ${bytes(n.disk_free_limit)}`),
        meter("Open files", Number(n.fd_used) / Number(n.fd_total), count(n.fd_used), `of ${count(n.fd_total)}`)),
      facts({ Node: `${n.name}, up ${duration(n.uptime)}` }),
    ]));
  });
  return node;
}
