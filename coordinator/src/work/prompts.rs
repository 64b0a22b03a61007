//! A lane's prompt, and the context that it may wait for.

use std::time::Duration;

use proto::context::Source;
use trial::{
    ArmName, Digest, Kind,
    arm::Context,
    prompt::{self, Question},
};

use super::Trial;
use crate::{
    error::{Error, Result},
    job::Job,
    journal::{Journal, Product},
};

/// What a change's lanes share within one arm.
#[derive(Clone)]
pub(super) struct Prompt {
    pub digest: Digest,
    pub bytes: u64,
    pub fingerprint: Digest,
    pub replay_patch: Option<String>,
}

impl Trial {
    /// Each arm's prompt for the first change, or why its context failed.
    pub fn first_prompts(
        &self,
        journal: &Journal,
    ) -> Result<Vec<(ArmName, Result<String, String>)>> {
        let prompts = (0..self.shape.arms).map(|arm| {
            let failed = journal.result(Job::context(0, arm))?;
            let error =
                failed.as_ref().and_then(|result| result.error()).unwrap_or("it did not run");
            let lane = Job::lane(0, arm, 1);
            let prompt = self.render(lane, journal)?.ok_or_else(|| error.to_owned());
            Ok((self.plan.arm(lane).name.clone(), prompt))
        });
        prompts.collect()
    }

    /// The lane's prompt, once its arm's context is made.
    pub(super) fn prompt(&mut self, lane: Job, journal: &Journal) -> Result<Option<Prompt>> {
        if let Some(prompt) = self.prompts.get(&(lane.change, lane.arm)) {
            return Ok(Some(prompt.clone()));
        }
        let Some(text) = self.render(lane, journal)? else { return Ok(None) };
        journal.put_blob(text.as_bytes())?;
        let digest = Digest::of(&text);
        let has_map = self.plan.arm(lane).context.as_ref().is_some_and(Context::has_map);
        let prompt = Prompt {
            digest,
            bytes: text.len() as u64,
            fingerprint: self.lane_fingerprint(lane, digest),
            replay_patch: has_map
                .then(|| journal.put_blob(self.plan.question(lane)))
                .transpose()?,
        };
        self.prompts.insert((lane.change, lane.arm), prompt.clone());
        Ok(Some(prompt))
    }

    pub(super) fn context_task(&self, job: Job, journal: &Journal) -> Result<proto::Context> {
        let source = match &self.plan.arm(job).context {
            Some(Context::Command { argv, program }) => Source::Command(proto::CommandContext {
                argv: argv.clone(),
                program: program.as_ref().map(|bytes| journal.put_blob(bytes)).transpose()?,
            }),
            Some(Context::Seeded) => Source::Map(proto::MapContext {
                subjects: self.plan.task(job).source_files.clone(),
            }),
            _ => Source::Map(proto::MapContext::default()),
        };
        Ok(proto::Context {
            question: journal.put_blob(self.plan.question(job))?,
            source: Some(source),
        })
    }

    fn render(&self, lane: Job, journal: &Journal) -> Result<Option<String>> {
        let (task, arm) = (self.plan.task(lane), self.plan.arm(lane));
        let context = match arm.context {
            None => Vec::new(),
            Some(Context::Stem) => vec![task.stem_baseline.join("\n")],
            Some(_) => {
                match journal.result(Job::context(lane.change, lane.arm))?.and_then(|r| r.product) {
                    Some(Product::Context(parts)) => parts,
                    _ => return Ok(None),
                }
            }
        };
        let bytes = self.plan.question(lane);
        let text = String::from_utf8_lossy(bytes);
        Ok(Some(match self.plan.kind() {
            Kind::Review => {
                let patch = cem::Patch::parse(bytes)
                    .map_err(|cause| Error::Patch { change: task.id.clone(), cause })?;
                let hunks = patch.hunks().map(|hunk| (hunk.path(), hunk.header())).collect();
                prompt::render(arm, &Question::Review { hunks, patch: &text }, &context)
            }
            Kind::Implement => {
                let time_limit = Duration::from_millis(self.plan.sandbox.timeout_ms);
                prompt::render(arm, &Question::Implement { statement: &text, time_limit }, &context)
            }
        }))
    }
}
