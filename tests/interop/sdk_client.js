// Uses one of the official TypeScript SDKs against the fixture service, and prints the revision in use.
// Usage: node sdk_client.js v1|legacy|auto http|sse|stdio URL|COMMAND...
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";

import { load } from "./sdk.js";

const [mode, transportName, target, ...args] = process.argv.slice(2);

const { sdk, client } = await load(mode);

const transport = {
  http: () => new sdk.StreamableHTTPClientTransport(new URL(target)),
  sse: () => new sdk.SSEClientTransport(new URL(target)),
  stdio: () => new sdk.StdioClientTransport({ command: target, args }),
}[transportName]();

const call = (name, input, options) => {
  const params = { name, arguments: input };
  return mode === "v1" ? client.callTool(params, undefined, options) : client.callTool(params, options);
};
await client.connect(transport);

const { tools } = await client.listTools();
assert.equal(tools.find((tool) => tool.name === "math_add").title, "math.add");
assert.deepEqual((await call("math_add", { a: 2, b: 3 })).structuredContent, { sum: 5 });

const failed = await call("fail", {});
assert.equal(failed.isError, true);
assert.match(failed.content[0].text, /error 7: Failed as asked/);
await assert.rejects(call("math_ad", {}), /did you mean/);

// The first call ends only if its progress arrives and a second call runs beside it.
const gate = { gate: randomUUID() };
let opened;
const waited = await call("wait", gate, { onprogress: () => (opened ??= call("open", gate)) });
assert.equal(waited.content[0].text, "true");
await opened;

const abort = new AbortController();
await assert.rejects(call("wait", { gate: randomUUID() }, { signal: abort.signal, onprogress: () => abort.abort() }));
assert.deepEqual((await call("math_add", { a: 1, b: 1 })).structuredContent, { sum: 2 });

console.log(client.getNegotiatedProtocolVersion?.() ?? "unreported");
await client.close();
