//! Reading the settings again, and deciding which version of them is in force.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::spawn_blocking;

use super::watcher::{LastWrite, Watcher};
use crate::config::{AuthSettings, Settings, SettingsError, check_public_url};
use crate::support::inputs::{Change, Inputs};

/// Half a settings file is often valid. One that is written in place must be still for this long before it may
/// loosen access.
const STILLNESS: Duration = Duration::from_secs(2);
/// The pause before files that changed while they were read are read again.
const REREAD_PAUSE: Duration = Duration::from_millis(20);

/// Reads the settings. It blocks, and notes what it has looked at.
pub type SettingsSource = Arc<dyn Fn(&mut Inputs) -> Result<Settings, SettingsError> + Send + Sync>;

/// Whether anyone has asked for a reload.
#[derive(Clone, Copy, PartialEq)]
pub enum Trigger {
    /// Someone has, and so vouches that the files are whole.
    Asked,
    /// A file has changed.
    Noticed,
}

/// Follows the settings' files.
pub struct SettingsReader {
    source: SettingsSource,
    /// What the latest reading looked at.
    pub inputs: Arc<Inputs>,
    /// The last version that was put in force, with the digest of its inputs.
    good: (Arc<Settings>, u64),
    /// That version, less the credentials that have been revoked since.
    pub in_force: Arc<Settings>,
    /// Why the files are not in force as they stand.
    pub error: Option<SettingsError>,
    /// The files whose latest change was in place, each with when that was seen.
    rewritten: BTreeMap<PathBuf, Instant>,
    /// When to look again at a version that is being held back.
    pub held_until: Option<Instant>,
}

impl SettingsReader {
    /// `settings` are what `source` has made of `inputs`.
    pub fn new(source: SettingsSource, settings: Arc<Settings>, inputs: Inputs) -> Self {
        Self {
            source,
            good: (Arc::clone(&settings), inputs.digest()),
            inputs: inputs.into(),
            in_force: settings,
            error: None,
            rewritten: BTreeMap::new(),
            held_until: None,
        }
    }

    /// Brings `in_force` and `error` up to date.
    pub async fn read(&mut self, trigger: Trigger, watcher: &Watcher) {
        let source = Arc::clone(&self.source);
        let known = Arc::clone(&self.inputs);
        let is_due = trigger == Trigger::Asked || self.held_until.is_some();
        let read = spawn_blocking(move || {
            let mut inputs = Inputs::default();
            (is_due || known.may_have_changed()).then(|| (source(&mut inputs), inputs))
        });
        let was_held = self.held_until.take().is_some();
        let Ok(Some((settings, inputs))) = read.await else {
            return;
        };
        self.note_changes(&inputs, watcher);
        let digest = inputs.digest();
        self.inputs = inputs.into();
        self.error = None;

        if settings.is_ok() && digest == self.good.1 {
            self.in_force = Arc::clone(&self.good.0);
            return;
        }
        match settings.and_then(|new| self.vet(new, trigger)) {
            Err(error) => self.error = Some(error),
            Ok(new)
                if trigger == Trigger::Noticed
                    && new.loosen(&self.good.0)
                    && self.hold(watcher) =>
            {
                if !was_held && !self.rewritten.is_empty() {
                    tracing::info!(
                        "the new settings may loosen access, so they wait until their files are still"
                    );
                }
            }
            Ok(new) => return self.accept(new, digest),
        }
        self.revoke().await;
    }

    fn vet(&self, mut new: Settings, trigger: Trigger) -> Result<Settings, SettingsError> {
        let old = &self.good.0;
        if new.is_blank && !old.is_blank && trigger == Trigger::Noticed {
            return Err(SettingsError::Emptied);
        }
        // Deleting the last key must revoke it, and must not open the gateway to everyone.
        if new.auth.is_none() && old.auth.is_some() {
            new.auth = Some(AuthSettings::default());
            new.has_lost_auth = true;
        }
        if new.public_url != old.public_url {
            check_public_url(&new)?;
        }
        Ok(new)
    }

    fn accept(&mut self, new: Settings, digest: u64) {
        if new.has_lost_auth {
            tracing::warn!(
                "the settings have lost [auth], so every caller is refused; turning it off takes a restart"
            );
        }
        for cause in &new.dead_keys {
            tracing::error!("{cause}; that key is refused");
        }
        self.in_force = new.into();
        self.good = (Arc::clone(&self.in_force), digest);
    }

    fn note_changes(&mut self, inputs: &Inputs, watcher: &Watcher) {
        self.rewritten
            .retain(|path, _| inputs.files().any(|file| file == path));
        for (path, change) in inputs.changes_since(&self.inputs) {
            let is_in_place = match (change, watcher.last_write(path)) {
                (Change::Rewritten, _) | (_, Some(LastWrite::Open(_) | LastWrite::Closed(_))) => {
                    true
                }
                (Change::Replaced, _) | (_, Some(LastWrite::Renamed)) => false,
                (Change::Created, None) => true,
            };
            if is_in_place {
                self.rewritten.insert(path.into(), Instant::now());
            } else {
                self.rewritten.remove(path);
            }
        }
    }

    /// Whether a writer may not have finished. If so, this sets when to look again.
    fn hold(&mut self, watcher: &Watcher) -> bool {
        let now = Instant::now();
        let mut until = self.inputs.may_have_changed().then_some(now + REREAD_PAUSE);
        for (path, seen) in &self.rewritten {
            let still_since = match watcher.last_write(path) {
                Some(LastWrite::Open(_)) if seen.elapsed() >= STILLNESS => {
                    self.error = Some(SettingsError::StillOpen(path.clone()));
                    now
                }
                Some(LastWrite::Closed(at)) => at.max(*seen),
                _ => *seen,
            };
            until = until.max(Some(still_since + STILLNESS));
        }
        self.held_until = until.filter(|until| *until > now);
        self.held_until.is_some()
    }

    /// Takes from the last good version the credentials that the files no longer hold.
    async fn revoke(&mut self) {
        let good = Arc::clone(&self.good.0);
        let in_force = Arc::clone(&self.in_force);
        let mut inputs = Inputs::clone(&self.inputs);
        let work = spawn_blocking(move || (good.without_revoked(&in_force, &mut inputs), inputs));
        let Ok((reduced, inputs)) = work.await else {
            return;
        };
        self.inputs = inputs.into();
        match reduced {
            None => self.in_force = Arc::clone(&self.good.0),
            Some(reduced) if reduced.has_credentials_of(&self.in_force) => {}
            Some(reduced) => {
                tracing::info!(
                    "the credentials that are gone from the files are refused from now on"
                );
                self.in_force = reduced.into();
            }
        }
    }
}
