// Loads the first official TypeScript SDK for the mode `v1`, and else the second with that mode of negotiation.
export async function load(mode) {
  const modules =
    mode === "v1"
      ? ["index.js", "streamableHttp.js", "sse.js", "stdio.js"].map((file) => `sdk/client/${file}`)
      : ["client", "client/stdio"];
  const sdk = Object.assign({}, ...(await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)))));
  const options = mode === "v1" ? {} : { versionNegotiation: { mode } };
  return { sdk, client: new sdk.Client({ name: "interop", version: "1" }, options) };
}
