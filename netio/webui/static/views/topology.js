// Where an exchange leads, with the route of a typed key lit up. The broker works out the route,
// so the picture cannot disagree with what publishing would do.

/** @import { Branch } from "../widgets/tree.js" */
import { address, remember } from "../core/address.js";
import { call, describe, exchangePath, path, queuePath, withQuery } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { count, counted, literal } from "../core/format.js";
import * as field from "../widgets/fields.js";
import { heading } from "../widgets/panels.js";
import { tree } from "../widgets/tree.js";

const typingPauseMs = 60;
/** Exchanges whose bindings are fetched for one picture. */
const maxExchanges = 25;
/** Destinations drawn for one exchange: the first few, and then only those on the route. */
const [maxIdle, maxLit] = [12, 50];

/**
 * @typedef {object} Hub an exchange and the ways out of it
 * @property {string} type
 * @property {Binding[][]} exits the bindings to each destination
 * @property {string} [alternate]
 */

export function topology() {
  const { state } = address();
  const vhost = field.vhost(state.get("vhost") ?? undefined);
  const exchange = field.objectName("Exchange", () => ["exchanges", vhost.read()], state.get("exchange") ?? "");
  const key = field.text("Routing key", { value: state.get("key") ?? "", placeholder: "Type a key to see where it goes" });
  const headers = field.pairs("Headers");
  const verdict = h("p", { className: "verdict", role: "status" });
  const picture = h("div", "scroll picture");
  /** @type {Map<string, Promise<Hub>>} */
  const hubs = new Map();
  let [timer, latest] = [0, 0];

  /** @param {string} name */
  function hub(name) {
    const target = exchangePath({ vhost: vhost.read(), name });
    const known = hubs.get(target) ?? loadHub(target);
    hubs.set(target, known);
    known.catch(() => hubs.delete(target));
    return known;
  }

  async function trace() {
    const turn = ++latest;
    const root = { vhost: vhost.read(), name: exchange.read() };
    if (!picture.isConnected) return;
    remember({ vhost: root.vhost, exchange: root.name, key: key.read() });
    try {
      if (!root.name) throw new Error("Choose an exchange.");
      /** @type {Explanation} */
      const route = await call("POST", `${exchangePath(root)}/explain`, { routing_key: key.read(), headers: headers.read() });
      const drawing = tree(await grow(root, route, hub));
      if (turn !== latest) return;
      fill(picture, drawing);
      fill(verdict, route.queues.length ? `Reaches ${counted(route.queues.length, "queue")}` : "Reaches no queue");
      verdict.classList.toggle("reached", route.queues.length > 0);
    } catch (error) {
      if (turn !== latest) return;
      fill(picture);
      fill(verdict, describe(error)).classList.remove("reached");
    }
  }

  async function start() {
    exchange.input.value ||= await firstExchange(vhost.read());
    trace();
  }

  const controls = h("div", "tracer", vhost.node, exchange.node, key.node, headers.node);
  controls.oninput = ({ target }) => {
    clearTimeout(timer);
    if (target === vhost.input) exchange.input.value = "";
    timer = setTimeout(target === vhost.input ? start : trace, typingPauseMs);
  };
  queueMicrotask(start); // once the view is in the document

  return [
    heading("Topology", "Follow a routing key through exchanges and bindings. Nothing is published."),
    h("div", "card", controls, verdict, picture),
  ];
}

/** An exchange to begin with: one of the user's own, if there is one. @param {string} vhost */
async function firstExchange(vhost) {
  /** @type {Paged<Named> | undefined} Tracing reports whatever is wrong. */
  const page = await call("GET", withQuery(path`exchanges/${vhost}`, { page: 1, page_size: 20, columns: "name" })).catch(() => {});
  return page?.items.find(({ name }) => name && !name.startsWith("amq."))?.name ?? "amq.topic";
}

/** @param {string} target @returns {Promise<Hub>} */
async function loadHub(target) {
  /** @type {[Resource, Binding[]]} */
  const [exchange, bindings] = await Promise.all([call("GET", target), call("GET", `${target}/bindings/source`)]);
  const exits = Map.groupBy(bindings, (b) => `${b.destination_type} ${b.destination}`);
  const alternate = exchange.arguments["alternate-exchange"];
  return {
    type: exchange.type,
    exits: [...exits.keys()].sort().map((name) => exits.get(name) ?? []),
    alternate: typeof alternate === "string" ? alternate : undefined,
  };
}

/** @param {Binding} b */
const identity = (b) => JSON.stringify([b.source, b.destination_type, b.destination, b.properties_key]);

/** @param {Binding} b */
const condition = (b) =>
  b.routing_key || Object.entries(b.arguments ?? {}).map(([name, value]) => `${name}=${literal(value)}`).join(" ");

/**
 * Unfolds the bindings into a tree. Each exchange is opened once, and those on the route first, so
 * that neither a cycle nor the limit on exchanges hides the route.
 * @param {Named} root
 * @param {Explanation} route
 * @param {(name: string) => Promise<Hub>} hub
 */
async function grow({ vhost, name: rootName }, route, hub) {
  const matched = new Set(route.bindings.map(identity));
  /** @param {"queue" | "exchange"} kind @param {string} name @param {string} label @param {boolean} lit @returns {Branch} */
  const branch = (kind, name, label, lit) =>
    ({ kind, name, label, lit, note: kind, target: (kind === "queue" ? queuePath : exchangePath)({ vhost, name }), children: [] });

  /** @param {Branch} parent @param {Hub} from */
  function exitsOf(parent, { exits, alternate }) {
    /** @type {Branch[]} */
    const children = [];
    let litCount = 0;
    exits.forEach((bindings, i) => {
      const hits = parent.lit ? bindings.filter((b) => matched.has(identity(b))) : [];
      const lit = hits.length > 0;
      if (i >= maxIdle && !(lit && litCount++ < maxLit)) return;
      const label = (lit ? hits : bindings).slice(0, 10).map(condition).join(", ");
      children.push(branch(bindings[0].destination_type, bindings[0].destination, label, lit));
    });
    const hidden = exits.length - children.length;
    if (hidden > 0) children.push({ ...parent, kind: "more", name: `${count(hidden)} more`, note: "", label: "", lit: litCount > maxLit, children: [] });
    // An alternate exchange that a policy sets is known only from the route.
    const taken = route.alternates.find(({ source }) => source === parent.name)?.destination;
    const fallback = taken ?? alternate;
    if (fallback) children.push({ ...branch("exchange", fallback, "if nothing matches", parent.lit && !!taken), dashed: true });
    return children;
  }

  const top = branch("exchange", rootName, "", true);
  const opened = new Set();
  const waiting = [top];
  for (let next; (next = waiting.sort((a, b) => Number(b.lit) - Number(a.lit)).shift()); ) {
    if (opened.has(next.name)) next.note = "drawn elsewhere";
    else if (opened.size === maxExchanges) next.note = "not opened";
    else {
      opened.add(next.name);
      const found = await hub(next.name).catch((error) => {
        if (error.status !== 404) throw error; // An alternate exchange need not exist.
      });
      next.note = found ? found.type : "missing";
      next.children = found ? exitsOf(next, found) : [];
      waiting.push(...next.children.filter(({ kind }) => kind === "exchange"));
    }
  }
  return top;
}
