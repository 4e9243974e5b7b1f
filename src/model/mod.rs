//! Asking a language model, through OpenAI's or Anthropic's API.

mod embeddings;
mod prose;
mod retry;
mod wire;

use std::time::Duration;

use hyper::HeaderMap;
use serde_json::{Map, Value};

pub use embeddings::Embedder;
pub use prose::{script_in, without_thoughts};

use crate::config::{ModelApi, ModelSettings};
use crate::net::{Delivery, Fault, Secrets, Trust, WebClient, WebResponse};
use wire::ReplyLimit;

const TIMEOUT: Duration = Duration::from_mins(10);
const MAX_REPLY_BYTES: usize = 4 << 20;
const BYTES_PER_TOKEN: usize = 4;

/// No context in use is so small that it cuts a shorter prompt.
const SHORTEST_CUT_PROMPT: usize = 8000;

/// Why there is no completion.
#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    /// The endpoint's address is not valid.
    #[error(transparent)]
    Url(#[from] url::ParseError),
    /// The key cannot be sent.
    #[error("the model's api_key is not valid in a header")]
    Key,
    /// The last try has failed so.
    #[error("the model {0}")]
    Unanswered(Fault),
    /// The reply, whose start is quoted here, has another form.
    #[error("the model's reply is not one of this api: {0}")]
    OtherApi(String),
    /// The endpoint has dropped part of the prompt.
    #[error(
        "the model has read {read} tokens of a prompt of about {sent}, so its reply was not used. Give it a larger \
         context; for Ollama, set OLLAMA_CONTEXT_LENGTH=32768"
    )]
    PromptCut {
        /// The tokens that it reports.
        read: u64,
        /// A guess at those that it was sent.
        sent: u64,
    },
    /// Another model than before has answered.
    #[error("the endpoint has changed its model")]
    Changed,
}

impl ModelError {
    /// The text without what the endpoint sent, which may repeat a caller's words.
    pub fn for_log(&self) -> String {
        match self {
            Self::Unanswered(fault) => format!("the model {}", fault.for_log()),
            Self::OtherApi(_) => "the model's reply is not one of this api".into(),
            other => other.to_string(),
        }
    }
}

/// The tokens that an endpoint bills.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// Those of prompts.
    pub input: u64,
    /// Those of replies, thoughts included.
    pub output: u64,
}

impl Usage {
    /// All of them.
    pub fn total(self) -> u64 {
        self.input + self.output
    }

    fn plus(self, more: Self) -> Self {
        Self {
            input: self.input + more.input,
            output: self.output + more.output,
        }
    }
}

/// The tokens that one question may cost.
#[derive(Clone, Copy)]
pub struct Allowance {
    /// For one reply.
    pub reply: u64,
    /// For all tries together.
    pub total: u64,
}

/// What a model is asked.
pub struct Prompt {
    /// Its instructions.
    pub system: String,
    /// The matter at hand.
    pub user: String,
}

impl Prompt {
    /// A guess at its length.
    pub fn tokens(&self) -> u64 {
        (self.system.len() + self.user.len()).div_ceil(BYTES_PER_TOKEN) as u64
    }

    /// Whether an endpoint that has `read` so many tokens has left some out. No tokenizer gets six bytes of stubs
    /// into a token, and a count that just fills Ollama's default context is suspect sooner.
    fn was_cut_to(&self, read: u64) -> bool {
        let bytes = self.system.len() + self.user.len();
        let fills_context = [2048, 4096]
            .into_iter()
            .any(|context| (context - 8..=context).contains(&read));
        let most_per_token = if fills_context { 4 } else { 6 };
        bytes >= SHORTEST_CUT_PROMPT && read > 0 && read * most_per_token < bytes as u64
    }
}

/// What a model has answered.
pub struct Completion {
    /// Its text.
    pub text: String,
    /// Why it ends where it does.
    pub finish: Finish,
}

/// Why a reply has ended.
#[derive(PartialEq)]
pub enum Finish {
    /// The model had said all that it meant to.
    Normal,
    /// It ran out of tokens.
    CutOff,
    /// It was filtered or refused, or stopped for another reason, which is given in the API's word.
    Other(String),
}

/// One endpoint.
pub struct Model {
    api: ModelApi,
    name: String,
    extra_body: Map<String, Value>,
    /// Whether the settings give the length of a reply.
    has_own_limit: bool,
    client: WebClient,
    secrets: Secrets,
}

impl Model {
    /// The model of `settings`.
    pub fn new(settings: &ModelSettings) -> Result<Self, ModelError> {
        let (url, headers) = wire::endpoint(settings)?;
        Ok(Self {
            api: settings.api,
            name: settings.name.clone(),
            extra_body: settings.body.clone(),
            has_own_limit: settings.max_tokens.is_some(),
            client: WebClient {
                timeout: settings.timeout.map_or(TIMEOUT, |timeout| timeout.0),
                ..WebClient::new(
                    &url,
                    &headers,
                    &Trust::new(settings.ca.as_ref()),
                    MAX_REPLY_BYTES,
                )
            },
            secrets: Secrets::of(&headers, Some(&url)),
        })
    }

    /// Asks, and again while the endpoint is busy or out of reach. What that costs is added to `billed`, also if the
    /// answer is never waited for.
    pub async fn complete(
        &self,
        prompt: &Prompt,
        allowance: Allowance,
        billed: &mut Usage,
    ) -> Result<Completion, ModelError> {
        let mut limit = ReplyLimit {
            key: "max_tokens",
            tokens: allowance.reply,
        };
        let mut retries = 0;
        loop {
            let before = *billed;
            // An endpoint finishes and bills a request that its client has given up, and no reply says how much.
            *billed = before.plus(Usage {
                input: prompt.tokens(),
                output: limit.tokens,
            });
            let request = wire::request(self.api, &self.name, prompt, limit, &self.extra_body);
            let (fault, headers) = match self
                .client
                .post(&HeaderMap::new(), request.to_string())
                .await
            {
                Ok(WebResponse { status, body, .. }) if status.is_success() => {
                    let reply = serde_json::from_slice(&body).unwrap_or_default();
                    let completion = wire::completion(self.api, &reply)
                        .ok_or_else(|| ModelError::OtherApi(self.secrets.excerpt(&body)))?;
                    let reported = wire::usage(self.api, &reply);
                    *billed = before.plus(reported.or_guessed(prompt, &completion));
                    return match reported.input.filter(|read| prompt.was_cut_to(*read)) {
                        Some(read) => Err(ModelError::PromptCut {
                            read,
                            sent: prompt.tokens(),
                        }),
                        None => Ok(completion),
                    };
                }
                Ok(WebResponse {
                    status,
                    headers,
                    body,
                }) => {
                    *billed = before;
                    if let Some(other) = limit.after_refusal(status, &body, self.has_own_limit) {
                        limit = other;
                        continue;
                    }
                    (Fault::Status(status, self.secrets.excerpt(&body)), headers)
                }
                Err(failure) => {
                    if failure.delivery == Delivery::NotSent {
                        *billed = before;
                    }
                    (failure.fault, HeaderMap::new())
                }
            };
            let is_covered = billed.total() + prompt.tokens() + limit.tokens <= allowance.total;
            match retry::pause_after(&fault, &headers, retries).filter(|_| is_covered) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return Err(ModelError::Unanswered(fault)),
            }
            retries += 1;
        }
    }
}
