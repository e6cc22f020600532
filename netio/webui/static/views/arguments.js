// The keys that forms suggest, with the type that each takes. Any other key may be typed.

/** @import { ValueType } from "../widgets/fields.js" */

/** @type {Record<string, ValueType>} As a policy spells them. */
const queueSettings = {
  "message-ttl": "number",
  "expires": "number",
  "max-length": "number",
  "max-length-bytes": "number",
  "overflow": "string",
  "dead-letter-exchange": "string",
  "dead-letter-routing-key": "string",
  "delivery-limit": "number",
  "consumer-timeout": "number",
  "max-age": "string",
};

/** @type {Record<string, ValueType>} */
export const queueArguments = {
  ...Object.fromEntries(Object.entries(queueSettings).map(([key, type]) => [`x-${key}`, type])),
  "x-max-priority": "number",
  "x-single-active-consumer": "boolean",
};

/** @type {Record<string, ValueType>} */
export const exchangeArguments = { "alternate-exchange": "string" };

/** @type {Record<string, ValueType>} */
export const bindingArguments = { "x-match": "string" };

/** @type {Record<string, ValueType>} */
export const policyKeys = {
  ...queueSettings, ...exchangeArguments,
  "federation-upstream": "string", "federation-upstream-set": "string", "federation-upstream-pattern": "string",
};

/** @type {Record<string, ValueType>} */
export const messageProperties = {
  content_type: "string",
  content_encoding: "string",
  priority: "number",
  correlation_id: "string",
  reply_to: "string",
  expiration: "string",
  message_id: "string",
  timestamp: "number",
  type: "string",
  user_id: "string",
  app_id: "string",
};

/** @type {import("../widgets/fields.js").Choices} */
export const queueTypes = [["", "Default"], "classic", "quorum", "stream"];
