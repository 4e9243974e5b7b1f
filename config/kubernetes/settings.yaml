# A change to this, to the ConfigMap rpcgate-specs or to the Secret rpcgate reaches the running pods.
apiVersion: v1
kind: ConfigMap
metadata:
  name: rpcgate
data:
  rpcgate.toml: |
    listen = "0.0.0.0:9988"
    ops_listen = "0.0.0.0:9989"
    public_url = "https://gateway.example.com"
    allowed_hosts = ["rpcgate"]
    specs_dir = "../specs"
    signing_key = "${file:../secrets/signing-key}"
    admin_token = "${file:../secrets/admin-token}"
    # Without one PostgreSQL for all pods, each keeps its own plays and loses them when it goes.
    # store = "${file:../secrets/store}"

    [limits]
    shutdown_delay = "5s"

    [defaults]
    require = { "*" = "{service}.use" }

    [services.shop]
    backend = "http://shop/rpc"
    spec = "../specs/shop.json"

    [auth.keys.agent]
    key = "${file:../secrets/agent-key}"
    claims = ["shop.use", "agent.run"]
