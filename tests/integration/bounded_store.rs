//! What callers can make the store do, and what a store in trouble says.

use serde_json::json;

use crate::support::*;

fn sqlite_of(gateway: &Gateway) -> std::path::PathBuf {
    let folder = &gateway.process.folder;
    folder.run(&["store", "path"]).stdout.trim().into()
}

fn long_inputs_are_stored_apart(settings: &str, database: impl Fn(&Gateway) -> Database) {
    let gateway = Gateway::with_settings(&TestBackend::echoing(Wire::Unix), settings);
    let agent = gateway.agent();
    let script = json!({"code": "ask('?'); result = len(inputs['text'])", "inputs": {"text": "é".repeat(1 << 20)}});
    let play = having("awaiting_resume", agent.json("run_script", script));
    assert_eq!(agent.resume(&play, "go on")["result"], 1 << 20);
    let task = "\"\u{1}😀".repeat(10_000);
    agent.json("service_agent", json!({"task": task}));

    let mut database = database(&gateway);
    let large = "SELECT sid FROM plays WHERE length(state) > 500000";
    assert_eq!(
        (
            database.run(large),
            database.run("SELECT sid FROM play_inputs")
        ),
        (0, 1)
    );
    let listed = agent.json("play_list", json!({}));
    assert_eq!(
        column(&listed, "workflow"),
        json!(["service_agent", "run_script"])
    );
    assert_eq!(
        column(&listed, "task"),
        json!([format!("{}…", &task[..194]), null])
    );
}

#[test]
fn long_inputs_reach_their_script_and_are_no_part_of_a_list() {
    long_inputs_are_stored_apart("", |gateway| {
        Database::open(&format!("sqlite:{}", sqlite_of(gateway).display()))
    });
}

#[test]
#[ignore = "needs tests/with-postgres"]
fn long_inputs_on_postgres_reach_their_script_and_are_no_part_of_a_list() {
    let url = postgres_url();
    long_inputs_are_stored_apart(&format!("store = '{url}'"), |_| Database::open(&url));
}

#[test]
fn a_wait_for_a_play_ends_when_its_client_has_gone() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_settings(&backend, "audit.file = 'audit.jsonl'");
    let sid = gateway.agent().start("shop.hold()");
    let wait = call_message(
        1,
        "play_status",
        json!({"play_sid": sid, "timeout_ms": 3_600_000}),
    );
    let folder = &gateway.process.folder;
    let waits = || {
        folder
            .read("audit.jsonl")
            .matches(r#""tool":"play_status""#)
            .count()
    };

    let mut stream = gateway.http("GET", "/mcp/agent", &[], "");
    let path = stream.event().unwrap();
    assert_eq!(gateway.http("POST", &path, &[], &wait).status, 202);
    drop(stream);
    eventually(|| (waits() == 1).then_some(()));
    // The gateway may or may not have begun a call whose client leaves at once.
    eventually(|| {
        let call = send(&gateway.address, "POST", "/mcp/agent", &[], &wait);
        gateway.agent().json("play_list", json!({}));
        drop(call);
        (waits() > 1).then_some(())
    });
}

#[test]
fn old_plays_are_deleted_a_few_at_a_time() {
    let gateway = Gateway::with_settings(&TestBackend::echoing(Wire::Unix), "agent.lease = '2s'");
    gateway.agent().result_of("result = 1");
    let mut database = Database::open(&format!("sqlite:{}", sqlite_of(&gateway).display()));
    database.run(
        "WITH RECURSIVE counted (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < 5000)
         INSERT INTO plays SELECT 'old' || n, '', '', 'success', '', 0, 0, 0, '{}' FROM counted",
    );
    let mut left = || database.run("SELECT sid FROM plays WHERE sid LIKE 'old%'");
    assert!(eventually(|| Some(left()).filter(|count| *count < 5000)) > 0);
    assert_eq!(gateway.agent().result_of("result = 2"), 2);
    eventually(|| (left() == 0).then_some(()));
}

#[test]
fn a_damaged_file_is_named_as_such_to_each_of_many_callers() {
    let gateway = Gateway::with_settings(&TestBackend::echoing(Wire::Unix), "");
    let file = sqlite_of(&gateway);
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(file, "no database ".repeat(1000)).unwrap();
    let list = call_message(1, "play_list", "{}");
    let calls = [(); 50].map(|()| send(&gateway.address, "POST", "/mcp/agent", &[], &list));
    for call in calls {
        assert_contains(call.response().body, "its file is damaged");
    }
}

#[test]
#[ignore = "needs tests/with-postgres"]
fn plays_that_start_at_once_on_postgres_keep_to_max_plays() {
    let backend = TestBackend::echoing(Wire::Unix);
    let url = postgres_url();
    let settings = format!(
        "store = '{url}'\nagent.max_plays = 2\n{}",
        key_table("ada", "7", "agent.run")
    );
    let gateway = Gateway::with_settings(&backend, &settings);
    let ada = gateway.agent().key("ada-key-0123456789");
    ada.json("play_list", json!({}));
    // Each insertion stays unseen by the others for a while.
    Database::open(&url).run(
        "CREATE FUNCTION slowly() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.3); RETURN NEW; END';
         CREATE TRIGGER slowly AFTER INSERT ON plays FOR EACH ROW EXECUTE FUNCTION slowly()",
    );
    let start = call_message(
        1,
        "run_script",
        json!({"code": "shop.hold()", "timeout_ms": 0}),
    );
    let key = [("X-Api-Key", "ada-key-0123456789")];
    let calls = [(); 6].map(|()| send(&gateway.address, "POST", "/mcp/agent", &key, &start));
    let replies = calls.map(|call| call.response().body);
    assert_eq!(
        replies
            .iter()
            .filter(|reply| reply.contains("agent.max_plays"))
            .count(),
        4
    );
}
