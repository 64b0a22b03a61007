//! Starts confined processes from a thread that already bears the seccomp filter.
//!
//! Compiling a filter costs a good part of a short lane, so all of a supervisor's lanes inherit one.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;
use std::{io, thread};

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::process::Pid;
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::filter;
use crate::broker::{self, Lane};
use crate::sys::{self, Failure, Launch, Listener};

pub(super) struct Launcher {
    requests: Sender<Arc<Launch>>,
    results: Receiver<Result<Pid, Failure>>,
    lane: Arc<Mutex<Option<Lane>>>,
}

impl Launcher {
    /// Drops all capabilities, and starts the launching thread and the broker's.
    pub fn start(landlock_abi: u32, own_proc: bool) -> io::Result<Self> {
        // With `no_new_privs`, even root doesn't get them back by executing a program.
        let none = CapabilitySet::empty();
        rustix::thread::set_capabilities(
            None,
            CapabilitySets { effective: none, permitted: none, inheritable: none },
        )?;
        let (requests, launches) = channel::<Arc<Launch>>();
        let (outcomes, results) = channel();
        let (installed, listener) = channel();
        let program = filter::program(landlock_abi, own_proc);
        thread::Builder::new().spawn(move || {
            let _ = installed.send(Listener::install(&program));
            for launch in launches {
                let outcome = spawn(&launch);
                drop(launch);
                let _ = outcomes.send(outcome);
            }
        })?;
        let listener = Arc::new(listener.recv().map_err(io::Error::other)??);
        let lane = Arc::default();
        let served = Arc::clone(&lane);
        thread::Builder::new().spawn(move || broker::serve(&listener, &served, own_proc))?;
        Ok(Self { requests, results, lane })
    }

    pub fn launch(&self, launch: &Arc<Launch>, lane: Lane) -> Result<Pid, Failure> {
        *self.lane.lock() = Some(lane);
        let result =
            self.requests.send(Arc::clone(launch)).ok().and_then(|()| self.results.recv().ok());
        result.unwrap_or(Err(Failure::Prepare(Errno::PIPE)))
    }

    /// Frees what the broker kept for the lane.
    pub fn finish(&self) {
        *self.lane.lock() = None;
    }
}

/// Starts a process from the calling thread.
pub(super) fn spawn(launch: &Launch) -> Result<Pid, Failure> {
    // A script that the worker has just written is open in any child that it is starting meanwhile.
    for _ in 0..100 {
        match sys::spawn(launch) {
            Err(Failure::Execute(Errno::TXTBSY)) => thread::sleep(Duration::from_millis(10)),
            outcome => return outcome,
        }
    }
    Err(Failure::Prepare(Errno::TXTBSY))
}
