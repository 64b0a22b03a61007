//! `--metrics`: health checks and Prometheus metrics over plain HTTP. They name no change or reply.

use std::sync::Arc;

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use coordinator::Controls;
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};
use tokio::net::TcpListener;
use trial::{RunState, WorkerState};
use worker::Worker;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A role that can be watched.
pub trait Watched: Send + Sync + 'static {
    fn is_ready(&self) -> bool;
    fn register(&self, registry: &mut Registry);
}

/// Serves in the background, for as long as the runtime lasts.
pub fn serve(listener: TcpListener, role: Arc<dyn Watched>) {
    let asked = role.clone();
    let readiness = async move || {
        if asked.is_ready() {
            (StatusCode::OK, "ready\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
        }
    };
    let metrics = async move || {
        let (mut registry, mut text) = (Registry::with_prefix("cem_trial"), String::new());
        role.register(&mut registry);
        encode(&mut text, &registry).expect("writing to a string does not fail");
        ([(CONTENT_TYPE, OPEN_METRICS)], text)
    };
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics));
    tokio::spawn(async { axum::serve(listener, routes).await });
}

impl Watched for Controls {
    fn is_ready(&self) -> bool {
        self.progress().state != RunState::Finished
    }

    fn register(&self, registry: &mut Registry) {
        let progress = self.progress();
        let slots = progress.workers.iter().map(|worker| u64::from(worker.slots)).sum();
        let gauges = [
            ("lanes", "Lanes in the run", Some(progress.lanes_total)),
            ("lanes_done", "Lanes with a result", Some(progress.lanes_done)),
            ("checks_done", "Checks with a result", Some(progress.checks_done)),
            ("jobs_running", "Jobs that workers hold", Some(progress.jobs_running)),
            ("queue_depth", "Jobs that no worker holds yet", Some(progress.queue_depth)),
            ("slots", "Slots of the connected workers", Some(slots)),
            (
                "slowed",
                "1 while rate limits hold lanes back",
                Some((progress.state == RunState::Slowed).into()),
            ),
            ("time_left_seconds", "The estimate of the time left", progress.time_left_s.0),
        ];
        for (name, help, value) in gauges {
            if let Some(value) = value {
                registry.register(name, help, ConstGauge::new(value));
            }
        }
        if let Some(tokens) = progress.tokens.0 {
            registry.register("tokens", "Tokens of all attempts", ConstCounter::new(tokens));
        }
        if let Some(cost) = progress.cost_usd.0 {
            registry.register("cost_usd", "Cost of all attempts", ConstCounter::new(cost));
        }

        let errors = Family::<_, Gauge>::default();
        for (kind, &count) in &progress.errors {
            errors.get_or_create(&[("kind", kind.as_str())]).set(count.cast_signed());
        }
        registry.register("lanes_errored", "Errored lanes", errors);
        let retries = Family::<_, Counter>::default();
        for (kind, &count) in &progress.retries {
            retries.get_or_create(&[("kind", kind.as_str())]).inc_by(count);
        }
        registry.register("retries", "Attempts that were tried again", retries);
        let workers = Family::<_, Gauge>::default();
        let states = [
            (WorkerState::Active, "active"),
            (WorkerState::Draining, "draining"),
            (WorkerState::SetAside, "set_aside"),
        ];
        for (state, label) in states {
            let count = progress.workers.iter().filter(|worker| worker.state == state).count();
            workers.get_or_create(&[("state", label)]).set((count as u64).cast_signed());
        }
        registry.register("workers", "Connected workers", workers);
    }
}

impl Watched for Worker {
    fn is_ready(&self) -> bool {
        self.is_connected() && !self.load().draining
    }

    fn register(&self, registry: &mut Registry) {
        let load = self.load();
        let gauges = [
            ("worker_connected", "1 while it is in a run", self.is_connected().into()),
            ("worker_slots", "Jobs that it can run at once", load.slots.into()),
            ("worker_jobs_running", "Jobs that it is running", load.running as u64),
            ("worker_queue_depth", "Jobs that wait for one of its slots", load.waiting as u64),
            ("worker_undelivered", "Outcomes not yet acknowledged", load.undelivered as u64),
        ];
        for (name, help, value) in gauges {
            registry.register(name, help, ConstGauge::<u64>::new(value));
        }
        registry.register("worker_jobs", "Jobs that it has ended", ConstCounter::new(load.done));
    }
}
