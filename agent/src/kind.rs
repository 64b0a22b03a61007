//! The kinds of agent.

use std::{fmt, str::FromStr};

use crate::{
    Error,
    cli::{Claude, Cli, Codex},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Any program that reads a prompt and prints a reply.
    Script,
    Codex,
    Claude,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Script, Self::Codex, Self::Claude];

    pub fn reports_tokens(self) -> bool {
        self.cli().is_some()
    }

    pub fn reports_cost(self) -> bool {
        self.cli().is_some_and(|cli| cli.profile().reports_cost)
    }

    /// Refuses an effort that the CLI would ignore, leaving an arm other than its report says.
    pub fn check_effort(self, effort: Option<&str>) -> Result<(), Error> {
        match self.cli().and_then(|cli| cli.profile().efforts).zip(effort) {
            Some((known, given)) if !known.contains(&given) => {
                Err(Error::Effort { name: self.as_str(), given: given.to_owned(), known })
            }
            _ => Ok(()),
        }
    }

    pub fn as_str(self) -> &'static str {
        self.cli().map_or("script", |cli| cli.profile().name)
    }

    pub(crate) fn cli(self) -> Option<&'static dyn Cli> {
        match self {
            Self::Script => None,
            Self::Codex => Some(&Codex),
            Self::Claude => Some(&Claude),
        }
    }
}

impl FromStr for Kind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let kind = Self::ALL.into_iter().find(|kind| kind.as_str() == text);
        kind.ok_or_else(|| Error::UnknownKind(text.to_owned()))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
