//! A small process that holds the capture library, in memory, for as long as anything may try to load it.
//!
//! The library's path is `/proc/HOLDER/fd/N`, so it needs no writable or executable folder and leaves nothing behind.
//! `rcap` cannot hold it itself: the program's children may outlive it, and would find `LD_PRELOAD` naming nothing, or
//! some other process's file.
//!
//! The holder also tells how a signal was sent. It is in our process group, so a signal that it gets too was sent to the whole group,
//! and must not be passed on to the program a second time.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::fs::{MemfdFlags, SealFlags};
use rustix::process::Resource;

use crate::signals;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/librcap_capture.so"));

const CANNOT_UNPACK: &str = "cannot unpack the capture library";

/// Schedulers signal a job's processes one by one, so the holder may get the signal a little after us.
const SIGNAL_DELAY: Duration = Duration::from_millis(20);

pub struct LibraryHolder {
    /// Whether the limit on the size of files leaves room for the library.
    fits: bool,
    /// The holder's descriptor of the library.
    descriptor: RawFd,
    state: State,
    socket: UnixStream,
}

enum State {
    /// The holder is started by this child of ours.
    Starting(libc::pid_t),
    /// It unpacks the library while we plan, get ready to record and make the program's process.
    Unpacking {
        pid: u32,
    },
    Ready {
        pid: u32,
    },
}

fn anonymous_file(name: &str) -> std::io::Result<File> {
    Ok(rustix::fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?.into())
}

fn fill_and_seal(mut file: &File, contents: &[u8]) -> std::io::Result<()> {
    file.write_all(contents)?;
    Ok(rustix::fs::fcntl_add_seals(file, SealFlags::WRITE | SealFlags::SHRINK | SealFlags::GROW)?)
}

/// An anonymous file with these contents, which can no longer be changed.
pub fn sealed_file(name: &str, contents: &[u8]) -> std::io::Result<File> {
    let file = anonymous_file(name)?;
    fill_and_seal(&file, contents)?;
    Ok(file)
}

impl LibraryHolder {
    /// Call this before any thread is started.
    pub fn start() -> Result<Self> {
        let fits =
            rustix::process::getrlimit(Resource::Fsize).current.is_none_or(|limit| limit >= LIBRARY.len() as u64);
        let library = anonymous_file("librcap_capture.so").context(CANNOT_UNPACK)?;
        let (socket, holders_end) = UnixStream::pair()?;
        // SAFETY: we have one thread, so the children may do anything. They never return from here.
        let child = unsafe {
            match libc::fork() {
                -1 => bail!("cannot start a process: {}", std::io::Error::last_os_error()),
                // Twice, so that the program is our only child.
                0 if libc::fork() == 0 => hold(&library, if fits { LIBRARY } else { &[] }, holders_end),
                0 => libc::_exit(0),
                child => child,
            }
        };
        move_to_other_cores(child);
        Ok(Self { fits, descriptor: library.as_raw_fd(), state: State::Starting(child), socket })
    }

    /// Where the library will be. There is no path if there is an [`obstacle`](Self::obstacle).
    pub fn library_path(&mut self) -> Result<Option<String>> {
        let pid = match self.state {
            State::Starting(child) => self.await_holder(child)?,
            State::Unpacking { pid } | State::Ready { pid } => pid,
        };
        Ok(self.fits.then(|| path_of(pid, &self.descriptor)))
    }

    fn await_holder(&mut self, child: libc::pid_t) -> Result<u32> {
        // SAFETY: it is our child, and no status is asked for.
        unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
        let pid = self.answer()?;
        File::open(path_of(pid, &self.descriptor)).context("the capture library cannot be reached through /proc")?;
        self.state = State::Unpacking { pid };
        Ok(pid)
    }

    fn answer(&mut self) -> Result<u32> {
        let mut answer = [0; 4];
        self.socket.read_exact(&mut answer).context("cannot start a process to hold the capture library")?;
        Ok(u32::from_ne_bytes(answer))
    }

    /// Gives what the program's process must do between fork and exec: wait until the library can be loaded. It is
    /// async-signal-safe, and [`confirm`](Self::confirm) must follow.
    pub fn wait_in_child(&self) -> impl Fn() -> std::io::Result<()> + use<> {
        let (socket, is_unpacking) = (self.socket.as_raw_fd(), matches!(self.state, State::Unpacking { .. }));
        move || {
            let mut error = u32::from(is_unpacking);
            if is_unpacking {
                // SAFETY: the descriptor is open until exec, and there is room for the answer, which is left for us too.
                unsafe { libc::recv(socket, (&raw mut error).cast(), size_of::<u32>(), libc::MSG_PEEK) };
            }
            if error == 0 { Ok(()) } else { Err(std::io::Error::from_raw_os_error(libc::EIO)) }
        }
    }

    /// Fails if the library could not be unpacked.
    pub fn confirm(&mut self) -> Result<()> {
        let State::Unpacking { pid } = self.state else { return Ok(()) };
        match self.answer()? {
            0 => self.state = State::Ready { pid },
            error => return Err(std::io::Error::from_raw_os_error(error as i32)).context(CANNOT_UNPACK),
        }
        Ok(self.socket.set_read_timeout(Some(Duration::from_secs(1)))?)
    }

    /// Why there is no library, if there is none.
    pub fn obstacle(&self) -> Option<String> {
        let kilobytes = LIBRARY.len().div_ceil(1024);
        let cause = format!("rcap's library takes {kilobytes} KB, which is over the limit on the size of files");
        (!self.fits).then(|| cause + "; raise `ulimit -f`")
    }

    /// Whether the holder has had this signal too.
    pub fn also_got(&mut self, signal: i32) -> bool {
        std::thread::sleep(SIGNAL_DELAY);
        let mut answer = [0];
        self.socket.write_all(&[signal as u8]).and_then(|()| self.socket.read_exact(&mut answer)).is_ok()
            && answer == [1]
    }
}

/// In a virtual machine, Linux often leaves a new child waiting for its parent's core, though others are idle. If we
/// may use no other, this does nothing.
fn move_to_other_cores(child: libc::pid_t) {
    // SAFETY: the set is plain data, the core's number lies within it, and only our own child is changed.
    unsafe {
        let (mut cores, own) = (std::mem::zeroed(), libc::sched_getcpu());
        if (0..libc::CPU_SETSIZE).contains(&own) && libc::sched_getaffinity(0, size_of_val(&cores), &mut cores) == 0 {
            libc::CPU_CLR(own as usize, &mut cores);
            libc::sched_setaffinity(child, size_of_val(&cores), &cores);
        }
    }
}

pub fn path_of(pid: u32, file: &impl AsRawFd) -> String {
    format!("/proc/{pid}/fd/{}", file.as_raw_fd())
}

/// It first answers with its process id, and then with 0 or the number of an error.
fn hold(library: &File, content: &[u8], mut socket: UnixStream) -> ! {
    signals::block();
    signals::block_also(libc::SIGTSTP);
    // SAFETY: the name is a C string. `pkill rcap` is meant for the recorder, and must not look like a group's signal.
    unsafe { libc::prctl(libc::PR_SET_NAME, c"library-keeper".as_ptr()) };

    let _ = socket.write_all(&std::process::id().to_ne_bytes());
    let error = fill_and_seal(library, content).map_or_else(|error| error.raw_os_error().unwrap_or(libc::EIO), |()| 0);
    let _ = socket.write_all(&error.to_ne_bytes());

    let open: Vec<i32> = (std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten())
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    // Whoever reads the program's output must not be kept waiting for the end of it by us.
    for descriptor in open.into_iter().filter(|&other| other != library.as_raw_fd() && other != socket.as_raw_fd()) {
        // SAFETY: this process uses no other descriptor again, and never runs their owners' destructors.
        unsafe { libc::close(descriptor) };
    }
    let _ = std::env::set_current_dir("/");
    let mut question = [0];
    while socket.read_exact(&mut question).is_ok() {
        let _ = socket.write_all(&[signals::take(&[question[0].into()], Duration::ZERO).is_some().into()]);
    }
    signals::unblock_all();
    let path = path_of(std::process::id(), library);
    // A process shows no environment for an instant during exec, so one empty search proves nothing.
    let mut empty_searches = 0;
    while empty_searches < 2 {
        empty_searches = if is_in_some_environment(&path) { 0 } else { empty_searches + 1 };
        std::thread::sleep(Duration::from_millis(if empty_searches == 0 { 2000 } else { 10 }));
    }
    // SAFETY: this ends the process without running the parent's exit handlers.
    unsafe { libc::_exit(0) }
}

fn is_in_some_environment(text: &str) -> bool {
    let mentions = |environment: Vec<u8>| String::from_utf8_lossy(&environment).contains(text);
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    processes.filter_map(|process| std::fs::read(process.path().join("environ")).ok()).any(mentions)
}
