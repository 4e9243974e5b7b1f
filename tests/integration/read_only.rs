//! Serving only the methods that are declared to change nothing.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn with_writes_denied_no_route_leads_to_a_write() {
    let backend = TestBackend::echoing(Wire::Unix);
    let settings = "writes = 'deny'\nread_only = ['hold']\nmethods.echo.enabled = true\nforward = ['/files/*']\n\
        [toolsets.set]\ntools.shop = ['*']";
    let gateway = Gateway::with_spec(&backend, &spec(), settings);
    assert_eq!(gateway.names_of("shop"), ["read", "hold"]);
    assert_eq!(gateway.names_of("set"), ["shop__read", "shop__hold"]);
    let all = gateway.at("/mcp");
    assert_contains(gateway.call("echo", "{}").0.body, "Unknown tool");
    assert_contains(
        all.error("call_tool", json!({"service": "shop", "tool": "echo"})),
        "Unknown tool",
    );
    assert_contains(all.failure_of("shop.echo()"), "Unknown tool");
    let plain = request(1, "echo", json!({})).to_string();
    assert_eq!(
        gateway.http("POST", "/shop/rpc", &[], &plain).json()["error"]["code"],
        -32601
    );
    for method in ["POST", "PUT", "DELETE"] {
        assert_eq!(gateway.http(method, "/shop/files/a", &[], "").status, 404);
    }
    assert!(backend.requests().is_empty());

    assert_eq!(gateway.call("read", json!({"value": 7})).text(), "7");
    gateway.http("GET", "/shop/files/a", &[], "");
    assert_eq!(backend.last().target(), "/files/a");
}

#[test]
fn a_default_that_denies_writes_holds_unless_the_service_opts_out() {
    let backend = TestBackend::echoing(Wire::Unix);
    let count = |own: &str| {
        let settings = format!("{own}\n[defaults]\nwrites = 'deny'");
        Gateway::with_spec(&backend, &spec(), &settings)
            .names_of("shop")
            .len()
    };
    assert_eq!(
        [
            count(""),
            count("writes = 'allow'"),
            count("inherit_defaults = false")
        ],
        [1, 1, 4]
    );
}

#[test]
fn the_flag_holds_for_every_service_and_through_a_reload() {
    let backend = TestBackend::echoing(Wire::Unix);
    let table = format!(
        "socket_dir = 'sockets'\n[services.shop]\nbackend = '{}'\nspec = 'shop.json'\ninherit_defaults = false\n",
        backend.address
    );
    let folder = Folder::with(&[
        ("rpcgate.toml", &table),
        ("shop.json", &spec()),
        ("sockets/.keep", ""),
    ]);
    let _found = TestBackend::discoverable(&folder, "sockets/found.sock", &["wipe"]);
    let gateway =
        Gateway::from_process(folder.spawn(&["serve", "--read-only", "--listen", "127.0.0.1:0"]));
    assert_eq!(gateway.names_of("shop"), ["read"]);
    gateway
        .process
        .wait_for_log("no method is declared read-only");
    assert!(gateway.names_of("found").is_empty());
    folder.replace("rpcgate.toml", table + "read_only = ['hold']");
    gateway.wait_for_tools("shop", &["read", "hold"]);
}

#[test]
fn the_flag_goes_into_an_entry_and_is_refused_where_it_would_do_nothing() {
    let folder = Gateway::folder_for(&TestBackend::echoing(Wire::Unix), "");
    let entry: Value = serde_json::from_str(
        &folder
            .run(&["connect", "claude-desktop", "--read-only"])
            .stdout,
    )
    .unwrap();
    assert!(
        entry["mcpServers"]["shop"]["args"]
            .as_array()
            .unwrap()
            .contains(&json!("--read-only"))
    );
    assert_contains(
        folder.run(&["connect", "cursor", "--read-only"]).stderr,
        "give it to `rpcgate serve`",
    );
    let bridge = ["stdio", "--read-only", "--connect", "http://127.0.0.1:1"];
    assert_contains(folder.run(&bridge).stderr, "cannot be used with");
}

#[test]
fn read_only_is_not_taken_for_a_switch() {
    let check = |setting: &str| {
        let table =
            format!("[services.shop]\nbackend = 'unix:none.sock'\nspec = 'shop.json'\n{setting}");
        let spec = spec_of(&[
            "order_create",
            "transfer_list",
            "eth_sendTransaction",
            "getStartTime",
        ]);
        Folder::with(&[("rpcgate.toml", &table), ("shop.json", &spec)])
            .run(&["check"])
            .stdout
    };
    assert_contains(check("read_only = true"), r#"writes = "deny""#);
    assert_contains(
        check("read_only = ['*']"),
        "look like writes: order_create, eth_sendTransaction.",
    );
    assert!(!check("read_only = ['*_list', 'get*']").contains("like writes"));
}

#[test]
fn call_read_tool_calls_only_declared_reads() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_spec(&backend, &spec(), "require.hold = 'staff'");
    let all = gateway.at("/mcp");
    let call = |tool| {
        all.call(
            "call_read_tool",
            json!({"service": "shop", "tool": tool, "arguments": {"value": 7}}),
        )
    };
    assert_contains(call("echo").error_text(), "use call_tool");
    assert_contains(call("hold").error_text(), "Unknown tool");
    assert!(backend.calls().is_empty());
    assert_eq!(call("read").text(), "7");

    let tools = gateway.tools_of("gateway");
    let own = tools
        .iter()
        .find(|tool| tool["name"] == "call_read_tool")
        .unwrap();
    assert_eq!(own["annotations"]["readOnlyHint"], true);
}
