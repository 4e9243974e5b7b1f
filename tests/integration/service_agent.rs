//! `service_agent`, with a model whose replies are fixed, and with none.

use serde_json::{Value, json};

use crate::support::{ScriptedModel as Model, *};

struct Rig {
    backend: TestBackend,
    model: Model,
    gateway: Gateway,
}

fn rig(settings: &str, replies: impl IntoIterator<Item = Reply>) -> Rig {
    let backend = TestBackend::echoing(Wire::Unix);
    let model = Model::start(replies);
    let gateway = Gateway::with_settings(&backend, &(model.settings() + settings));
    Rig {
        backend,
        model,
        gateway,
    }
}

impl Rig {
    #[track_caller]
    fn run(&self, status: &str) -> Value {
        having(
            status,
            self.gateway
                .agent()
                .json("service_agent", json!({"task": "Echo seven"})),
        )
    }

    fn nodes(&self, play: &Value) -> Value {
        column(
            &self
                .gateway
                .agent()
                .json("play_status", json!({"play_sid": play["play_sid"]}))["nodes"],
            "status",
        )
    }
}

#[test]
fn a_task_becomes_a_script_a_result_and_a_summary() {
    let rig = rig(
        "api_key = 'model-key'",
        [
            Model::writes("result = shop.echo(value=7)"),
            Model::says("It is 7."),
        ],
    );
    let play = rig.run("success");
    assert_eq!(
        [&play["result"], &play["summary"]],
        [&json!(7), &json!("It is 7.")]
    );
    assert_eq!(play["python_code"], "result = shop.echo(value=7)\n");
    assert_eq!(play["tokens"], json!({"input": 200, "output": 20}));
    assert_eq!(column(&play["calls"], "tool"), json!(["echo"]));
    assert_eq!(
        rig.nodes(&play),
        json!(["success", "success", "success", "skipped", "success"])
    );

    let request = &rig.model.0.requests()[0];
    assert_eq!(
        (request.target(), request.head.header("authorization")),
        ("/v1/chat/completions", Some("Bearer model-key"))
    );
    assert_contains(&request.body, "Never invent a value");
    assert_contains(&rig.model.prompts()[0], "def echo(*, value: Any = ...)");
    assert_contains(
        &rig.model.prompts()[0],
        "# shop.order_create(sku: string, quantity: integer, note?: string)",
    );
}

#[test]
fn anthropics_api_is_spoken_too() {
    let says = |text| {
        let content =
            json!([{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": text}]);
        Reply::Body(
            200,
            json!({"content": content, "usage": {"input_tokens": 3, "output_tokens": 1}})
                .to_string(),
        )
    };
    let rig = rig(
        "api = 'anthropic'\napi_key = 'model-key'",
        [says("result = 7"), says("Seven.")],
    );
    let play = rig.run("success");
    assert_eq!(
        [&play["summary"], &play["tokens"]],
        [&json!("Seven."), &json!({"input": 6, "output": 2})]
    );
    let request = rig.model.0.last();
    assert_eq!(
        (request.target(), request.head.header("x-api-key")),
        ("/v1/messages", Some("model-key"))
    );
}

#[test]
fn among_many_tools_the_model_sees_only_the_stubs_that_it_chose() {
    let names = Vec::from_iter((0..60).map(|number| format!("echo_{number}")));
    let model = Model::start([
        Model::says("- `shop.echo_7`."),
        Model::writes("result = 1"),
        Model::says("Done."),
    ]);
    let spec = spec_of(&Vec::from_iter(names.iter().map(String::as_str)));
    let gateway = Gateway::with_spec(&TestBackend::echoing(Wire::Unix), &spec, &model.settings());
    having(
        "success",
        gateway
            .agent()
            .json("service_agent", json!({"task": "echo"})),
    );
    assert_eq!(model.prompts()[1].matches("def ").count(), 1);
    assert_contains(&model.prompts()[1], "def echo_7(");
}

#[test]
fn a_repair_sees_the_traceback_and_repeats_no_write_that_succeeded() {
    let broken = "shop.echo(value={'a': 1, 'b': 2})\nshop.echo(value={'a': 1, 'b': 2})\n1 / 0";
    let mended = "result = [shop.echo(value={'b': 2, 'a': 1})['a'] for _ in range(3)]";
    let rig = rig(
        "",
        [
            Model::writes(broken),
            Model::writes(mended),
            Model::says("Done."),
        ],
    );
    let play = rig.run("success");
    assert_eq!(
        column(&play["calls"], "outcome"),
        json!(["ok", "ok", "reused", "reused", "ok"])
    );
    assert_eq!(
        (rig.backend.calls().len(), &play["result"]),
        (3, &json!([1, 1, 1]))
    );
    assert_contains(&rig.model.prompts()[1], "ZeroDivisionError");
    assert_contains(
        &rig.model.prompts()[1],
        r#"shop.echo({"value":{"a":1,"b":2}}) -> ok"#,
    );
    assert_eq!(rig.nodes(&play), Value::from(["success"; 5]));
}

#[test]
fn a_repair_repeats_no_write_that_holds_the_time_or_spells_a_number_otherwise() {
    let script = |number, end| {
        Model::writes(&format!(
            "import time\nshop.read()\nshop.echo(value=[time.time(), {number}])\nshop.echo(value=time.time())\n{end}"
        ))
    };
    let rig = rig(
        "",
        [
            script("10", "1 / 0"),
            script("10.0", "1 / 0"),
            script("1e1", "shop.echo()"),
        ],
    );
    let outcomes = [
        "ok", "ok", "ok", "ok", "reused", "reused", "ok", "reused", "reused", "ok",
    ];
    assert_eq!(
        column(
            &rig.gateway.agent().calls_of(&rig.run("success")),
            "outcome"
        ),
        json!(outcomes)
    );
}

#[test]
fn it_gives_up_after_three_repairs() {
    let rig = rig(
        "",
        (0..5).map(|number| Model::writes(&format!("shop.echo()\nraise Exception({number})"))),
    );
    assert_contains(rig.run("failed")["error"].as_str().unwrap(), "Exception: 3");
    assert_eq!(
        (rig.model.prompts().len(), rig.backend.calls().len()),
        (4, 1)
    );
}

#[test]
fn a_script_that_asks_goes_on_with_the_answer_and_no_second_script() {
    let rig = rig(
        "",
        [
            Model::writes("result = shop.echo(value=ask('Which?'))"),
            Model::says("Done."),
        ],
    );
    let play = rig.run("awaiting_resume");
    assert_eq!(
        rig.nodes(&play),
        json!([
            "success",
            "success",
            "awaiting_resume",
            "pending",
            "pending"
        ])
    );
    assert_eq!(
        having("success", rig.gateway.agent().resume(&play, "this"))["result"],
        "this"
    );
}

#[test]
fn a_cancelled_play_makes_no_further_call() {
    let rig = rig("", [Model::writes("shop.hold()\nshop.echo()")]);
    let play = having(
        "running",
        rig.gateway
            .agent()
            .json("service_agent", json!({"task": "t", "timeout_ms": 0})),
    );
    rig.backend.wait_for_requests(1);
    having(
        "cancelled",
        rig.gateway
            .agent()
            .json("play_cancel", json!({"play_sid": play["play_sid"]})),
    );
    rig.backend.release();
    eventually(|| rig.gateway.process.children().is_empty().then_some(()));
    let play = having("cancelled", rig.gateway.agent().stopped(&play["play_sid"]));
    assert_eq!(
        (column(&play["calls"], "outcome"), rig.backend.calls().len()),
        (json!(["ok"]), 1)
    );
    assert_eq!(
        rig.nodes(&play),
        json!(["success", "success", "cancelled", "skipped", "skipped"])
    );
}

#[test]
fn a_play_that_outlasts_the_wait_goes_on_and_one_that_outlasts_its_time_ends() {
    let slow = rig(
        "[agent]\nwait = '1ms'",
        [
            Model::writes("result = shop.hold(value=7)"),
            Model::says("Done."),
        ],
    );
    let play = slow.run("running");
    slow.backend.release();
    assert_eq!(slow.gateway.agent().stopped(&play["play_sid"])["result"], 7);

    let hung = rig(
        "[agent]\ntimeout = '200ms'",
        [Reply::Held(Model::says("").into())],
    );
    assert_eq!(
        hung.run("timed_out")["error"],
        "The play ran for more than 200ms"
    );
}

#[test]
fn a_tool_that_needs_a_missing_claim_is_neither_shown_to_the_model_nor_called() {
    let settings = "[defaults]\nrequire = { 'order_*' = 'write' }\n\
        [auth.keys.ada]\nkey = 'ada-key-0123456789'\nclaims = ['agent.run']";
    let rig = rig(
        settings,
        (0..4).map(|_| Model::writes("shop.order_create(sku='A', quantity=1)")),
    );
    let play = rig
        .gateway
        .agent()
        .key("ada-key-0123456789")
        .json("service_agent", json!({"task": "Create an order"}));
    assert_contains(
        having("failed", play)["error"].as_str().unwrap(),
        "may not use",
    );
    assert!(!rig.model.prompts()[0].contains("order_create") && rig.backend.calls().is_empty());
}

#[test]
fn a_busy_model_is_asked_again_and_half_a_script_never_runs() {
    let busy = |status| {
        Reply::Raw(format!(
            "HTTP/1.1 {status} X\r\nRetry-After: 0\r\nContent-Length: 0\r\n\r\n"
        ))
    };
    let cut_off = Model::ending("shop.echo(value=1)", "length");
    let newer = Reply::Body(400, "Use max_completion_tokens instead".into());
    let rig = rig(
        "",
        [
            busy(429),
            busy(503),
            cut_off,
            newer,
            Model::writes("result = 7"),
        ],
    );
    // That the summary fails does not undo the work.
    let play = rig.run("success");
    assert_eq!(
        (&play["result"], &play["summary"], rig.backend.calls().len()),
        (&json!(7), &Value::Null, 0)
    );
    assert_contains(
        &rig.model.0.requests()[4].body,
        r#""max_completion_tokens":32768"#,
    );
}

#[test]
fn a_model_that_fails_gives_a_clear_error_without_its_key() {
    let busy =
        || Reply::Raw("HTTP/1.1 429 X\r\nRetry-After: 0\r\nContent-Length: 0\r\n\r\n".into());
    for (replies, cause) in [
        (
            vec![Reply::Body(401, "bad key model-key-0123".into())],
            "401",
        ),
        (
            vec![Reply::Body(200, "<html>".into())],
            "not one of this api",
        ),
        (vec![busy(), busy(), busy()], "429"),
        (
            vec![Model::says("```python\nx = ("), Model::says("")],
            "no whole script",
        ),
    ] {
        let count = replies.len();
        let rig = rig("api_key = 'model-key-0123'", replies);
        let play = rig.run("failed").to_string();
        assert_contains(&play, cause);
        assert!(!play.contains("model-key-0123") && rig.model.prompts().len() == count);
    }
}

#[test]
fn tokens_are_bounded_for_a_play_and_for_a_context_each_day() {
    let small = rig("[agent]\nplay_tokens = 100", []);
    assert_contains(
        small.run("failed")["error"].as_str().unwrap(),
        "agent.play_tokens",
    );
    assert!(small.model.prompts().is_empty());

    let keys = [("ada", "7"), ("bob", "7"), ("cyd", "8")]
        .map(|(name, context)| key_table(name, context, "agent.run"));
    let settings = format!("[agent]\ndaily_tokens = 1000\n{}", keys.concat());
    let rig = rig(&settings, (0..20).map(|_| Model::writes("result = 1")));
    let run = |key| {
        rig.gateway
            .agent()
            .key(key)
            .json("service_agent", json!({"task": "echo"}))
    };
    assert!((0..5).any(|_| run("ada-key-0123456789")["status"] == "failed"));
    assert_contains(
        run("bob-key-0123456789")["error"].as_str().unwrap(),
        "agent.daily_tokens",
    );
    having("success", run("cyd-key-0123456789"));
}

#[test]
fn each_node_and_the_scripts_own_reports_are_progress() {
    let replies = [
        Model::writes("1 / 0"),
        Model::writes("progress('half')\nshop.read()"),
        Model::says("Done."),
    ];
    let rig = rig("", replies);
    let params =
        json!({"name": "service_agent", "arguments": {"task": "t"}, "_meta": {"progressToken": 1}});
    let message = request(1, "tools/call", params).to_string();
    let mut response =
        rig.gateway
            .http("POST", "/mcp", &[("Accept", "text/event-stream")], &message);
    let mut reports = Vec::from_iter(std::iter::from_fn(|| {
        response.message()?["params"]["message"]
            .as_str()
            .map(str::to_owned)
    }));
    reports.dedup();
    reports.retain(|report| !report.starts_with("Waiting"));
    let nodes = "service_selection code_generation script_execution error_debug script_execution half result_summary";
    assert_eq!(reports.join(" "), nodes);
}

#[test]
fn without_a_model_the_caller_writes_and_mends_the_script() {
    let gateway = Gateway::demo("127.0.0.1:0");
    let all = gateway.at("/mcp");
    let play = having(
        "awaiting_resume",
        all.json("service_agent", json!({"task": "Refund order 3"})),
    );
    assert_contains(
        play["awaiting"]["stubs"].as_str().unwrap(),
        "def order_refund(",
    );
    assert_contains(
        play["awaiting"]["instructions"].as_str().unwrap(),
        "Task: Refund order 3",
    );
    assert_contains(
        all.error(
            "play_resume",
            json!({"play_sid": play["play_sid"], "input": 7}),
        ),
        "awaits a Python script",
    );

    let again = having(
        "awaiting_resume",
        all.resume(&play, "result = shop.order_refund(id=3)['state']"),
    );
    assert_contains(
        again["awaiting"]["instructions"].as_str().unwrap(),
        "KeyError: 'state'",
    );
    let done = all.resume(
        &play,
        "```python\nresult = shop.order_refund(id=3)['status']\n```",
    );
    assert_eq!(having("success", done)["result"], "refunded");
}

#[test]
fn only_a_reply_that_ended_normally_runs() {
    let code = "shop.echo()";
    let body = |body: Value| Reply::Body(200, body.to_string());
    let refused = json!({"message": {"content": code, "refusal": "No"}, "finish_reason": "stop"});
    for (api, reply, reason) in [
        (
            "openai",
            Model::ending(code, "content_filter"),
            "content_filter",
        ),
        ("openai", Model::ending(code, "tool_calls"), "tool_calls"),
        ("openai", body(json!({"choices": [refused]})), "refusal"),
        (
            "anthropic",
            body(json!({"content": [{"type": "text", "text": code}], "stop_reason": "refusal"})),
            "refusal",
        ),
    ] {
        let rig = rig(&format!("api = '{api}'"), [reply]);
        assert_contains(rig.run("failed")["error"].as_str().unwrap(), reason);
        assert!(rig.backend.calls().is_empty());
    }
}
