//! What is asked of a model's endpoint, and how its tokens are counted.

use serde_json::{Value, json};

use crate::support::*;

/// The play for a task of `words` words, and the model that has served it.
fn play(
    settings: &str,
    words: usize,
    replies: impl IntoIterator<Item = Reply>,
) -> (Value, ScriptedModel) {
    let model = ScriptedModel::start(replies);
    let gateway = Gateway::with_settings(
        &TestBackend::echoing(Wire::Unix),
        &(model.settings() + settings),
    );
    (
        gateway
            .agent()
            .json("service_agent", json!({"task": "echo ".repeat(words)})),
        model,
    )
}

fn openai(usage: Value) -> Reply {
    let choice = json!({"message": {"content": "result = 7"}, "finish_reason": "stop"});
    Reply::Body(
        200,
        json!({"choices": [choice], "usage": usage}).to_string(),
    )
}

fn body(model: &ScriptedModel, position: usize) -> Value {
    serde_json::from_str(&model.0.requests()[position].body).unwrap()
}

#[test]
fn thoughts_and_cached_prompts_are_counted() {
    let thinking =
        openai(json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 900}));
    assert_eq!(
        play("", 1, [thinking]).0["tokens"],
        json!({"input": 100, "output": 800})
    );

    let usage = json!({"input_tokens": 1, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 300, "output_tokens": 5});
    let caching = Reply::Body(
        200,
        json!({"content": "result = 7", "usage": usage}).to_string(),
    );
    assert_eq!(
        play("api = 'anthropic'", 1, [caching]).0["tokens"],
        json!({"input": 321, "output": 5})
    );
}

#[test]
fn a_request_that_times_out_is_counted_in_full_and_no_retry_passes_the_budget() {
    let held = || Reply::Held(ScriptedModel::says("").into());
    let settings = "timeout = '300ms'\nmax_tokens = 5000\n[agent]\nplay_tokens = 13000";
    let (play, model) = play(settings, 1, [held(), held(), held()]);
    assert_eq!(having("failed", play)["tokens"]["output"], 10_000);
    assert_eq!(model.prompts().len(), 2);
}

#[test]
fn extra_headers_and_members_are_sent_and_those_of_the_gateway_are_refused() {
    let settings =
        "headers.X-Title = 'rpcgate'\nbody = { temperature = 0.2, reasoning = { effort = 'low' } }";
    let (_, model) = play(settings, 1, [ScriptedModel::writes("result = 7")]);
    assert_eq!(model.0.last().head.header("x-title"), Some("rpcgate"));
    let sent = body(&model, 0);
    assert_eq!(
        json!([sent["temperature"], sent["reasoning"], sent["max_tokens"]]),
        json!([0.2, {"effort": "low"}, 16_384])
    );

    let folder = Folder::with(&[(
        "rpcgate.toml",
        "[agent.model]\nname = 'm'\nbody.stream = true",
    )]);
    assert_contains(folder.run(&["check"]).stdout, "agent.model.body.stream");
}

#[test]
fn a_model_that_refuses_the_default_length_is_asked_for_less() {
    let refusal = || Reply::Body(400, "max_tokens is too large: 16384".into());
    let (done, model) = play("", 1, [refusal(), ScriptedModel::writes("result = 7")]);
    assert_eq!(
        (&done["result"], &body(&model, 1)["max_tokens"]),
        (&json!(7), &json!(4096))
    );
    having("failed", play("max_tokens = 16384", 1, [refusal()]).0);
}

#[test]
fn a_prompt_that_the_endpoint_has_cut_stops_the_play() {
    let read = |tokens: u64| {
        [openai(
            json!({"prompt_tokens": tokens, "completion_tokens": 10}),
        )]
    };
    for (words, tokens) in [(4000, 4096), (4000, 2050), (20_000, 8192)] {
        assert_contains(
            having("failed", play("", words, read(tokens)).0).to_string(),
            "OLLAMA_CONTEXT_LENGTH",
        );
    }
    having("success", play("", 4000, read(4600)).0);
}
