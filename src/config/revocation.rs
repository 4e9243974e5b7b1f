//! Keys whose secret has gone. No fault elsewhere in the settings may keep such a key alive.

use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

use super::expand::Variables;
use super::{KeyDigest, PlainKey, Secret, Settings, SettingsError, ValueError};
use crate::support::inputs::Inputs;

/// The file that settings were read from.
#[derive(Debug, Clone)]
pub struct SettingsText {
    pub path: PathBuf,
    pub text: Secret,
}

impl Settings {
    /// These settings, unless a key's secret is missing. At the start, that is a mistake and no revocation.
    pub fn with_all_keys(mut self) -> Result<Self, SettingsError> {
        self.dead_keys.pop().map_or(Ok(self), Err)
    }
    /// These settings without the credentials that their files no longer hold, for when the files as a whole cannot
    /// be put in force. `in_force` is what an earlier call has left of them. `None` if all still stand. This blocks.
    pub fn without_revoked(&self, in_force: &Self, inputs: &mut Inputs) -> Option<Self> {
        let SettingsText { path, text } = self.file.as_ref()?;
        let own = DeTable::parse(&text.0).ok()?.into_inner();
        let latest_text = inputs.read(path, Self::MAX_BYTES).unwrap_or_default();
        let latest = DeTable::parse(&latest_text)
            .map(toml::Spanned::into_inner)
            .ok();
        // Text that is no TOML still shows whether a key is written in it.
        let lines = Vec::from_iter(
            latest_text
                .lines()
                .filter(|line| !line.trim_start().starts_with('#')),
        );
        let is_struck_out = |entry: &DeValue<'_>| {
            let written = entry
                .get("key")
                .or_else(|| entry.get("sha256"))
                .and_then(|key| text.0.get(key.span()));
            latest.is_none()
                && latest_text.contains("auth")
                && written.is_some_and(|written| !lines.iter().any(|line| line.contains(written)))
        };
        // A file without [auth] is more likely to be cut short than to mean that. It brings no key back either.
        let (table, base) = match latest.as_ref().filter(|table| table.contains_key("auth")) {
            Some(latest) => (latest, self),
            None => (&own, in_force),
        };
        let mut variables = Variables::salvaged(path.parent().unwrap_or(Path::new("")), inputs);

        let entries = table
            .get("auth")
            .and_then(|auth| auth.get_ref().get("keys")?.get_ref().as_table());
        let mut standing = Vec::new();
        for entry in entries
            .into_iter()
            .flat_map(DeTable::values)
            .filter(|entry| !is_struck_out(entry.get_ref()))
        {
            standing
                .extend(expanded(entry.get_ref(), "key", &mut variables).and_then(digest_of_key));
            standing.extend(
                expanded(entry.get_ref(), "sha256", &mut variables)
                    .and_then(|hex| hex.parse::<KeyDigest>().ok()),
            );
        }
        let mut kept = base.clone();
        if let Some(auth) = &mut kept.auth {
            auth.keys.retain(|_, key| {
                key.is_sole || key.digest().is_some_and(|own| standing.contains(&own))
            });
        }
        if let Some(template) = own
            .get("admin_token")
            .and_then(|token| token.get_ref().as_str())
        {
            kept.admin_token
                .take_if(|token| variables.expand(template).as_ref() != Ok(&token.0));
        }
        (!kept.has_credentials_of(self)).then_some(kept)
    }

    /// Whether these settings have the keys and the admin token of `other`, and no more.
    pub fn has_credentials_of(&self, other: &Self) -> bool {
        let digests = |settings: &Self| {
            Vec::from_iter(
                settings
                    .auth
                    .iter()
                    .flat_map(|auth| auth.keys.values())
                    .map(|key| key.digest()),
            )
        };
        digests(self) == digests(other) && self.admin_token == other.admin_token
    }
}

/// An API key whose secret has gone.
pub(super) struct DeadKey {
    /// The dotted key of the secret.
    pub key: String,
    pub offset: usize,
    pub cause: ValueError,
}

/// Takes out of `settings` each key whose variable or file is missing or empty.
pub(super) fn remove_dead_keys(
    settings: &mut DeTable<'_>,
    variables: &mut Variables<'_>,
) -> Vec<DeadKey> {
    let Some(DeValue::Table(auth)) = settings.get_mut("auth").map(toml::Spanned::get_mut) else {
        return Vec::new();
    };
    let Some(DeValue::Table(keys)) = auth.get_mut("keys").map(toml::Spanned::get_mut) else {
        return Vec::new();
    };
    let mut dead = Vec::new();
    for (name, entry) in std::mem::take(keys) {
        let mut fault_of = |member: &str| {
            let value = entry.get_ref().get(member)?;
            let cause = match variables.expand(value.get_ref().as_str()?) {
                Ok(secret) if secret.trim().is_empty() => {
                    "a key must be one line, and not empty".into()
                }
                Ok(_) => return None,
                Err(cause) => cause,
            };
            Some(DeadKey {
                key: format!("auth.keys.{name}.{member}"),
                offset: value.span().start,
                cause,
            })
        };
        match fault_of("key").or_else(|| fault_of("sha256")) {
            Some(fault) => dead.push(fault),
            None => drop(keys.insert(name, entry)),
        }
    }
    variables.used.clear();
    dead
}

fn expanded(entry: &DeValue<'_>, member: &str, variables: &mut Variables<'_>) -> Option<String> {
    variables
        .expand(entry.get(member)?.get_ref().as_str()?)
        .ok()
}

fn digest_of_key(key: String) -> Option<KeyDigest> {
    key.parse::<PlainKey>().ok().map(|key| key.0)
}
