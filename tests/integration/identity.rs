//! The identity headers that backends get.

use crate::support::*;

const NAMES: [&str; 4] = [
    "x-hero-context",
    "x-hero-claims",
    "x-hero-user",
    "x-forwarded-prefix",
];

pub fn identity(backend: &TestBackend) -> [Option<String>; 4] {
    NAMES.map(|name| backend.last().head.header(name).map(str::to_owned))
}

pub fn some(values: [&str; 4]) -> [Option<String>; 4] {
    values.map(|value| Some(value.to_owned()).filter(|value| !value.is_empty()))
}

#[test]
fn a_callers_own_headers_reach_every_http_backend_and_no_others_do() {
    for wire in Wire::HTTP {
        let backend = TestBackend::echoing(wire);
        let gateway = Gateway::for_backend(&backend);
        let headers = [
            ("x-HERO-context", "tenant 7"),
            ("X-Hero-Claims", "shop.read, shop.write"),
            ("X-Hero-User", "zoë"),
            ("X-Forwarded-Prefix", "/forged"),
            ("Authorization", "Bearer mine"),
            ("Cookie", "a=b"),
        ];
        gateway.post(&headers, call_message(1, "echo", "{}"));
        assert_eq!(
            identity(&backend),
            some(["tenant 7", "shop.read, shop.write", "zoë", "/mcp/shop"])
        );
        assert_eq!(
            ["authorization", "cookie"].map(|name| backend.last().head.header(name).is_some()),
            [false; 2]
        );

        gateway.call("echo", "{}").text();
        assert_eq!(
            identity(&backend),
            some(["", "", "", "/mcp/shop"]),
            "the pooled connection keeps nothing"
        );
    }
}

#[test]
fn repeated_claims_are_joined_and_two_contexts_are_refused() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::for_backend(&backend);
    let refused = gateway.post(
        &[("X-Hero-Context", "7"), ("X-Hero-Context", "0")],
        call_message(1, "echo", "{}"),
    );
    assert_eq!((refused.status, backend.requests().len()), (400, 0));
    gateway.post(
        &[("X-Hero-Claims", "a"), ("X-Hero-Claims", "b")],
        call_message(1, "echo", "{}"),
    );
    assert_eq!(backend.last().head.header("x-hero-claims"), Some("a,b"));
}

#[test]
fn the_header_names_are_settings() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_spec(
        &backend,
        &spec(),
        "[identity_headers]\ncontext = 'X-Tenant'",
    );
    gateway.post(
        &[("X-Tenant", "7"), ("X-Hero-Context", "0")],
        call_message(1, "echo", "{}"),
    );
    let head = backend.last().head;
    assert_eq!(
        (head.header("x-tenant"), head.header("x-hero-context")),
        (Some("7"), None)
    );
}

#[test]
fn each_message_of_http_sse_has_its_own_identity() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::for_backend(&backend);
    let mut stream = gateway.get(&[("X-Hero-User", "opener")]);
    gateway.http(
        "POST",
        &stream.event().unwrap(),
        &[("X-Hero-User", "ada")],
        &call_message(1, "echo", "{}"),
    );
    stream.final_message();
    assert_eq!(identity(&backend), some(["", "", "ada", "/mcp/shop"]));
}

#[test]
fn stdio_and_call_take_their_identity_from_flags() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::for_backend(&backend);
    let commands = [
        vec!["stdio"],
        vec!["stdio", "shop", "--connect", &gateway.address],
        vec!["call", "shop", "echo", "--url", &gateway.address],
    ];
    for (command, context) in commands.into_iter().zip(["1", "2", "3"]) {
        let mut process = gateway.process.folder.spawn(
            &[
                command.as_slice(),
                &["-H", &format!("X-Hero-Context: {context}")],
            ]
            .concat(),
        );
        if command[0] == "stdio" {
            process.send(call_message(1, "echo", "{}"));
        }
        assert_eq!(process.finish().code, Some(0));
        assert_eq!(identity(&backend), some([context, "", "", "/mcp/shop"]));
    }
}

#[test]
fn an_address_beyond_loopback_is_refused_without_auth() {
    for address in ["0.0.0.0:0", "[::]:0"] {
        let finished = Folder::with(&[]).run(&["serve", "--listen", address]);
        assert_eq!(finished.code, Some(1));
        assert_contains(finished.stderr, "rpcgate key new");
    }
}

#[test]
fn an_identity_header_in_the_settings_stands_in_for_a_missing_one() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_spec(&backend, &spec(), "headers.X-Hero-Context = '9'");
    for (headers, context) in [(vec![], "9"), (vec![("X-Hero-Context", "7")], "7")] {
        gateway.post(&headers, call_message(1, "echo", "{}"));
        assert_eq!(backend.last().head.header("x-hero-context"), Some(context));
    }
}

#[test]
fn without_auth_no_caller_from_behind_a_proxy_is_believed() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_settings(&backend, "allowed_hosts = ['gw.example']");
    for sign in [
        ("X-Forwarded-For", "192.0.2.1"),
        ("Forwarded", "for=192.0.2.1"),
        ("Via", "1.1 a"),
        ("Host", "gw.example"),
    ] {
        for path in ["/mcp/shop", "/shop/rpc", "/mcp", "/metrics"] {
            let response = gateway.http(
                "POST",
                path,
                &[sign, ("X-Hero-User", "root")],
                &call_message(1, "echo", "{}"),
            );
            assert_eq!(response.status, 403);
            assert_contains(response.body, "trusted_proxies");
        }
        assert_eq!(gateway.http("GET", "/health", &[sign], "").status, 200);
    }
    let bare = "GET /shop/openrpc.json HTTP/1.0\r\nHost: localhost\r\nX-Hero-User: root\r\n\r\n";
    assert_contains(
        send_raw(&gateway.address, bare).until_closed(),
        "over HTTP/1.0",
    );
    assert!(backend.requests().is_empty());

    let folder = &gateway.process.folder;
    folder.replace(
        "rpcgate.toml",
        format!(
            "public_url = 'https://gw.example'\n{}",
            folder.read("rpcgate.toml")
        ),
    );
    assert_contains(
        gateway
            .process
            .wait_for_log("refusing to serve at gw.example"),
        "the last good settings stay",
    );
    let started = folder.run(&["serve", "--listen", "0"]);
    assert_eq!(
        (started.code, started.stderr.contains("rpcgate key new")),
        (Some(1), true)
    );
}
