//! Asking a language model, through OpenAI's or Anthropic's API.

mod prose;
mod wire;

use std::time::Duration;

use hyper::StatusCode;
use hyper::header::RETRY_AFTER;
use serde_json::Value;

pub use prose::{script_in, without_thoughts};

use crate::config::{ModelApi, ModelSettings};
use crate::net::{self, Fault, HttpClient, Secrets, Tracker, Trust};

const TRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const TIMEOUT: Duration = Duration::from_mins(2);
const MAX_REPLY_BYTES: usize = 4 << 20;
const BYTES_PER_TOKEN: usize = 4;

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
    client: HttpClient,
    secrets: Secrets,
    timeout: Duration,
}

impl Model {
    /// The model of `settings`.
    pub fn new(settings: &ModelSettings) -> Result<Self, String> {
        let (url, headers) = wire::endpoint(settings)?;
        Ok(Self {
            api: settings.api,
            name: settings.name.clone(),
            client: HttpClient::for_url(&url, &headers, &Trust::new(settings.ca.as_ref())),
            secrets: Secrets::of(&headers, Some(&url)),
            timeout: settings.timeout.map_or(TIMEOUT, |timeout| timeout.0),
        })
    }

    /// Asks, and again after a growing pause while the endpoint is busy or out of reach.
    pub async fn complete(&self, prompt: &Prompt, max_tokens: u64) -> Result<Completion, String> {
        let (mut limit_key, mut tries) = ("max_tokens", 1);
        loop {
            let request = wire::request(self.api, &self.name, prompt, (limit_key, max_tokens));
            let (fault, asked_pause) = match net::within(self.timeout, self.post(&request)).await {
                Ok((status, _, body)) if status.is_success() => {
                    let completion = wire::completion(
                        self.api,
                        &serde_json::from_slice(&body).unwrap_or_default(),
                        prompt,
                    );
                    return completion.ok_or_else(|| {
                        format!("the model's reply is not one of this api: {}", self.secrets.excerpt(&body))
                    });
                }
                // OpenAI's reasoning models take only this key, which many other servers do not know.
                Ok((StatusCode::BAD_REQUEST, _, body))
                    if limit_key == "max_tokens"
                        && memchr::memmem::find(&body, wire::NEWER_LIMIT.as_bytes()).is_some() =>
                {
                    limit_key = wire::NEWER_LIMIT;
                    continue;
                }
                Ok((status, pause, body)) => (Fault::Status(status, self.secrets.excerpt(&body)), pause),
                Err(fault) => (fault, None),
            };
            let may_pass = match &fault {
                Fault::Status(status, _) => {
                    *status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error()
                }
                fault => fault.is_outage(),
            };
            if !may_pass || tries == TRIES {
                return Err(format!("the model {fault}"));
            }
            tokio::time::sleep(asked_pause.unwrap_or(FIRST_PAUSE * 2u32.pow(tries - 1)).min(LONGEST_PAUSE))
                .await;
            tries += 1;
        }
    }

    async fn post(&self, request: &Value) -> Result<(StatusCode, Option<Duration>, bytes::Bytes), Fault> {
        let mut response =
            self.client.post(None, request.to_string().as_bytes(), |_| {}, &Tracker::default()).await?;
        let seconds =
            response.head.header(RETRY_AFTER).and_then(|value| std::str::from_utf8(value).ok()?.parse().ok());
        Ok((response.head.status, seconds.map(Duration::from_secs), response.bytes(MAX_REPLY_BYTES).await?))
    }
}
