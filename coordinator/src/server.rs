//! A running coordinator: its driver's thread, and the transports on which it serves.

use std::{sync::mpsc, time::Duration};

use clones::PackSource;
use proto::{
    Dialer, MESSAGE_BYTES, WINDOW_BYTES, coordinator_server::CoordinatorServer, tls::Keys,
};
use tokio::{
    net::TcpListener,
    sync::watch,
    task::{JoinHandle, JoinSet},
};
use tokio_stream::{StreamExt, wrappers::ReceiverStream};
use tokio_util::sync::CancellationToken;
use tonic::transport::{Server, server::TcpIncoming};
use trial::Progress;

use crate::{
    driver::{Driver, Message},
    error::Result,
    journal::{Journal, Spend},
    scheduler::Policy,
    service::Service,
    work::Work,
};

/// How long workers are given to hear that the run is over.
const FAREWELL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub policy: Policy,
    pub budget: Budget,
    /// Whether workers of an earlier coordinator can come back with the jobs that they hold.
    pub remote_workers: bool,
}

/// The spend at which no more pairs begin.
#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    pub tokens: Option<u64>,
    pub cost_usd: Option<f64>,
}

/// Why a run ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Conclusion {
    /// Every job has a result.
    Complete,
    BudgetSpent,
    /// Jobs all failed with this error.
    Halted(String),
    /// It was asked to stop.
    Stopped,
}

pub struct Coordinator<W> {
    driver: JoinHandle<(Driver<W>, Result<Conclusion>)>,
    controls: Controls,
    service: Service,
    servers: JoinSet<Result<(), tonic::transport::Error>>,
    shutdown: CancellationToken,
}

/// Watches a run, or stops it.
#[derive(Clone)]
pub struct Controls {
    inbox: mpsc::Sender<Message>,
    progress: watch::Receiver<Progress>,
}

/// What is left when a run has ended.
pub struct Ended<W> {
    pub work: W,
    pub journal: Journal,
    pub conclusion: Conclusion,
}

impl<W: Work> Coordinator<W> {
    /// Starts or resumes the work. Call it within a tokio runtime.
    pub fn start(work: W, journal: Journal, packs: PackSource, options: &Options) -> Result<Self> {
        let id =
            journal.setting("id")?.unwrap_or_else(|| format!("{:032x}", rand::random::<u128>()));
        journal.set("id", &id)?;
        let run = proto::Run {
            id,
            setup: Some(work.setup()),
            heartbeat_ms: (options.policy.lease / 6).as_millis().try_into().unwrap_or(u64::MAX),
            boundary: packs.boundary().0.to_string(),
        };
        let mut driver = Driver::new(work, journal, options)?;
        let (inbox, messages) = mpsc::channel();
        let (publish, progress) = watch::channel(Progress::default());
        Ok(Self {
            driver: tokio::task::spawn_blocking(move || {
                let conclusion = driver.run(&messages, &publish);
                (driver, conclusion)
            }),
            service: Service::new(run, packs, inbox.clone(), progress.clone()),
            controls: Controls { inbox, progress },
            servers: JoinSet::new(),
            shutdown: CancellationToken::new(),
        })
    }

    pub fn controls(&self) -> Controls {
        self.controls.clone()
    }

    /// Serves on a pipe that only this process can reach.
    pub fn serve_in_process(&mut self) -> Dialer {
        let (dialer, pipes) = Dialer::in_process();
        let pipes = ReceiverStream::new(pipes).map(Ok::<_, std::convert::Infallible>);
        let router = server().add_service(self.grpc());
        self.servers.spawn(
            router.serve_with_incoming_shutdown(pipes, self.shutdown.clone().cancelled_owned()),
        );
        dialer
    }

    /// Serves those who show a certificate from the keys' authority.
    pub fn serve_tls(&mut self, listener: TcpListener, keys: &Keys) -> Result<()> {
        let (reporter, health) = tonic_health::server::health_reporter();
        let router = server()
            .tls_config(keys.server_config())?
            .http2_keepalive_interval(Some(Duration::from_secs(15)))
            .add_service(health)
            .add_service(self.grpc());
        let connections = TcpIncoming::from(listener).with_nodelay(Some(true));
        let shutdown = self.shutdown.clone().cancelled_owned();
        self.servers.spawn(async move {
            reporter.set_serving::<CoordinatorServer<Service>>().await;
            router.serve_with_incoming_shutdown(connections, shutdown).await
        });
        Ok(())
    }

    /// Waits for the run to end. Whatever was acknowledged is in the journal, even on an error.
    pub async fn ended(self) -> Result<Ended<W>> {
        let (driver, conclusion) = self.driver.await.expect("the driver does not panic");
        let Driver { work, journal, .. } = driver;
        self.shutdown.cancel();
        _ = tokio::time::timeout(FAREWELL, self.servers.join_all()).await;
        Ok(Ended { work, journal, conclusion: conclusion? })
    }

    fn grpc(&self) -> CoordinatorServer<Service> {
        CoordinatorServer::new(self.service.clone()).max_decoding_message_size(MESSAGE_BYTES)
    }
}

impl Controls {
    pub fn progress(&self) -> Progress {
        self.progress.borrow().clone()
    }

    /// Ends the run at once. Outcomes that have already arrived are journaled first.
    pub fn stop(&self) {
        _ = self.inbox.send(Message::Stop);
    }
}

impl Budget {
    pub(crate) fn is_spent(self, spend: Spend) -> bool {
        self.tokens.zip(spend.tokens).is_some_and(|(most, spent)| spent >= most)
            || self.cost_usd.zip(spend.cost_usd).is_some_and(|(most, spent)| spent >= most)
    }
}

fn server() -> Server {
    Server::builder()
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
}
