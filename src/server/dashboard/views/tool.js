// One tool of a service: what agents see of it, and a form that calls it.

import { rpc } from "../api.js";
import { badge, code, duration, empty, form, h, notice, region } from "../dom.js";
import { argumentsFor } from "../form.js";
import { callAs, callTool } from "../identity.js";

/** @typedef {{name: string, method: string, domain: string | null, enabled: boolean, read_only: boolean, summary: string}} Tool */
/** @typedef {{description: string, inputSchema: import("../form.js").Schema}} Listing */

/** @type {(endpoint: string, tool: Tool, listing: Listing, hasAuth: boolean) => Node[]} */
function trial(endpoint, tool, listing, hasAuth) {
  const values = argumentsFor(listing.inputSchema);
  const call = async () => {
    const began = performance.now();
    const result = await callTool(endpoint, tool.name, values.read());
    return [h("p", {}, badge("ok"), ` in ${duration(performance.now() - began)}`), code(result)];
  };
  return [
    h("p", { class: "prose" }, listing.description),
    h("details", {}, h("summary", {}, "What agents see"), code(listing)),
    form([values.node, callAs(hasAuth)], { Call: call }),
  ];
}

/** @param {string} service */
export function toolPanel(service) {
  const { node, show } = region({ class: "card", tabindex: "-1" });
  /** @type {Tool | undefined} */
  let latest;

  /** @param {Tool} tool */
  function heading(tool) {
    const names = [tool.domain ? `${tool.domain}__${tool.name}` : tool.name];
    const configure = async () =>
      void (await rpc("tools.configure", { service, [tool.enabled ? "disable" : "enable"]: names }));
    const toggle = form([], { [tool.enabled ? "Disable" : "Enable"]: configure });
    toggle.className = "minor";
    return h(
      "div",
      { class: "heading" },
      h("h2", {}, h("code", {}, tool.name), badge(tool.read_only ? "read-only" : "may write")),
      toggle,
    );
  }

  /** @type {(tool: Tool | undefined, hasAuth: boolean) => Promise<void>} */
  async function open(tool, hasAuth) {
    latest = tool;
    if (!tool) return show(null, () => empty("A tool's docs and a form to call it will be here."));
    const endpoint = tool.domain ? `${service}/${tool.domain}` : service;
    const listing =
      tool.enabled && (await rpc("tools.get", { service: endpoint, tool: tool.name }).catch((error) => error.message));
    if (tool !== latest) return;
    show([tool, listing, hasAuth], () => {
      if (typeof listing === "string") return [heading(tool), notice("bad", listing)];
      return [
        heading(tool),
        ...(listing ? trial(endpoint, tool, listing, hasAuth) : [empty("It is disabled, so agents do not see it.")]),
      ];
    });
  }
  return { node, show: open, focus: () => node.focus() };
}
