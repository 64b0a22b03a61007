//! Finds credentials in an agent's output, and blanks them.

use std::{borrow::Cow, collections::HashSet, ops::Range, path::Path};

use aho_corasick::AhoCorasick;

use crate::environment::setting;

/// A shorter value, such as the `test` given to a local gateway, is an ordinary word as well, and
/// honest replies and results hold it.
const MIN_SECRET_BYTES: usize = 8;
/// This much of a key is blanked by itself, so that cutting or wrapping a key does not free it.
const PIECE_BYTES: usize = 16;

/// The credentials that a lane could print.
pub struct Secrets(Option<AhoCorasick>);

impl Secrets {
    /// `values`, and those of the variables `agent_env` that could be credentials.
    pub fn new(mut values: Vec<String>, agent_env: &[String]) -> Self {
        let passed_on = |name: &String| setting(name).filter(|value| could_be_secret(name, value));
        values.extend(agent_env.iter().filter_map(passed_on));
        let mut patterns = HashSet::new();
        for value in values.iter().filter(|value| value.len() >= MIN_SECRET_BYTES) {
            // A tool's JSON output stands inside a CLI's JSON event.
            let once = json_escaped(value);
            patterns.extend([json_escaped(&once), once, value.clone()].map(String::into_bytes));
            let words = value.split(|c: char| !c.is_ascii_alphanumeric() && !"-_+".contains(c));
            let pieces = words.flat_map(|word| word.as_bytes().windows(PIECE_BYTES));
            patterns.extend(pieces.map(<[u8]>::to_vec));
        }
        let search = || AhoCorasick::new(&patterns).expect("a few credentials fit an automaton");
        Self((!patterns.is_empty()).then(search))
    }

    pub fn occur_in(&self, bytes: &[u8]) -> bool {
        self.0.as_ref().is_some_and(|search| search.is_match(bytes))
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let Some(search) = &self.0 else { return text.into() };
        // Matches come in the order of their ends.
        let mut spans: Vec<Range<usize>> = Vec::new();
        for found in search.find_overlapping_iter(text) {
            let mut span = found.range();
            while let Some(earlier) = spans.pop_if(|earlier| earlier.end >= span.start) {
                span.start = span.start.min(earlier.start);
            }
            spans.push(span);
        }
        let mut clean = String::with_capacity(text.len());
        let mut copied = 0;
        for span in spans {
            clean.extend([&text[copied..span.start], "[redacted]"]);
            copied = span.end;
        }
        (clean + &text[copied..]).into()
    }
}

/// Not every value is one: `production`, `us-east-1` or `/opt/go` may well stand in an honest patch.
fn could_be_secret(name: &str, value: &str) -> bool {
    const TELLING: [&str; 7] = ["KEY", "TOKEN", "SECRET", "PASS", "AUTH", "CREDENTIAL", "COOKIE"];
    const SETTINGS: [&str; 7] =
        ["REGION", "LOCATION", "PROJECT", "PROJECT_ID", "PROFILE", "MODEL", "VERSION"];
    let name = name.to_ascii_uppercase();
    let is_path = |part: &str| part.starts_with('/') && Path::new(part).exists();
    let is_mixed = value.bytes().any(|byte| byte.is_ascii_digit())
        && value.bytes().any(|byte| byte.is_ascii_alphabetic());
    let is_setting = SETTINGS.iter().any(|word| name.ends_with(word));
    !value.split(':').all(is_path)
        && (TELLING.iter().any(|word| name.contains(word))
            || (!is_setting && (is_mixed || value.len() >= PIECE_BYTES)))
}

fn json_escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const KEY: &str = "sk-made-up-4f9a1c77e2b05d3386aa";

    fn redacted(secret: &str, text: &str) -> String {
        Secrets::new(vec![secret.to_owned()], &[]).redact(text).into_owned()
    }

    #[test]
    fn a_key_is_blanked_whole_cut_or_escaped() {
        assert_eq!(
            redacted(KEY, &format!("a {KEY} b {}…", &KEY[..20])),
            "a [redacted] b [redacted]…"
        );
        let text = r#"pa"ss\wörd pa\"ss\\wörd pa\\\"ss\\\\wörd"#;
        assert_eq!(redacted(r#"pa"ss\wörd"#, text), "[redacted] [redacted] [redacted]");
        assert_eq!(redacted("test", "a_test.go"), "a_test.go");
    }

    #[test]
    fn plain_settings_are_no_secrets() {
        assert!(!could_be_secret("NODE_ENV", "production"));
        assert!(!could_be_secret("KEY_FOLDERS", "/usr/bin:/usr/lib"));
        assert!(!could_be_secret("AWS_REGION", "us-east-1"));
        assert!(could_be_secret("KEY_VERSION", "us-east-1"));
        assert!(could_be_secret("db_password", "swordfish"));
        assert!(could_be_secret("EXTRA", "hunter2hunter"));
        assert!(could_be_secret("DATABASE", "postgres://me:pw@db/app"));
    }

    proptest! {
        #[test]
        fn no_long_piece_of_a_key_survives(
            parts in prop::collection::vec((0..KEY.len(), 0..=KEY.len(), "\\PC{0,3}"), 0..6),
        ) {
            let text: String =
                parts.iter().flat_map(|(start, end, gap)| [&KEY[*start..*end.max(start)], gap]).collect();
            let clean = redacted(KEY, &text);
            let piece_in = |text: &str| {
                (0..=KEY.len() - PIECE_BYTES).any(|at| text.contains(&KEY[at..at + PIECE_BYTES]))
            };
            prop_assert!(!piece_in(&clean));
            prop_assert_eq!(clean == text, !piece_in(&text));
        }
    }
}
