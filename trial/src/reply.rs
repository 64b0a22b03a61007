//! Finds and reads the block of citations with which a reply ends.

use std::{borrow::Cow, fmt, marker::PhantomData};

use memchr::memmem;
use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

/// What a reply says. Only a present block cites anything.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Reply {
    #[serde(rename = "reply_state")]
    pub state: ReplyState,
    pub citations: Vec<Citation>,
    /// The hunks for which the agent found no evidence.
    pub unknown: Vec<String>,
}

/// Whether a reply had a block that could be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ReplyState {
    Present,
    Absent,
    Malformed,
}

impl ReplyState {
    /// The name used in reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Present => "PRESENT",
            Self::Absent => "ABSENT",
            Self::Malformed => "MALFORMED",
        }
    }
}

/// One citation, as written. A field that is missing or null is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Citation {
    pub hunk: String,
    pub path: String,
    pub lines: String,
    pub relation: String,
    pub confidence: String,
}

/// Reads a reply's last block that mentions `"citations"`. An earlier one is never a fallback.
pub fn parse(reply: &str) -> Reply {
    let nothing = |state| Reply { state, citations: Vec::new(), unknown: Vec::new() };
    let Some(block) = last_block(reply.trim_start_matches('\u{feff}')) else {
        return nothing(ReplyState::Absent);
    };
    let mut json = serde_json::Deserializer::from_str(block.text);
    match Object::<Body>::deserialize(&mut json) {
        // Prose may follow a block that was never closed.
        Ok(Object(Body { citations: Some(citations), unknown }))
            if !block.closed || json.end().is_ok() =>
        {
            Reply { state: ReplyState::Present, citations, unknown }
        }
        _ => nothing(ReplyState::Malformed),
    }
}

/// A path as it is compared: without blanks around it, `./` before it or `/` after it.
pub fn normalize_path(path: &str) -> &str {
    path.trim().trim_start_matches("./").trim_end_matches('/')
}

struct Block<'a> {
    text: &'a str,
    closed: bool,
}

fn last_block(reply: &str) -> Option<Block<'_>> {
    let cites = |block: &Block| block.text.contains("\"citations\"");
    let (mut open, mut last) = (None, None);
    for fence in fences(reply) {
        let start = open.take();
        if let Some(text) = start.and_then(|start| reply.get(start..fence.at)) {
            last = Some(Block { text, closed: true }).filter(cites).or(last);
        }
        // A stray or unclosed fence earlier on must not turn the last block inside out.
        if start.is_none() || fence.tagged || reply[fence.body..].trim_start().starts_with('{') {
            open = Some(fence.body);
        }
    }
    let unclosed = |text| Some(Block { text, closed: false }).filter(cites);
    open.and_then(|start| unclosed(&reply[start..]))
        .or(last)
        .or_else(|| unclosed(reply).filter(|_| reply.trim_start().starts_with('{')))
}

struct Fence {
    at: usize,
    /// Where the block starts, if this fence opens one.
    body: usize,
    tagged: bool,
}

/// Runs of backticks that start a line, end one, or stand right before an object. None of these
/// can be inside a JSON string.
fn fences(reply: &str) -> impl Iterator<Item = Fence> {
    const BLANKS: [char; 3] = [' ', '\t', '\r'];
    let starts = memmem::find_iter(reply.as_bytes(), "```");
    starts.filter(|&at| !reply[..at].ends_with('`')).filter_map(|at| {
        let info = reply[at..].trim_start_matches('`').trim_start_matches(BLANKS);
        let after_tag = info.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
        let rest = after_tag.trim_start_matches(BLANKS);
        let before = reply[..at].trim_end_matches(BLANKS);
        let starts_line = before.is_empty() || before.ends_with('\n');
        let body = if rest.is_empty()
            || rest.starts_with('\n')
            || rest.starts_with("{\"")
            || (starts_line && rest.starts_with('{'))
        {
            rest
        } else if starts_line {
            rest.split_once('\n').map_or("", |(_, body)| body)
        } else {
            return None;
        };
        Some(Fence { at, body: reply.len() - body.len(), tagged: after_tag.len() < info.len() })
    })
}

#[derive(Default)]
struct Body {
    citations: Option<Vec<Citation>>,
    unknown: Vec<String>,
}

/// A JSON object whose keys match in any case, and whose last value for a key stands.
struct Object<T>(T);

trait Fields: Default {
    fn read<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error>;
}

impl Fields for Body {
    fn read<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error> {
        if key.eq_ignore_ascii_case("citations") {
            let list: Option<Vec<Object<Citation>>> = map.next_value()?;
            self.citations = list.map(|list| list.into_iter().map(|cited| cited.0).collect());
        } else if key.eq_ignore_ascii_case("unknown") {
            // It scores nothing, so a fault in it doesn't cost the citations.
            let list = serde_json::from_str::<Vec<Text>>(map.next_value::<&RawValue>()?.get());
            self.unknown = list.into_iter().flatten().map(|hunk| hunk.0.into_owned()).collect();
        } else {
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}

impl Fields for Citation {
    fn read<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error> {
        let fields = [
            ("hunk", &mut self.hunk),
            ("path", &mut self.path),
            ("lines", &mut self.lines),
            ("relation", &mut self.relation),
            ("confidence", &mut self.confidence),
        ];
        match fields.into_iter().find(|(name, _)| key.eq_ignore_ascii_case(name)) {
            Some((_, field)) => *field = map.next_value::<Text>()?.0.into_owned(),
            None => drop(map.next_value::<IgnoredAny>()?),
        }
        Ok(())
    }
}

impl<'de, T: Fields> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Reader<T>(PhantomData<T>);

        impl<'de, T: Fields> Visitor<'de> for Reader<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<T, M::Error> {
                let mut object = T::default();
                while let Some(Text(key)) = map.next_key()? {
                    object.read(&key, &mut map)?;
                }
                Ok(object)
            }
        }

        deserializer.deserialize_map(Reader(PhantomData)).map(Self)
    }
}

/// A string, a number as its digits, or null as nothing.
struct Text<'a>(Cow<'a, str>);

impl<'de> Deserialize<'de> for Text<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Reader;

        impl<'de> Visitor<'de> for Reader {
            type Value = Cow<'de, str>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a string or a number")
            }

            fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<Self::Value, E> {
                Ok(text.into())
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                Ok(text.to_owned().into())
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
                Ok(number.to_string().into())
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
                Ok(number.to_string().into())
            }

            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self::Value, E> {
                Ok(number.to_string().into())
            }

            fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
                Ok("".into())
            }
        }

        deserializer.deserialize_any(Reader).map(Self)
    }
}
