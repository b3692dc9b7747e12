//! Has the capture written through to the disk every second, so that it outlives a crash of the host.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

const PERIOD: Duration = Duration::from_secs(1);

/// A thread of its own, since a sync can take far longer than the rings take to fill.
pub struct Syncer {
    /// The thread ends when this is dropped.
    running: Sender<()>,
    thread: JoinHandle<io::Result<()>>,
}

/// Writes a file through to the disk. Pipes, devices and some file systems have nothing to do.
pub fn sync(file: &File) -> io::Result<()> {
    match file.sync_all() {
        Err(error) if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => Ok(()),
        other => other,
    }
}

impl Syncer {
    pub fn start(file: Arc<File>) -> io::Result<Self> {
        let (running, stop) = mpsc::channel();
        let work = move || {
            while stop.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                sync(&file)?;
            }
            Ok(())
        };
        let thread = std::thread::Builder::new().name("rcap-sync".into()).stack_size(128 << 10).spawn(work)?;
        Ok(Self { running, thread })
    }

    /// Network file systems report a full disk only to whoever syncs.
    pub fn has_failed(&self) -> bool {
        self.thread.is_finished()
    }

    /// Ends the thread, and returns the error that it met, if any.
    pub fn stop(self) -> io::Result<()> {
        drop(self.running);
        self.thread.join().unwrap_or(Ok(()))
    }

    /// The same, with one last sync while the thread ends.
    pub fn finish(self, file: &File) -> io::Result<()> {
        drop(self.running);
        let synced = sync(file);
        self.thread.join().unwrap_or(Ok(())).and(synced)
    }
}
