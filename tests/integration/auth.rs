//! Who is let in, and as whom.

use serde_json::json;

use crate::identity::{identity, some};
use crate::support::*;

const KEYS: &str = "
    [auth.roles]
    reader = ['shop.read']
    [auth.keys]
    ada = { key = 'ada-key', context = '7', claims = ['shop.write'], roles = ['reader'] }
    bob = { key = 'bob-key', user = 'ada', context = '7' }
    agent = { key = 'agent-key', claims = ['own'], may_assert = true }
";
const ADA: (&str, &str) = ("Authorization", "Bearer ada-key");
const AGENT: (&str, &str) = ("X-Api-Key", "agent-key");
const STATED: [(&str, &str); 4] = [
    ("x-hero-USER", "eve"),
    ("X-Hero-Context", "0"),
    ("X-Hero-Claims", "a, rpcgate.admin"),
    ("X-Hero-Claims", "b"),
];

fn start(auth: &str) -> (TestBackend, Gateway) {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_spec(
        &backend,
        &spec(),
        &format!("forward = ['/chat']\n[auth]\n{auth}\n{KEYS}"),
    );
    (backend, gateway)
}

#[test]
fn every_kind_of_caller_is_refused_or_known_alike_on_every_route() {
    let proxy = "trusted_proxies = ['127.0.0.0/8']";
    let guest = "anonymous = { claims = ['public'] }";
    let as_ada = Some(["7", "shop.read,shop.write", "ada"]);
    let as_eve = Some(["0", "a,b", "eve"]);
    let issuer = Issuer::start();
    let jwt = &*issuer.settings();
    let jwt_and_proxy = &*format!("{proxy}\n{}", issuer.settings());
    let token = issuer.bearer(json!({"scope": "b a"}));
    let expired = issuer.bearer(json!({"exp": 1}));
    let token = ("Authorization", token.as_str());
    let expired = ("Authorization", expired.as_str());
    for (auth, credentials, expected) in [
        (jwt, vec![token], Some(["", "a,b", "ada"])),
        (jwt, vec![ADA], as_ada),
        (jwt, vec![token, AGENT], None),
        (jwt_and_proxy, vec![token], Some(["", "a,b", "ada"])),
        (jwt_and_proxy, vec![expired], None),
        ("", vec![token], None),
        (
            "default_context = '9'\nanonymous = {}",
            vec![],
            Some(["9", "none", ""]),
        ),
        ("", vec![], None),
        ("", vec![ADA], as_ada),
        (
            "",
            vec![
                ("authorization", "bearer  ada-key"),
                ("X-Api-Key", "ada-key"),
            ],
            as_ada,
        ),
        (
            "",
            vec![("X-Api-Key", "bob-key")],
            Some(["7", "none", "ada"]),
        ),
        ("", vec![AGENT], as_eve),
        ("", vec![ADA, AGENT], None),
        ("", vec![("X-Api-Key", "ada-ke")], None),
        ("", vec![("X-Api-Key", "")], None),
        (guest, vec![], Some(["", "public", ""])),
        (guest, vec![("Authorization", "Bearer wrong")], None),
        (proxy, vec![], as_eve),
        (proxy, vec![ADA], as_ada),
        (proxy, vec![("Authorization", "Basic ada-key")], None),
        (
            "trusted_proxies = ['192.0.2.0/24', 'unix']",
            vec![("X-Forwarded-For", "192.0.2.1")],
            None,
        ),
    ] {
        let (backend, gateway) = start(auth);
        let headers = [credentials.as_slice(), &STATED].concat();
        assert_eq!(gateway.http("GET", "/health", &headers, "").status, 200);
        let Some([context, claims, user]) = expected else {
            for (method, path) in [
                ("POST", "/mcp/shop"),
                ("GET", "/mcp/shop"),
                ("DELETE", "/mcp/shop"),
                ("POST", "/mcp/shop?sessionId=0"),
                ("POST", "/mcp/shpo"),
                ("POST", "/shop/rpc"),
                ("GET", "/shop/openrpc.json"),
                ("POST", "/shop/chat"),
                ("POST", "/rpc"),
                ("POST", "/mcp/router"),
                ("GET", "/metrics"),
                ("GET", "/"),
            ] {
                let response = gateway.http(method, path, &headers, &call_message(1, "echo", "{}"));
                assert_eq!(
                    response.status, 401,
                    "{auth} {credentials:?} {method} {path}"
                );
                assert!(
                    response.head.header("www-authenticate").is_some()
                        && !response.body.contains("shop")
                );
            }
            assert!(backend.requests().is_empty());
            continue;
        };

        assert!(matches!(
            gateway.http("POST", "/rpc", &headers, "{}").status,
            401 | 403
        ));
        let stateless = request(1, "tools/call", json!({"name": "echo", "_meta": meta()}));
        let plain = request(1, "echo", json!({})).to_string();
        let routes: [&dyn Fn(); 6] = [
            &|| drop(gateway.http("POST", "/shop/rpc", &headers, &plain)),
            &|| drop(gateway.http("POST", "/shop/chat", &headers, "hello")),
            &|| drop(gateway.post(&headers, call_message(1, "echo", "{}"))),
            &|| drop(gateway.post(&headers, format!("[{}]", call_message(1, "echo", "{}")))),
            &|| drop(gateway.post(&[mirrors(&stateless), headers.clone()].concat(), &stateless)),
            &|| {
                let mut stream = gateway.get(&headers);
                gateway.http(
                    "POST",
                    &stream.event().unwrap(),
                    &headers,
                    &call_message(1, "echo", "{}"),
                );
                stream.final_message();
            },
        ];
        for (count, call) in (1..).zip(routes) {
            call();
            assert_eq!(backend.requests().len(), count);
            assert_eq!(
                identity(&backend),
                some([
                    context,
                    claims,
                    user,
                    if count <= 2 { "/shop" } else { "/mcp/shop" }
                ]),
                "{auth} {credentials:?}"
            );
            let head = format!("{:?}", backend.last().head);
            assert!(
                !head.contains("-key") && !head.contains("Bearer"),
                "the credential stays here"
            );
        }
    }
}

#[test]
fn unix_peers_are_trusted_only_if_the_settings_say_so() {
    for (auth, status) in [
        ("trusted_proxies = ['unix']", 200),
        ("trusted_proxies = ['127.0.0.1']", 401),
    ] {
        let (_backend, first) = start(auth);
        let address = format!("unix:{}", first.process.folder.join("gw.sock").display());
        let gateway =
            Gateway::from_process(first.process.folder.spawn(&["serve", "--listen", &address]));
        assert_eq!(
            gateway.post(&[], call_message(1, "echo", "{}")).status,
            status
        );
    }
}

#[test]
fn sessions_and_streams_belong_to_the_caller_who_opened_them() {
    let (_backend, gateway) = start("");
    let as_ada = vec![AGENT, ("X-Hero-User", "ada"), ("X-Hero-Context", "7")];
    let as_eve = vec![AGENT, ("X-Hero-User", "eve")];
    let ping = request(1, "ping", json!({})).to_string();
    for (opener, user, is_allowed) in [
        (vec![ADA], vec![ADA], true),
        (vec![ADA], vec![("X-Api-Key", "bob-key")], false),
        (vec![ADA], as_ada.clone(), false),
        (vec![AGENT], as_ada.clone(), true),
        (as_ada.clone(), as_ada.clone(), true),
        (as_ada.clone(), as_eve, false),
        (as_ada, vec![AGENT], false),
    ] {
        let opened = gateway.post(&opener, request(0, "initialize", json!({})));
        let in_session = [
            user.clone(),
            vec![(
                "Mcp-Session-Id",
                opened.head.header("mcp-session-id").unwrap(),
            )],
        ]
        .concat();
        let mut stream = gateway.get(&opener);
        let statuses = [
            gateway.post(&in_session, &ping).status,
            gateway.get(&in_session).status,
            gateway
                .http("POST", &stream.event().unwrap(), &user, &ping)
                .status,
            gateway.http("DELETE", "/mcp/shop", &in_session, "").status,
        ];
        let ending = if opener == user { 200 } else { 405 };
        assert_eq!(
            statuses,
            if is_allowed {
                [200, 200, 202, ending]
            } else {
                [404; 4]
            },
            "{opener:?} {user:?}"
        );
    }
}

#[test]
fn in_an_agents_shared_session_one_user_cannot_cancel_anothers_call() {
    let (backend, gateway) = start("");
    let opened = gateway.post(&[AGENT], request(0, "initialize", json!({})));
    let as_user = |user| {
        [
            AGENT,
            ("X-Hero-User", user),
            (
                "Mcp-Session-Id",
                opened.head.header("mcp-session-id").unwrap(),
            ),
        ]
    };
    let [adas, eves] =
        ["ada", "eve"].map(|user| gateway.send(&as_user(user), call_message(1, "hold", "{}")));
    backend.wait_for_requests(2);
    gateway.post(
        &as_user("eve"),
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}),
    );
    assert_eq!(eves.response().event(), None);
    backend.release();
    ToolResult(adas.response()).text();
}

#[test]
fn a_new_key_works_from_its_hashed_entry_for_call_and_both_kinds_of_stdio() {
    let printed = Folder::with(&[]).run(&["key", "new", "zoë b"]).stdout;
    let (key, entry) = printed.split_once('\n').unwrap();
    assert!(!entry.contains(key));
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_spec(&backend, &spec(), entry);
    let folder = &gateway.process.folder;
    for command in [
        vec!["call", "shop", "echo", "--url", &gateway.address],
        vec!["stdio", "shop", "--connect", &gateway.address],
        vec!["stdio"],
    ] {
        let before = backend.requests().len();
        let mut process = folder.spawn_with(&[("RPCGATE_API_KEY", key)], &command);
        if command[0] == "stdio" {
            process.send(call_message(1, "echo", "{}"));
        }
        assert_eq!(
            (process.finish().code, backend.requests().len()),
            (Some(0), before + 1)
        );
        assert_eq!(identity(&backend), some(["", "none", "zoë b", "/mcp/shop"]));
    }
    assert_contains(folder.run(&["stdio"]).stderr, "set RPCGATE_API_KEY");
    assert_contains(
        folder
            .run(&["call", "shop", "echo", "--url", &gateway.address])
            .stderr,
        "An API key or token is needed",
    );
}

#[test]
fn one_variable_turns_authentication_on() {
    let backend = TestBackend::echoing(Wire::Unix);
    let folder = Gateway::for_backend(&backend).process.folder.clone();
    let variables = [("RPCGATE_API_KEY", "ada-key")];
    let gateway =
        Gateway::from_process(folder.spawn_with(&variables, &["serve", "--listen", "127.0.0.1:0"]));
    assert_eq!(
        [vec![], vec![ADA]]
            .map(|headers| gateway.post(&headers, call_message(1, "echo", "{}")).status),
        [401, 200]
    );

    folder.write("open.toml", "listen = '0.0.0.0:9988'");
    let check = |variables| {
        folder
            .spawn_with(variables, &["check", "--config", "open.toml"])
            .finish()
            .code
    };
    assert_eq!((check(&[]), check(&variables)), (Some(1), Some(0)));
}

#[test]
fn an_empty_asserted_context_is_no_context() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_spec(
        &backend,
        &spec(),
        &format!("headers.X-Hero-Context = '9'\n{KEYS}"),
    );
    gateway.post(
        &[AGENT, ("X-Hero-Context", ""), ("X-Hero-Claims", "")],
        call_message(1, "echo", "{}"),
    );
    assert_eq!(identity(&backend), some(["9", "none", "", "/mcp/shop"]));
}

#[test]
fn why_a_service_is_down_is_for_the_log_only() {
    let (_backend, gateway) = start("[services.down]\nbackend = 'unix:gone.sock'");
    let response = gateway.http("POST", "/mcp/down", &[ADA], "{}");
    assert_eq!(
        (response.status, response.body.contains("gone.sock")),
        (503, false)
    );
    gateway.process.wait_for_log("gone.sock");
}

#[test]
fn check_warns_of_settings_that_let_in_more_than_they_seem_to() {
    for (settings, warning) in [
        (
            "public_url = 'https://gw.example'",
            "could call as any user",
        ),
        (KEYS, "the key agent may assert any identity"),
    ] {
        assert_contains(
            Folder::with(&[("rpcgate.toml", settings)])
                .run(&["check"])
                .stdout,
            warning,
        );
    }
}

#[test]
fn with_just_a_key_and_no_host_named_its_holder_may_use_any_host() {
    for (hosts, expected) in [
        ("", [200, 401, 403]),
        ("allowed_hosts = ['known']", [403; 3]),
    ] {
        let backend = TestBackend::echoing(Wire::Unix);
        let gateway = Gateway::with_settings(&backend, &format!("{hosts}\n{KEYS}"));
        let status = |header| {
            gateway
                .post(
                    &[("Host", "rpcgate:9988"), header],
                    call_message(1, "echo", "{}"),
                )
                .status
        };
        assert_eq!(
            [ADA, ("X-Api-Key", "wrong"), ("X", "y")].map(status),
            expected
        );
    }
}
