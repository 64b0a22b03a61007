//! Whether this machine can do what a run needs: confine its jobs, and call its agents.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use agent::{Agent, Kind};
use sandbox::{Limits, Refusal, Sandbox};

use crate::Error;

/// What no lane may read, each with its name for messages.
pub type Secrets = Vec<(String, PathBuf)>;

/// The agent CLIs that a run's arms name.
#[derive(Default)]
pub(crate) struct Clis {
    /// By arm; `None` for a script.
    pub by_arm: Vec<Option<Agent>>,
    pub versions: BTreeMap<u32, String>,
}

/// Refuses what a worker on this machine would refuse, and gives its CLIs' versions by arm.
pub fn check(setup: &proto::Setup, secrets: Secrets) -> Result<BTreeMap<u32, String>, Error> {
    let config = sandbox_config(setup, secrets);
    config.check()?;
    check_variables(setup)?;
    if setup.arms.iter().all(|arm| arm.script.is_some()) {
        return Ok(BTreeMap::new());
    }
    Ok(Clis::find(setup, &Sandbox::new(config)?)?.versions)
}

/// Refuses only what would let a lane on this machine read a secret. For a coordinator, whose
/// machine need not have the allowed paths, or be able to confine.
pub fn check_exposure(setup: &proto::Setup, secrets: Secrets) -> Result<(), Error> {
    let mut config = sandbox_config(setup, secrets);
    config.allow_read.retain(|path| path.exists());
    match config.check() {
        Err(Refusal::Unsupported(_)) => Ok(()),
        checked => Ok(checked?),
    }
}

pub(crate) fn sandbox_config(setup: &proto::Setup, mut secrets: Secrets) -> sandbox::Config {
    secrets.extend(agent::login_paths());
    sandbox::Config {
        confined: setup.confined,
        allow_read: setup.allow_read.iter().map(PathBuf::from).collect(),
        secrets,
        project_names: setup.project_names.clone(),
        scratch_root: env::temp_dir(),
        limits: Limits {
            memory_bytes: setup.memory_bytes,
            processes: setup.processes.into(),
            disk_bytes: setup.disk_bytes,
        },
    }
}

/// A lane without a variable that its peers on other workers have would not be the same lane.
pub(crate) fn check_variables(setup: &proto::Setup) -> Result<(), Error> {
    let unset = setup.agent_env.iter().find(|name| env::var_os(name).is_none());
    unset.map_or(Ok(()), |name| Err(Error::Variable(name.clone())))
}

impl Clis {
    pub fn find(setup: &proto::Setup, sandbox: &Sandbox) -> Result<Self, Error> {
        let mut clis = Self::default();
        let mut asked = BTreeMap::<PathBuf, String>::new();
        for (arm, at) in setup.arms.iter().zip(0..) {
            let kind: Kind = arm.agent.parse()?;
            kind.check_effort(arm.effort.as_deref())?;
            if kind == Kind::Script {
                clis.by_arm.push(None);
                continue;
            }
            let given = arm.cli_path.as_deref().map(Path::new).filter(|path| path.exists());
            let agent = Agent::locate(kind, given)?;
            agent.login(&setup.agent_env)?;
            if !asked.contains_key(agent.path()) {
                asked.insert(agent.path().to_owned(), agent.version(sandbox)?.unwrap_or_default());
            }
            clis.versions.insert(at, asked[agent.path()].clone());
            clis.by_arm.push(Some(agent));
        }
        Ok(clis)
    }
}
