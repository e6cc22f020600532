// The limits of one user or virtual host.

import { path, send } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { count } from "../core/format.js";
import { watch } from "../core/live.js";
import { ask } from "../widgets/dialog.js";
import * as field from "../widgets/fields.js";
import { button, card, facts } from "../widgets/panels.js";

const kinds = {
  user: { "max-connections": "Connections", "max-channels": "Channels" },
  vhost: { "max-connections": "Connections", "max-queues": "Queues" },
};

/** @param {keyof typeof kinds} kind @param {string} name */
export function limitsCard(kind, name) {
  const [target, labels, shown] = [path`${kind}-limits/${name}`, Object.entries(kinds[kind]), h("div")];
  /** @type {Record<string, number>} */
  let limits = {};
  const isSet = (/** @type {string} */ key) => limits[key] >= 0;
  const edit = button("Set limits", () => ask(`Limits of “${name}”`, {
    verb: "Save",
    text: "An empty field is no limit. What is open already stays open.",
    fields: Object.fromEntries(labels.map(([key, label]) => [key, field.integer(label, { min: "0", value: isSet(key) ? String(limits[key]) : "" })])),
    async submit(values) {
      for (const [key, value] of Object.entries(values)) {
        if (value !== undefined) await send("PUT", `${target}/${key}`, { value });
        else if (key in limits) await send("DELETE", `${target}/${key}`);
      }
      return `Saved the limits of “${name}”.`;
    },
  }));
  edit.disabled = true;
  watch(() => target, (/** @type {{ value: Record<string, number> }[]} */ answer) => {
    limits = answer[0]?.value ?? {};
    edit.disabled = false;
    patch(shown, facts(Object.fromEntries(labels.map(([key, label]) => [label, isSet(key) ? count(limits[key]) : "no limit"]))));
  });
  return card("Limits", shown, edit);
}
