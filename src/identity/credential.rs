//! The kinds of credential.

/// What has let a caller in.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Credential {
    /// Nothing. There is no `[auth]`, so the caller is whoever its headers say.
    #[default]
    None,
    /// An API key.
    Key {
        /// Its name in the settings.
        name: String,
        /// Whether it is the one key of a gateway without `[auth]`, where no claim can be granted.
        is_sole: bool,
    },
    /// A JWT. Its holder can go and get one with more scopes.
    Token,
    /// The word of a trusted proxy.
    Proxy,
    /// The admin token, which is no identity to a backend.
    AdminToken,
    /// Nothing, where `auth.anonymous` allows that.
    Anonymous,
}

impl Credential {
    /// Its name in the audit log. Stored owners hold it too, so a change needs a migration.
    pub fn label(&self) -> Option<String> {
        Some(match self {
            Self::None => return None,
            Self::Key { name, .. } => format!("key {name}"),
            Self::Token => "jwt".into(),
            Self::Proxy => "proxy".into(),
            Self::AdminToken => "admin token".into(),
            Self::Anonymous => "anonymous".into(),
        })
    }
}
