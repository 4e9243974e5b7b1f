// Calls the fixture service with an official TypeScript SDK until stdin ends, and prints the number of calls.
// Usage: node sdk_load.js v1|auto URL
import assert from "node:assert/strict";

import { load } from "./sdk.js";

const [mode, url] = process.argv.slice(2);
const { sdk, client } = await load(mode);
await client.connect(new sdk.StreamableHTTPClientTransport(new URL(url)));
console.log("connected");

let count = 0;
for (process.stdin.resume(); !process.stdin.readableEnded; count++) {
  const result = await client.callTool({ name: "math_add", arguments: { a: count, b: 1 } });
  assert.deepEqual(result.structuredContent, { sum: count + 1 });
}
console.log(count);
await client.close();
