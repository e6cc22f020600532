// What surrounds every view: navigation, the choice of virtual host and theme, and logging out.

import { describe, send } from "../core/api.js";
import { fill, h, svg } from "../core/dom.js";
import { choose, may, session } from "../core/session.js";
import { notify } from "../widgets/dialog.js";
import { options } from "../widgets/fields.js";
import { button } from "../widgets/panels.js";
import { sections } from "./routes.js";

export const main = h("main", { tabIndex: -1 });

export const brand = () => h("span", "brand", h("img", { src: "icon.svg", alt: "" }), "lepus");

const nav = h("nav", { ariaLabel: "Sections" });

const vhostPicker = h("select", { ariaLabel: "Virtual host to show" });
addEventListener("vhosts", () =>
  fill(vhostPicker, options([["", "All virtual hosts"], ...session.vhosts], session.vhost)));

const { dataset } = document.documentElement;
dataset.theme = localStorage.getItem("lepus.theme") ?? "system";
const themePicker = h("select", { ariaLabel: "Theme" },
  options([["system", "System theme"], ["light", "Light"], ["dark", "Dark"]], dataset.theme));
themePicker.onchange = () => localStorage.setItem("lepus.theme", (dataset.theme = themePicker.value));

/** @param {() => void} vhostChanged @param {() => void} loggedOut */
export function sidebar(vhostChanged, loggedOut) {
  const allowed = sections.filter(({ tags }) => !tags || tags.some(may));
  fill(nav, allowed.map(({ group, route, title, icon }, i) => [
    group && group !== allowed[i - 1]?.group && h("span", "group", group),
    h("a", { href: `#/${route}` }, svg("svg", { viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: icon })), title),
  ]));
  vhostPicker.onchange = () => {
    choose(vhostPicker.value);
    vhostChanged();
    vhostPicker.focus();
  };
  const logOut = () =>
    send("DELETE", "login").then(() => loggedOut(), (error) => notify(`Not logged out: ${describe(error)}`));
  return h("aside", "",
    brand(), vhostPicker, nav, themePicker,
    h("div", "account", h("span", { title: session.user?.tags.join(", ") }, session.user?.name), button("Log out", logOut)));
}

/** @param {string} route */
export function markSection(route) {
  for (const anchor of nav.querySelectorAll("a")) anchor.ariaCurrent = anchor.hash === `#/${route}` ? "page" : null;
}
