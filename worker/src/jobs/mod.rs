//! Running one job of any kind. Everything here blocks its thread.

mod checks;
mod context;
mod lane;
mod replay;
mod tool;

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use agent::{Agent, Kind};
use clones::{Boundary, Checkout};
use parking_lot::Mutex;
use proto::{Client, Outcome, task::Kind as TaskKind};
use sandbox::{Cancel, HostRule, Sandbox, Scratch};
use trial::{CommitId, FailureKind};

use crate::{
    Cache, Error,
    fitness::{self, Clis, Secrets},
    link::Link,
    spool::Spool,
    toolchains,
};

/// All that a worker holds for one run.
pub(crate) struct Runner {
    pub run: String,
    pub link: Link,
    pub spool: Spool,
    pub agents: Agents,
    setup: proto::Setup,
    cache: Arc<Cache>,
    sandbox: Sandbox,
    allow_hosts: Vec<HostRule>,
    engine: cem::Engine,
    /// By base and patch.
    maps: Mutex<HashMap<(CommitId, String), Arc<cem::Prepared>>>,
    controls: checks::Controls,
    /// What lanes left untouched. Making folders is a tenth of a quick lane's cost.
    spare_scratch: Mutex<Vec<Scratch>>,
}

pub(crate) struct Agents {
    /// Each arm's agent, and the files that it lays over the clone.
    by_arm: Vec<(Agent, Vec<clones::File>)>,
    pub versions: BTreeMap<u32, String>,
}

/// Why a worker has no runner for a run.
pub(crate) enum Unready {
    Unfit(Error),
    Disconnected,
}

/// Why a job made nothing.
#[derive(Debug)]
pub(crate) enum Fault {
    /// It is given back before it began.
    Returned,
    Failed(FailureKind, String),
}

/// One attempt at a job.
struct Job<'a> {
    runner: &'a Runner,
    base: CommitId,
    withheld: CommitId,
    cancel: &'a Cancel,
}

impl Runner {
    pub fn new(
        run: proto::Run,
        client: Client,
        cache: Arc<Cache>,
        secrets: Secrets,
    ) -> Result<Self, Unready> {
        let unreadable = |error: &dyn fmt::Display| Error::Setup(error.to_string());
        let setup = run.setup.unwrap_or_default();
        if !setup.confined {
            tracing::warn!("the run has --no-sandbox: its jobs are not confined");
        }
        fitness::check_variables(&setup)?;
        let sandbox =
            toolchains::sandbox(fitness::sandbox_config(&setup, secrets), &setup.extensions)?;
        for copy in sandbox.hidden() {
            tracing::info!(path = %copy.display(), "hiding an installed copy of the project");
        }
        let Clis { by_arm: clis, versions } = Clis::find(&setup, &sandbox)?;

        let (link, never) = (Link::new(client), Cancel::new());
        let program = |digest: &str| -> Result<_, Unready> {
            let written = cache.program(&link.blob(digest, &never)?);
            Ok(written.map_err(|cause| Error::Cache { path: cache.path().to_owned(), cause })?)
        };
        let mut by_arm = Vec::new();
        for (arm, cli) in setup.arms.iter().zip(clis) {
            let agent = match cli {
                Some(cli) => cli,
                None => Agent::locate(Kind::Script, Some(&program(arm.script())?))?,
            };
            by_arm.push((agent, files(&link, &arm.files, &never)?));
        }
        let engine = match &setup.corvint {
            Some(digest) => cem::Engine::corvint(&program(digest)?, &cache.programs())?,
            None => cem::Engine::built_in(),
        };
        let allow_hosts =
            setup.allow_host.iter().map(|host| host.parse().map_err(|e| unreadable(&e)));
        cache.store.begin_run(Boundary(run.boundary.parse().map_err(|e| unreadable(&e))?));
        Ok(Self {
            spool: Spool::new(cache.outcomes(), &run.id),
            run: run.id,
            link,
            agents: Agents { by_arm, versions },
            allow_hosts: allow_hosts.collect::<Result<_, _>>()?,
            setup,
            cache,
            sandbox,
            engine,
            maps: Mutex::default(),
            controls: Mutex::default(),
            spare_scratch: Mutex::default(),
        })
    }

    pub fn run(&self, grant: proto::Grant, task: &proto::Task, cancel: &Cancel) -> Outcome {
        let _span = tracing::info_span!("job", job = task.label, attempt = grant.attempt).entered();
        let started = Instant::now();
        let outcome = self.try_run(task, cancel).unwrap_or_else(Outcome::from);
        let elapsed_ms = milliseconds(started.elapsed());
        match (&outcome.returned, &outcome.failure) {
            (Some(_), _) => tracing::info!(elapsed_ms, "given back"),
            (None, Some(failure)) => {
                tracing::info!(elapsed_ms, failure.kind, failure.message, "failed");
            }
            (None, None) => tracing::info!(elapsed_ms, "done"),
        }
        outcome
    }

    fn try_run(&self, task: &proto::Task, cancel: &Cancel) -> Result<Outcome, Fault> {
        if cancel.is_cancelled() {
            return Err(Fault::Returned);
        }
        let job = Job {
            runner: self,
            base: task.base.parse().map_err(Fault::setup)?,
            withheld: task.withheld.parse().map_err(Fault::setup)?,
            cancel,
        };
        match &task.kind {
            Some(TaskKind::Lane(lane)) => job.lane(lane),
            Some(TaskKind::Context(context)) => job.context(context),
            Some(TaskKind::Checks(checks)) => job.checks(checks),
            None => Err(Fault::setup("the job is of an unknown kind")),
        }
    }

    fn timeout(&self) -> Duration {
        Duration::from_millis(self.setup.timeout_ms)
    }
}

impl Job<'_> {
    fn blob(&self, digest: &str) -> Result<bytes::Bytes, Fault> {
        self.runner.link.blob(digest, self.cancel)
    }

    /// The base's shared clone. The inner error is the cache's or the tree's, not the link's.
    fn checkout(&self, overlay: &[clones::File]) -> Result<Result<Checkout, clones::Error>, Fault> {
        let Runner { link, cache, .. } = self.runner;
        link.until_fetched(self.cancel, || {
            match cache
                .store
                .checkout(self.base, self.withheld, overlay, &|base, held| link.pack(base, held))
            {
                Err(clones::Error::Fetch(error)) => Err(error),
                checkout => Ok(checkout),
            }
        })
    }

    /// The evidence map of a patch, before any citation.
    fn map(&self, checkout: &Checkout, patch: &str) -> Result<Arc<cem::Prepared>, Fault> {
        let key = (self.base, patch.to_owned());
        if let Some(map) = self.runner.maps.lock().get(&key) {
            return Ok(map.clone());
        }
        let map =
            self.runner.engine.prepare(checkout.path(), &self.base.to_string(), &self.blob(patch)?);
        let map = Arc::new(
            map.map_err(|error| Fault::setup(format_args!("cannot make the map: {error}")))?,
        );
        // Each of corvint's maps holds a private clone.
        let most = if self.runner.setup.corvint.is_some() { 32 } else { 1024 };
        let mut maps = self.runner.maps.lock();
        if maps.len() >= most {
            maps.clear();
        }
        maps.insert(key, map.clone());
        Ok(map)
    }
}

fn files(link: &Link, files: &[proto::File], cancel: &Cancel) -> Result<Vec<clones::File>, Fault> {
    let fetch = |file: &proto::File| {
        let mode = match file.mode() {
            proto::Mode::Regular => clones::Mode::Regular,
            proto::Mode::Executable => clones::Mode::Executable,
            proto::Mode::Symlink => clones::Mode::Symlink,
        };
        Ok(clones::File {
            path: file.path.clone(),
            mode,
            bytes: link.blob(&file.blob, cancel)?.into(),
        })
    };
    files.iter().map(fetch).collect()
}

fn milliseconds(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

impl Fault {
    /// This machine's fault, so that another attempt is made.
    pub fn setup(cause: impl fmt::Display) -> Self {
        Self::Failed(FailureKind::Setup, cause.to_string())
    }
}

impl From<Fault> for Outcome {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Returned => {
                Self { returned: Some(proto::Returned { started: false }), ..Self::default() }
            }
            Fault::Failed(kind, message) => Self {
                failure: Some(proto::Failure { kind: kind.to_string(), message }),
                ..Self::default()
            },
        }
    }
}

impl<E: Into<Error>> From<E> for Unready {
    fn from(error: E) -> Self {
        Self::Unfit(error.into())
    }
}

impl From<Fault> for Unready {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Returned => Self::Disconnected,
            Fault::Failed(_, message) => Self::Unfit(Error::Setup(message)),
        }
    }
}
