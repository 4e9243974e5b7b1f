//! Handing tasks to peers: other gateways, and servers whose replies a test decides.

use serde_json::{Value, json};

use crate::support::*;

const ADA: &str = "ada-key-0123456789";

/// A gateway whose peer `far` is at `url`, with more `settings` in that table.
fn near(url: &str, settings: &str) -> Gateway {
    let keys =
        key_table("ada", "7", "delegate agent.run shop.write") + &key_table("bob", "7", "delegate");
    let peer = format!(
        "[peers.far]\nurl = '{url}'\nheaders = {{ Authorization = 'Bearer near-key-0123456789' }}\n"
    );
    Gateway::in_folder(&Folder::with(&[(
        "rpcgate.toml",
        &format!("{keys}{peer}{settings}"),
    )]))
}

fn ada(gateway: &Gateway) -> Client<'_> {
    gateway.at("/mcp/workspace").key(ADA)
}

/// A peer whose card names another host.
fn peer(answer: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> TestBackend {
    let interface = json!({"url": "http://elsewhere.invalid/own/path", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"});
    let skill = json!({"id": "s", "name": "Research", "description": "Finds out", "tags": []});
    let card = json!({"name": "Far", "version": "1", "capabilities": {}, "supportedInterfaces": [interface], "skills": [skill]});
    TestBackend::start(Wire::Http, move |request| match request.target() {
        "/.well-known/agent-card.json" => Reply::Body(200, card.to_string()),
        _ => answer(request),
    })
}

fn task(request: &Received, state: &str) -> Reply {
    let task =
        json!({"id": "t1", "contextId": "c1", "status": {"state": format!("TASK_STATE_{state}")}});
    Reply::Result(
        if request.method == "SendMessage" {
            json!({"task": task})
        } else {
            task
        }
        .to_string(),
    )
}

fn errand() -> Value {
    json!({"workspace_id": "far", "task": "Echo"})
}

#[test]
fn a_second_gateways_backend_sees_the_first_callers_claims() {
    let backend = TestBackend::echoing(Wire::Unix);
    let script = ScriptedModel::writes("result = shop.echo(value={'said': ask('What?')})");
    let model = ScriptedModel::start([script, ScriptedModel::says("Echoed.")]);
    let settings =
        model.settings() + "[auth.keys.near]\nkey = 'near-key-0123456789'\nmay_assert = true";
    let far = Gateway::with_settings(&backend, &settings);
    let near = near(&far.address, "forward_identity = true");
    let asked = ada(&near).json("delegate_task", errand());
    assert_eq!(
        [&asked["status"], &asked["message"]],
        ["input_required", "What?"]
    );

    let done = ada(&near).json(
        "delegate_task",
        json!({"workspace_id": "far", "task": "this", "task_id": asked["task_id"]}),
    );
    assert_eq!(
        done,
        json!({"task_id": asked["task_id"], "status": "completed", "message": "Echoed.", "result": {"said": "this"}})
    );
    let head = backend.last().head;
    let identity =
        ["x-hero-user", "x-hero-context", "x-hero-claims"].map(|name| head.header(name).unwrap());
    assert_eq!(identity, ["ada", "7", "agent.run,delegate,shop.write"]);
}

#[test]
fn a_peer_gets_its_own_credential_and_no_identity_and_only_the_sender_follows_a_task() {
    let far = peer(|request| task(request, "WORKING"));
    let near = near(&far.address, "[agent]\nwait = '100ms'");
    let listed = &ada(&near).json("list_peers", json!({}))[0];
    assert_eq!(
        [
            &listed["workspace_id"],
            &listed["name"],
            &listed["status"],
            &listed["skills"][0]["name"]
        ],
        ["far", "Far", "online", "Research"]
    );
    for tool in ["delegate_task", "delegate_task_async"] {
        let report = ada(&near).json(tool, errand());
        assert_eq!([&report["task_id"], &report["status"]], ["t1", "working"]);
    }
    let request = far.last();
    let headers = [
        "authorization",
        "a2a-version",
        "x-delegation-hops",
        "x-hero-claims",
    ]
    .map(|name| request.head.header(name));
    assert_eq!(
        (request.target(), headers),
        (
            "/own/path",
            [
                Some("Bearer near-key-0123456789"),
                Some("1.0"),
                Some("1"),
                None
            ]
        )
    );

    let bob = near.at("/mcp/workspace").key("bob-key-0123456789");
    let id = json!({"workspace_id": "far", "task_id": "t1"});
    assert_eq!(
        ada(&near).json("check_task_status", id.clone())["status"],
        "working"
    );
    assert_contains(bob.error("check_task_status", id), "is not found");
    assert_contains(
        bob.error(
            "delegate_task",
            json!({"workspace_id": "far", "task": "yes", "task_id": "t1"}),
        ),
        "is not found",
    );
    assert_contains(
        bob.error(
            "delegate_task",
            json!({"workspace_id": far.address, "task": "x"}),
        ),
        "Unknown peer",
    );
}

#[test]
fn a_peer_that_answers_without_a_task_can_be_checked_on_too() {
    let message =
        json!({"message": {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": "42"}]}});
    let far = peer(move |_| Reply::Result(message.to_string()));
    let near = near(&far.address, "");
    let report = ada(&near).json("delegate_task_async", errand());
    assert_eq!([&report["status"], &report["result"]], ["completed", "42"]);
    assert_eq!(
        ada(&near).json(
            "check_task_status",
            json!({"workspace_id": "far", "task_id": report["task_id"]})
        ),
        report
    );
}

#[test]
fn a_peer_that_is_down_slow_or_talking_nonsense_gives_a_clear_error_and_gets_the_task_once() {
    type Answer = fn(&Received) -> Reply;
    let answers: [(Answer, &str); 10] = [
        (
            |_| Reply::Error(r#"{"code":-32000,"message":"Crashed"}"#.into()),
            "Crashed. The outcome is unknown",
        ),
        (
            |_| Reply::Result(r#"{"task":{"id":"","status":{"state":""}}}"#.into()),
            "not a reply of A2A 1.0",
        ),
        (
            |request| match &*request.method {
                "GetTask" => Reply::Result(r#"{"id":"t2","status":{"state":""}}"#.into()),
                _ => task(request, "WORKING"),
            },
            "answered with another task",
        ),
        (
            |request| Reply::Held(task(request, "WORKING").into()),
            "did not answer within 1s. The outcome is unknown",
        ),
        (|_| Reply::HangUp, "The outcome is unknown"),
        (
            |_| Reply::Body(200, "<html>".into()),
            r#"not a reply of A2A 1.0: "<html>""#,
        ),
        (|_| Reply::Result("[1]".into()), "not a reply of A2A 1.0"),
        (
            |_| Reply::Body(401, "bad near-key-0123456789".into()),
            r#""bad [hidden]". It has not taken the task"#,
        ),
        (
            |_| Reply::Error(r#"{"code":-32602,"message":"No"}"#.into()),
            "returned error -32602: No. It has not",
        ),
        (
            |request| {
                if request.method == "GetTask" {
                    Reply::HangUp
                } else {
                    task(request, "WORKING")
                }
            },
            r#"taken the task as "t1", so do not"#,
        ),
    ];
    for (answer, cause) in answers {
        let far = peer(answer);
        assert_contains(
            ada(&near(&far.address, "timeout = '1s'")).error("delegate_task", errand()),
            cause,
        );
        assert_eq!(
            far.calls()
                .iter()
                .filter(|call| call.method == "SendMessage")
                .count(),
            1
        );
    }
    let down = peer(Received::echo);
    let stranger = TestBackend::start(Wire::Http, |_| Reply::Body(200, "{}".into()));
    down.stop();
    for (far, cause) in [(down, "cannot be reached"), (stranger, "not an agent card")] {
        let near = near(&far.address, "");
        assert_contains(ada(&near).error("delegate_task", errand()), cause);
        assert_eq!(
            ada(&near).json("list_peers", json!({}))[0]["status"],
            "offline"
        );
    }
}

#[test]
fn a_script_whose_delegation_has_an_unknown_outcome_is_not_repaired_into_a_second() {
    let far = peer(|_| Reply::HangUp);
    let code = "try: workspace.delegate_task(workspace_id='far', task='x')\nexcept RpcError: pass";
    assert_contains(
        near(&far.address, "").agent().key(ADA).failure_of(code),
        "stopped at a write whose outcome is unknown",
    );
}

#[test]
fn a_hop_count_stops_a_gateway_that_delegates_to_itself() {
    let code = "result = workspace.delegate_task(workspace_id='own', task='again')";
    let caught = format!("try: {code}\nexcept RpcError as error: result = error.message");
    let model = ScriptedModel::start((0..20).map(|_| ScriptedModel::writes(&caught)));
    let gateway = Gateway::with_settings(&TestBackend::echoing(Wire::Unix), &model.settings());
    let folder = &gateway.process.folder;
    let settings = format!(
        "workspace.max_hops = 2\npeers.own.url = '{}'\n{}",
        gateway.address,
        folder.read("rpcgate.toml")
    );
    folder.replace("rpcgate.toml", settings);
    gateway.manage("config.reload", json!({})).unwrap();
    let play = gateway
        .agent()
        .json("service_agent", json!({"task": "Ask own"}));
    assert_contains(
        play["result"]["result"]["result"].as_str().unwrap(),
        "workspace.max_hops",
    );
    assert_contains(&model.prompts()[0], "def delegate_task(");

    let passed_on = gateway.at("/mcp/workspace").with("X-Delegation-Hops", "2");
    assert_contains(
        passed_on.error("delegate_task", json!({"workspace_id": "own", "task": "x"})),
        "workspace.max_hops",
    );
}
