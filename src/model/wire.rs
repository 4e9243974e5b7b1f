//! Where the two APIs differ.

use hyper::StatusCode;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value, json};
use url::Url;

use super::{BYTES_PER_TOKEN, Completion, Finish, ModelError, Prompt, Usage};
use crate::config::{EmbeddingSettings, ModelApi, ModelSettings, Secret};

/// OpenAI's reasoning models take only this key, which many other servers do not know.
const NEWER_LIMIT: &str = "max_completion_tokens";

/// A length of reply that older and smaller models take too.
const MODEST_LIMIT: u64 = 4096;

/// The bound on a reply, as a request states it.
#[derive(Clone, Copy)]
pub struct ReplyLimit {
    pub key: &'static str,
    pub tokens: u64,
}

/// The tokens that an endpoint says it has read and written.
#[derive(Clone, Copy)]
pub struct Reported {
    pub input: Option<u64>,
    output: Option<u64>,
}

impl ReplyLimit {
    /// The limit to ask again with, if the endpoint has refused a request for this one.
    pub fn after_refusal(
        self,
        status: StatusCode,
        body: &[u8],
        is_operators: bool,
    ) -> Option<Self> {
        let says = |words: &str| memchr::memmem::find(body, words.as_bytes()).is_some();
        if !matches!(
            status,
            StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY
        ) {
            return None;
        }
        if self.key != NEWER_LIMIT && says(NEWER_LIMIT) {
            return Some(Self {
                key: NEWER_LIMIT,
                ..self
            });
        }
        let is_too_high = [
            "max_tokens",
            NEWER_LIMIT,
            "max_new_tokens",
            "context length",
        ]
        .into_iter()
        .any(says);
        (is_too_high && !is_operators && self.tokens > MODEST_LIMIT).then_some(Self {
            tokens: MODEST_LIMIT,
            ..self
        })
    }
}

impl Reported {
    /// A server that counts nothing must not get round the budget.
    pub fn or_guessed(self, prompt: &Prompt, completion: &Completion) -> Usage {
        Usage {
            input: self
                .input
                .filter(|count| *count > 0)
                .unwrap_or_else(|| prompt.tokens()),
            output: self
                .output
                .filter(|count| *count > 0)
                .unwrap_or(completion.text.len().div_ceil(BYTES_PER_TOKEN) as u64),
        }
    }
}

pub fn endpoint(settings: &ModelSettings) -> Result<(Url, HeaderMap), ModelError> {
    let maker = match settings.api {
        ModelApi::Openai => "https://api.openai.com",
        ModelApi::Anthropic => "https://api.anthropic.com",
    };
    let mut url = settings
        .base_url
        .as_ref()
        .map_or_else(|| Url::parse(maker), |url| Ok(url.0.clone()))?;
    let mut headers = credential(settings.api, settings.api_key.as_ref())?;
    if settings.api == ModelApi::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    headers.extend(settings.headers.clone());
    let path = match settings.api {
        ModelApi::Openai => openai_path(&url, "chat/completions"),
        ModelApi::Anthropic => format!(
            "{}/v1/messages",
            url.path().trim_end_matches('/').trim_end_matches("/v1")
        ),
    };
    url.set_path(&path);
    Ok((url, headers))
}

pub fn embeddings_endpoint(settings: &EmbeddingSettings) -> Result<(Url, HeaderMap), ModelError> {
    let mut url = settings.base_url.0.clone();
    url.set_path(&openai_path(&url, "embeddings"));
    Ok((
        url,
        credential(ModelApi::Openai, settings.api_key.as_ref())?,
    ))
}

/// The makers' own clients differ in whether `/v1` is part of the base, so either will do.
fn openai_path(base: &Url, route: &str) -> String {
    match base.path().trim_end_matches('/') {
        "" => format!("/v1/{route}"),
        base => format!("{base}/{route}"),
    }
}

fn credential(api: ModelApi, key: Option<&Secret>) -> Result<HeaderMap, ModelError> {
    let (name, value) = match (api, key.map_or("", |key| key.0.trim())) {
        (_, "") => return Ok(HeaderMap::new()),
        (ModelApi::Openai, key) => (AUTHORIZATION, format!("Bearer {key}")),
        (ModelApi::Anthropic, key) => (HeaderName::from_static("x-api-key"), key.into()),
    };
    Ok(HeaderMap::from_iter([(
        name,
        value.try_into().map_err(|_| ModelError::Key)?,
    )]))
}

pub fn request(
    api: ModelApi,
    name: &str,
    Prompt { system, user }: &Prompt,
    limit: ReplyLimit,
    extra: &Map<String, Value>,
) -> Value {
    let user = json!({"role": "user", "content": user});
    let mut request = match api {
        ModelApi::Openai => {
            json!({"model": name, limit.key: limit.tokens, "messages": [{"role": "system", "content": system}, user]})
        }
        ModelApi::Anthropic => {
            json!({"model": name, "max_tokens": limit.tokens, "system": system, "messages": [user]})
        }
    };
    for (key, value) in extra {
        request[key] = value.clone();
    }
    request
}

pub fn completion(api: ModelApi, reply: &Value) -> Option<Completion> {
    let (content, finish) = match api {
        ModelApi::Openai => {
            let choice = &reply["choices"][0];
            let message = choice.get("message")?;
            let finish = match message["refusal"].as_str() {
                None | Some("") => finish_of(&choice["finish_reason"]),
                Some(_) => Finish::Other("refusal".into()),
            };
            (&message["content"], finish)
        }
        ModelApi::Anthropic => (reply.get("content")?, finish_of(&reply["stop_reason"])),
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
    Some(Completion { text, finish })
}

pub fn usage(api: ModelApi, reply: &Value) -> Reported {
    let count = |key: &str| {
        reply["usage"][key]
            .as_u64()
            .map(|count| count.min(u32::MAX.into()))
    };
    match api {
        ModelApi::Openai => {
            let input = count("prompt_tokens");
            // Some endpoints count a model's thoughts only in the total.
            let rest = count("total_tokens").map(|total| total.saturating_sub(input.unwrap_or(0)));
            Reported {
                input,
                output: count("completion_tokens").max(rest),
            }
        }
        ModelApi::Anthropic => {
            let cached = ["cache_read_input_tokens", "cache_creation_input_tokens"]
                .into_iter()
                .filter_map(count);
            Reported {
                input: count("input_tokens").map(|fresh| fresh + cached.sum::<u64>()),
                output: count("output_tokens"),
            }
        }
    }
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
