// The login form. The session is a cookie that scripts cannot read; the password is not kept.

import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { form } from "../widgets/dialog.js";
import { text } from "../widgets/fields.js";
import { brand } from "./shell.js";

/** @param {string} reason why the form is shown, if that is news @param {(user: User) => Promise<void>} enter */
export function login(reason, enter) {
  document.title = "Log in · lepus";
  return h("main", "login", h("h1", "", brand()), h("div", "card", form({
    verb: "Log in",
    text: reason,
    fields: {
      username: text("Username", { required: true, autocomplete: "username", autocapitalize: "none" }),
      password: text("Password", { type: "password", autocomplete: "current-password" }),
    },
    submit: async (credentials) => enter(await call("POST", "login", credentials)),
  })));
}
