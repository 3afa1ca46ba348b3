//! What the Wayside server keeps on disk, in one SQLite file in WAL mode.
//!
//! There is one writer, the [`Store`], and any number of [`Readers`], which see only what has been committed. All that
//! one input brings about (its log entry, its history, its messages, its receipt) goes into one transaction, so a crash
//! leaves either all of it or none.
//!
//! This crate serves `wayside-server`. The stored format is stable; these functions are not.

mod checkpoint;
mod documents;
mod history;
mod journal;
mod log;
mod queues;
pub mod rows;
mod terms;
pub mod wire;

use std::fmt;
use std::fs::{self, File, TryLockError};
use std::io;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Params, Row};

use self::checkpoint::Checkpointer;
pub use self::documents::Receipt;
pub use self::history::{Chunk, ChunkSpan};
pub use self::journal::Note;
pub use self::log::Draft;
pub use self::queues::{Backlog, Message, Selection, State};
pub use self::terms::{Breach, Claim, Terms, Victim};

const DATABASE: &str = "wayside.db";

/// How the name of a backup starts while it is made.
const COPY: &str = "unfinished-backup-";

/// "WAYS", which tells our files from other SQLite databases.
const APPLICATION_ID: i32 = 0x5741_5953;

/// The Nth of these takes a file from format N to format N + 1. A released one never changes.
const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql"), include_str!("migrations/2.sql")];

/// The format that this release writes.
pub const FORMAT: usize = MIGRATIONS.len();

/// Why the store cannot do something.
#[derive(Clone, Debug)]
pub enum Error {
    /// The disk has no room, or takes no writes.
    Unwritable(String),
    /// The folder cannot be used: it is in use, not ours, or of a newer format.
    Refused(String),
    /// Stored bytes are not what was written.
    Damaged(String),
    /// Anything else.
    Failed(String),
}

/// A result of the store.
pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Error::Unwritable(cause) => write!(f, "the data folder cannot be written to ({cause}); is the disk full?"),
            Error::Damaged(cause) => write!(f, "the stored data is damaged ({cause}); restore a backup"),
            Error::Refused(message) | Error::Failed(message) => f.write_str(message),
        }
    }
}

impl std::error::Error for Error {}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Error {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => Error::Unwritable(error.to_string()),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Error::Damaged(error.to_string()),
            _ => Error::Failed(format!("the database failed: {error}")),
        }
    }
}

fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::Failed(format!("cannot use {}: {error}", path.display()))
}

/// A connection. That of the [`Store`] can write; those of [`Readers`] cannot.
pub struct Db(Connection);

impl Db {
    fn open(path: &Path, flags: OpenFlags) -> Result<Db> {
        let connection = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_timeout(Duration::from_secs(10))?;
        connection.set_prepared_statement_cache_capacity(64);
        Ok(Db(connection))
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.0.prepare_cached(sql)?.execute(params)?)
    }

    fn first<T>(&self, sql: &str, params: impl Params, read: fn(&Row) -> rusqlite::Result<T>) -> Result<Option<T>> {
        Ok(self.0.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    fn all<T>(&self, sql: &str, params: impl Params, read: fn(&Row) -> rusqlite::Result<T>) -> Result<Vec<T>> {
        Ok(self.0.prepare_cached(sql)?.query_map(params, read)?.collect::<rusqlite::Result<_>>()?)
    }

    /// The one number that a query gives; 0 for null or no row.
    fn number(&self, sql: &str, params: impl Params) -> Result<i64> {
        Ok(self.first(sql, params, |row| row.get::<_, Option<i64>>(0))?.flatten().unwrap_or(0))
    }

    /// The file's format; 0 if it is new.
    fn format(&self, path: &Path) -> Result<usize> {
        let (format, path) = (self.number("pragma user_version", [])? as usize, path.display());
        let is_new = self.number("select count(*) from sqlite_schema", [])? == 0;
        if !is_new && self.number("pragma application_id", [])? != APPLICATION_ID.into() {
            return Err(Error::Refused(format!("{path} is not a Wayside database")));
        }
        if format > FORMAT {
            return Err(Error::Refused(format!(
                "{path} has format {format}, and this release reads up to {FORMAT}; upgrade Wayside"
            )));
        }
        Ok(format)
    }

    /// A consistent copy of everything, made while the writer goes on. It is a file in the data folder that goes when
    /// it is dropped, and is refused if it would leave the disk less than `spare_bytes`.
    pub fn copy(&self, folder: &Path, spare_bytes: u64) -> Result<impl io::Read + use<>> {
        let pages = self.number("pragma page_count", [])? - self.number("pragma freelist_count", [])?;
        let bytes = (pages * self.number("pragma page_size", [])?) as u64;
        if fs4::available_space(folder).map_err(failed(folder))? < bytes + spare_bytes {
            return Err(Error::Unwritable(format!("a backup is first made there, and needs {bytes} bytes")));
        }
        let file = tempfile::Builder::new().prefix(COPY).tempfile_in(folder).map_err(failed(folder))?;
        self.run("vacuum into ?", [file.path().to_string_lossy()])?;
        Ok(file)
    }
}

/// The one writer of a data folder.
pub struct Store {
    db: Db,
    checkpointer: Checkpointer,
    folder: PathBuf,
    /// The system lets go of it however the process ends.
    _lock: File,
}

/// The file that commits are appended to.
pub struct Disk(File);

impl Disk {
    /// Returns once all that has been committed is on disk.
    pub fn sync(&self) -> Result<()> {
        self.0.sync_data().map_err(|error| Error::Unwritable(format!("a sync has failed: {error}")))
    }
}

/// Makes the folder if need be, for its owner's eyes only, and locks it.
fn lock(folder: &Path) -> Result<File> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder).map_err(failed(folder))?;
    let lock = File::create(folder.join("lock")).map_err(failed(folder))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::Error(error)) => Err(failed(folder)(error)),
        Err(TryLockError::WouldBlock) => Err(Error::Refused(format!(
            "another server is using {}; stop it, or choose another folder",
            folder.display()
        ))),
    }
}

impl Store {
    /// Opens or creates a data folder, and brings it up to the present format.
    pub fn open(folder: &Path) -> Result<Store> {
        let (lock, path) = (lock(folder)?, folder.join(DATABASE));
        let db = Db::open(&path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?;
        let format = db.format(&path)?;
        // SQLite fills a last page that is cut short with zeros. After a crash, the WAL may still have that page.
        let size = |path: &Path| fs::metadata(path).map_or(0, |file| file.len());
        let page_bytes = db.number("pragma page_size", [])? as u64;
        if !size(&path).is_multiple_of(page_bytes) && size(&folder.join(format!("{DATABASE}-wal"))) == 0 {
            return Err(Error::Damaged(format!("{} is cut short", path.display())));
        }
        let left_over = fs::read_dir(folder).map_err(failed(folder))?.flatten();
        let left_over = left_over.filter(|entry| entry.file_name().to_string_lossy().starts_with(COPY));
        left_over.for_each(|entry| _ = fs::remove_file(entry.path()));
        // `normal` syncs only around checkpoints, and leaves the commits to [`Disk`]. Large pages halve the system calls for a batch of events.
        db.0.execute_batch(
            "pragma page_size = 8192; pragma journal_mode = wal; pragma synchronous = normal; pragma fullfsync = on;
             pragma wal_autocheckpoint = 4000; pragma journal_size_limit = 50331648; pragma cache_size = -4096;",
        )?;
        for (migration, format) in MIGRATIONS.iter().zip(1..).skip(format) {
            db.0.execute_batch(&format!(
                "begin; {migration} pragma application_id = {APPLICATION_ID}; pragma user_version = {format}; commit;"
            ))?;
        }
        Ok(Store { db, checkpointer: Checkpointer::start(&path)?, folder: folder.into(), _lock: lock })
    }

    /// Whether a folder holds data.
    pub fn exists(folder: &Path) -> bool {
        folder.join(DATABASE).exists()
    }

    /// A file in the folder for a [copy](Db::copy) that is on its way. It goes when it is dropped.
    pub fn incoming(folder: &Path) -> Result<impl io::Write + AsRef<Path> + use<>> {
        lock(folder)?;
        tempfile::Builder::new().prefix(COPY).tempfile_in(folder).map_err(failed(folder))
    }

    /// Checks a [copy](Db::copy), and makes it the data of a folder that has none.
    pub fn restore(backup: &Path, folder: &Path) -> Result<()> {
        let (_lock, path, part) = (lock(folder)?, folder.join(DATABASE), folder.join("restoring.db"));
        if path.exists() {
            return Err(Error::Refused(format!(
                "{} holds data already; move it away, or restore into a new folder",
                folder.display()
            )));
        }
        fs::copy(backup, &part).map_err(failed(backup))?;
        let check = || {
            let db = Db::open(&part, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            match (db.format(backup)?, db.first("pragma quick_check(1)", [], |row| row.get::<_, String>(0))?) {
                (0, _) => Err(Error::Damaged("it is empty".into())),
                (_, Some(fault)) if fault != "ok" => Err(Error::Damaged(fault)),
                _ => Ok(()),
            }
        };
        let checked = check().map_err(|error| match error {
            Error::Damaged(cause) => Error::Refused(format!("{} is not a whole backup ({cause})", backup.display())),
            other => other,
        });
        if checked.is_err() {
            let _ = fs::remove_file(&part);
            return checked;
        }
        File::open(&part)
            .and_then(|file| file.sync_all())
            .and_then(|()| fs::rename(&part, &path))
            .map_err(failed(&path))
    }

    /// Connections for other threads.
    pub fn readers(&self) -> Readers {
        Readers { path: self.folder.join(DATABASE), idle: Mutex::default() }
    }

    /// Lets another thread wait for the disk.
    pub fn disk(&self) -> Result<Disk> {
        let path = self.folder.join(format!("{DATABASE}-wal"));
        // The WAL is made by the first read, and stays while this connection is open.
        self.number("pragma user_version", [])?;
        #[cfg(unix)]
        File::open(&self.folder).and_then(|folder| folder.sync_all()).map_err(failed(&self.folder))?;
        File::options().write(true).open(&path).map(Disk).map_err(failed(&path))
    }

    /// Starts a transaction. One that writes nothing costs no disk access.
    pub fn begin(&self) -> Result<()> {
        self.run("begin", []).map(drop)
    }

    /// The transaction then outlives the process, and after a [sync](Disk::sync) also the machine.
    pub fn commit(&self) -> Result<()> {
        self.run("commit", []).map(|_| self.checkpointer.wake())
    }

    /// Undoes the transaction, unless a failure has done so already.
    pub fn roll_back(&self) {
        if !self.db.0.is_autocommit() {
            let _ = self.run("rollback", []);
        }
    }

    /// Makes the transaction write a few pages, and leaves nothing in them.
    pub fn probe(&self) -> Result<()> {
        self.run("insert into documents values ('probe', '', hex(zeroblob(131072)))", [])?;
        self.remove("probe", "")
    }

    /// The free bytes on the disk, and those in the file that retention has freed.
    pub fn room(&self) -> Result<(u64, u64)> {
        let freed = self.number("pragma freelist_count", [])? * self.number("pragma page_size", [])?;
        Ok((fs4::available_space(&self.folder).map_err(failed(&self.folder))?, freed as u64))
    }
}

impl Deref for Store {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.db
    }
}

/// Read-only connections, opened as they are needed.
pub struct Readers {
    path: PathBuf,
    idle: Mutex<Vec<Db>>,
}

impl Readers {
    const KEPT: usize = 12;

    /// Each commit empties a reader's cache, so a large one would be of no use.
    fn open(&self) -> Result<Db> {
        let db = Db::open(&self.path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        db.0.execute_batch("pragma cache_size = -256")?;
        Ok(db)
    }

    /// Lends a connection.
    pub fn with<T, E: From<Error>>(
        &self,
        read: impl FnOnce(&Db) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = idle().pop();
        let db = kept.map_or_else(|| self.open(), Ok)?;
        let result = read(&db);
        let mut idle = idle();
        if idle.len() < Self::KEPT {
            idle.push(db);
        }
        result
    }
}
