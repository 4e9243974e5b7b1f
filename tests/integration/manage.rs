//! The commands that inspect and steer a running gateway.

use serde_json::{Value, json};

use crate::support::*;

/// A gateway that the commands find through its settings.
fn start(settings: &str) -> (TestBackend, Folder, Gateway) {
    let backend = TestBackend::echoing(Wire::Unix);
    let folder = Gateway::folder_for(
        &backend,
        &format!("listen = 'unix:gateway.sock'\nwatch = 'off'\n{settings}"),
    );
    let gateway = Gateway::from_process(folder.spawn(&["serve"]));
    (backend, folder, gateway)
}

#[test]
fn list_scan_and_reload_print_tables_or_json_with_the_local_admin_token() {
    for settings in [
        "",
        "ops_listen = 'unix:ops.sock'\nauth.keys.ada.key = 'ada'",
    ] {
        let (_backend, folder, _gateway) = start(settings);
        let run = |args: &[&str]| {
            folder
                .spawn_with(&[("RPCGATE_API_KEY", "ada")], args)
                .finish()
        };
        assert_eq!(
            run(&["list"]).stdout,
            "SERVICE  STATUS  TOOLS  FROM      SOURCE\nshop     ready   4      settings  shop.json"
        );
        assert_eq!(
            serde_json::from_str::<Value>(&folder.run(&["list", "--json"]).stdout).unwrap()[0]["id"],
            "shop"
        );
        assert_eq!(run(&["reload"]).stdout, "revision 1, which is up to date");
        folder.write("shop.json", spec_of(&["a"]));
        assert_contains(
            run(&["scan"]).stdout,
            "shop.json\n\nchanged: shop\nrevision 2",
        );
        assert_contains(
            run(&["call", "router", "tools.list", r#"{"service":"shop"}"#]).stdout,
            r#""name": "a""#,
        );
        assert_eq!(run(&["call", "shop", "a", r#"{"value":1}"#]).stdout, "1");

        folder.write("shop.json", "{");
        let broken = run(&["reload"]);
        assert_eq!(
            (broken.code, broken.stdout.contains("shop.json:1:")),
            (Some(1), true)
        );
        assert_contains(run(&["list"]).stdout, "shop     stale");
    }
}

#[test]
fn without_the_token_management_says_how_to_get_in_and_spec_shows_the_callers_share() {
    let (_backend, folder, _gateway) =
        start("defaults.require.hold = 'h'\nauth.keys.ada.key = 'ada'");
    let url = format!("unix:{}", folder.join("gateway.sock").display());
    let elsewhere = |args: &[&str]| {
        Folder::with(&[])
            .spawn_with(&[("RPCGATE_URL", &url), ("RPCGATE_API_KEY", "ada")], args)
            .finish()
    };
    assert_contains(
        elsewhere(&["list"]).stderr,
        "rpcgate.admin. Set RPCGATE_API_KEY",
    );
    let count = |document: String| {
        serde_json::from_str::<Value>(&document).unwrap()["methods"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(
        [
            folder.run(&["spec", "shop"]).stdout,
            elsewhere(&["spec", "shop"]).stdout
        ]
        .map(count),
        [4, 3]
    );
    assert_contains(
        folder.run(&["spec", "shpo"]).stderr,
        r#"did you mean "shop""#,
    );
}

#[test]
fn docs_are_markdown_or_html_in_which_a_documents_text_stays_text() {
    let (_backend, folder, _gateway) = start("");
    let mut spec = document(json!([{
        "name": "order_get",
        "summary": "<script>alert(1)</script> [a](b)\u{1b}",
        "params": [{"name": "id", "required": true, "description": "a | b\nc", "schema": {"type": "array", "items": {"enum": [1, 2]}}}],
        "result": {"name": "order", "schema": {"$ref": "#/components/schemas/Order"}},
        "errors": [{"code": 404, "message": "No such order"}],
    }]));
    spec["components"] = json!({"schemas": {"Order": {"type": "object", "properties": {"total": {"type": "number"}}}}});
    folder.write("shop.json", spec.to_string());
    folder.run(&["reload"]);
    let markdown = folder.run(&["docs", "shop"]).stdout;
    for part in [
        "### order_get",
        r"\<script\>alert(1)\</script\> \[a\](b)",
        r"| id | list of 1 or 2 | yes | a \| b c |",
        "Returns Order.",
        "Error 404: No such order",
        "| total | number | no |",
    ] {
        assert_contains(&markdown, part);
    }
    let html = folder.run(&["docs", "shop", "--format", "html"]).stdout;
    assert_contains(&html, "<h3>order_get</h3>\n<p>&lt;script&gt;");
    assert!(!html.contains("<script") && !(html + &markdown).contains('\u{1b}'));
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert_contains(
            Folder::with(&[]).run(&["completions", shell]).stdout,
            "reload",
        );
    }
}
