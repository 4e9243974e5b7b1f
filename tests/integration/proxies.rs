//! Which requests go through the environment's proxy. The proxy is the test's own, and passes nothing on.

use serde_json::json;

use crate::support::*;

fn start(proxy: &TestBackend, more: &[(&str, &str)], settings: &str) -> Gateway {
    let address = proxy.address.replace("://", "://ada:hunter2@");
    let variables = [
        &[("HTTP_PROXY", &*address), ("HTTPS_PROXY", &*address)],
        more,
    ]
    .concat();
    let folder = Folder::with(&[("rpcgate.toml", settings), ("shop.json", &spec())]);
    Gateway::from_process(folder.spawn_with(&variables, &["serve", "--listen", "127.0.0.1:0"]))
}

#[test]
fn every_request_that_is_no_call_of_a_backend_goes_through_the_proxy() {
    let proxy = TestBackend::start(Wire::Http, |_| Reply::Body(403, String::new()));
    let backend = TestBackend::echoing(Wire::Unix);
    let settings = format!(
        "agent.model = {{ name = 'm', base_url = 'http://model.invalid' }}
        workspace.webhook.url = 'https://webhook.invalid'
        peers.far.url = 'http://peer.invalid'
        auth.jwt = {{ issuer = 'https://issuer.invalid', audience = 'a' }}
        auth.keys.ada = {{ key = 'ada', claims = ['agent.run', 'approve'] }}
        services.shop = {{ backend = '{0}', spec = 'shop.json' }}
        services.far = {{ backend = '{0}', spec = 'http://spec.invalid/openrpc.json' }}
        [services.paid]
        backend = '{0}'
        spec = 'shop.json'
        oauth = {{ token_url = 'https://token.invalid', client_id = 'a', client_secret = 'b' }}",
        backend.address
    );
    let collector = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "https://collector.invalid"),
        ("OTEL_BSP_SCHEDULE_DELAY", "10"),
    ];
    let gateway = start(&proxy, &collector, &settings);

    let workspace = gateway.at("/mcp/workspace").key("ada");
    workspace.json("list_peers", json!({}));
    workspace.json("send_message_to_user", json!({"message": "a"}));
    gateway
        .agent()
        .key("ada")
        .json("service_agent", json!({"task": "echo"}));
    let error = gateway.at("/mcp/paid").key("ada").error("echo", json!({}));
    assert_contains(&error, "https://token.invalid through the proxy");

    for host in [
        "model",
        "webhook",
        "peer",
        "issuer",
        "spec",
        "token",
        "collector",
    ] {
        let is_for_host =
            |request: &Received| request.target().contains(&format!("{host}.invalid"));
        let request = eventually(|| proxy.requests().into_iter().find(is_for_host));
        assert_eq!(
            request.head.header("proxy-authorization"),
            Some("Basic YWRhOmh1bnRlcjI=")
        );
    }
    assert!(!(error + &gateway.process.log()).contains("hunter2"));
}

#[test]
fn loopback_is_never_proxied() {
    let proxy = TestBackend::echoing(Wire::Http);
    let files = TestBackend::start(Wire::Http, |_| Reply::Body(200, spec()));
    let backend = TestBackend::echoing(Wire::Http);
    let settings = format!(
        "services.shop = {{ backend = '{}', spec = '{}/shop.json' }}",
        backend.address, files.address
    );
    start(&proxy, &[], &settings).call("echo", "{}").text();
    assert_eq!(proxy.connections(), 0);
}
