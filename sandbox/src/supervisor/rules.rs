//! The Landlock ruleset of a lane: what it reads and writes, and whom it may signal.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope, make_bitflags,
};
use rustix::fs::{Mode, OFlags};

use crate::command::failed_to;
use crate::readable::Grant;

const READ: BitFlags<AccessFs> = make_bitflags!(AccessFs::{Execute | ReadFile | ReadDir});
const DEVICE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | WriteFile | IoctlDev});

/// A lane leads a session with no terminal, so `/dev/tty` can only be one that it made itself.
const DEVICES: [&str; 5] = ["/dev/full", "/dev/null", "/dev/ptmx", "/dev/tty", "/dev/zero"];

/// The rules that all lanes share, with their paths opened once.
pub(super) struct Rules {
    abi: ABI,
    shared: Vec<(OwnedFd, BitFlags<AccessFs>)>,
}

impl Rules {
    pub fn new(abi: u32, grants: &[Grant]) -> Self {
        let granted = grants.iter().map(|grant| match grant {
            Grant::Read(path) => (path.as_os_str(), READ),
            Grant::List(path) => (path.as_os_str(), AccessFs::ReadDir.into()),
        });
        let paths = granted.chain(DEVICES.map(|device| (OsStr::new(device), DEVICE)));
        // What has gone since the worker looked, or is closed to this user, needs no rule.
        let shared =
            paths.filter_map(|(path, access)| Some((open(path.as_ref()).ok()?, access))).collect();
        // Later versions add only what the filter and the broker see to on every kernel.
        Self { abi: ABI::from(abi.min(6).cast_signed()), shared }
    }

    pub fn for_lane(&self, read: &[OsString], write: &[PathBuf]) -> io::Result<OwnedFd> {
        let all = AccessFs::from_all(self.abi) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
        let paths = read
            .iter()
            .map(|path| (Path::new(path), READ))
            .chain(write.iter().map(|path| (&**path, all)));
        let own = paths
            .map(|(path, access)| Ok((open(path)?, access)))
            .collect::<io::Result<Vec<_>>>()?;
        self.build(&own)
            .map_err(io::Error::other)?
            .ok_or_else(|| io::Error::other("Landlock is not available"))
    }

    fn build(
        &self,
        own: &[(OwnedFd, BitFlags<AccessFs>)],
    ) -> Result<Option<OwnedFd>, RulesetError> {
        let handled = AccessFs::from_all(self.abi);
        let mut ruleset = Ruleset::default().handle_access(handled)?;
        if self.abi >= ABI::V4 {
            // A second lock: the broker makes every connection, so the lane itself needs no port.
            ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
        }
        if self.abi >= ABI::V6 {
            ruleset = ruleset.scope(Scope::from_all(self.abi))?;
        }
        let rules = self
            .shared
            .iter()
            .chain(own)
            .map(|(path, access)| PathBeneath::new(path, *access & handled));
        Ok(ruleset.create()?.add_rules(rules.map(Ok::<_, RulesetError>))?.into())
    }
}

fn open(path: &Path) -> io::Result<OwnedFd> {
    rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
        .map_err(failed_to("open", path))
}
