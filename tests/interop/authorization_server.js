// oidc-provider with dynamic registration and its own sign-in pages. It issues JWTs for any resource.
import Provider from "oidc-provider";

const port = Number(process.argv[2]);
const scopes = ["fixture.use", "fixture.add"];

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    {
      client_id: "front gateway",
      client_secret: "a secret: with & in it",
      grant_types: ["client_credentials"],
      response_types: [],
    },
  ],
  scopes: ["openid", "offline_access", ...scopes],
  features: {
    clientCredentials: { enabled: true },
    registration: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: (_context, audience) => ({ audience, scope: scopes.join(" "), accessTokenFormat: "jwt" }),
    },
  },
  extraTokenClaims: () => ({ tenant: 7 }),
});
provider.listen(port, "127.0.0.1");
