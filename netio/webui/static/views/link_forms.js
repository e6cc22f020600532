// The forms that define shovels and upstreams. What a form has no field for is kept under "Other settings".

/** @import { Field } from "../widgets/fields.js" */
import { call, create, describe, path, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { ask, notify } from "../widgets/dialog.js";
import * as field from "../widgets/fields.js";
import { button } from "../widgets/panels.js";

const hiddenPassword = "***";
/** The scheme, user and password of a URI, split as the broker splits them. */
const credentials = /^(\s*\w+:\/\/)([^/?:]*)(:[^/?]*)?@/;

/** @param {string} key */
const isURI = (key) => key.endsWith("uri");

/** @param {unknown} value a URI or a list of them */
const urisOf = (value) => [value ?? []].flat().map(String);

/** A parameter's value as a list may show it. @param {Table} value */
export const withoutSecrets = (value) => Object.fromEntries(Object.entries(value).map(([key, content]) =>
  [key, isURI(key) ? urisOf(content).map((uri) => uri.replace(credentials, "$1").replace(/\?.*/s, "")).join(" ") : content]));

/**
 * URIs with spaces between them. A password that was saved is hidden, and stays unless it is typed over.
 * @param {string} label
 * @param {unknown} saved
 * @param {() => string} local what leaving it empty stands for
 */
function uris(label, saved, local) {
  const hide = (/** @type {string} */ uri) =>
    uri.trim().replace(credentials, (all, scheme, user, password) => (password ? `${scheme}${user}:${hiddenPassword}@` : all)).replaceAll(" ", "%20");
  const old = urisOf(saved);
  const { node, read } = field.text(label, {
    value: old.map(hide).join(" "), placeholder: "amqp://user:password@host/vhost", hint: "Empty: this virtual host. Several: put spaces between them.",
  });
  /** @param {string} uri @param {number} i */
  function restore(uri, i) {
    const [, scheme, user, password] = uri.match(credentials) ?? [];
    if (password !== `:${hiddenPassword}`) return uri;
    const unchanged = [old[i], ...old].find((was) => was && hide(was) === uri);
    const passwords = new Set(old.map((was) => was.match(credentials)).flatMap((parts) => (parts?.[2] === user && parts[3]) || []));
    if (!unchanged && passwords.size !== 1) throw new Error(`Type the password of “${user}” in place of ${hiddenPassword}.`);
    return unchanged ?? uri.replace(credentials, () => `${scheme}${user}${[...passwords][0]}@`);
  }
  return { node, read() {
    const all = read().split(/\s+/).filter(Boolean).map(restore);
    return all.length > 1 ? all : (all[0] ?? local());
  } };
}

/** @type {ParameterForm} */
export const shovelForm = {
  noun: "shovel",
  component: "shovel",
  afterDeletion: "It will stop moving messages. What it has not moved stays in a source queue.",
  rows: [
    { "src-uri": "Source URI" },
    { "src-queue": "From queue", "src-exchange": "or from exchange", "src-exchange-key": "with binding key" },
    { "dest-uri": "Destination URI" },
    { "dest-queue": "To queue", "dest-exchange": "or to exchange", "dest-exchange-key": "with routing key" },
  ],
  others: {
    "ack-mode": "string", "reconnect-delay": "number", "src-prefetch-count": "number", "src-delete-after": "string",
    "src-predeclared": "boolean", "src-queue-args": "JSON", "src-consumer-args": "JSON", "dest-predeclared": "boolean",
    "dest-queue-args": "JSON", "dest-add-forward-headers": "boolean", "dest-add-timestamp-header": "boolean", "dest-publish-properties": "JSON",
  },
};

/** @type {ParameterForm} */
export const upstreamForm = {
  noun: "upstream",
  component: "federation-upstream",
  text: "An upstream is used by the exchanges and queues whose policy names it in federation-upstream.",
  afterDeletion: "Its links will stop, and messages that wait upstream for its exchanges will be lost.",
  rows: [{ uri: "URI" }, { exchange: "Exchange there, if named otherwise", queue: "Queue there, if named otherwise" }],
  others: {
    "ack-mode": "string", "reconnect-delay": "number", "prefetch-count": "number", "max-hops": "number", "expires": "number",
    "message-ttl": "number", "queue-type": "string", "consumer-tag": "string", "trust-user-id": "boolean",
  },
};

/** @param {ParameterForm} form @param {Named} named */
export const parameterPath = ({ component }, { vhost, name }) => path`parameters/${component}/${vhost}/${name}`;

/** @param {ParameterForm} form @param {Partial<Parameter>} [given] */
export const addParameter = (form, given = {}) => open(form, given, false);

/** @param {ParameterForm} form @param {Named} named */
export const editButton = (form, named) =>
  button("Edit", () => call("GET", parameterPath(form, named)).then((p) => open(form, p, true), (error) => notify(describe(error))));

/** @param {ParameterForm} form @param {Partial<Parameter>} given @param {boolean} exists */
function open(form, given, exists) {
  const name = field.text("Name", { required: true, value: given.name ?? "", disabled: exists });
  const vhost = field.vhost(given.vhost);
  vhost.input.disabled = exists;
  const others = { ...given.value };
  /** @type {[string, Field<unknown>][][]} */
  const rows = form.rows.map((row) => Object.entries(row).map(([key, label]) => {
    const saved = others[key];
    // An empty name is not an absent one: it is that of the default exchange.
    if (saved !== "") delete others[key];
    return [key, isURI(key) ? uris(label, saved, () => path`amqp:///${vhost.read()}`) : field.text(label, { value: String(saved ?? "") })];
  }));
  ask(`${exists ? "Edit" : "Add"} ${form.noun}`, {
    verb: "Save",
    text: form.text,
    fields: {
      named: { node: h("div", "side-by-side", name.node, vhost.node), read: () => ({ name: name.read(), vhost: vhost.read() }) },
      main: {
        node: h("div", "rows", rows.map((row) => h("div", "side-by-side", row.map(([, { node }]) => node)))),
        read: () => Object.fromEntries(rows.flat().map(([key, { read }]) => [key, read()]).filter(([, value]) => value)),
      },
      rest: field.pairs("Other settings", form.others, others),
    },
    async submit({ named, main, rest }) {
      const [target, body] = [parameterPath(form, named), { value: { ...rest, ...main } }];
      await (exists ? send("PUT", target, body) : create(target, body));
      return `Saved ${form.noun} “${named.name}”.`;
    },
  });
}
