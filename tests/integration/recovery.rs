//! Plays whose gateway dies, freezes or stops.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const KEY: &str = "ada-key-0123456789";
const ADA: &str = "[auth.keys.ada]\nkey = 'ada-key-0123456789'\nclaims = ['agent.run', 'shop']\n";
/// All that a replay must see alike goes into its first write. The read is held until the test lets it go.
const SCRIPT: &str = "
import datetime, os, random, time, uuid
chance = [random.random(), str(uuid.uuid4()), os.urandom(4).hex(), list(set('abcdefgh')), hash('a')]
shop.echo(value=[chance, time.time(), datetime.datetime.now()])
shop.echo(value=time.time())
shop.read(value='held')
result = shop.echo(value='last')";

fn backend() -> TestBackend {
    TestBackend::start(Wire::Unix, |request| match request.body.contains("held") {
        true => Reply::Held(request.echo().into()),
        false => request.echo(),
    })
}

fn folder(backend: &TestBackend, settings: &str) -> Folder {
    Gateway::folder_for(
        backend,
        &format!("agent.lease = '1s'\ndefaults.require = {{ '*' = 'shop' }}\n{settings}"),
    )
}

fn writes(backend: &TestBackend) -> usize {
    backend
        .calls()
        .iter()
        .filter(|call| call.method != "read")
        .count()
}

/// Kills the gateway once the script has made `calls`, and gives its play's id.
fn kill_during(
    code: &str,
    calls: usize,
    backend: &TestBackend,
    folder: &Folder,
    credential: (&str, &str),
) -> Value {
    let gateway = Gateway::in_folder(folder);
    let sid = gateway.agent().with(credential.0, credential.1).start(code);
    backend.wait_for_requests(calls);
    drop(gateway);
    backend.release();
    sid
}

#[test]
fn after_a_kill_a_restart_replays_the_script_and_repeats_no_write() {
    let backend = backend();
    let folder = folder(&backend, ADA);
    let sid = kill_during(SCRIPT, 3, &backend, &folder, ("X-Api-Key", KEY));
    let play = Gateway::in_folder(&folder).agent().key(KEY).stopped(&sid);
    assert_eq!(
        (&having("success", play)["result"], writes(&backend)),
        (&json!("last"), 3)
    );
    assert_eq!(backend.last().head.header("x-hero-user"), Some("ada"));
}

#[test]
#[ignore = "needs tests/with-postgres"]
fn after_a_kill_another_replica_on_postgres_replays_the_script_and_repeats_no_write() {
    let backend = backend();
    let settings = postgres_store() + ADA;
    let other = Gateway::in_folder(&folder(&backend, &settings));
    let sid = kill_during(
        SCRIPT,
        3,
        &backend,
        &folder(&backend, &settings),
        ("X-Api-Key", KEY),
    );
    let ada = other.agent().key(KEY);
    assert_eq!(
        (
            &having("success", ada.stopped(&sid))["result"],
            writes(&backend)
        ),
        (&json!("last"), 3)
    );

    ada.json(
        "workflow_save",
        json!({"name": "again", "code": "result = '\u{0}' + ask('\\0')"}),
    );
    assert_eq!(
        column(&ada.json("workflow_list", json!({})), "name"),
        json!(["again"])
    );
    assert_eq!(
        ada.resume(&ada.script("result = ask('\\0')"), "\u{0}")["result"],
        "\u{0}"
    );
    assert_eq!(
        ada.json("play_list", json!({"status": "success"}))
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[test]
#[ignore = "needs tests/with-postgres"]
fn a_frozen_replica_on_postgres_makes_no_write_once_another_has_taken_over() {
    let backend = backend();
    let folder = folder(&backend, &(postgres_store() + ADA));
    let [frozen, other] = [(); 2].map(|()| Gateway::in_folder(&folder));
    let sid = frozen.agent().key(KEY).start(SCRIPT);
    backend.wait_for_requests(3);
    frozen.process.signal(Signal::STOP);
    backend.release();
    having("success", other.agent().key(KEY).stopped(&sid));
    frozen.process.signal(Signal::CONT);
    eventually(|| frozen.process.children().is_empty().then_some(()));
    having("success", frozen.agent().key(KEY).stopped(&sid));
    assert_eq!(writes(&backend), 3);
}

#[test]
fn a_write_in_flight_at_a_kill_or_a_replay_that_diverges_stops_the_play_and_is_named() {
    for (code, cause) in [
        (
            "shop.echo(value=1)\nshop.echo(value='held')\nshop.echo()",
            r#"shop.echo({"value":"held"}): the gateway stopped"#,
        ),
        (
            "import os\nshop.echo(value=os.getpid())\nshop.read(value='held')\nshop.echo()",
            "diverged: where it had called shop.echo(",
        ),
    ] {
        let backend = backend();
        let folder = folder(&backend, ADA);
        let sid = kill_during(code, 2, &backend, &folder, ("X-Api-Key", KEY));
        let play = Gateway::in_folder(&folder).agent().key(KEY).stopped(&sid);
        assert_contains(having("failed", play)["error"].as_str().unwrap(), cause);
        assert_eq!(backend.calls().len(), 2);
    }
}

#[test]
fn a_replay_is_under_todays_keys_and_policy() {
    let rotated = "new-key-0123456789";
    for (old, new, key, status) in [
        (KEY, rotated, rotated, "awaiting_resume"),
        (", 'shop']", "]", KEY, "failed"),
    ] {
        let backend = backend();
        let folder = folder(&backend, ADA);
        let sid = kill_during(SCRIPT, 3, &backend, &folder, ("X-Api-Key", KEY));
        folder.write(
            "rpcgate.toml",
            folder.read("rpcgate.toml").replace(old, new),
        );
        having(
            status,
            Gateway::in_folder(&folder).agent().key(key).stopped(&sid),
        );
        assert_eq!(backend.calls().len(), 3);
    }
}

#[test]
fn a_play_that_came_by_token_or_assertion_waits_for_its_owner() {
    let issuer = Issuer::start();
    let token = issuer.bearer(json!({"scope": "agent.run shop"}));
    let proxied = "[auth]\ntrusted_proxies = ['127.0.0.1']".to_owned();
    for (settings, credential) in [
        (issuer.settings(), ("Authorization", &*token)),
        (proxied, ("X-Hero-Claims", "agent.run,shop")),
    ] {
        let backend = backend();
        let folder = folder(&backend, &settings);
        let sid = kill_during(SCRIPT, 3, &backend, &folder, credential);
        let gateway = Gateway::in_folder(&folder);
        let owner = gateway.agent().with(credential.0, credential.1);
        assert_eq!(
            having("awaiting_resume", owner.stopped(&sid))["awaiting"]["input"],
            "nothing"
        );
        assert_eq!(backend.calls().len(), 3);
        having(
            "success",
            owner.json("play_resume", json!({"play_sid": sid})),
        );
        assert_eq!(writes(&backend), 3);
    }
}

#[test]
fn sigterm_lets_a_write_end_and_leaves_the_play_to_the_next_gateway() {
    let backend = backend();
    let folder = folder(&backend, ADA);
    let gateway = Gateway::in_folder(&folder);
    let sid = gateway
        .agent()
        .key(KEY)
        .start("result = [shop.echo(value='held'), shop.echo(value=2)]");
    backend.wait_for_requests(1);
    gateway.process.terminate();
    gateway.process.wait_for_log("stopping");
    backend.release();
    assert_eq!(gateway.process.finish().code, Some(0));
    let play = Gateway::in_folder(&folder).agent().key(KEY).stopped(&sid);
    assert_eq!(
        (&play["result"], writes(&backend)),
        (&json!(["held", 2]), 2)
    );
}

#[test]
fn a_play_that_has_outlived_four_gateways_waits_for_its_owner() {
    let backend = backend();
    let folder = folder(&backend, ADA);
    let gateway = Gateway::in_folder(&folder);
    let sid = gateway.agent().key(KEY).start("shop.read(value='held')");
    backend.wait_for_requests(1);
    drop(gateway);
    for reads in 2..=4 {
        let _gateway = Gateway::in_folder(&folder);
        backend.wait_for_requests(reads);
    }
    let play = having(
        "awaiting_resume",
        Gateway::in_folder(&folder).agent().key(KEY).stopped(&sid),
    );
    assert_contains(play["awaiting"]["reason"].as_str().unwrap(), "has died");
}

#[test]
fn a_running_play_stops_when_what_let_its_caller_in_is_taken_away() {
    let issuer = Issuer::start();
    let token = issuer.bearer(json!({"scope": "agent.run shop"}));
    let agent = format!("[auth.keys.agent]\nkey = '{KEY}'\nmay_assert = true");
    let claims = ("X-Hero-Claims", "agent.run,shop");
    for (settings, credential, taken) in [
        (agent, ("X-Api-Key", KEY), (KEY, "new-key-0123456789")),
        (
            "[auth]\ntrusted_proxies = ['127.0.0.1']".into(),
            claims,
            ("'127.0.0.1'", "'192.0.2.1'"),
        ),
        (
            issuer.settings(),
            ("Authorization", &*token),
            ("/realm", "/other"),
        ),
    ] {
        let backend = backend();
        let folder = folder(&backend, &settings);
        let gateway = Gateway::in_folder(&folder);
        let owner = gateway
            .agent()
            .with(credential.0, credential.1)
            .with(claims.0, claims.1);
        let sid = owner.start("shop.read(value='held')\nshop.echo()");
        backend.wait_for_requests(1);
        folder.replace(
            "rpcgate.toml",
            folder.read("rpcgate.toml").replace(taken.0, taken.1),
        );
        gateway.manage("config.reload", json!({})).unwrap();
        backend.release();
        let status = || {
            gateway
                .manage("plays.get", json!({"play_sid": sid}))
                .unwrap()["status"]
                .take()
        };
        assert_eq!(
            eventually(|| Some(status()).filter(|status| status != "running")),
            "awaiting_resume"
        );
        assert_eq!(writes(&backend), 0);
    }
}

#[test]
#[ignore = "needs tests/with-postgres"]
fn a_play_that_postgres_stores_after_its_caller_has_left_does_not_run() {
    let backend = backend();
    let url = postgres_url();
    let folder = folder(&backend, &format!("store = '{url}'\n{ADA}"));
    let process = folder.spawn_with(
        &[("RPCGATE_LOG", "debug")],
        &["serve", "--listen", "127.0.0.1:0"],
    );
    let gateway = Gateway::from_process(process);
    let ada = gateway.agent().key(KEY);
    ada.result_of("");
    let mut database = Database::open(&url);
    database.run(
        "DELETE FROM plays;
         CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
         CREATE TRIGGER hold BEFORE INSERT ON plays FOR EACH ROW EXECUTE FUNCTION hold();
         DO 'BEGIN PERFORM pg_advisory_lock(1); END'",
    );
    let arguments = json!({"code": "shop.echo()"});
    let call = request(
        1,
        "tools/call",
        json!({"name": "run_script", "arguments": arguments, "_meta": meta()}),
    );
    let headers = [mirrors(&call), vec![("X-Api-Key", KEY)]].concat();
    let sent = send(
        &gateway.address,
        "POST",
        "/mcp/agent",
        &headers,
        &call.to_string(),
    );
    let waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'advisory' AND datname = current_database()";
    eventually(|| (database.run(waiting) > 0).then_some(()));
    drop(sent);
    gateway.process.wait_for_log(r#"outcome="cancelled""#);
    drop(database);
    let sid = eventually(|| Some(ada.json("play_list", json!({})).get(0)?["play_sid"].clone()));
    having("awaiting_resume", ada.stopped(&sid));
    assert_eq!(writes(&backend), 0);
}
