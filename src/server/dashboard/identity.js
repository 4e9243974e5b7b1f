// Whom the page calls tools as. The gateway treats it like an agent's headers, so the page gains no power by it.

import { rpc } from "./api.js";
import { field, h } from "./dom.js";

/** @typedef {{key?: string, user?: string | null, context?: string | null, claims?: string | null}} Identity */

/** @type {Identity} It is kept only in memory. */
const chosen = {};

/** @param {boolean} hasAuth */
export function callAs(hasAuth) {
  /** @type {(name: keyof Identity, label: string) => HTMLElement} */
  const input = (name, label) => {
    const keep = () => (chosen[name] = control.value.trim() || undefined);
    const type = name === "key" ? "password" : "text";
    /** @type {HTMLInputElement} */
    const control = h("input", { type, value: chosen[name] ?? "", autocomplete: "off", input: keep });
    return field(label, control);
  };
  const stated = h(
    "div",
    { class: "row" },
    input("user", "User"),
    input("context", "Context"),
    input("claims", "Claims"),
  );
  const advice =
    "The admin token is no identity for a call. The user, context and claims count only with a may_assert key.";
  const key = hasAuth && [input("key", "API key or token"), h("small", {}, advice)];
  return h("details", { open: hasAuth && !chosen.key }, h("summary", {}, "Call as"), key, stated);
}

/** @type {(service: string, tool: string, values: object, stated?: Identity) => Promise<any>} */
export const callTool = (service, tool, values, stated) =>
  rpc("tools.call", { service, tool, arguments: values, identity: { ...chosen, ...stated } });
