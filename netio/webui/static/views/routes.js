// The table of views: where each one lives, and which tag it takes.

import { may } from "../core/session.js";
import { heading } from "../widgets/panels.js";
import { bindings } from "./bindings.js";
import { channel, channels } from "./channels.js";
import { connection, connections } from "./connections.js";
import { definitions } from "./definitions.js";
import { exchange, exchanges } from "./exchanges.js";
import { links } from "./links.js";
import { overview } from "./overview.js";
import { policies } from "./policies.js";
import { queue, queues } from "./queues.js";
import { topology } from "./topology.js";
import { user, users } from "./users.js";
import { vhost, vhosts } from "./vhosts.js";

/**
 * @typedef {object} Section
 * @property {string} route the first segment of its addresses
 * @property {string} title
 * @property {string} group
 * @property {string} icon a path on a grid of 16 by 16
 * @property {((...names: string[]) => Child)[]} views one for each number of further segments
 * @property {string[]} [tags] any of which opens it
 */

/** @type {Section[]} */
export const sections = [
  { group: "", route: "", title: "Overview", views: [overview], icon: "M1.5 8.5h3l2-5.5 3 10 2-4.5h3" },

  { group: "Messaging", route: "queues", title: "Queues", views: [queues, queue],
    icon: "M1.5 4.5h13v7h-13zM6 4.5v7M9 4.5v7M12 4.5v7" },
  { group: "Messaging", route: "exchanges", title: "Exchanges", views: [exchanges, exchange],
    icon: "M2 5h12l-3-3M14 11H2l3 3" },
  { group: "Messaging", route: "bindings", title: "Bindings", views: [bindings],
    icon: "M6.5 4.5H5a3.5 3.5 0 000 7h1.5M9.5 4.5H11a3.5 3.5 0 010 7H9.5M5.5 8h5" },
  { group: "Messaging", route: "topology", title: "Topology", views: [topology],
    icon: "M1.5 6h4v4h-4zM10.5 2h4v4h-4zM10.5 10h4v4h-4zM5.5 8H8M10.5 4H8v8h2.5" },
  { group: "Messaging", route: "links", title: "Links", views: [links], tags: ["monitoring", "policymaker"],
    icon: "M3.5 3h-2v10h2M12.5 3h2v10h-2M4.5 8h7L9 5.5M11.5 8L9 10.5" },

  { group: "Clients", route: "connections", title: "Connections", views: [connections, connection],
    icon: "M6 1.5V5M10 1.5V5M3.5 5h9v2a4.5 4.5 0 01-9 0zM8 11.5v3" },
  { group: "Clients", route: "channels", title: "Channels", views: [channels, channel],
    icon: "M2 4h8M13 4h1M2 8h2M7 8h7M2 12h6M11 12h3" },

  { group: "Administration", route: "policies", title: "Policies", views: [policies], tags: ["policymaker"],
    icon: "M8 1.5l5.5 2V8c0 3-2.3 5.3-5.5 6.5C4.8 13.3 2.5 11 2.5 8V3.5z" },
  { group: "Administration", route: "users", title: "Users", views: [users, user], tags: ["administrator"],
    icon: "M8 2a3 3 0 100 6 3 3 0 000-6zM2.5 14.5c.5-5 10.5-5 11 0" },
  { group: "Administration", route: "vhosts", title: "Virtual hosts", views: [vhosts, vhost], tags: ["administrator"],
    icon: "M8 2l6.5 3.5L8 9 1.5 5.5zM1.5 10L8 13.5l6.5-3.5" },
  { group: "Administration", route: "definitions", title: "Definitions", views: [definitions], tags: ["administrator"],
    icon: "M3 1.5h6.5L13 5v9.5H3zM6 8h4M6 11h4" },
];

/** @param {string} route @returns {Child} */
export function render(route) {
  const [first, ...rest] = route.split("/");
  const section = sections.find((candidate) => candidate.route === first);
  const view = section?.views.find(({ length }) => length === rest.length);
  const names = decoded(rest);
  if (!section || !view || !names) return heading("No such page", "Check the address.");
  if (section.tags && !section.tags.some(may)) return heading(section.title, `This page needs the ${section.tags.join(" or ")} tag.`);
  return view(...names);
}

/** @param {string[]} segments */
function decoded(segments) {
  try {
    return segments.includes("") ? undefined : segments.map(decodeURIComponent);
  } catch {
    return undefined;
  }
}
