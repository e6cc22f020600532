// Starts the console, and moves between the login form and the views.

import { address } from "./core/address.js";
import { call, describe } from "./core/api.js";
import { fill } from "./core/dom.js";
import { refresh, trouble, unwatchAll } from "./core/live.js";
import { begin, session } from "./core/session.js";
import { login } from "./views/login.js";
import { render } from "./views/routes.js";
import { main, markSection, sidebar } from "./views/shell.js";
import { notices } from "./widgets/dialog.js";

function navigate() {
  if (!session.user) return;
  unwatchAll();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  const { route } = address();
  markSection(route.split("/")[0]);
  fill(main, trouble, render(route));
  main.focus();
  scrollTo(0, 0);
}

/** @param {User} user */
async function enter(user) {
  await begin(user);
  fill(document.body, sidebar(navigate, leave), main, notices);
  navigate();
}

/** Shows the login form, and keeps nothing that the last user saw. */
function leave(reason = "") {
  session.user = undefined;
  unwatchAll();
  refresh();
  fill(main);
  fill(document.body, login(reason, enter), notices);
  document.querySelector("input")?.focus();
}

addEventListener("hashchange", navigate);

addEventListener("unauthorized", () =>
  call("GET", "whoami").catch((error) => {
    if (error.status === 401 && session.user) leave("Your session has ended. Log in again.");
  }));

addEventListener("keydown", (event) => {
  if (event.key !== "/" || document.activeElement?.matches("input, textarea, select")) return;
  const filter = main.querySelector(".table:not(.short) input");
  if (!(filter instanceof HTMLElement)) return;
  event.preventDefault();
  filter.focus();
});

call("GET", "whoami").then(enter).catch((error) => leave(error.status === 401 ? "" : describe(error)));
