//! Making the text that an arm adds to a change's prompt.

use std::fs;

use agent::last_line;
use clones::Checkout;
use proto::{Outcome, context::Source, outcome::Product};
use sandbox::Network;
use trial::FailureKind;

use super::{Fault, Job};

/// The most that a context command may print.
const CONTEXT_BYTES: usize = 1 << 20;

impl Job<'_> {
    pub(super) fn context(&self, context: &proto::Context) -> Result<Outcome, Fault> {
        let checkout = self.checkout(&[])?.map_err(Fault::setup)?;
        let parts = match &context.source {
            Some(Source::Map(map)) => {
                self.map_parts(&checkout, &context.question, &map.subjects)?
            }
            Some(Source::Command(command)) => {
                vec![self.command_output(&checkout, &context.question, command)?]
            }
            None => return Err(Fault::setup("the context has no source")),
        };
        Ok(Outcome {
            product: Some(Product::Context(proto::ContextText { parts })),
            ..Outcome::default()
        })
    }

    fn map_parts(
        &self,
        checkout: &Checkout,
        patch: &str,
        subjects: &[String],
    ) -> Result<Vec<String>, Fault> {
        let map = self.map(checkout, patch)?;
        let cem::Material { map, status, report } = map.material();
        let mut parts = vec![map.clone(), status.clone(), report.clone()];
        if !subjects.is_empty() {
            let suggested =
                self.runner.engine.context(checkout.path(), &self.base.to_string(), subjects);
            parts.push(suggested.map_err(|error| failed(format!("corvint context: {error}")))?);
        }
        Ok(parts)
    }

    fn command_output(
        &self,
        checkout: &Checkout,
        question: &str,
        context: &proto::CommandContext,
    ) -> Result<String, Fault> {
        let runner = self.runner;
        let scratch = runner.sandbox.scratch().map_err(Fault::setup)?;
        let (file, question) = (scratch.work().join("change"), self.blob(question)?);
        fs::write(&file, &question).map_err(Fault::setup)?;
        let file = file.to_string_lossy();
        let with_file =
            |argument: &String| argument.replace("{patch}", &file).replace("{task}", &file);
        let argv: Vec<String> = context.argv.iter().map(with_file).collect();

        let mut command = self.command(&argv, checkout.path(), &scratch);
        command.read.push(checkout.path().to_owned());
        if let Some(digest) = &context.program {
            command.program = runner.cache.program(&self.blob(digest)?).map_err(Fault::setup)?;
            command.read.push(command.program.clone());
        }
        if !runner.allow_hosts.is_empty() {
            command.network = Network::Hosts(runner.allow_hosts.clone());
        }
        let ran = self.run(&command, CONTEXT_BYTES)?.map_err(failed)?;
        if ran.status() != Some(0) {
            let stderr = String::from_utf8_lossy(&ran.exit.stderr_tail);
            return Err(failed(format!(
                "context_command {}: {}",
                ran.exit.end,
                last_line(&stderr)
            )));
        }
        if ran.truncated {
            return Err(failed("context_command printed more than 1 MiB".to_owned()));
        }
        Ok(ran.output)
    }
}

fn failed(message: String) -> Fault {
    Fault::Failed(FailureKind::Context, message)
}
