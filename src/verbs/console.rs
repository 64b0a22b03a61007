//! `cem-trial console`: reports as web pages.

use std::{
    fs,
    path::{Path, PathBuf},
};

use views::{Console, Run};

use crate::{
    exit::{Exit, Failure, Refuse},
    host, logging, output,
};

/// Browse reports in a web browser, or write one as a single HTML file.
///
/// The pages show the gold, so the console prints an address with a token, and requires it.
#[derive(clap::Args)]
pub struct Args {
    /// The reports to show.
    #[arg(value_name = "REPORT", required = true)]
    reports: Vec<PathBuf>,
    /// The address to serve on; port 0 takes a free one.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: String,
    /// Write one report's pages to this self-contained file, and serve nothing.
    #[arg(long, value_name = "FILE", conflicts_with = "listen")]
    html: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<Exit, Failure> {
    match (&args.html, &args.reports[..]) {
        (None, reports) => serve(reports, &args.listen),
        (Some(file), [report]) => write(report, file),
        (Some(_), _) => Err(Failure::refusal("--html takes one report; write a file for each")),
    }
}

fn write(report: &Path, file: &Path) -> Result<Exit, Failure> {
    let run = Run::open(report).or_refuse()?;
    if fs::canonicalize(file).is_ok_and(|file| fs::canonicalize(report).is_ok_and(|r| r == file)) {
        return Err(Failure::refusal("--html names the report itself; give another file"));
    }
    output::to_file(file, |out| out.write_all(views::html_file(&run).as_bytes()))?;
    logging::notice(&format!(
        "Wrote {}. It holds the gold, and the agents' replies.",
        file.display()
    ));
    Ok(Exit::Done)
}

fn serve(reports: &[PathBuf], address: &str) -> Result<Exit, Failure> {
    let runs = reports.iter().map(|path| Run::open(path)).collect::<Result<_, _>>().or_refuse()?;
    host::block_on(async {
        let listener = host::bind("--listen", address).await?;
        if !listener.local_addr()?.ip().is_loopback() {
            logging::warning(
                "This is plain HTTP: whoever can watch the network can read the gold.",
            );
        }
        let console = Console::of_runs(listener, runs)?;
        output::print(&format!("{}\n", console.url()))?;
        logging::notice("Open that address in a browser. Ctrl-C stops the console.");
        console.serve().await?;
        Ok(Exit::Done)
    })
}
