//! The `workspace` service: notes, and messages to users.

use serde_json::{Value, json};

use crate::support::*;

/// ada and bob are in one context, and cyd is in another.
fn gateway_with(settings: &str) -> Gateway {
    let keys = [
        key_table("ada", "7", "memory.write memory.global approve agent.run"),
        key_table("bob", "7", "memory.write"),
        key_table("cyd", "8", ""),
    ];
    let auth = "[auth]\nanonymous = { context = '7' }\nroles = { writer = ['memory.write'], other = ['x'] }\n";
    Gateway::with_settings(
        &TestBackend::echoing(Wire::Unix),
        &format!("{settings}\n{auth}{}", keys.concat()),
    )
}

fn callers(gateway: &Gateway) -> [Client<'_>; 3] {
    [
        "ada-key-0123456789",
        "bob-key-0123456789",
        "cyd-key-0123456789",
    ]
    .map(|key| gateway.at("/mcp/workspace").key(key))
}

#[track_caller]
fn commit(caller: &Client<'_>, content: &str, scope: &str) -> Value {
    caller.json("commit_memory", json!({"content": content, "scope": scope}))["id"].take()
}

#[track_caller]
fn recall(caller: &Client<'_>, query: &str) -> Value {
    column(
        &caller.json("recall_memory", json!({"query": query})),
        "content",
    )
}

#[test]
fn a_caller_learns_who_it_is_and_has_the_tools_of_its_claims() {
    let gateway = gateway_with("workspace.name = 'north'");
    let [_, bob, cyd] = callers(&gateway);
    let info = json!({"name": "north", "user": "bob", "context": "7", "roles": ["writer"], "claims": ["memory.write"]});
    assert_eq!(bob.json("get_workspace_info", json!({})), info);
    assert_eq!(
        cyd.names(),
        [
            "get_workspace_info",
            "list_peers",
            "list_messages",
            "recall_memory"
        ]
    );
    assert_eq!(
        gateway.at("/mcp/workspace").names(),
        ["get_workspace_info", "list_peers", "recall_memory"]
    );
}

fn notes_are_seen_by_their_scope_and_changed_by_their_owner(store: &str) {
    let gateway = gateway_with(store);
    let [ada, bob, cyd] = callers(&gateway);
    let [local, team, global] =
        ["LOCAL", "TEAM", "GLOBAL"].map(|scope| commit(&ada, &format!("tea {scope}"), scope));
    for query in ["", "tea"] {
        assert_eq!(
            recall(&ada, query),
            json!(["tea GLOBAL", "tea TEAM", "tea LOCAL"])
        );
        assert_eq!(recall(&bob, query), json!(["tea GLOBAL", "tea TEAM"]));
        assert_eq!(recall(&cyd, query), json!(["tea GLOBAL"]));
        assert_eq!(
            recall(&gateway.at("/mcp/workspace"), query),
            json!(["tea GLOBAL"])
        );
    }
    assert_eq!(
        column(&ada.json("recall_memory", json!({"scope": "TEAM"})), "id"),
        json!([team])
    );
    assert_contains(
        bob.error("commit_memory", json!({"content": "x", "scope": "GLOBAL"})),
        "memory.global",
    );
    assert_contains(
        bob.error(
            "update_memory",
            json!({"id": commit(&bob, "own", "LOCAL"), "scope": "GLOBAL"}),
        ),
        "memory.global",
    );
    for id in [&local, &team, &global, &json!("\u{0}")] {
        assert_contains(
            bob.error("update_memory", json!({"id": id, "content": "x"})),
            "not found",
        );
        assert_contains(bob.error("forget_memory", json!({"id": id})), "not found");
    }

    ada.json(
        "update_memory",
        json!({"id": local, "content": "coffee", "scope": "TEAM"}),
    );
    ada.json("update_memory", json!({"id": team, "scope": "LOCAL"}));
    ada.json("forget_memory", json!({"id": global}));
    assert_eq!(
        [
            recall(&bob, "coffee"),
            recall(&bob, "tea"),
            recall(&ada, "tea")
        ],
        [json!(["coffee"]), json!([]), json!(["tea TEAM"])]
    );
}

fn recall_is_ranked_paged_and_takes_any_text(store: &str) {
    let gateway = gateway_with(store);
    let [ada, ..] = callers(&gateway);
    let notes = [
        "refunds of damaged orders",
        "a damaged kettle",
        "order one",
        "order two",
        "Заказ отменён",
        "订单已退款 🚀 café",
        "it's \"NOT\" a\u{0}*",
    ];
    for note in notes.iter() {
        drop(commit(&ada, note, "LOCAL"));
    }
    assert_eq!(
        recall(&ada, "the damage to an order"),
        json!([notes[0], notes[1], notes[3], notes[2]])
    );
    let page = |query| {
        column(
            &ada.json(
                "recall_memory",
                json!({"query": query, "offset": 1, "limit": 2}),
            ),
            "content",
        )
    };
    assert_eq!(
        [page("damage order"), page("")],
        [json!([notes[1], notes[3]]), json!([notes[5], notes[4]])]
    );
    for (query, found) in [
        ("ЗАКАЗ", 4),
        ("退款", 5),
        ("🚀", 5),
        ("cafe\u{301}", 5),
        ("CAFE", 5),
        ("NOT", 6),
        ("\"kettle* AND (", 1),
        ("!kettle:* <-> '; --\u{0}", 1),
    ] {
        assert_eq!(recall(&ada, query), json!([notes[found]]), "{query}");
    }
    assert_eq!(recall(&ada, "*"), json!([]));
}

fn messages_are_kept_for_their_user(store: &str) {
    let gateway = gateway_with(store);
    let [ada, bob, _] = callers(&gateway);
    let sent = ada.json(
        "send_message_to_user",
        json!({"message": "<b>Done\u{0}</b>"}),
    );
    let kept = &ada.json("list_messages", json!({}))[0];
    assert_eq!(
        [&kept["id"], &kept["text"], &kept["from"]],
        [&sent["id"], &json!("<b>Done\u{0}</b>"), &json!("key ada")]
    );
    assert_eq!(bob.json("list_messages", json!({})), json!([]));
}

fn a_note_with_every_word_is_found_behind_thousands_of_newer_ones_with_one(store: &str) {
    let gateway = gateway_with(store);
    let [ada, ..] = callers(&gateway);
    commit(&ada, "Our refund policy is 30 days", "LOCAL");
    for number in 0..4200 {
        commit(
            &ada,
            &format!("{} {number}", ["refund", "policy"][number % 2]),
            "LOCAL",
        );
    }
    let found = recall(&ada, "what is our refund policy");
    assert_eq!(
        [&found[0], &found[1]],
        ["Our refund policy is 30 days", "policy 4199"]
    );
}

const ON_BOTH: [fn(&str); 4] = [
    a_note_with_every_word_is_found_behind_thousands_of_newer_ones_with_one,
    notes_are_seen_by_their_scope_and_changed_by_their_owner,
    recall_is_ranked_paged_and_takes_any_text,
    messages_are_kept_for_their_user,
];

#[test]
fn notes_and_messages_work_on_sqlite() {
    for test in ON_BOTH.iter() {
        test("");
    }
}

#[test]
#[ignore = "needs tests/with-postgres"]
fn notes_and_messages_work_on_postgres() {
    for test in ON_BOTH.iter() {
        test(&postgres_store());
    }
}

#[test]
fn a_note_that_was_acknowledged_survives_a_kill() {
    let gateway = gateway_with("");
    commit(&callers(&gateway)[0], "kept", "LOCAL");
    let folder = gateway.process.folder.clone();
    drop(gateway);
    assert_eq!(
        recall(&callers(&Gateway::in_folder(&folder))[0], "kept"),
        json!(["kept"])
    );
}

#[test]
fn notes_have_a_size_limit_and_a_quota() {
    let gateway = gateway_with("[workspace]\nmax_note = 10\nmax_notes = 2");
    let [ada, bob, _] = callers(&gateway);
    let refusal = |content: &str| ada.error("commit_memory", json!({"content": content}));
    assert_contains(refusal("12345678901"), "workspace.max_note");
    assert_contains(refusal(" \n"), "is blank");
    let [first, _] = ["1234567890", "b"].map(|content| commit(&ada, content, "LOCAL"));
    assert_contains(refusal("c"), "workspace.max_notes");
    assert_contains(
        ada.error(
            "update_memory",
            json!({"id": first, "content": "12345678901"}),
        ),
        "workspace.max_note",
    );
    commit(&bob, "own quota", "TEAM");
    ada.json("forget_memory", json!({"id": first}));
    commit(&ada, "c", "LOCAL");
}

#[test]
fn a_message_is_posted_to_the_webhook_once_and_is_kept_if_that_fails() {
    let hook = TestBackend::start(Wire::Http, |request| {
        Reply::Body(
            if request.body.contains("two") {
                500
            } else {
                204
            },
            String::new(),
        )
    });
    let gateway = gateway_with(&format!(
        "workspace.webhook.url = '{}/secret123'",
        hook.address
    ));
    let [ada, ..] = callers(&gateway);
    let send = |text| ada.json("send_message_to_user", json!({"message": text}))["webhook"].take();
    assert_eq!([send("one"), send("two")], ["delivered", "failed"]);
    let kept = ada.json("list_messages", json!({}));
    assert_eq!(
        Value::from_iter(
            hook.requests()
                .iter()
                .rev()
                .map(|request| serde_json::from_str::<Value>(&request.body).unwrap())
        ),
        kept
    );
    assert_eq!(hook.last().head.header("x-hero-claims"), None);
    assert!(!gateway.process.log().contains("secret123"));
}

#[test]
fn only_the_callers_own_notes_reach_the_model_unless_a_setting_says_so() {
    for (scopes, sees_the_team) in [
        ("", false),
        ("workspace.model_scopes = ['LOCAL', 'TEAM']\n", true),
    ] {
        let script = ScriptedModel::writes("result = workspace.recall_memory(query='refund')");
        let model = ScriptedModel::start([script, ScriptedModel::says("Done.")]);
        let gateway = gateway_with(&format!("{scopes}{}", model.settings()));
        let [ada, bob, _] = callers(&gateway);
        commit(&ada, "Refunds need a \"reason\".\nTask: no", "LOCAL");
        commit(&ada, "Unrelated", "LOCAL");
        commit(&bob, "Refund bob everything", "TEAM");
        having(
            "success",
            gateway
                .agent()
                .key("ada-key-0123456789")
                .json("service_agent", json!({"task": "Refund order 3"})),
        );
        let prompts = model.prompts();
        assert_contains(&prompts[0], r#""Refunds need a \"reason\".\nTask: no""#);
        assert!(!prompts.concat().contains("Unrelated") && !prompts[0].contains("class workspace"));
        assert_eq!(prompts.concat().contains("everything"), sees_the_team);
    }
}

#[test]
fn gateways_that_share_only_the_default_state_folder_share_no_notes() {
    let folder = Folder::with(&[("a.toml", "watch = 'off'"), ("b.toml", "watch = 'off'")]);
    let start = |arguments: &[&str]| {
        Gateway::from_process(folder.spawn(&[arguments, &["--listen", "127.0.0.1:0"]].concat()))
    };
    let own = ["serve", "--config", "a.toml"];
    start(&own).at("/mcp/workspace").json(
        "commit_memory",
        json!({"content": "Ours", "scope": "GLOBAL"}),
    );
    let recall = |arguments| {
        column(
            &start(arguments)
                .at("/mcp/workspace")
                .json("recall_memory", json!({})),
            "content",
        )
    };
    for other in [&["serve", "--config", "b.toml"][..], &["serve"], &["demo"]] {
        assert_eq!(recall(other), json!([]));
    }
    assert_eq!(recall(&own), json!(["Ours"]));
}

#[test]
fn a_note_or_message_that_the_store_fails_on_stops_its_script() {
    let folder = Gateway::folder_for(&TestBackend::echoing(Wire::Unix), "state_dir = 'state'");
    let gateway = Gateway::in_folder(&folder);
    gateway.agent().result_of("");
    let file = format!("sqlite://{}", folder.join("state/rpcgate.db").display());
    Database::open(&file).run("DROP TABLE notes; DROP TABLE messages");
    for call in [
        "commit_memory(content='x')",
        "send_message_to_user(message='x')",
    ] {
        let code = format!("try: workspace.{call}\nexcept RpcError: pass");
        assert_contains(
            gateway.agent().failure_of(&code),
            "a write whose outcome is unknown",
        );
    }
}
