//! The lines that open a file group: `diff --git`, metadata, `---` and `+++`.

use super::{FileChange, parse::Lines};
use crate::{
    error::{Code, Result},
    text::{checked_path, is_lowercase_hex, plain_number},
};

/// Reads a group's opening lines, and checks that they agree with each other.
pub fn file_change(lines: &mut Lines<'_>) -> Result<FileChange> {
    let git_line = lines.take_after("diff --git ");
    let mut metadata = Metadata::default();
    let old = loop {
        if let Some(old) = lines.take_after("--- ") {
            break old;
        }
        if lines.starts_with("GIT binary patch") || lines.starts_with("Binary files ") {
            return Err(lines.fault(Code::BinaryPatch, "a binary file"));
        }
        if git_line.is_none() || !metadata.take_line(lines)? {
            return Err(lines.fault(Code::MalformedPatch, "expected a `---` line"));
        }
    };
    let old = side(old, "a/")?;
    let new = lines
        .take_after("+++ ")
        .ok_or_else(|| lines.fault(Code::MalformedPatch, "expected a `+++` line"))?;
    let new = side(new, "b/")?;

    let Some(either) = new.or(old) else {
        return Err(lines.fault(Code::MalformedPatch, "both sides are /dev/null"));
    };
    if git_line.is_none() && old.is_some() && new.is_some() && old != new {
        return Err(lines.fault(Code::MalformedPatch, "a rename needs a `diff --git` line"));
    }
    let spelled = format!("a/{} b/{either}", old.unwrap_or(either));
    Code::DiffMetadataMismatch.unless(
        git_line.is_none_or(|line| line == spelled.as_bytes()) && metadata.fits(old, new),
        format_args!("the header lines of {either} disagree"),
    )?;
    Ok(FileChange {
        old_path: old.map(str::to_owned),
        new_path: new.map(str::to_owned),
        deleted_executable: metadata.deleted.map(|mode| mode == Mode::Executable),
    })
}

fn side<'a>(text: &'a [u8], prefix: &str) -> Result<Option<&'a str>> {
    if text == b"/dev/null" {
        return Ok(None);
    }
    let path = text.strip_prefix(prefix.as_bytes()).ok_or_else(|| {
        let text = String::from_utf8_lossy(text);
        Code::MalformedPatch.because(format_args!("{text} does not start with {prefix}"))
    })?;
    checked_path(path).map(Some)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Plain,
    Executable,
}

impl Mode {
    fn parse(text: &[u8]) -> Result<Self> {
        match text {
            b"100644" => Ok(Self::Plain),
            b"100755" => Ok(Self::Executable),
            _ => Err(Code::UnsupportedTreeMode
                .because(format_args!("mode {} is no regular file", text.escape_ascii()))),
        }
    }
}

#[derive(Default)]
struct Metadata<'a> {
    has_index: bool,
    has_similarity: bool,
    index_mode: Option<Mode>,
    created: Option<Mode>,
    deleted: Option<Mode>,
    rename_from: Option<&'a [u8]>,
    rename_to: Option<&'a [u8]>,
}

impl<'a> Metadata<'a> {
    /// Takes the next line if it is metadata.
    fn take_line(&mut self, lines: &mut Lines<'a>) -> Result<bool> {
        let has_file_mode = self.created.or(self.deleted).is_some();
        let sound = if let Some(rest) = lines.take_after("index ") {
            let mut words = rest.splitn(2, |&byte| byte == b' ');
            let ids = words.next().is_some_and(is_id_pair);
            self.index_mode = words.next().map(Mode::parse).transpose()?;
            ids && !std::mem::replace(&mut self.has_index, true)
        } else if let Some(mode) = lines.take_after("new file mode ") {
            self.created = Some(Mode::parse(mode)?);
            !has_file_mode
        } else if let Some(mode) = lines.take_after("deleted file mode ") {
            self.deleted = Some(Mode::parse(mode)?);
            !has_file_mode
        } else if let Some(path) = lines.take_after("rename from ") {
            self.rename_from.replace(path).is_none()
        } else if let Some(path) = lines.take_after("rename to ") {
            self.rename_to.replace(path).is_none()
        } else if let Some(share) = lines
            .take_after("similarity index ")
            .or_else(|| lines.take_after("dissimilarity index "))
        {
            is_percentage(share) && !std::mem::replace(&mut self.has_similarity, true)
        } else {
            return Ok(false);
        };
        if sound {
            Ok(true)
        } else {
            Err(lines.fault(Code::MalformedPatch, "the line before is repeated or ill-formed"))
        }
    }

    fn fits(&self, old: Option<&str>, new: Option<&str>) -> bool {
        let renames = (self.rename_from, self.rename_to);
        let declares = |mode: Option<Mode>| {
            mode.is_some() && (self.index_mode.is_none() || self.index_mode == mode)
        };
        let keeps_mode = self.created.or(self.deleted).is_none();
        match (old, new) {
            (None, _) => declares(self.created) && renames == (None, None),
            (_, None) => declares(self.deleted) && renames == (None, None),
            (Some(old), Some(new)) if old == new => keeps_mode && renames == (None, None),
            (Some(old), Some(new)) => {
                keeps_mode && renames == (Some(old.as_bytes()), Some(new.as_bytes()))
            }
        }
    }
}

fn is_id_pair(text: &[u8]) -> bool {
    let is_id = |id: &str| (4..=64).contains(&id.len()) && is_lowercase_hex(id);
    let pair = str::from_utf8(text).ok().and_then(|text| text.split_once(".."));
    pair.is_some_and(|(old, new)| is_id(old) && is_id(new))
}

fn is_percentage(text: &[u8]) -> bool {
    let number = str::from_utf8(text).ok().and_then(|text| text.strip_suffix('%'));
    number.and_then(plain_number).is_some_and(|number| number <= 100)
}
