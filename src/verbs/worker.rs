//! `cem-trial worker`.

use std::sync::Arc;

use clap::builder::FalseyValueParser;
use coordinator::MAX_SLOTS;
use worker::{Options, Worker};

use crate::{
    exit::{Exit, Failure, Refuse},
    host::{self, CacheArgs, Signals},
    metrics,
    remote::{self, RemoteArgs},
};

/// Take jobs from a coordinator, one run after another
///
/// The first SIGTERM or Ctrl-C finishes the running jobs and takes no more. A second hands them
/// back at once.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    remote: RemoteArgs,
    /// How many jobs to run at once
    #[arg(long, value_name = "N", default_value_t = 4, env = "CEM_TRIAL_SLOTS",
        value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_SLOTS)))]
    slots: u32,
    /// Its name in reports and in `status` [default: the host's name]
    #[arg(long, env = "CEM_TRIAL_NAME")]
    name: Option<String>,
    #[command(flatten)]
    cache: CacheArgs,
    /// Exit when a run is over, rather than wait for the next
    #[arg(long, env = "CEM_TRIAL_EXIT_WHEN_DONE", value_parser = FalseyValueParser::new())]
    exit_when_done: bool,
    /// Serve /healthz, /readyz and /metrics at this address
    #[arg(long, value_name = "ADDR", env = "CEM_TRIAL_METRICS")]
    metrics: Option<String>,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    let dialer = remote::dialer(&args.remote.coordinator, &args.remote.tls).or_refuse()?;
    let mut secrets = args.cache.secrets();
    secrets.push(host::secret("the keys", &args.remote.tls));
    let options = Options {
        name: args.name.unwrap_or_else(host::name),
        session: format!("{:032x}", rand::random::<u128>()),
        slots: args.slots,
        exit_when_done: args.exit_when_done,
        secrets,
    };
    let worker = Arc::new(Worker::new(options, args.cache.open()?));
    host::block_on(async {
        let mut signals = Signals::listen()?;
        if let Some(address) = &args.metrics {
            let listener = host::bind("--metrics", address).await?;
            tracing::info!(address = %listener.local_addr()?, "serving metrics");
            metrics::serve(listener, worker.clone());
        }
        let heed_signals = async {
            signals.next().await;
            tracing::info!("finishing the running jobs; a second signal hands them back");
            worker.drain();
            signals.next().await;
            worker.abandon();
            std::future::pending().await
        };
        tokio::select! {
            left = worker.run(&dialer) => left.map(|()| Exit::Done).or_refuse(),
            never = heed_signals => never,
        }
    })
}
