//! The worker's side: hands each command to an idle supervisor, and starts one if there is none.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{env, iter};

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit, setrlimit};

use crate::furnishings::{Furnishings, make_links};
use crate::handle::Supervisor;
use crate::readable::Grant;
use crate::scratch::Area;
use crate::streams::Streams;
use crate::wire::{DEFAULT_PATH, Job, Order, Report, Setup};
use crate::{Cancel, Command, Config, End, Exit, Limit, Refusal, Scratch, StartError};
use crate::{installed, probe, readable};

/// Each busy slot takes five descriptors, so the usual 1,024 would not serve hundreds.
const OPEN_FILES: u64 = 65_536;

/// Runs commands confined, from any number of threads at once.
#[derive(Debug)]
pub struct Sandbox {
    /// Without and with `own_proc`, which a supervisor's filter fixes for good.
    idle: [Mutex<Vec<Supervisor>>; 2],
    setup: Setup,
    hidden: Vec<PathBuf>,
    area: Arc<Area>,
    furnishings: Furnishings,
    search_path: OnceLock<OsString>,
}

impl Sandbox {
    /// Checks `config`, removes what killed workers left, and raises the soft limit on open files.
    pub fn new(config: Config) -> Result<Self, Refusal> {
        let landlock_abi = config.checked()?;
        let (mut hidden, mut grants) = Default::default();
        if config.confined {
            let (system, allowed) = (readable::system(), config.real_allow_read()?);
            hidden = installed::copies(&config.project_names, &system, &allowed);
            grants = readable::grants(&[system, allowed].concat(), &hidden);
        }
        let area = Area::new(&config.scratch_root)
            .map_err(|source| Refusal::Scratch { path: config.scratch_root, source })?;
        allow_more_open_files();
        let setup = Setup {
            landlock_abi,
            grants,
            own_proc: false,
            limits: config.limits,
            area: area.path.clone().into(),
        };
        let furnishings = Furnishings::default();
        Ok(Self {
            idle: Default::default(),
            setup,
            hidden,
            area: Arc::new(area),
            furnishings,
            search_path: OnceLock::new(),
        })
    }

    /// Gives every lane these.
    pub fn furnished(self, furnishings: Furnishings) -> Result<Self, Refusal> {
        make_links(&self.area.path, &furnishings.links_above)
            .map_err(|source| Refusal::Scratch { path: self.area.path.clone(), source })?;
        Ok(Self { furnishings, search_path: OnceLock::new(), ..self })
    }

    /// A lane's `PATH`: the furnished programs, and then the folders of this process's that lanes
    /// may read. A shell stops at the first program of a name, even one that it may not run.
    pub fn search_path(&self) -> &OsStr {
        self.search_path.get_or_init(|| {
            let own = env::var_os("PATH").unwrap_or_default();
            let first = self.furnishings.programs.iter().cloned();
            let mut folders = Vec::new();
            for folder in first.chain(env::split_paths(&own)).chain(env::split_paths(DEFAULT_PATH))
            {
                if folder.is_absolute() && !folders.contains(&folder) && self.can_read(&folder) {
                    folders.push(folder);
                }
            }
            env::join_paths(folders).unwrap_or_default()
        })
    }

    /// Confines as on the oldest supported kernel, so that tests can cover that way too.
    #[doc(hidden)]
    #[must_use]
    pub fn as_on_oldest_kernel(mut self) -> Self {
        self.setup.landlock_abi = self.setup.landlock_abi.and(Some(probe::LEAST_ABI));
        self
    }

    /// The installed copies of the project that lanes can't read.
    pub fn hidden(&self) -> &[PathBuf] {
        &self.hidden
    }

    /// Whether `path` leads to something that every lane may read.
    pub fn can_read(&self, path: &Path) -> bool {
        let granted = |real: PathBuf| {
            self.setup
                .grants
                .iter()
                .any(|grant| matches!(grant, Grant::Read(root) if real.starts_with(root)))
        };
        self.setup.landlock_abi.is_none() || path.canonicalize().is_ok_and(granted)
    }

    /// Makes fresh folders for one lane.
    pub fn scratch(&self) -> io::Result<Scratch> {
        let scratch = Scratch::new(&self.area)?;
        make_links(scratch.home(), &self.furnishings.links_in_home)?;
        Ok(scratch)
    }

    /// Runs `command`, copying its output to `stdout`, until the last of its processes is gone.
    pub fn run(
        &self,
        command: &Command,
        stdout: &mut dyn Write,
        cancel: &Cancel,
    ) -> Result<Exit, StartError> {
        if cancel.is_cancelled() {
            return Ok(Exit {
                end: End::Cancelled,
                stderr_tail: vec![],
                wall: Duration::ZERO,
                refused_hosts: vec![],
            });
        }
        let not_executed =
            |source| StartError::Program { program: command.program.clone(), source };
        let order = Order::Run(Box::new(Job::of(command).map_err(not_executed)?));
        let bell = cancel.bell()?;
        let idle = &self.idle[usize::from(command.own_proc)];
        let waiting = iter::from_fn(|| idle.lock().pop()).find_map(Supervisor::if_alive);
        let mut supervisor = match waiting {
            Some(supervisor) => supervisor,
            None => Supervisor::start(&Setup { own_proc: command.own_proc, ..self.setup.clone() })?,
        };
        let mut streams =
            Streams::open(command, stdout, |ends| supervisor.channel.send(&order, ends))?;
        let pumped = streams.pump(&supervisor.channel, &bell);
        if pumped.is_err() {
            supervisor.channel.send(&Order::Stop, &[])?;
        }
        let (report, _) = supervisor.channel.receive().map_err(|error| supervisor.lost(&error))?;
        if !matches!(report, Report::Failed(_)) {
            idle.lock().push(supervisor);
        }
        pumped?;
        match report {
            Report::Ended { end, wall, refused_hosts } => {
                let end = if streams.overflowed() { End::Limit(Limit::Output) } else { end };
                Ok(Exit { end, stderr_tail: streams.into_stderr_tail(), wall, refused_hosts })
            }
            Report::NotExecuted { errno } => Err(not_executed(io::Error::from_raw_os_error(errno))),
            Report::Failed(why) => Err(io::Error::other(why).into()),
        }
    }
}

/// Raises this process's soft limit on open files.
pub fn allow_more_open_files() {
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(OPEN_FILES).min(OPEN_FILES);
    limit.current = limit.current.map(|current| current.max(wanted));
    if let Err(error) = setrlimit(Resource::Nofile, limit) {
        tracing::warn!(%error, "can't raise the limit on open files");
    }
}
