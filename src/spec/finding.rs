//! What the gateway has to say about a document.

use std::fmt;

use crate::support::text;

/// How much a finding matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The service cannot be served.
    Error,
    /// Something is wrong, and the gateway works around it.
    Warning,
    /// Nothing is wrong, but clients see something other than what the document says.
    Note,
}

/// A value in one of a document's files.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Location {
    pub(super) file: usize,
    pub(super) pointer: String,
}

/// A remark about a place. Lines are looked up later, for all findings in one pass.
#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    /// How much it matters.
    pub severity: Severity,
    /// What it is about.
    pub location: Location,
    /// The remark.
    pub message: String,
}

impl Location {
    /// A warning about this place.
    pub fn warning(&self, message: impl Into<String>) -> Finding {
        Finding {
            severity: Severity::Warning,
            location: self.clone(),
            message: message.into(),
        }
    }

    /// A note about this place.
    pub fn note(&self, message: impl Into<String>) -> Finding {
        Finding {
            severity: Severity::Note,
            ..self.warning(message)
        }
    }

    pub(super) fn child(&self, key: impl fmt::Display) -> Self {
        Self {
            file: self.file,
            pointer: format!("{}/{}", self.pointer, escape(&key.to_string())),
        }
    }
}

pub(super) fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// A finding as people read it.
#[derive(Debug, Clone, PartialEq)]
pub struct Diagnostic {
    /// How much it matters.
    pub severity: Severity,
    /// The text, starting with the file and position if there is one.
    pub text: String,
    /// The end of that text, without the words that say where and in which service.
    pub cause: String,
}

impl Diagnostic {
    /// A diagnostic whose text is safe to print.
    pub fn new(severity: Severity, text: &str) -> Self {
        Self::at(severity, "", text)
    }

    /// A diagnostic whose text is `cause` after `prefix`, which says where.
    pub fn at(severity: Severity, prefix: &str, cause: &str) -> Self {
        let cause = text::printable(cause);
        Self {
            severity,
            text: text::printable(prefix) + &cause,
            cause,
        }
    }

    /// Writes it to the log.
    pub fn log(&self) {
        match self.severity {
            Severity::Error => tracing::error!("{}", self.text),
            Severity::Warning => tracing::warn!("{}", self.text),
            Severity::Note => tracing::debug!("{}", self.text),
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Note => "note",
        };
        write!(f, "{label}: {}", self.text)
    }
}
