//! Asking a language model, through OpenAI's or Anthropic's API.

mod prose;
mod wire;

use std::time::Duration;

use hyper::header::RETRY_AFTER;
use hyper::{HeaderMap, StatusCode};

pub use prose::{script_in, without_thoughts};

use crate::config::{ModelApi, ModelSettings};
use crate::net::{Fault, Secrets, Trust, WebClient, WebResponse};

const TRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const TIMEOUT: Duration = Duration::from_mins(2);
const MAX_REPLY_BYTES: usize = 4 << 20;
const BYTES_PER_TOKEN: usize = 4;

/// Why there is no completion.
#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    /// The endpoint's address is not valid.
    #[error(transparent)]
    Url(#[from] url::ParseError),
    /// The key cannot be sent.
    #[error("agent.model.api_key is not valid in a header")]
    Key,
    /// The last try has failed so.
    #[error("the model {0}")]
    Unanswered(Fault),
    /// The reply, whose start is quoted here, has another form.
    #[error("the model's reply is not one of this api: {0}")]
    OtherApi(String),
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
}

/// What a model has answered.
pub struct Completion {
    /// Its text.
    pub text: String,
    /// Why it ends where it does.
    pub finish: Finish,
    /// The tokens that it read and wrote.
    pub tokens: [u64; 2],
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

    /// Asks, and again after a growing pause while the endpoint is busy or out of reach.
    pub async fn complete(
        &self,
        prompt: &Prompt,
        max_tokens: u64,
    ) -> Result<Completion, ModelError> {
        let mut limit_key = "max_tokens";
        let mut tries = 1;
        loop {
            let request = wire::request(self.api, &self.name, prompt, limit_key, max_tokens);
            let (fault, asked_pause) = match self
                .client
                .post(&HeaderMap::new(), request.to_string())
                .await
            {
                Ok(WebResponse { status, body, .. }) if status.is_success() => {
                    let completion = wire::completion(
                        self.api,
                        &serde_json::from_slice(&body).unwrap_or_default(),
                        prompt,
                    );
                    return completion
                        .ok_or_else(|| ModelError::OtherApi(self.secrets.excerpt(&body)));
                }
                // OpenAI's reasoning models take only this key, which many other servers do not know.
                Ok(WebResponse {
                    status: StatusCode::BAD_REQUEST,
                    body,
                    ..
                }) if limit_key == "max_tokens"
                    && memchr::memmem::find(&body, wire::NEWER_LIMIT.as_bytes()).is_some() =>
                {
                    limit_key = wire::NEWER_LIMIT;
                    continue;
                }
                Ok(WebResponse {
                    status,
                    headers,
                    body,
                }) => (
                    Fault::Status(status, self.secrets.excerpt(&body)),
                    retry_after(&headers),
                ),
                Err(failure) => (failure.fault, None),
            };
            let may_pass = match &fault {
                Fault::Status(status, _) => {
                    *status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error()
                }
                fault => fault.is_outage(),
            };
            if !may_pass || tries == TRIES {
                return Err(ModelError::Unanswered(fault));
            }
            tokio::time::sleep(
                asked_pause
                    .unwrap_or(FIRST_PAUSE * 2u32.pow(tries - 1))
                    .min(LONGEST_PAUSE),
            )
            .await;
            tries += 1;
        }
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    headers
        .get(RETRY_AFTER)?
        .to_str()
        .ok()?
        .parse()
        .ok()
        .map(Duration::from_secs)
}
