//! Noticing that files have changed, and that their writers have finished.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{
    Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _,
};
use tokio::sync::Notify;

use crate::config::WatchMode;
use crate::support::inputs::Inputs;
use crate::support::sync::lock;

/// Without events, and as a safety net where a mount delivers none and does not say so.
const FAST_POLL: Duration = Duration::from_millis(100);
const SLOW_POLL: Duration = Duration::from_secs(2);
/// A change is read once it has been quiet for this long, or else after the longer time.
const QUIET: Duration = Duration::from_millis(20);
const MAX_NOISE: Duration = Duration::from_millis(100);
/// How long a file that is still open for writing is waited for.
const MAX_WRITING: Duration = Duration::from_secs(2);

/// Events only say when to look. Whether something has changed is up to `Inputs`.
pub struct Watcher {
    mode: WatchMode,
    signals: Arc<Signals>,
    folders: Arc<Mutex<Folders>>,
}

/// The latest that events have told of a file's content.
#[derive(Clone, Copy)]
pub enum LastWrite {
    /// It was written to at this time, and has not been closed.
    Open(Instant),
    /// It was written to, and closed at this time.
    Closed(Instant),
    /// It came whole, by a rename.
    Renamed,
}

#[derive(Default)]
struct Signals {
    wake: Notify,
    /// The names of the files that matter, so that a busy log beside them wakes no one.
    names: Mutex<HashSet<OsString>>,
    writes: Mutex<HashMap<PathBuf, LastWrite>>,
}

#[derive(Default)]
struct Folders {
    events: Option<RecommendedWatcher>,
    watched: BTreeSet<PathBuf>,
    has_failed: bool,
}

impl Watcher {
    pub fn new(mode: WatchMode) -> Self {
        Self {
            mode,
            signals: Arc::default(),
            folders: Arc::default(),
        }
    }

    /// Waits until one of `inputs` may have changed and is fit to read.
    pub async fn changed(&self, inputs: Vec<Arc<Inputs>>) {
        if self.mode == WatchMode::Off {
            return std::future::pending().await;
        }
        let inputs = Arc::new(inputs);
        // A folder may have been replaced by one of the same name.
        let mut is_renewing = true;
        loop {
            let signals = Arc::clone(&self.signals);
            let folders = Arc::clone(&self.folders);
            let inputs = Arc::clone(&inputs);
            let wants_events = self.mode == WatchMode::Auto;
            let renew = std::mem::take(&mut is_renewing);
            let look = move || {
                let has_events = wants_events && lock(&folders).cover(&inputs, &signals, renew);
                (
                    inputs.iter().any(|inputs| inputs.may_have_changed()),
                    has_events,
                )
            };
            match tokio::task::spawn_blocking(look).await.unwrap_or_default() {
                (true, _) => return self.settled().await,
                (false, has_events) => {
                    self.woken(if has_events { SLOW_POLL } else { FAST_POLL })
                        .await
                }
            };
            tokio::time::sleep(QUIET / 4).await;
        }
    }

    /// What events have told of the file that `path` leads to.
    pub fn last_write(&self, path: &Path) -> Option<LastWrite> {
        let path = path.canonicalize().ok()?;
        lock(&self.signals.writes).get(&path).copied()
    }

    async fn settled(&self) {
        let started = Instant::now();
        loop {
            let is_noisy = self.woken(QUIET).await && started.elapsed() < MAX_NOISE;
            let is_under_way = |write: &LastWrite| matches!(write, LastWrite::Open(at) if at.elapsed() < MAX_WRITING);
            let is_writing = started.elapsed() < MAX_WRITING
                && lock(&self.signals.writes).values().any(is_under_way);
            if !is_noisy && !is_writing {
                return;
            }
        }
    }

    async fn woken(&self, within: Duration) -> bool {
        tokio::time::timeout(within, self.signals.wake.notified())
            .await
            .is_ok()
    }
}

impl Signals {
    fn take(&self, event: &Event) {
        let is_input = |path: &&PathBuf| {
            path.file_name()
                .is_some_and(|name| lock(&self.names).contains(name))
        };
        let mut inputs = event.paths.iter().filter(is_input).peekable();
        let is_about_content = matches!(
            event.kind,
            EventKind::Access(_) | EventKind::Modify(ModifyKind::Data(_))
        );
        if is_about_content && inputs.peek().is_none() {
            return;
        }
        for path in inputs {
            let mut writes = lock(&self.writes);
            let write = match (event.kind, writes.remove(path)) {
                // Only Linux says when a file is closed.
                (EventKind::Modify(ModifyKind::Data(_)), _) if cfg!(target_os = "linux") => {
                    Some(LastWrite::Open(Instant::now()))
                }
                (
                    EventKind::Access(AccessKind::Close(AccessMode::Write)),
                    Some(LastWrite::Open(_)),
                ) => Some(LastWrite::Closed(Instant::now())),
                (EventKind::Modify(ModifyKind::Name(_)), _) => {
                    path.exists().then_some(LastWrite::Renamed)
                }
                (EventKind::Remove(_), _) => None,
                (_, earlier) => earlier,
            };
            writes.extend(write.map(|write| (path.clone(), write)));
        }
        self.wake.notify_one();
    }
}

impl Folders {
    /// Watches every folder in which a change could matter. Returns whether that works.
    fn cover(&mut self, inputs: &[Arc<Inputs>], signals: &Arc<Signals>, is_renewing: bool) -> bool {
        let files = || inputs.iter().flat_map(|inputs| inputs.files());
        let targets = Vec::from_iter(files().filter_map(|file| file.canonicalize().ok()));
        let files = || files().chain(targets.iter().map(PathBuf::as_path));
        *lock(&signals.names) = files()
            .filter_map(Path::file_name)
            .map(OsString::from)
            .collect();

        let paths = files().map(|file| (file, 1)).chain(
            inputs
                .iter()
                .flat_map(|inputs| inputs.folders())
                .map(|folder| (folder, 0)),
        );
        let starts = BTreeSet::from_iter(paths.filter_map(|(path, up)| {
            Some(
                std::path::absolute(path)
                    .ok()?
                    .ancestors()
                    .nth(up)?
                    .to_owned(),
            )
        }));
        let mut wanted = BTreeSet::new();
        for start in &starts {
            // The nearest folder that exists, and wherever a link on the way can be swapped.
            let links = start
                .ancestors()
                .filter(|path| path.is_symlink())
                .filter_map(Path::parent);
            wanted.extend(
                start
                    .ancestors()
                    .find(|path| path.is_dir())
                    .into_iter()
                    .chain(links)
                    .filter_map(|path| path.canonicalize().ok()),
            );
        }
        let covered = self.watch(wanted, signals, is_renewing);
        if let (Err(error), false) = (&covered, self.has_failed) {
            tracing::warn!("files are polled, since they cannot be watched: {error}");
        }
        self.has_failed = covered.is_err();
        covered.is_ok()
    }

    fn watch(
        &mut self,
        wanted: BTreeSet<PathBuf>,
        signals: &Arc<Signals>,
        is_renewing: bool,
    ) -> notify::Result<()> {
        let events = match &mut self.events {
            Some(events) => events,
            None if wanted.is_empty() => return Ok(()),
            None => {
                let signals = Arc::clone(signals);
                let take =
                    move |event: notify::Result<Event>| signals.take(&event.unwrap_or_default());
                let config = Config::default()
                    .with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
                self.events.insert(RecommendedWatcher::new(take, config)?)
            }
        };
        self.watched.retain(|folder| {
            let _may_be_gone = (!wanted.contains(folder)).then(|| events.unwatch(folder));
            wanted.contains(folder) && !is_renewing
        });
        for folder in wanted {
            if !self.watched.contains(&folder) {
                match events.watch(&folder, RecursiveMode::NonRecursive) {
                    Ok(()) => self.watched.extend([folder]),
                    Err(_) if !folder.exists() => {}
                    failed => return failed,
                }
            }
        }
        Ok(())
    }
}
