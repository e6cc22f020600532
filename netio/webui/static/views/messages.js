// Publishing a message, and looking at those in a queue.

import { call, exchangeName, exchangePath, queuePath, withQuery } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { bytes, clip, count, counted } from "../core/format.js";
import { ask, form } from "../widgets/dialog.js";
import * as field from "../widgets/fields.js";
import { badge, button, card, empty, facts, tableFacts } from "../widgets/panels.js";
import { messageProperties } from "./arguments.js";

const peekCount = 20;
const maxGetCount = 100;
const maxPayloadBytes = 50_000;

/** @param {Named} exchange @param {string} [queue] the routing key, where it is not for the user to choose */
export const publishButton = (exchange, queue) =>
  button("Publish", () => ask(`Publish to “${queue ?? exchangeName(exchange.name)}”`, {
    verb: "Publish",
    fields: {
      routing_key: field.text("Routing key", { value: queue ?? "", disabled: queue !== undefined }),
      payload: field.multiline("Payload"),
      base64: field.checkbox("The payload is Base64: send the bytes that it stands for"),
      persistent: field.checkbox("Persistent", true),
      headers: field.pairs("Headers"),
      properties: field.pairs("Properties", messageProperties),
    },
    async submit({ routing_key, payload, base64, persistent, headers, properties }) {
      const unknown = Object.keys(properties).find((key) => !Object.hasOwn(messageProperties, key));
      if (unknown) throw new Error(`“${unknown}” is not a message property. Make it a header.`);
      const { routed } = await call("POST", `${exchangePath(exchange)}/publish`, {
        routing_key,
        payload,
        payload_encoding: base64 ? "base64" : "string",
        properties: { ...properties, headers, delivery_mode: persistent ? 2 : 1 },
      });
      if (!routed) throw new Error("No queue took the message, so it was dropped.");
      return "Published.";
    },
  }));

/** @param {Named} queue */
export function messagesCard(queue) {
  const list = h("div", "messages");
  const clear = () => fill(list, empty("Peek shows messages and leaves the queue as it is. Get takes them as a consumer would."));
  clear();

  const from = field.integer("From position", { min: "0", value: "0", required: true });
  const peek = form({
    verb: "Peek",
    fields: { from },
    async submit({ from: start = 0 }) {
      const query = { from: start, count: peekCount, truncate: maxPayloadBytes };
      /** @type {Message[]} */
      const messages = await call("GET", withQuery(`${queuePath(queue)}/peek`, query));
      const next = () => {
        from.input.valueAsNumber = start + peekCount;
        peek.requestSubmit();
      };
      fill(list,
        messages.length ? messages.map(message) : empty(`No message is ready at position ${count(start)}.`),
        messages.length === peekCount && h("footer", "", button(`Next ${peekCount}`, next)));
    },
  });
  peek.className = "inline";

  return { node: card("Messages", list, peek, button("Get", () => get(queue, list))), clear };
}

/** @param {Named} queue @param {HTMLElement} list */
const get = (queue, list) => ask(`Get messages from “${queue.name}”`, {
  verb: "Get",
  text: "A message that is put back is marked as redelivered. One that is removed or rejected leaves the queue for good.",
  fields: {
    ackmode: field.select("Afterwards", [
      ["ack_requeue_true", "Put back (nack)"],
      ["reject_requeue_true", "Put back (reject)"],
      ["ack_requeue_false", "Remove (acknowledge)"],
      ["reject_requeue_false", "Reject: drop or dead-letter"],
    ]),
    count: field.integer("Number of messages", { min: "1", max: String(maxGetCount), value: "1", required: true }),
  },
  async submit(request) {
    // What leaves the queue is shown whole, since this is the only copy.
    const truncate = request.ackmode.endsWith("true") ? maxPayloadBytes : undefined;
    /** @type {Message[]} */
    const messages = await call("POST", `${queuePath(queue)}/get`, { ...request, encoding: "auto", truncate });
    fill(list, messages.length ? messages.map(message) : empty("The queue has no message ready."));
    return `Got ${counted(messages.length, "message")}.`;
  },
});

/** @param {Message} m @param {number} index */
function message(m, index) {
  const { headers, ...properties } = m.properties;
  const binary = m.payload_encoding === "base64";
  const shownBytes = binary ? atob(m.payload).length : new Blob([m.payload]).size;
  return h("details", { open: index === 0 },
    h("summary", "",
      h("span", "position", `#${count(m.position ?? index)}`),
      h("strong", "", m.routing_key),
      h("code", "", clip(m.payload.slice(0, 400), 200)),
      m.redelivered && badge("redelivered"),
      binary && badge("Base64"),
      h("span", "faint", bytes(m.payload_bytes))),
    h("div", "message",
      h("div", "",
        facts({ exchange: exchangeName(m.exchange) }),
        tableFacts(properties),
        Object.keys(headers ?? {}).length > 0 && [h("h3", "", "Headers"), tableFacts(/** @type {Table} */ (headers))]),
      h("div", "",
        h("pre", { tabIndex: 0 }, m.payload),
        shownBytes < m.payload_bytes && h("small", "", `The first ${bytes(shownBytes)} of ${bytes(m.payload_bytes)}.`))));
}
