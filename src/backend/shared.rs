//! What all replicas of one service have in common.

use std::sync::Arc;

use hyper::header::{AUTHORIZATION, HeaderMap};

use super::oauth::{Token, TokenSource};
use crate::budget::Budget;
use crate::config::{ServiceLimits, ServiceSettings};
use crate::net::{Fault, Trust};

pub struct Shared {
    pub limits: ServiceLimits,
    pub budget: Budget,
    pub trust: Trust,
    tokens: Option<Arc<TokenSource>>,
}

impl Shared {
    pub fn new(settings: &ServiceSettings) -> Self {
        let (limits, trust) = (settings.limits(), Trust::new(settings.ca.as_ref()));
        let tokens = settings.oauth.as_ref().map(|oauth| TokenSource::new(oauth, &trust).into());
        Self { limits, budget: Budget::new(limits.buffered), trust, tokens }
    }

    pub fn uses_tokens(&self) -> bool {
        self.tokens.is_some()
    }

    /// The token to send, if the service uses OAuth.
    pub async fn token(&self) -> Result<Option<Arc<Token>>, Fault> {
        match &self.tokens {
            Some(tokens) => Box::pin(tokens.token()).await.map(Some),
            None => Ok(None),
        }
    }

    /// `headers`, and the token if there is one.
    pub async fn with_token(&self, headers: &HeaderMap) -> Result<HeaderMap, Fault> {
        let mut headers = headers.clone();
        headers.extend(self.token().await?.map(|token| (AUTHORIZATION, token.header.clone())));
        Ok(headers)
    }

    /// Forgets a token that the backend has refused.
    pub fn discard(&self, token: Option<&Arc<Token>>) {
        self.tokens.iter().zip(token).for_each(|(tokens, token)| tokens.discard(token));
    }
}
