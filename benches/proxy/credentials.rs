//! A key and a JWT that stand for the same caller.

use std::path::Path;

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::json;

use crate::common::Result;

pub struct Credential {
    pub header: String,
    /// What makes a gateway take it.
    pub settings: &'static str,
}

pub fn key() -> Credential {
    Credential {
        header: "Authorization: Bearer bench-key".into(),
        settings: "[auth.keys]\nada = { key = 'bench-key', context = '7', claims = ['shop.read', 'shop.write'] }",
    }
}

/// Writes the issuer's public key into `folder`.
pub fn token(folder: &Path) -> Result<Credential> {
    let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    let key = EncodingKey::from_ec_der(&pair.serialize_der());
    let keys = json!({"keys": [Jwk::from_encoding_key(&key, Algorithm::ES256)?]});
    std::fs::write(folder.join("keys.json"), keys.to_string())?;
    let claims = json!({
        "iss": "https://id.example.com",
        "aud": "https://gateway.example.com",
        "sub": "ada",
        "tenant": "7",
        "scope": "shop.read shop.write",
        "exp": jsonwebtoken::get_current_timestamp() + 3600,
    });
    Ok(Credential {
        header: format!(
            "Authorization: Bearer {}",
            jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &key)?
        ),
        settings: "[auth.jwt]\nissuer = 'https://id.example.com'\naudience = 'https://gateway.example.com'\n\
                   jwks = 'keys.json'\ncontext_from = 'tenant'",
    })
}
