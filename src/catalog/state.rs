//! How far a service has been loaded.

use crate::spec::Diagnostic;

/// Which version `V` of a service is served, and why that is not the latest if it is not.
#[derive(Debug, Clone, PartialEq)]
pub enum LoadState<V> {
    /// Its documents have not been looked at yet.
    Loading,
    /// It serves its latest documents under its latest settings.
    Ready(V),
    /// It serves the last version that worked.
    Stale(V, LoadError),
    /// It has no version to serve.
    Failed(LoadError),
}

/// Why the latest version of a service is not served.
#[derive(Debug, Clone, PartialEq)]
pub enum LoadError {
    /// Its documents cannot be read.
    Unreadable {
        /// Why not.
        error: Diagnostic,
        /// Why those that were read last did not fit its rules. That holds again if they come back unchanged.
        refusal: Option<Diagnostic>,
    },
    /// Its documents do not fit its rules.
    Refused(Diagnostic),
}

impl<V> LoadState<V> {
    fn of(version: Option<V>, unreadable: Option<Diagnostic>, refusal: Option<Diagnostic>) -> Self {
        let error = match unreadable {
            Some(error) => Some(LoadError::Unreadable { error, refusal }),
            None => refusal.map(LoadError::Refused),
        };
        match (version, error) {
            (None, None) => Self::Loading,
            (Some(version), None) => Self::Ready(version),
            (Some(version), Some(error)) => Self::Stale(version, error),
            (None, Some(error)) => Self::Failed(error),
        }
    }

    /// The version that is served.
    pub fn version(&self) -> Option<&V> {
        match self {
            Self::Ready(version) | Self::Stale(version, _) => Some(version),
            Self::Loading | Self::Failed(_) => None,
        }
    }

    fn error(&self) -> Option<&LoadError> {
        match self {
            Self::Stale(_, error) | Self::Failed(error) => Some(error),
            Self::Loading | Self::Ready(_) => None,
        }
    }

    /// Why the documents cannot be read, if they cannot.
    pub fn read_error(&self) -> Option<&Diagnostic> {
        match self.error()? {
            LoadError::Unreadable { error, .. } => Some(error),
            LoadError::Refused(_) => None,
        }
    }

    /// Why the documents that were read last do not fit the rules, if they do not.
    pub fn refusal(&self) -> Option<&Diagnostic> {
        match self.error()? {
            LoadError::Unreadable { refusal, .. } => refusal.as_ref(),
            LoadError::Refused(refusal) => Some(refusal),
        }
    }

    /// The state after the documents have been looked at again.
    pub fn after_reading(&self, error: Option<Diagnostic>) -> Self
    where
        V: Clone,
    {
        Self::of(self.version().cloned(), error, self.refusal().cloned())
    }

    /// The state after compiling has left `version` to serve. With a `refusal`, that is not the latest.
    pub fn after_compiling(&self, version: Option<V>, refusal: Option<Diagnostic>) -> Self {
        Self::of(version, self.read_error().cloned(), refusal)
    }
}

impl LoadError {
    /// What to tell the operator first.
    pub fn diagnostic(&self) -> &Diagnostic {
        match self {
            Self::Unreadable { error, .. } | Self::Refused(error) => error,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::Severity;

    fn error(text: &str) -> Option<Diagnostic> {
        Some(Diagnostic::new(Severity::Error, text))
    }

    fn shown(state: &LoadState<u8>) -> String {
        match state {
            LoadState::Loading => "loading".into(),
            LoadState::Ready(version) => format!("ready {version}"),
            LoadState::Stale(version, error) => {
                format!("stale {version}: {}", error.diagnostic().text)
            }
            LoadState::Failed(error) => format!("failed: {}", error.diagnostic().text),
        }
    }

    #[test]
    fn a_version_that_has_worked_outlasts_unreadable_documents() {
        let failed = LoadState::Loading.after_reading(error("gone"));
        let ready = failed.after_reading(None).after_compiling(Some(1), None);
        let stale = ready.after_reading(error("cut"));
        assert_eq!(
            [&failed, &ready, &stale].map(shown),
            ["failed: gone", "ready 1", "stale 1: cut"]
        );
        assert_eq!(stale.after_reading(None), ready);
    }

    #[test]
    fn a_refusal_holds_again_when_its_documents_come_back() {
        let refused = LoadState::Ready(1).after_compiling(Some(1), error("rule"));
        let unreadable = refused.after_reading(error("cut"));
        assert_eq!(
            [&refused, &unreadable].map(shown),
            ["stale 1: rule", "stale 1: cut"]
        );
        assert_eq!(unreadable.after_reading(None), refused);
    }

    #[test]
    fn new_settings_do_not_hide_that_the_documents_are_unreadable() {
        let unreadable = LoadState::Ready(1).after_reading(error("cut"));
        assert_eq!(
            shown(&unreadable.after_compiling(Some(2), None)),
            "stale 2: cut"
        );
        assert_eq!(
            shown(&unreadable.after_compiling(None, error("rule"))),
            "failed: cut"
        );
    }
}
