//! What the checks of an implementation trial decide: Scores and pair evidence.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    Observed,
    report::{Check, RawScore, RawSide},
};

impl Check {
    /// Whether it passed, if it reached an exit status.
    pub fn decided(&self) -> Option<bool> {
        self.exit_code.filter(|_| !self.timed_out).map(|code| code == 0)
    }
}

impl RawScore {
    /// Whether the hidden tests ran and all passed.
    pub fn passed(&self) -> bool {
        Run::of(&self.checks) == Run::Passes
    }
}

/// What the checks on one snapshot came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Run {
    Passes,
    /// Some check failed, whether or not the others finished.
    Fails,
    /// No check failed, but one timed out or could not be prepared.
    Unfinished,
    NotRun,
}

impl Run {
    pub fn of(checks: &[Check]) -> Self {
        let any = |result| checks.iter().any(|check| check.decided() == result);
        if checks.is_empty() {
            Self::NotRun
        } else if any(Some(false)) {
            Self::Fails
        } else if any(None) {
            Self::Unfinished
        } else {
            Self::Passes
        }
    }

    /// Whether it passed, if that was decided.
    pub fn passed(self) -> Option<bool> {
        matches!(self, Self::Passes | Self::Fails).then_some(self == Self::Passes)
    }
}

/// Something in one arm's pair evidence that is worth a look.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    Disagreement,
    PassesOnBase,
    FailsOnOwn,
    BaseUnfinished,
    CrossUnfinished,
    OwnUnfinished,
    Error,
}

impl RawSide {
    pub fn findings(&self) -> impl Iterator<Item = Finding> + use<> {
        let [base, cross, own] = [&self.base, &self.cross, &self.own].map(|run| Run::of(run));
        [
            (cross == Run::Fails, Finding::Disagreement),
            (base == Run::Passes, Finding::PassesOnBase),
            (own == Run::Fails, Finding::FailsOnOwn),
            (base == Run::Unfinished, Finding::BaseUnfinished),
            (cross == Run::Unfinished, Finding::CrossUnfinished),
            (own == Run::Unfinished, Finding::OwnUnfinished),
            (self.error.is_some(), Finding::Error),
        ]
        .into_iter()
        .filter_map(|(holds, finding)| holds.then_some(finding))
    }
}

/// One command run on a snapshot.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "CheckResult")]
pub(crate) struct JudgedCheck {
    /// Null where the snapshot could not be prepared; `output` then says why.
    command: Option<Vec<String>>,
    passed: bool,
    /// Null where the command reached no exit status.
    exit_code: Option<i32>,
    timed_out: bool,
    wall_ms: Observed<u64>,
    output: String,
}

impl From<Check> for JudgedCheck {
    fn from(check: Check) -> Self {
        let passed = check.decided() == Some(true);
        let Check { command, exit_code, timed_out, wall_ms, output } = check;
        Self { command, passed, exit_code, timed_out, wall_ms, output }
    }
}

/// The hidden tests' run on a result.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Score")]
pub(crate) struct JudgedScore {
    passed: bool,
    checks: Vec<Check>,
    /// The protected files that the result had altered, and that were put back.
    restored: Vec<String>,
}

impl From<RawScore> for JudgedScore {
    fn from(score: RawScore) -> Self {
        Self { passed: score.passed(), checks: score.checks, restored: score.restored }
    }
}

/// One arm's new tests, run on the base, on the other arm's result and on its own. A run that
/// decided nothing is null.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Side")]
pub(crate) struct JudgedSide {
    test_files: Vec<String>,
    fails_on_base: Option<bool>,
    passes_on_other: Option<bool>,
    passes_on_own: Option<bool>,
    disagreement: bool,
    base: Vec<Check>,
    cross: Vec<Check>,
    own: Vec<Check>,
    error: Option<String>,
}

impl From<RawSide> for JudgedSide {
    fn from(RawSide { test_files, base, cross, own, error }: RawSide) -> Self {
        let passes_on_other = Run::of(&cross).passed();
        Self {
            test_files,
            fails_on_base: Run::of(&base).passed().map(|passed| !passed),
            passes_on_other,
            passes_on_own: Run::of(&own).passed(),
            disagreement: passes_on_other == Some(false),
            base,
            cross,
            own,
            error,
        }
    }
}
