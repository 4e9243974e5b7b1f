//! What outlives the process, in SQLite or PostgreSQL. One text of SQL serves both, but for full-text search.

mod delegations;
mod messages;
mod notes;
mod plays;
mod terms;
mod tokens;
mod workflows;

use std::fs::{DirBuilder, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::any::{AnyArguments, AnyPoolOptions};
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::query::Query;
use sqlx::{Any, AnyPool, Executor, SqlStr};
use tokio::sync::OnceCell;

pub use notes::{Audience, NoteRow};
pub use plays::{Entry, Lease, PlayRow, Quota};

use crate::config::{Secret, Settings};

/// Each for SQLite and for PostgreSQL. One that has been released is never changed: its checksum is stored.
const MIGRATIONS: [(&str, [&str; 2]); 3] = [
    ("plays", [include_str!("migrations/1_plays.sql"); 2]),
    (
        "notes",
        [include_str!("migrations/2_notes.sqlite.sql"), include_str!("migrations/2_notes.postgres.sql")],
    ),
    ("workspace", [include_str!("migrations/3_workspace.sql"); 2]),
];
const SQLITE_SETUP: &str = "PRAGMA busy_timeout = 10000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON";
const CONNECTIONS: u32 = 8;
/// The longest that one use of the store may take.
const TIMEOUT: Duration = Duration::from_secs(15);
/// SQLite has no lock for migrations, so of several processes that start at once, all but one must try again.
const MIGRATION_TRIES: u32 = 5;

/// How the text of every error of the store begins.
pub const FAILURE: &str = "The gateway's store cannot be used";

/// Why the store could not be used. The text holds no address and no password.
#[derive(Debug, thiserror::Error)]
#[error("{FAILURE}: {0}")]
pub struct Error(String);

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self(match error {
            sqlx::Error::Configuration(_) => "the setting store is not valid".into(),
            sqlx::Error::PoolTimedOut => "the database cannot be reached".into(),
            error => crate::text::printable(&error.to_string()),
        })
    }
}

impl From<Error> for String {
    fn from(error: Error) -> Self {
        error.to_string()
    }
}

type Result<T> = std::result::Result<T, Error>;

/// The database. It is opened at its first use.
pub struct Store {
    place: Place,
    pool: OnceCell<AnyPool>,
}

enum Place {
    Postgres(Secret),
    Sqlite(Option<PathBuf>),
}

impl Store {
    /// The server that `settings` name, or else the SQLite `file`.
    pub fn new(settings: &Settings, file: Option<PathBuf>) -> Self {
        Self {
            place: settings.store.clone().map_or(Place::Sqlite(file), Place::Postgres),
            pool: OnceCell::new(),
        }
    }

    /// Whether it may hold something. A look at one that does not would only create it.
    pub fn exists(&self) -> bool {
        !matches!(&self.place, Place::Sqlite(file) if file.as_ref().is_none_or(|file| !file.exists()))
    }

    /// Connects to a server, and changes nothing there.
    pub async fn check(&self) -> Result<()> {
        let Place::Postgres(url) = &self.place else { return Ok(()) };
        sqlx::any::install_default_drivers();
        Ok(AnyPoolOptions::new().acquire_timeout(TIMEOUT / 3).connect(&url.0).await.map(drop)?)
    }

    async fn with<T>(&self, work: impl AsyncFnOnce(&AnyPool) -> sqlx::Result<T>) -> Result<T> {
        let done = tokio::time::timeout(TIMEOUT, async {
            Ok(work(self.pool.get_or_try_init(|| self.open()).await?).await?)
        });
        done.await.unwrap_or_else(|_| Err(Error("it did not answer in time".into())))
    }

    async fn changes(&self, statement: Query<'_, Any, AnyArguments>) -> Result<bool> {
        self.with(async |pool| Ok(statement.execute(pool).await?.rows_affected() > 0)).await
    }

    async fn open(&self) -> Result<AnyPool> {
        sqlx::any::install_default_drivers();
        let options = AnyPoolOptions::new().max_connections(CONNECTIONS).acquire_timeout(TIMEOUT / 3);
        let pool = match &self.place {
            Place::Postgres(url) => options.connect_lazy(&url.0)?,
            Place::Sqlite(file) => {
                let file =
                    file.as_deref().ok_or_else(|| Error("there is no home folder; set state_dir".into()))?;
                create(file)
                    .map_err(|error| Error(format!("{}: {error}; set state_dir or store", file.display())))?;
                tracing::info!("the store is {}", file.display());
                let url = format!(
                    "sqlite://{}",
                    percent_encode(file.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC)
                );
                let options = options.after_connect(|connection, _| {
                    Box::pin(async { connection.execute(SQLITE_SETUP).await.map(drop) })
                });
                options.test_before_acquire(false).connect_lazy(&url)?
            }
        };
        let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, [sqlite, postgres]))| {
            let sql = if matches!(self.place, Place::Sqlite(_)) { sqlite } else { postgres };
            Migration::new(version, name.into(), MigrationType::Simple, SqlStr::from_static(sql), false)
        });
        let (migrator, mut tries) = (Migrator::with_migrations(migrations.collect()), 1);
        loop {
            match migrator.run(&pool).await {
                Ok(()) => return Ok(pool),
                Err(MigrateError::VersionMissing(_)) => {
                    return Err(Error("a newer rpcgate has written it".into()));
                }
                Err(_) if tries < MIGRATION_TRIES && matches!(self.place, Place::Sqlite(_)) => tries += 1,
                Err(MigrateError::Execute(error)) => return Err(error.into()),
                Err(error) => return Err(Error(error.to_string())),
            }
            tokio::time::sleep(Duration::from_millis(50) * tries).await;
        }
    }
}

/// SQLite would make it under the umask, and gives its side files the same mode.
fn create(file: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(file.parent().unwrap_or(file))?;
    // Closing a descriptor of a database that is in use would drop this process's locks on it.
    match OpenOptions::new().write(true).create_new(true).mode(0o600).open(file) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Milliseconds since 1970.
pub fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}

/// Such a time in the form of RFC 3339.
pub fn timestamp(millis: i64) -> String {
    // The formatter fails on a year past 9999.
    humantime::format_rfc3339_millis(
        SystemTime::UNIX_EPOCH + Duration::from_millis(millis.clamp(0, 1 << 47).unsigned_abs()),
    )
    .to_string()
}

/// An id that no one can guess.
pub fn random_id(prefix: &str) -> std::result::Result<String, String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|_| "The system gives no random numbers")?;
    Ok(format!("{prefix}{}", hex::encode(bytes)))
}
