//! Where the two APIs differ.

use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, json};
use url::Url;

use super::{BYTES_PER_TOKEN, Completion, Finish, ModelError, Prompt};
use crate::config::{ModelApi, ModelSettings};

pub const NEWER_LIMIT: &str = "max_completion_tokens";

pub fn endpoint(settings: &ModelSettings) -> Result<(Url, HeaderMap), ModelError> {
    let key = settings
        .api_key
        .as_ref()
        .map(|key| key.0.trim())
        .filter(|key| !key.is_empty());
    let (maker, credential) = match settings.api {
        ModelApi::Openai => (
            "https://api.openai.com",
            key.map(|key| (AUTHORIZATION, format!("Bearer {key}"))),
        ),
        ModelApi::Anthropic => (
            "https://api.anthropic.com",
            key.map(|key| (HeaderName::from_static("x-api-key"), key.into())),
        ),
    };
    let mut url = settings
        .base_url
        .as_ref()
        .map_or_else(|| Url::parse(maker), |url| Ok(url.0.clone()))?;
    let mut headers = HeaderMap::new();
    if let Some((name, value)) = credential {
        headers.insert(name, value.try_into().map_err(|_| ModelError::Key)?);
    }
    // The makers' own clients differ in whether `/v1` is part of the base, so either will do.
    let path = match (settings.api, url.path().trim_end_matches('/')) {
        (ModelApi::Openai, "") => "/v1/chat/completions".into(),
        (ModelApi::Openai, base) => format!("{base}/chat/completions"),
        (ModelApi::Anthropic, base) => {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
            format!("{}/v1/messages", base.trim_end_matches("/v1"))
        }
    };
    url.set_path(&path);
    Ok((url, headers))
}

pub fn request(
    api: ModelApi,
    name: &str,
    Prompt { system, user }: &Prompt,
    limit_key: &str,
    limit: u64,
) -> Value {
    let user = json!({"role": "user", "content": user});
    match api {
        ModelApi::Openai => {
            json!({"model": name, limit_key: limit, "messages": [{"role": "system", "content": system}, user]})
        }
        ModelApi::Anthropic => {
            json!({"model": name, "max_tokens": limit, "system": system, "messages": [user]})
        }
    }
}

pub fn completion(api: ModelApi, reply: &Value, prompt: &Prompt) -> Option<Completion> {
    let (content, finish, [input, output]) = match api {
        ModelApi::Openai => {
            let choice = &reply["choices"][0];
            let message = choice.get("message")?;
            let finish = match message["refusal"].as_str() {
                None | Some("") => finish_of(&choice["finish_reason"]),
                Some(_) => Finish::Other("refusal".into()),
            };
            (
                &message["content"],
                finish,
                ["prompt_tokens", "completion_tokens"],
            )
        }
        ModelApi::Anthropic => (
            reply.get("content")?,
            finish_of(&reply["stop_reason"]),
            ["input_tokens", "output_tokens"],
        ),
    };
    let blocks = content
        .as_array()
        .into_iter()
        .flatten()
        .filter(|block| block["type"] == "text");
    let text = String::from_iter(
        content
            .as_str()
            .into_iter()
            .chain(blocks.filter_map(|block| block["text"].as_str())),
    );
    // A server that counts nothing must not get round the budget.
    let count = |key: &str| {
        reply["usage"][key]
            .as_u64()
            .map(|count| count.min(u32::MAX.into()))
    };
    let read = count(input).map(|fresh| fresh + count("cache_read_input_tokens").unwrap_or(0));
    let tokens = [
        read.unwrap_or_else(|| prompt.tokens()),
        count(output).unwrap_or(text.len().div_ceil(BYTES_PER_TOKEN) as u64),
    ];
    Some(Completion {
        text,
        finish,
        tokens,
    })
}

/// Servers that imitate one API often use the other's words, or give no reason.
fn finish_of(reason: &Value) -> Finish {
    match reason.as_str().map(str::to_ascii_lowercase).as_deref() {
        None | Some("stop" | "end_turn" | "stop_sequence" | "eos" | "eos_token") => Finish::Normal,
        Some("length" | "max_tokens" | "model_length" | "model_context_window_exceeded") => {
            Finish::CutOff
        }
        Some(other) => Finish::Other(other.into()),
    }
}
