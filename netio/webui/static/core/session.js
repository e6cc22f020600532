// Who is logged in, what their tags allow, and the virtual host that they have chosen.
// The broker checks every request itself: this only keeps useless controls off the screen.

import { call, path } from "./api.js";

export const session = {
  /** @type {User | undefined} */
  user: undefined,
  /** @type {string[]} */
  vhosts: [],
  /** The chosen virtual host, or "" for all. */
  vhost: "",
  /** Whether the broker has more than one node. */
  clustered: false,
};

/** @param {User} user */
export async function begin(user) {
  session.vhost = localStorage.getItem("lepus.vhost") ?? "";
  const [{ cluster_size }] = await Promise.all([call("GET", "overview?columns=cluster_size"), loadVhosts()]);
  session.clustered = cluster_size > 1;
  session.user = user;
}

export async function loadVhosts() {
  /** @type {Vhost[]} */
  const vhosts = await call("GET", "vhosts?columns=name");
  session.vhosts = vhosts.map(({ name }) => name).sort();
  if (!session.vhosts.includes(session.vhost)) session.vhost = "";
  dispatchEvent(new Event("vhosts"));
}

/** @param {string} vhost */
export function choose(vhost) {
  session.vhost = vhost;
  localStorage.setItem("lepus.vhost", vhost);
}

/** Whether the user has a tag. An administrator has them all. @param {string} tag */
export const may = (tag) => !!session.user?.tags.some((own) => own === tag || own === "administrator");

/** The path of a collection, narrowed to the chosen virtual host. @param {string} collection */
export const scoped = (collection) => collection + (session.vhost && path`/${session.vhost}`);

/** The virtual host to offer where exactly one is needed. */
export const likelyVhost = () => session.vhost || (session.vhosts[0] ?? "");
