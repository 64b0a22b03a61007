//! The flags with which a worker, `status` and `doctor` reach a coordinator.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use proto::{
    Dialer,
    tls::{Keys, Role},
};
use trial::Progress;

#[derive(clap::Args)]
pub struct RemoteArgs {
    /// Where the coordinator listens
    #[arg(long, value_name = "HOST:PORT", env = "CEM_TRIAL_COORDINATOR")]
    pub coordinator: String,
    /// A worker's keys, from `cem-trial certs`
    #[arg(long, value_name = "DIR", env = "CEM_TRIAL_TLS")]
    pub tls: PathBuf,
}

pub fn dialer(address: &str, keys: &Path) -> anyhow::Result<Dialer> {
    Ok(Dialer::remote(address, &Keys::load(keys, Role::Worker)?)?)
}

/// Asks the coordinator at `address` how far its run has come.
pub async fn progress(dialer: &Dialer, address: &str) -> anyhow::Result<Progress> {
    let ask = async {
        let reply = dialer.connect().await?.status(proto::StatusRequest {}).await;
        let reply = reply.map_err(|status| anyhow!(proto::reason(&status)))?;
        anyhow::Ok(serde_json::from_str(&reply.into_inner().progress_json)?)
    };
    ask.await.with_context(|| {
        format!(
            "no status from {address} (is `run --listen` going there, with keys from the same \
             `cem-trial certs`?)"
        )
    })
}
