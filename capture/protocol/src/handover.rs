//! How a process gives its ring to the recorder: one message on an abstract socket, with no reply to wait for.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use rustix::process::Pid;

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

fn socket() -> io::Result<OwnedFd> {
    Ok(rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, FLAGS, None)?)
}

/// The process at the other end, if it is the same user's. Anyone can reach an abstract socket, or take its name.
fn peer(connection: impl AsFd) -> Option<Pid> {
    let peer = rustix::net::sockopt::socket_peercred(connection).ok()?;
    (peer.uid == rustix::process::geteuid()).then_some(peer.pid)
}

/// Sends a ring to the recorder that listens on `name`.
pub fn send(name: &str, ring: BorrowedFd) -> io::Result<()> {
    let connection = socket()?;
    rustix::net::connect(&connection, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    peer(&connection).ok_or(io::ErrorKind::PermissionDenied)?;
    let (files, mut space) = ([ring], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&files));
    rustix::net::sendmsg(&connection, &[IoSlice::new(b"r")], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// The recorder's end.
pub struct Listener {
    socket: OwnedFd,
    /// Connections whose message has not come yet.
    waiting: Vec<(Pid, OwnedFd)>,
}

impl Listener {
    pub fn bind(name: &str) -> io::Result<Self> {
        let socket = socket()?;
        rustix::net::bind(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
        rustix::net::listen(&socket, 4096)?;
        Ok(Self { socket, waiting: Vec::new() })
    }

    /// The rings that have arrived, each with its process. Does not wait.
    pub fn receive(&mut self) -> Vec<(Pid, OwnedFd)> {
        while let Ok(connection) = rustix::net::accept_with(&self.socket, FLAGS) {
            self.waiting.extend(peer(&connection).map(|pid| (pid, connection)));
        }
        let mut rings = Vec::new();
        self.waiting.retain(|(pid, connection)| {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let result = rustix::net::recvmsg(
                connection,
                &mut [IoSliceMut::new(&mut [0])],
                &mut control,
                RecvFlags::CMSG_CLOEXEC,
            );
            for message in control.drain() {
                if let RecvAncillaryMessage::ScmRights(files) = message {
                    rings.extend(files.map(|file| (*pid, file)));
                }
            }
            matches!(result, Err(Errno::AGAIN | Errno::INTR))
        });
        rings
    }
}
