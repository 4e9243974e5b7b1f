import { rpc } from "../api.js";
import { code, field, form, h, notice } from "../dom.js";

/** @returns {import("../api.js").View} */
export function add() {
  const name = h("input", { required: true, autofocus: true, placeholder: "billing" });
  const backend = h("input", { required: true, placeholder: "http://127.0.0.1:7001/rpc" });
  const spec = h("input", { placeholder: "https://example.com/openrpc.json" });
  const table = () => ({
    name: name.value.trim(),
    backend: backend.value.trim(),
    spec: spec.value.trim() || undefined,
  });

  async function test() {
    /** @type {{ok: boolean, last_error: string | null, warnings: string[], tools: string[]}} */
    const { ok, last_error, warnings, tools } = await rpc("services.test", table());
    return [
      ok
        ? notice("good", `The backend answers. Tools: ${tools.length}.`)
        : notice("bad", last_error ?? "The backend does not answer."),
      ...warnings.slice(0, 10).map((warning) => notice("warn", warning)),
      tools.length > 0 && code(tools.join("\n")),
    ];
  }

  async function save() {
    location.hash = `#/service/${(await rpc("services.add", table())).id}`;
  }

  const fields = [
    field("Name", name, "Agents will find it at /mcp/NAME."),
    field("Backend", backend, "http://, https://, ws://, wss://, tcp://, unix: or ipc:"),
    field("OpenRPC document", spec, "A URL, or a file on the gateway's machine. Leave it out to ask the backend."),
  ];
  const node = h(
    "section",
    { class: "card narrow" },
    h("h1", {}, "Add a service"),
    form(fields, { Test: test, Save: save }),
  );
  return { title: "Add a service", node };
}
