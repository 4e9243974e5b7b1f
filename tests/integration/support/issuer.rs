//! An authorization server's keys and metadata, and the tokens that it would sign.

use std::sync::{Arc, Mutex, OnceLock};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey};
use serde_json::{Value, json};

use super::{Reply, TestBackend, Wire};

pub const AUDIENCE: &str = "http://localhost/mcp";

#[derive(Clone)]
pub struct SigningKey {
    id: &'static str,
    key: EncodingKey,
}

impl SigningKey {
    pub fn new(id: &'static str) -> Self {
        Self {
            id,
            key: EncodingKey::from_ec_der(
                &rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
                    .unwrap()
                    .serialize_der(),
            ),
        }
    }

    pub fn jwk(&self) -> Value {
        let mut jwk = json!(Jwk::from_encoding_key(&self.key, Algorithm::ES256).unwrap());
        jwk["kid"] = self.id.into();
        jwk
    }

    pub fn sign(&self, claims: &Value) -> String {
        self.sign_under(&json!({"alg": "ES256", "kid": self.id}), claims)
    }

    /// The signature is ES256, or HS256 with the secret `shared`, whatever else `header` says.
    pub fn sign_under(&self, header: &Value, claims: &Value) -> String {
        let message = [header, claims]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let (key, algorithm) = match header["alg"].as_str() {
            Some("HS256") => (
                EncodingKey::from_secret(b"shared").unwrap(),
                Algorithm::HS256,
            ),
            _ => (self.key.clone(), Algorithm::ES256),
        };
        format!(
            "{message}.{}",
            jsonwebtoken::crypto::sign(message.as_bytes(), &key, algorithm).unwrap()
        )
    }
}

pub fn in_seconds(seconds: i64) -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 + seconds
}

pub struct Issuer {
    /// It has a path, as those of many servers do.
    pub url: String,
    pub key: SigningKey,
    /// What it publishes. Null makes it answer 500.
    pub keys: Arc<Mutex<Value>>,
    server: TestBackend,
}

impl Issuer {
    pub fn start() -> Self {
        let key = SigningKey::new("first");
        let unusable = [
            json!({"kty": "oct", "k": "c2hhcmVk"}),
            json!({"kty": "new"}),
            json!(7),
        ];
        let keys = Arc::new(Mutex::new(
            unusable.into_iter().chain([key.jwk()]).collect::<Value>(),
        ));
        let url = Arc::new(OnceLock::<String>::new());
        let published = Arc::clone(&keys);
        let own_url = Arc::clone(&url);
        let server = TestBackend::start(Wire::Http, move |request| {
            let url = own_url.wait();
            let keys = published.lock().unwrap();
            match request.head.line.split(' ').nth(1).unwrap() {
                "/realm/.well-known/openid-configuration" => Reply::Body(
                    200,
                    json!({"issuer": url, "jwks_uri": format!("{url}/keys")}).to_string(),
                ),
                "/realm/keys" => Reply::Body(
                    if keys.is_null() { 500 } else { 200 },
                    json!({"keys": *keys}).to_string(),
                ),
                _ => Reply::Body(404, String::new()),
            }
        });
        Self {
            url: url
                .get_or_init(|| format!("{}/realm", server.address))
                .clone(),
            key,
            keys,
            server,
        }
    }

    /// `[auth.jwt]` for this issuer, open for more keys.
    pub fn settings(&self) -> String {
        format!(
            "[auth.jwt]\nissuer = '{}'\naudience = '{AUDIENCE}'\n",
            self.url
        )
    }

    /// Valid claims for `ada`, with `changes`. A null takes a member out.
    pub fn claims(&self, changes: Value) -> Value {
        let mut claims =
            json!({"iss": self.url, "aud": AUDIENCE, "sub": "ada", "exp": in_seconds(600)});
        claims
            .as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        claims
            .as_object_mut()
            .unwrap()
            .retain(|_, value| !value.is_null());
        claims
    }

    /// A value for `Authorization`.
    pub fn bearer(&self, changes: Value) -> String {
        format!("Bearer {}", self.key.sign(&self.claims(changes)))
    }

    pub fn key_fetches(&self) -> usize {
        self.server
            .requests()
            .iter()
            .filter(|request| request.head.line.contains("/keys"))
            .count()
    }
}
