import { rpc } from "../api.js";
import { badge, card, code, empty, field, form, h, notice, region } from "../dom.js";
import { toolPanel } from "./tool.js";

/** @typedef {import("./tool.js").Tool} Tool */

const MAX_SHOWN = 100;

/** @param {{client: string, file: string, entry: string}[]} entries */
function connect(entries) {
  const shown = h("div");
  const chosen = () => entries[select.selectedIndex];
  const show = () => shown.replaceChildren(h("small", {}, `Add this to ${chosen().file}.`), code(chosen().entry));
  /** @type {HTMLSelectElement} */
  const select = h("select", { change: show }, ...entries.map(({ client }) => h("option", {}, client)));
  const copy = async () => {
    // Only a secure page has the clipboard.
    getSelection()?.selectAllChildren(/** @type {Element} */ (shown.lastChild));
    if (navigator.clipboard) await navigator.clipboard.writeText(chosen().entry);
    return notice("good", navigator.clipboard ? "Copied." : "It is selected, for you to copy.");
  };
  show();
  return form([field("Client", select), shown], { Copy: copy });
}

/** @type {(name: string) => import("../api.js").View} */
export function service(name) {
  const [head, warnings, list, clients] = [region(), region(), region({ class: "tools" }), region()];
  const search = h("input", {
    type: "search",
    placeholder: "Search tools",
    "aria-label": "Search tools",
    input: showTools,
  });
  const panel = toolPanel(name);
  const keyOf = (/** @type {Tool} */ tool) => `${tool.domain}/${tool.method}`;
  /** @type {Tool[]} */
  let tools = [];
  let [chosen, loaded, hasAuth] = ["", "", false];

  function showTools() {
    const words = search.value.toLowerCase().split(/\s+/);
    const matches = tools.filter((tool) =>
      words.every((word) => `${tool.name} ${tool.summary}`.toLowerCase().includes(word)),
    );
    const shown = matches.slice(0, MAX_SHOWN);
    list.show([shown, matches.length], () => [
      ...shown.map(item),
      !matches.length && empty(tools.length ? "No tool matches." : "It has no tools."),
      matches.length > MAX_SHOWN && empty(`${matches.length - MAX_SHOWN} more. Search to find them.`),
    ]);
  }

  /** @param {Tool} tool */
  function item(tool) {
    const click = () => {
      chosen = keyOf(tool);
      list.node.querySelectorAll("button").forEach((other) => (other.ariaPressed = String(other === button)));
      panel.show(tool, hasAuth).then(panel.focus);
    };
    const label = h("b", {}, tool.domain && `${tool.domain}/`, tool.name, !tool.enabled && badge("disabled"));
    const pressed = String(keyOf(tool) === chosen);
    const button = h(
      "button",
      { "aria-label": tool.name, "aria-pressed": pressed, click },
      label,
      h("small", {}, tool.summary),
    );
    return button;
  }

  /** @param {import("../api.js").Activity} activity */
  async function refresh({ gateway, services }) {
    const row = services.find(({ id }) => id === name);
    body.hidden = !row;
    head.show(row ?? null, () => [
      h("div", { class: "heading" }, h("h1", {}, name, row && badge(row.status))),
      row
        ? h("p", { class: "muted" }, `${row.title} · ${row.transport} · ${row.source}`)
        : empty("There is no such service."),
      row?.last_error && notice("bad", row.last_error),
    ]);
    const version = `${gateway.revision} ${row?.loaded_at}`;
    if (!row || version === loaded) return;
    const ask = (/** @type {string} */ method) => rpc(method, { service: name });
    const [detail, entries, all] = await Promise.all([
      ask("router.service"),
      ask("services.connect"),
      row.loaded_at ? ask("tools.list") : [],
    ]);
    [tools, loaded, hasAuth] = [all, version, gateway.has_auth];
    warnings.show(detail.warnings, () => {
      const summary = h(
        "summary",
        {},
        `${detail.warnings.length} ${detail.warnings.length > 1 ? "warnings" : "warning"}`,
      );
      return (
        detail.warnings.length > 0 &&
        h(
          "details",
          { class: "notice warn", open: detail.warnings.length < 4 },
          summary,
          h(
            "ul",
            {},
            detail.warnings.map((/** @type {string} */ text) => h("li", {}, text)),
          ),
        )
      );
    });
    clients.show(entries, () => connect(entries));
    const tool = tools.find((other) => keyOf(other) === chosen) ?? tools[0];
    chosen = tool ? keyOf(tool) : "";
    showTools();
    await panel.show(tool, hasAuth);
  }

  const body = h(
    "div",
    {},
    warnings.node,
    h("div", { class: "split" }, card("Tools", search, list.node), panel.node),
    card("Connect a client", clients.node),
  );
  return { title: name, node: h("div", {}, head.node, body), refresh };
}
