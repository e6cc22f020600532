// Forms, the dialogs that hold them, and the notices that follow.

/** @import { Field } from "./fields.js" */
import { describe } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { refresh } from "../core/live.js";
import { button } from "./panels.js";

const noticeMs = 5000;

export const notices = h("div", { className: "notices", role: "status" });

/** @param {string} text */
export function notify(text) {
  const notice = h("p", "", text);
  fill(notices, notice);
  setTimeout(() => notice.remove(), noticeMs);
}

/**
 * @template V
 * @typedef {object} Form
 * @property {string} verb the label of the submit button
 * @property {Child} [text]
 * @property {boolean} [danger]
 * @property {{ [K in keyof V]: Field<V[K]> }} [fields]
 * @property {(values: V) => Promise<string | void>} submit may return a notice
 */

/**
 * A form that submits once at a time. After a failure it shows why and keeps what was typed.
 * @template V
 * @param {Form<V>} spec
 * @param {Child} [otherButtons]
 */
export function form({ verb, text, danger, fields, submit }, otherButtons) {
  /** @type {[string, Field<unknown>][]} */
  const named = Object.entries(fields ?? {});
  const error = h("div", { className: "error", role: "alert" });
  const element = h("form", "",
    text && h("p", "", text),
    named.map(([, field]) => field.node),
    error,
    h("footer", "", otherButtons, h("button", danger ? "primary danger" : "primary", verb)));

  element.onsubmit = async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    fill(error);
    try {
      const values = Object.fromEntries(named.map(([name, field]) => [name, field.read()]));
      const notice = await submit(/** @type {V} */ (values));
      if (notice) notify(notice);
    } catch (failure) {
      fill(error, describe(failure));
    }
    element.ariaBusy = null;
  };
  return element;
}

/**
 * Opens a form in a dialog, which closes once the form has succeeded.
 * @template V
 * @param {string} title
 * @param {Form<V>} spec
 */
export function ask(title, spec) {
  const dialog = h("dialog", { ariaLabel: title, onclose: () => dialog.remove() }, h("h2", "", title));
  /** @param {V} values */
  async function submit(values) {
    const notice = await spec.submit(values);
    dialog.close();
    refresh();
    return notice;
  }
  // Cancel comes first, so that it has the focus in a dialog that only asks for confirmation.
  dialog.append(form({ ...spec, submit }, button("Cancel", () => dialog.close())));
  document.body.appendChild(dialog).showModal();
}

/**
 * A button for something that cannot be undone, and so is asked about first.
 * @param {string} verb
 * @param {string} object
 * @param {string} consequence
 * @param {() => Promise<string>} submit
 */
export const destructive = (verb, object, consequence, submit) =>
  button(verb, () => ask(`${verb} ${object}?`, { verb, text: consequence, danger: true, submit }), "danger");
