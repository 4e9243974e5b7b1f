//! The commands that run and end.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn tools_prints_what_clients_get() {
    let gateway = Gateway::for_backend(&TestBackend::echoing(Wire::Unix));
    let folder = &gateway.process.folder;
    let printed: Value =
        serde_json::from_str(&folder.run(&["tools", "shop.json", "--json"]).stdout).unwrap();
    assert_eq!(printed, json!({"tools": gateway.tools()}));
    assert_contains(
        folder.run(&["tools", "shop.json"]).stdout,
        "order_create(sku: string, quantity: integer, note?: string)",
    );
}

#[test]
fn call_prints_the_result_or_fails_with_the_cause() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::for_backend(&backend);
    let call = |args: &[&str]| {
        gateway
            .process
            .folder
            .spawn(&[&["call", "--url", &gateway.address], args].concat())
    };

    let finished = call(&["shop", "echo", r#"{"value": [12345678901234567890123]}"#]).finish();
    assert_eq!(
        (finished.code, finished.stdout.as_str()),
        (Some(0), "[12345678901234567890123]")
    );
    let mut piped = call(&["shop", "echo", "-"]);
    piped.send(json!({"value": "piped"}));
    assert_eq!(piped.finish().stdout, "piped");

    for (args, cause) in [
        (
            ["shop", "order_create", "{}"],
            "the argument sku is required",
        ),
        (["shop", "écho", "{}"], r#"did you mean "echo""#),
        (["shpo", "echo", "{}"], r#"did you mean "shop""#),
        (["shop", "echo", "{value: 1}"], "not valid JSON"),
    ] {
        let finished = call(&args).finish();
        assert_eq!((finished.code, finished.stdout.as_str()), (Some(1), ""));
        assert_contains(finished.stderr, cause);
    }
}

#[test]
fn check_fails_on_errors_only() {
    let folder = Folder::with(&[
        ("good.json", &spec()),
        ("bad.yaml", "methods:\n  - name: [\n"),
        ("typo.toml", "\nlisen = '1'"),
    ]);
    let good = folder.run(&["check", "good.json"]);
    assert_eq!(good.code, Some(0));
    assert_contains(good.stdout, "good.json: 4 tools, about ");

    let bad = folder.run(&["check", "--config", "typo.toml", "bad.yaml", "good.json"]);
    assert_eq!(bad.code, Some(1));
    for line in [
        "error: typo.toml:2: lisen: unknown key",
        "error: bad.yaml:2:11: not valid YAML",
        "2 errors, 0 warnings",
    ] {
        assert_contains(&bad.stdout, line);
    }
}

#[test]
fn serve_and_stdio_stop_at_once_on_a_mistake_in_what_they_were_given() {
    let folder = Folder::with(&[("typo.toml", "[services.a]\nbakend = 'unix:a'")]);
    for command in ["serve", "stdio"] {
        for (flags, cause) in [
            (
                vec!["--config", "typo.toml"],
                r#"typo.toml:2: services.a.bakend: unknown key "bakend" (did you mean "backend"?)"#,
            ),
            (
                vec!["--config", "none.toml"],
                "cannot read none.toml: no such file",
            ),
            (
                vec!["--backend", "localhost:8545"],
                "--backend: the address must start with",
            ),
            (
                vec!["--backend", "unix:a", "--spec", "none.json"],
                "cannot read none.json: no such file",
            ),
        ] {
            let finished = folder.run(&[vec![command, "--listen", "127.0.0.1:0"], flags].concat());
            assert_eq!((finished.code, finished.stdout.as_str()), (Some(1), ""));
            assert_contains(finished.stderr, cause);
        }
    }
}

#[test]
fn the_entry_for_claude_desktop_works_from_another_folder() {
    let settings = "[services.shop]\nbackend = 'unix:rpc.sock'\nspec = 'shop.json'";
    let folder = Folder::with(&[("shop.json", &spec()), ("my settings.toml", settings)]);
    let _backend = TestBackend::start_in(&folder, Wire::Unix, Received::echo);
    for flags in [
        vec!["--config", "my settings.toml"],
        vec!["--backend", "unix:rpc.sock", "--spec", "shop.json"],
    ] {
        let entry: Value = serde_json::from_str(
            &folder
                .run(&[vec!["connect", "claude-desktop"], flags].concat())
                .stdout,
        )
        .unwrap();
        let server = &entry["mcpServers"]["shop"];
        assert_eq!(server["command"], env!("CARGO_BIN_EXE_rpcgate"));
        let args: Vec<&str> = server["args"]
            .as_array()
            .unwrap()
            .iter()
            .map(|arg| arg.as_str().unwrap())
            .collect();
        let mut process = Folder::with(&[]).spawn(&args);
        process.send(call_message(1, "echo", json!({"value": "far"})));
        assert_eq!(process.receive()["result"]["content"][0]["text"], "far");
    }
}

#[test]
fn each_client_gets_its_own_form_of_entry() {
    let folder = Folder::with(&[]);
    let url = "http://127.0.0.1:9988/mcp/shop";
    for (client, expected) in [
        (
            "claude-code",
            json!({"mcpServers": {"shop": {"type": "http", "url": url}}}),
        ),
        ("cursor", json!({"mcpServers": {"shop": {"url": url}}})),
        ("hero-agent", json!({"mcpServers": {"shop": {"url": url}}})),
        (
            "vscode",
            json!({"servers": {"shop": {"type": "http", "url": url}}}),
        ),
    ] {
        assert_eq!(
            serde_json::from_str::<Value>(&folder.run(&["connect", client, "shop"]).stdout)
                .unwrap(),
            expected
        );
    }
    assert_eq!(
        folder.run(&["connect", "codex", "shop"]).stdout,
        format!("[mcp_servers.shop]\nurl = \"{url}\"")
    );
}

#[test]
fn the_example_settings_pass_check() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/config/rpcgate.example.toml");
    assert_contains(
        Folder::with(&[])
            .run(&["check", "--config", example])
            .stdout,
        "0 errors, 0 warnings",
    );
}
