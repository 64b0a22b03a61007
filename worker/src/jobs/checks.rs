//! Checks: a project's tests, run on a fresh snapshot.

use std::{collections::HashMap, sync::Arc, time::Instant};

use agent::last_line;
use clones::{Checkout, Workspace};
use parking_lot::Mutex;
use proto::{Check, CheckResults, Checks, Outcome, outcome::Product};
use sandbox::{End, Scratch};
use trial::{CommitId, Protected};

use super::{Fault, Job, files, milliseconds};

/// How much of each command's output is kept.
const OUTPUT_BYTES: usize = 16 << 10;

/// What a shell gives for a program that it can't find.
const NOT_FOUND: i32 = 127;

/// By change: whether its hidden tests have been seen to pass (`true`), or to fail, as they should.
pub(super) type Controls = Mutex<HashMap<(CommitId, bool), Arc<Mutex<bool>>>>;

impl Job<'_> {
    pub(super) fn checks(&self, checks: &Checks) -> Result<Outcome, Fault> {
        let started = Instant::now();
        let results = match self.checkout(&[])? {
            Ok(checkout) => {
                let results = self.run_checks(&checkout, checks, checks.patch.as_deref())?;
                if let Some(control) = &checks.control {
                    self.rule_out_this_machine(&checkout, control, failure(&results).is_some())?;
                }
                results
            }
            Err(error) => unprepared(&error)?,
        };
        Ok(Outcome {
            wall_ms: Some(milliseconds(started.elapsed())),
            product: Some(Product::Checks(results)),
            ..Outcome::default()
        })
    }

    /// A worker that lacks a dependency would fail every result, or skip the tests and pass them
    /// all. So a failure counts only once the change's true fix has passed here, and a pass only
    /// once its base has failed here.
    fn rule_out_this_machine(
        &self,
        checkout: &Checkout,
        control: &Checks,
        with_fix: bool,
    ) -> Result<(), Fault> {
        const ADVICE: &str =
            "it needs the dependencies, --allow-read and --timeout that select had";
        let seen =
            self.runner.controls.lock().entry((self.withheld, with_fix)).or_default().clone();
        let mut seen = seen.lock();
        if *seen {
            return Ok(());
        }
        let patch = control.patch.as_deref().filter(|_| with_fix);
        match (with_fix, failure(&self.run_checks(checkout, control, patch)?)) {
            (true, Some(check)) => Err(Fault::setup(format_args!(
                "even the true fix fails `{}` on this worker ({}); {ADVICE}",
                check.argv.join(" "),
                if check.timed_out { "it timed out" } else { last_line(&check.output) },
            ))),
            (false, None) => Err(Fault::setup(format_args!(
                "the hidden tests pass without the fix on this worker, which may skip them; {ADVICE}"
            ))),
            _ => {
                *seen = true;
                Ok(())
            }
        }
    }

    fn run_checks(
        &self,
        checkout: &Checkout,
        checks: &Checks,
        patch: Option<&str>,
    ) -> Result<CheckResults, Fault> {
        let scratch = self.runner.sandbox.scratch().map_err(Fault::setup)?;
        let (snapshot, restored) = match self.snapshot(checkout, &scratch, checks, patch)? {
            Ok(prepared) => prepared,
            Err(error) => return unprepared(&error),
        };
        let mut results = CheckResults { checks: Vec::new(), restored };
        let deadline = Instant::now() + self.runner.timeout();
        for proto::Command { argv } in &checks.commands {
            let mut command = self.command(argv, snapshot.path(), &scratch);
            command.env.retain(|(name, _)| !checks.env.keys().any(|set| name == set.as_str()));
            command.env.extend(checks.env.iter().map(|(name, value)| (name.into(), value.into())));
            command.read = snapshot.readable_paths();
            command.merge_stderr = true;
            command.timeout = deadline.saturating_duration_since(Instant::now());

            let mut check = Check { argv: argv.clone(), ..Check::default() };
            match self.run(&command, OUTPUT_BYTES)? {
                Ok(ran) => {
                    check.exit_code = ran.status();
                    check.timed_out = ran.exit.end == End::Timeout;
                    check.wall_ms = Some(milliseconds(ran.exit.wall));
                    check.output = match ran.exit.end {
                        End::Limit(_) => format!("{}\n[it {}]", ran.output, ran.exit.end),
                        _ => ran.output,
                    };
                }
                // A program of the snapshot's own may have been broken by the result.
                Err(reason) if command.program.is_relative() && argv[0].contains('/') => {
                    (check.exit_code, check.output) = (Some(NOT_FOUND), reason);
                }
                Err(reason) => return Err(Fault::setup(reason)),
            }
            let timed_out = check.timed_out;
            results.checks.push(check);
            if timed_out {
                break;
            }
        }
        Ok(results)
    }

    /// The tree to test, and the protected files that had to be put back.
    fn snapshot(
        &self,
        checkout: &Checkout,
        scratch: &Scratch,
        checks: &Checks,
        patch: Option<&str>,
    ) -> Result<Result<(Workspace, Vec<String>), clones::Error>, Fault> {
        let patch = patch.map(|digest| self.blob(digest)).transpose()?;
        let tests_patch =
            checks.tests_patch.as_ref().map(|digest| self.blob(digest)).transpose()?;
        let protect = Protected::new(&checks.protect).map_err(Fault::setup)?;
        let changed =
            patch.iter().flat_map(|patch| clones::changed_paths(patch)).map(|(path, _)| path);
        let restored: Vec<_> = changed.filter(|path| protect.is_match(path)).collect();
        let laid = files(&self.runner.link, &checks.lay, self.cancel)?;
        Ok(checkout.workspace(scratch.work()).and_then(|snapshot| {
            patch.map_or(Ok(()), |patch| snapshot.apply(&patch))?;
            snapshot.lay_from_patch(b"", &restored)?;
            snapshot.remove(&checks.remove)?;
            snapshot.lay(&laid)?;
            tests_patch.map_or(Ok(()), |patch| snapshot.lay_from_patch(&patch, &checks.tests))?;
            Ok((snapshot, restored))
        }))
    }
}

/// The first check that did not pass.
fn failure(results: &CheckResults) -> Option<&Check> {
    results.checks.iter().find(|check| check.exit_code != Some(0))
}

/// A snapshot that no machine could prepare is a result; any other is a fault.
fn unprepared(error: &clones::Error) -> Result<CheckResults, Fault> {
    if !error.is_permanent() {
        return Err(Fault::setup(error));
    }
    let check = Check { output: error.to_string(), ..Check::default() };
    Ok(CheckResults { checks: vec![check], restored: Vec::new() })
}
