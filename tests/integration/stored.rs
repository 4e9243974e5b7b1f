//! What earlier versions have stored. Each file in `stores` is kept for good.
//!
//! One that is named after a commit was written by that commit's binary, which was then killed during a play. The
//! JSON beside it has that binary's replies about it.

use serde_json::{Value, json};

use crate::support::*;

const TABLES: [&str; 7] = [
    "plays",
    "journal",
    "workflows",
    "token_use",
    "notes",
    "messages",
    "delegations",
];

#[test]
fn the_first_sqlite_store_opens_whole() {
    let backend = TestBackend::echoing(Wire::Unix);
    let folder = Gateway::folder_for(&backend, "state_dir = 'state'\nagent.retention = '3650d'");
    folder.write("state/rpcgate.db", include_bytes!("stores/1.db"));
    let gateway = Gateway::in_folder(&folder);
    let agent = gateway.agent();
    let workspace = gateway.at("/mcp/workspace");

    let play = &agent.json("play_list", json!({"status": "awaiting_resume"}))[0];
    assert_eq!(agent.resume(play, 3)["result"], json!([1, 2, 3]));
    assert!(backend.calls().is_empty());
    assert_eq!(agent.json("twice", json!({"count": 2}))["result"], 4);
    assert_eq!(
        workspace.json("recall_memory", json!({"query": "refunding 订单"}))[0]["content"],
        "Refunds of 订单"
    );
    assert_eq!(
        workspace.json("list_messages", json!({}))[0]["text"],
        "Hello"
    );
}

#[test]
fn a_sqlite_store_of_0d3e241_opens_whole() {
    let state = Folder::with(&[]);
    state.write("rpcgate.db", include_bytes!("stores/0d3e241.sqlite.db"));
    let url = format!("sqlite://{}", state.join("rpcgate.db").display());
    assert_whole(
        &format!("state_dir = {}", json!(state.path())),
        &url,
        include_str!("stores/0d3e241.sqlite.json"),
    );
}

#[test]
#[ignore = "needs tests/with-postgres"]
fn a_postgres_dump_of_0d3e241_opens_whole() {
    let url = postgres_url();
    Database::open(&url).run(include_str!("stores/0d3e241.postgres.sql"));
    assert_whole(
        &format!("store = '{url}'"),
        &url,
        include_str!("stores/0d3e241.postgres.json"),
    );
}

fn assert_whole(store: &str, url: &str, record: &str) {
    let record: Value = serde_json::from_str(record).unwrap();
    let counts = || TABLES.map(|table| Database::open(url).run(&format!("SELECT 1 FROM {table}")));
    let before = counts();
    assert!(!before.contains(&0), "{before:?}");

    let backend = TestBackend::echoing(Wire::Unix);
    let key = key_table(
        "ada",
        "7",
        "agent.run approve delegate memory.write memory.global",
    );
    let gateway = Gateway::with_settings(
        &backend,
        &format!("{store}\nagent.retention = '3650d'\n{key}"),
    );
    let at = |endpoint: &str| {
        gateway
            .at(&format!("/mcp/{endpoint}"))
            .key("ada-key-0123456789")
    };
    for answer in record["answers"].as_array().unwrap() {
        let mut arguments = answer["arguments"].clone();
        if answer["tool"] == "play_status" {
            arguments["all_calls"] = true.into();
        }
        let reply = at(answer["endpoint"].as_str().unwrap())
            .json(answer["tool"].as_str().unwrap(), arguments);
        assert!(
            has_all_of(&reply, &answer["reply"]),
            "{reply}\n{}",
            answer["reply"]
        );
    }
    assert_eq!(counts(), before);

    let agent = at("agent");
    let play = |name: &str| json!({"play_sid": record[name]});
    assert_eq!(
        agent.resume(&play("asking"), "two")["result"],
        json!(["one", "two"])
    );
    assert_eq!(
        agent.resume(&play("repairing"), "result = shop.echo(value=50)")["result"],
        50
    );
    having("awaiting_resume", agent.stopped(&record["running"]));
    assert!(backend.calls().is_empty());
    assert_eq!(agent.json("play_resume", play("running"))["result"], "last");
    assert_eq!(
        Vec::from_iter(backend.calls().into_iter().map(|call| call.method)),
        ["read", "echo"]
    );
    assert_eq!(agent.json("twice", json!({"count": 2}))["result"], 4);
    at("workspace").json("commit_memory", json!({"content": "New"}));
}

/// A reply may have gained members since.
fn has_all_of(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => old
            .iter()
            .all(|(key, old)| new.get(key).is_some_and(|new| has_all_of(new, old))),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| has_all_of(new, old))
        }
        _ => new == old,
    }
}
