//! Stderr: log lines, notices for the user, and the progress bar that they must not tear.

use std::{
    io::{self, IsTerminal, Write},
    sync::{LazyLock, OnceLock},
};

use indicatif::MultiProgress;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    /// One JSON object a line
    Json,
}

static FORMAT: OnceLock<Format> = OnceLock::new();

pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// `chatty` verbs, and any verb whose log is for machines, log each job as well as warnings.
pub fn start(format: Format, chatty: bool) {
    _ = FORMAT.set(format);
    let level = if chatty || is_json() { LevelFilter::INFO } else { LevelFilter::WARN };
    let filter =
        EnvFilter::builder().with_default_directive(level.into()).with_env_var("CEM_TRIAL_LOG");
    let logger = tracing_subscriber::fmt()
        .with_env_filter(filter.from_env_lossy())
        .with_writer(|| AboveBars)
        // It would panic, trying to say on stderr that stderr can't be written.
        .log_internal_errors(false)
        .with_target(false);
    match format {
        Format::Text => logger.with_ansi(console::colors_enabled_stderr()).init(),
        Format::Json => logger.json().flatten_event(true).with_span_list(false).init(),
    }
}

fn is_json() -> bool {
    FORMAT.get() == Some(&Format::Json)
}

/// Whether a person is watching stderr.
pub fn is_watched() -> bool {
    !is_json() && io::stderr().is_terminal() && !BARS.is_hidden()
}

/// Tells the user something that may quote an agent or a repository.
pub fn notice(text: &str) {
    styled_notice(&views::inert(text));
}

/// The same, for text whose escape codes are ours.
pub fn styled_notice(text: &str) {
    if is_json() {
        tracing::info!("{}", text.trim_end());
    } else {
        // There is nowhere to report that stderr is closed.
        _ = AboveBars.write_all(format!("{}\n", text.trim_end()).as_bytes());
    }
}

/// A notice that is a warning in a log for machines.
pub fn warning(text: &str) {
    if is_json() {
        tracing::warn!("{text}");
    } else {
        notice(text);
    }
}

/// Says why the program is ending.
pub fn failure(text: &str) {
    if is_json() {
        tracing::error!("{text}");
    } else {
        notice(&format!("cem-trial: {text}"));
    }
}

struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        BARS.suspend(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
