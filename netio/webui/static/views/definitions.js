// Export and import. The file passes through as bytes, so no number is rounded on the way.

import { path, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { refresh } from "../core/live.js";
import { loadVhosts, session } from "../core/session.js";
import { form, notify } from "../widgets/dialog.js";
import * as field from "../widgets/fields.js";
import { card, columns, heading } from "../widgets/panels.js";

/** How long a download has to start before its content is released. */
const downloadMs = 60_000;

const scopeField = () => field.select("Scope", [["", "The whole broker"], ...session.vhosts], session.vhost);

/** @param {string} vhost */
const definitionsPath = (vhost) => (vhost ? path`definitions/${vhost}` : "definitions");

export const definitions = () => [
  heading("Definitions", "Users, virtual hosts, policies, queues, exchanges and bindings as one JSON file, without messages."),
  columns(card("Export", exportForm()), card("Import", importForm())),
];

const exportForm = () => form({
  verb: "Download",
  text: "An export of the whole broker holds password hashes. Keep it private.",
  fields: { vhost: scopeField() },
  async submit({ vhost }) {
    const href = URL.createObjectURL(await (await send("GET", definitionsPath(vhost))).blob());
    h("a", { href, download: `definitions-${new Date().toISOString().slice(0, 10)}.json` }).click();
    setTimeout(() => URL.revokeObjectURL(href), downloadMs);
  },
});

function importForm() {
  const { node, input } = field.text("File", { type: "file", accept: ".json,application/json", required: true });
  return form({
    verb: "Import",
    text: "Adds to what is here. Users, permissions and policies of the same name are replaced.",
    fields: { vhost: scopeField(), file: { node, read: () => input.files?.[0] } },
    async submit({ vhost, file }) {
      await send("POST", definitionsPath(vhost), file);
      // Said at once: a file that replaces this user's password has ended the session.
      notify(`Imported “${file?.name}”.`);
      refresh();
      await loadVhosts();
    },
  });
}
