//! A trial at a glance, from its header and summary alone.

use trial::{
    Figure, Kind, Observed, Partition, Progress, Usage,
    reply::ReplyState,
    report::{Header, Summary},
    score::{
        ArmSummary, ByName, CITABLE_GATE, Contrast, Gate, INCORRECT_GATE, Measures, STEM_BASELINE,
    },
};

use super::{Cell, Table, Tone, Verdict, setup, verdict};
use crate::words::{
    UNMEASURED, count, decimal, dollars, duration, interval, or_unmeasured, p_value, percent,
    rough, signed,
};

/// What was found, how sure it is, and what it cost.
#[derive(Clone, Debug)]
pub struct Overview {
    pub title: Cell,
    pub size: Cell,
    pub marks: Vec<Mark>,
    pub verdicts: Vec<Verdict>,
    pub arms: Table,
    pub comparisons: Vec<Comparison>,
    /// A row for each of `comparisons`.
    pub contrasts: Table,
    pub gates: Table,
    pub setup: Table,
    /// Errors and dropped pairs.
    pub losses: Vec<Cell>,
}

/// A warning that colours everything else.
#[derive(Clone, Debug)]
pub struct Mark {
    pub label: Cell,
    pub text: Cell,
}

/// One contrast, named.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub name: Cell,
    pub contrast: Contrast,
    /// The Δ that the arm aims for.
    pub target: Option<f64>,
}

impl Overview {
    pub fn new(header: &Header, summary: &Summary) -> Self {
        let kind = match header.kind {
            Kind::Review => "Review",
            Kind::Implement => "Implementation",
        };
        let size = [(header.changes.len(), "change"), (header.arms.len(), "arm")]
            .into_iter()
            .chain([(header.repeats as usize, "repeat")])
            .map(|(n, noun)| count(n, noun));
        let comparisons = comparisons(header, summary);
        let verdict = |(arm, contrast)| Verdict::new(&header.arms[0], arm, contrast);
        Self {
            title: format!("{kind} trial on {}", header.repository).into(),
            size: Tone::Muted.cell(size.collect::<Vec<_>>().join(" × ")),
            marks: marks(header, summary),
            verdicts: summary.arms.iter().map(verdict).collect(),
            arms: arms(header.kind, summary),
            contrasts: contrasts(header, &comparisons),
            losses: losses(summary, &comparisons),
            comparisons,
            gates: gates(summary),
            setup: setup::table(header),
        }
    }
}

const NO_SANDBOX: &str = "Run with --no-sandbox: lanes could have read the answers.";

fn marks(header: &Header, summary: &Summary) -> Vec<Mark> {
    let Summary { pending_lanes, planned_lanes, leaks, .. } = *summary;
    let unconfined = match &header.sandbox {
        Some(sandbox) if sandbox.confined => None,
        Some(_) => Some(NO_SANDBOX),
        None => Some("No confinement is recorded: lanes may have been able to read the answers."),
    };
    let partial = format!("No outcome yet for {pending_lanes} of {planned_lanes} lanes.");
    let leaked = format!("The withheld commit's id appears in {}.", count(leaks, "lane"));
    let of_lanes = [
        (Tone::Bad, "Invalid", summary.invalid().map(|why| format!("Don't rely on this: {why}."))),
        (Tone::Bad, "Leak", (leaks > 0).then_some(leaked)),
        (Tone::Warn, "Partial", summary.partial().then_some(partial)),
    ];
    let of_lanes =
        of_lanes.into_iter().filter_map(|(tone, label, text)| Some(Mark::new(tone, label, &text?)));
    of_lanes.chain(Mark::of_setup(unconfined, header.partition == Partition::Pilot)).collect()
}

impl Mark {
    pub fn of_progress(progress: &Progress) -> Vec<Self> {
        Self::of_setup(progress.unconfined.then_some(NO_SANDBOX), progress.pilot).collect()
    }

    fn of_setup(unconfined: Option<&str>, pilot: bool) -> impl Iterator<Item = Self> {
        let pilot =
            pilot.then_some("These changes are development data: confirm on held-out ones.");
        let marks = [("Unconfined", unconfined), ("Pilot", pilot)].into_iter();
        marks.filter_map(|(label, text)| Some(Self::new(Tone::Warn, label, text?)))
    }

    fn new(tone: Tone, label: &str, text: &str) -> Self {
        Self { label: tone.cell(label), text: text.into() }
    }
}

fn comparisons(header: &Header, summary: &Summary) -> Vec<Comparison> {
    let arms = summary.arms.iter().map(|(arm, contrast)| Comparison {
        name: format!("{arm} vs {}", header.arms[0]).into(),
        target: match contrast.measures {
            Measures::Review { target_delta, .. } => target_delta.0.map(|target| target.0),
            Measures::Implement { .. } => None,
        },
        contrast: contrast.clone(),
    });
    let stems = summary.by_arm.iter().filter_map(|(arm, own)| {
        let contrast = own.stem_baseline.clone()?;
        Some(Comparison { name: format!("{arm} vs stem").into(), contrast, target: None })
    });
    arms.chain(stems).collect()
}

fn figure(figures: &ByName, name: &str) -> Observed<Figure> {
    figures.get(name).copied().unwrap_or_default()
}

fn arms(kind: Kind, summary: &Summary) -> Table {
    let measures = |name: &str, contrast: Option<&Contrast>| {
        let cell = |figures, word| Cell::from(or_unmeasured(figure(figures, name), word));
        let (decimal, tenths): (fn(_) -> _, fn(_) -> _) = (decimal, |Figure(n)| format!("{n:.1}"));
        match contrast.map(|contrast| &contrast.measures) {
            Some(Measures::Review { mean_miss, cited_not_gold, .. }) => {
                vec![("Miss", cell(mean_miss, decimal)), ("Not gold", cell(cited_not_gold, tenths))]
            }
            Some(Measures::Implement { pass_rate, passed_once, passed_always }) => vec![
                ("Pass rate", cell(pass_rate, decimal)),
                ("Once", cell(passed_once, decimal)),
                ("Always", cell(passed_always, decimal)),
            ],
            None => Vec::new(),
        }
    };
    let tally = |n: usize| if n > 0 { Tone::Warn } else { Tone::Plain }.cell(n.to_string());
    let rows = summary.by_arm.iter().map(|(arm, own)| {
        let contrast = summary.arms.get(arm).or(summary.first.as_ref());
        let mut row = vec![("Arm", arm.as_str().into())];
        row.extend(measures(arm.as_str(), contrast.or(own.stem_baseline.as_ref())));
        row.push(match kind {
            Kind::Review => ("No block", tally(unreadable(own))),
            Kind::Implement => ("Stopped", tally(own.stopped_by.values().sum())),
        });
        row.push(("Errors", tally(own.errored_lanes())));
        row.extend(spend(&own.usage).map(|(heading, text)| (heading, text.into())));
        row
    });
    let mut table = Table::of(rows).with_figures();

    let Some(stem) = &summary.by_arm[0].stem_baseline else {
        return table.with_note(
            "Once, Always: tasks passed in some repeat, in every repeat. \
             Stopped: lanes that a limit ended.",
        );
    };
    let guessed = measures(STEM_BASELINE, summary.first.as_ref().or(Some(stem)));
    let mut row = vec![Tone::Muted.cell("stem baseline")];
    row.extend(guessed.into_iter().map(|(_, cell)| cell));
    row.resize(table.headings.len(), Cell::default());
    table.rows.push(row);
    table.with_note(
        "Miss: the share of gold not cited. Not gold: other paths cited, per lane. \
         No block: replies that could not be read. The stem baseline guesses from file names.",
    )
}

fn unreadable(arm: &ArmSummary) -> usize {
    arm.sound_lanes - arm.reply_states.get(&ReplyState::Present).unwrap_or(&0)
}

/// Tokens, cost and time. A total that lacks some attempts is a lower bound.
pub(super) fn spend(usage: &Usage) -> [(&'static str, String); 3] {
    let bound = |lacking: usize, total| if lacking > 0 { format!("≥{total}") } else { total };
    let attempts = usage.attempts;
    [
        (
            "Tokens",
            or_unmeasured(usage.tokens, |t| bound(attempts.without_tokens, rough(t.total()))),
        ),
        ("Cost", or_unmeasured(usage.cost_usd, |cost| bound(attempts.without_cost, dollars(cost)))),
        ("Time", or_unmeasured(usage.wall_ms, duration)),
    ]
}

fn contrasts(header: &Header, comparisons: &[Comparison]) -> Table {
    let rows = comparisons.iter().map(|Comparison { name, contrast, .. }| {
        vec![
            ("Contrast", name.clone()),
            ("Δ", or_unmeasured(contrast.estimate.delta, signed).into()),
            ("95% interval", or_unmeasured(contrast.estimate.delta_ci95, interval).into()),
            ("p", or_unmeasured(contrast.sign_flip_p_holm, p_value).into()),
            ("McNemar", or_unmeasured(contrast.mcnemar.p_value, p_value).into()),
            ("Shown", verdict::label(contrast.verdict.direction)),
        ]
    });
    let sign = match header.kind {
        Kind::Review => "misses less",
        Kind::Implement => "passes more",
    };
    let holm = if comparisons.len() > 1 { ", Holm-corrected" } else { "" };
    let note = format!("Δ above 0: the first {sign}. p: sign-flip test{holm}.");
    Table::of(rows).with_figures().with_note(note)
}

fn gates(summary: &Summary) -> Table {
    let mut rows = Vec::new();
    for (arm, own) in &summary.by_arm {
        let (Some(citable), Some(verifier)) = (own.citable, own.verifier) else { continue };
        let mut row = |name, share, (part, whole), needs: String, gate: Option<Observed<Gate>>| {
            let result = match gate.map(|gate| gate.0) {
                Some(Some(Gate::Met)) => Tone::Good.cell("met"),
                Some(Some(Gate::NotMet)) => Tone::Bad.cell("not met"),
                Some(None) => UNMEASURED.into(),
                None => Cell::default(),
            };
            rows.push(vec![
                ("Gate", format!("{arm}: {name}").into()),
                ("Share", or_unmeasured(share, percent).into()),
                ("Count", format!("{part} of {whole}").into()),
                ("Needs", needs.into()),
                ("Result", result),
            ]);
        };
        let needs = format!("≥ {}", percent(Figure(CITABLE_GATE)));
        let hunks = (citable.supported, citable.material);
        row("citable hunks", citable.fraction, hunks, needs, Some(citable.gate()));
        let needs = format!("< {}", percent(Figure(INCORRECT_GATE)));
        let lanes = (verifier.incorrect_hard_failures, verifier.citing_lanes);
        row(
            "incorrect hard failures",
            verifier.incorrect_rate,
            lanes,
            needs,
            Some(verifier.gate()),
        );
        let citations = (verifier.citations_accepted, verifier.citations);
        row("citations accepted", verifier.accepted_share, citations, String::new(), None);
    }
    Table::of(rows).with_figures()
}

fn losses(summary: &Summary, comparisons: &[Comparison]) -> Vec<Cell> {
    let mut lines = Vec::new();
    if summary.errored_lanes == 0 {
        lines.push(Tone::Muted.cell("No lane errored, and no pair was dropped."));
    }
    for (arm, own) in summary.by_arm.iter().filter(|(_, own)| !own.errors.is_empty()) {
        let kinds: Vec<_> = own.errors.iter().map(|(kind, n)| format!("{n} {kind}")).collect();
        lines.push(Tone::Warn.cell(format!("Errors in {arm}: {}.", kinds.join(", "))));
    }
    if summary.errored_lanes + summary.pending_lanes == 0 {
        return lines;
    }
    // Contrasts now cover different lanes, so each says what it rests on.
    for Comparison { name, contrast, .. } in comparisons {
        let (Measures::Review { mean_miss: means, .. }
        | Measures::Implement { pass_rate: means, .. }) = &contrast.measures;
        let [reference, arm] = [0, 1].map(|side| or_unmeasured(means[side], decimal));
        let dropped = match (contrast.repeat_pairs_dropped, contrast.pairs_dropped) {
            (0, _) => String::new(),
            (pairs, 0) => format!("; {pairs} dropped"),
            (pairs, changes) => format!("; {pairs} dropped, and so {}", count(changes, "change")),
        };
        let pairs = count(contrast.repeat_pairs_scored, "pair");
        lines.push(format!("{}: {arm} vs {reference} on {pairs}{dropped}.", name.text()).into());
        lines.extend(contrast.final_errors_as_miss.as_ref().map(|estimate| {
            Tone::Muted
                .cell(format!("With final errors as full misses: {}.", verdict::estimate(estimate)))
        }));
    }
    lines
}
