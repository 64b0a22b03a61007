//! The messages between a worker and one of its supervisors, and the socket that carries them.

use std::ffi::{CString, OsString};
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::readable::Grant;
use crate::{End, Limits, Network};

/// The first message to a supervisor: what holds for all its commands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Setup {
    /// None runs commands unconfined.
    pub landlock_abi: Option<u32>,
    pub grants: Vec<Grant>,
    pub own_proc: bool,
    pub limits: Limits,
    pub area: OsString,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    /// Comes with the command's stdin, stdout and stderr, and is answered by a [`Report`].
    Run(Box<Job>),
    /// Ends the running command, if there still is one.
    Stop,
    /// Ends any running command, and then the supervisor.
    Quit,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    /// The paths at which to try the program, in order.
    pub candidates: Vec<CString>,
    pub argv: Vec<CString>,
    pub env: Vec<CString>,
    pub cwd: CString,
    pub read: Vec<OsString>,
    pub write: [OsString; 3],
    pub network: Network,
    pub timeout: Duration,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Report {
    Ended { end: End, wall: Duration, refused_hosts: Vec<String> },
    NotExecuted { errno: i32 },
    Failed(String),
}

/// Each message is its length, with any descriptors, and then its bytes.
#[derive(Debug)]
pub(crate) struct Channel(pub UnixStream);

const DESCRIPTOR_SPACE: usize = rustix::cmsg_space!(ScmRights(3));

impl Channel {
    pub fn send(&self, message: &impl Serialize, descriptors: &[BorrowedFd]) -> io::Result<()> {
        let mut frame =
            postcard::to_extend(message, vec![0; size_of::<usize>()]).map_err(io::Error::other)?;
        let (header, body) = frame.split_at_mut(size_of::<usize>());
        header.copy_from_slice(&body.len().to_ne_bytes());
        let mut space = [MaybeUninit::uninit(); DESCRIPTOR_SPACE];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(descriptors));
        let sent = rustix::io::retry_on_intr(|| {
            sendmsg(self, &[IoSlice::new(&frame)], &mut control, SendFlags::NOSIGNAL)
        })?;
        (&self.0).write_all(&frame[sent..])
    }

    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let mut header = [0; size_of::<usize>()];
        let mut space = [MaybeUninit::uninit(); DESCRIPTOR_SPACE];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let receive = || {
            recvmsg(
                self,
                &mut [IoSliceMut::new(&mut header)],
                &mut control,
                RecvFlags::CMSG_CLOEXEC,
            )
        };
        let received = rustix::io::retry_on_intr(receive)?.bytes;
        let mut descriptors = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(rights) = message {
                descriptors.extend(rights);
            }
        }
        (&self.0).read_exact(&mut header[received..])?;
        let mut body = vec![0; usize::from_ne_bytes(header)];
        (&self.0).read_exact(&mut body)?;
        Ok((postcard::from_bytes(&body).map_err(io::Error::other)?, descriptors))
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
