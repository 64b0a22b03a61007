//! The fingerprint: all that a lane sees, in named parts, so that a change can be named.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use trial::{
    Digest,
    arm::{Arm, ArmAgent, Context},
    prompt,
};

use super::{Trial, Versions};
use crate::{
    error::{Error, Result},
    job::Job,
    journal::Journal,
};

type Parts = BTreeMap<String, Value>;

impl Trial {
    /// Refuses a journal that was begun with anything different.
    pub(super) fn check_fingerprint(
        &mut self,
        local: Option<Versions>,
        journal: &Journal,
    ) -> Result<()> {
        let plan = &self.plan;
        let names: Vec<_> = plan.arms.iter().map(|arm| &arm.name).collect();
        let run = parts([
            ("the manifest", json!(plan.frozen.sha256)),
            ("the list of arms", json!(names)),
            ("--seed", json!(plan.seed)),
        ]);
        let mut arms = Parts::new();
        for arm in &plan.arms {
            let of_arm = |(part, value)| (format!("the {part} of arm {}", arm.name), value);
            arms.extend(self.arm_parts(arm).into_iter().map(of_arm));
        }
        for (name, now) in [("run", run), ("bounds", self.shared_parts()), ("arms", arms)] {
            match journal.setting(name)? {
                Some(before) => compare(&before, &now)?,
                None => journal.set(name, &now)?,
            }
        }

        if let Some(before) = journal.setting("repeats")?.filter(|&before| before > plan.repeats) {
            return Err(Error::FewerRepeats(before));
        }
        journal.set("repeats", &plan.repeats)?;

        self.versions = journal.setting("versions")?;
        let needs_none = self.cli_arms().next().is_none();
        match local.or(needs_none.then(Versions::new)) {
            Some(versions) => self.pin_versions(&versions, journal),
            None => Ok(()),
        }
    }

    /// The first worker's CLIs set the versions that all others must have.
    pub(super) fn pin_versions(&mut self, offered: &Versions, journal: &Journal) -> Result<()> {
        let named = |versions: &Versions| -> Parts {
            let part = |(at, arm): (u32, &Arm)| {
                (
                    format!("the {} version of arm {}", arm.agent.kind(), arm.name),
                    json!(versions.get(&at)),
                )
            };
            self.cli_arms().map(part).collect()
        };
        if let Some(pinned) = &self.versions {
            return compare(&named(pinned), &named(offered));
        }
        self.versions = Some(offered.clone());
        journal.set("versions", offered)
    }

    pub(super) fn lane_fingerprint(&self, lane: Job, prompt: Digest) -> Digest {
        let arm = self.plan.arm(lane);
        let version = self.version(lane.arm);
        let base = self.plan.task(lane).base_commit;
        Digest::of(
            json!([base, prompt, version, self.shared_parts(), self.arm_parts(arm)]).to_string(),
        )
    }

    pub(super) fn version(&self, arm: u8) -> Option<String> {
        self.versions.as_ref()?.get(&arm.into()).cloned()
    }

    fn cli_arms(&self) -> impl Iterator<Item = (u32, &Arm)> {
        let calls_cli = |arm: &Arm| !self.plan.dry_run && matches!(arm.agent, ArmAgent::Cli { .. });
        (0..).zip(&self.plan.arms).filter(move |(_, arm)| calls_cli(arm))
    }

    fn shared_parts(&self) -> Parts {
        let sandbox = &self.plan.sandbox;
        parts([
            ("the prompt", json!(Digest::of(prompt::skeleton(self.plan.kind())))),
            ("--timeout", json!(format!("{} ms", sandbox.timeout_ms))),
            ("--no-sandbox", json!(!sandbox.confined)),
            ("--allow-read", json!(sandbox.allow_read)),
            ("--allow-host", json!(sandbox.allow_host)),
            ("--agent-env", json!(sandbox.agent_env)),
            ("--max-memory", json!(sandbox.memory_bytes)),
            ("--max-processes", json!(sandbox.processes)),
            ("--max-disk", json!(sandbox.disk_bytes)),
        ])
    }

    fn arm_parts(&self, arm: &Arm) -> Parts {
        let record = arm.record(None);
        let executables: Vec<_> =
            arm.files.iter().filter(|(_, file)| file.executable).map(|(path, _)| path).collect();
        let corvint = &self.plan.corvint;
        let has_map = arm.context.as_ref().is_some_and(Context::has_map);
        parts([
            ("agent", json!(record.agent.kind)),
            ("script", json!(record.agent.sha256)),
            ("model", json!(arm.model)),
            ("effort", json!(arm.effort)),
            ("instructions", json!(record.instructions.map(|text| text.sha256))),
            ("files", json!(record.files)),
            ("executable files", json!(executables)),
            ("context", json!(record.context)),
            (
                "context_command",
                json!([record.context_command, record.context_sha256.map(|d| vec![d.to_string()])]),
            ),
            ("prologue", json!(arm.prologue().sha256)),
            ("corvint binary", json!(corvint.sha256.0.filter(|_| has_map))),
        ])
    }
}

fn parts<const N: usize>(parts: [(&str, Value); N]) -> Parts {
    parts.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

fn compare(before: &Parts, now: &Parts) -> Result<()> {
    let shown = |value: Option<&Value>| match value {
        None | Some(Value::Null) => "none".to_owned(),
        Some(value) => value.to_string(),
    };
    match now.keys().find(|&part| before.get(part) != now.get(part)) {
        Some(part) => Err(Error::Changed {
            part: part.clone(),
            before: shown(before.get(part)),
            now: shown(now.get(part)),
        }),
        None => Ok(()),
    }
}
