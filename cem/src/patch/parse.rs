//! Reads a patch's groups and hunks.

use std::collections::HashSet;

use serde::Serialize;

use super::{BodyLine, FileChange, Group, Hunk, LineRange, Patch, Role, header};
use crate::{
    error::{Code, Error, Result},
    text::{content_id, line_bounds, plain_number, sha256},
};

const MAX_BYTES: usize = 8 << 20;
const NO_NEWLINE: &str = "\\ No newline at end of file\n";

pub fn patch(bytes: &[u8]) -> Result<Patch> {
    Code::PatchUnavailable.unless(bytes.len() <= MAX_BYTES, "the patch is over 8 MiB")?;
    Code::BinaryPatch
        .unless(!bytes.is_empty() && !bytes.contains(&0), "the patch is empty or holds a NUL")?;
    let mut lines = Lines { bytes, bounds: line_bounds(bytes)?, next: 0 };
    let mut groups = Vec::new();
    let (mut old_paths, mut new_paths) = (HashSet::new(), HashSet::new());
    let mut room = Patch::MAX_HUNKS;
    while lines.peek().is_some() {
        let file = header::file_change(&mut lines)?;
        if file.old_path.clone().is_some_and(|path| !old_paths.insert(path))
            || file.new_path.clone().is_some_and(|path| !new_paths.insert(path))
        {
            return Err(lines.fault(Code::MalformedPatch, "a path is in two file groups"));
        }
        let hunks = hunks(&mut lines, &file, room)?;
        room -= hunks.len();
        groups.push(Group { file, hunks });
    }
    Ok(Patch { sha256: sha256(bytes), groups })
}

fn hunks(lines: &mut Lines<'_>, file: &FileChange, room: usize) -> Result<Vec<Hunk>> {
    const NOTHING: LineRange = LineRange { count: 0, start: 0 };
    let mut hunks = Vec::new();
    // The first line of each side that the hunks so far have not reached.
    let (mut old_next, mut new_next) = (1, 1);
    while hunks.is_empty() || lines.starts_with("@@") {
        if hunks.len() == room {
            return Err(lines.fault(Code::MalformedPatch, "too many hunks"));
        }
        let hunk = hunk(lines, file)?;
        let gap = hunk.old.first().checked_sub(old_next);
        let placed = gap.is_some_and(|gap| hunk.new.first() == new_next + gap)
            && (file.old_path.is_some() || hunk.old == NOTHING)
            && (file.new_path.is_some() || hunk.new == NOTHING);
        Code::MalformedPatch
            .unless(placed, format_args!("{} is out of place in {}", hunk.header, hunk.path))?;
        old_next = hunk.old.first() + hunk.old.count;
        new_next = hunk.new.first() + hunk.new.count;
        hunks.push(hunk);
    }
    if [" ", "+", "\\", "-"].iter().any(|prefix| lines.starts_with(prefix))
        && !lines.starts_with("--- ")
    {
        return Err(lines.fault(Code::ExtraHunkPayload, "more lines than the hunk's counts"));
    }
    Ok(hunks)
}

fn hunk(lines: &mut Lines<'_>, file: &FileChange) -> Result<Hunk> {
    let bad_header = lines.fault(Code::MalformedPatch, "expected a hunk header");
    let header = String::from_utf8_lossy(lines.take_after("").unwrap_or_default()).into_owned();
    let (old, new) = ranges(&header).ok_or(bad_header)?;
    let start = lines.offset();
    let body = body(lines, old.count, new.count)?;
    let identity = Identity {
        content_sha256: sha256(&lines.bytes[start..lines.offset()]),
        new_path: file.new_path.as_deref(),
        new_range: new,
        old_path: file.old_path.as_deref(),
        old_range: old,
    };
    let path = identity.new_path.or(identity.old_path).unwrap_or_default().to_owned();
    Ok(Hunk { id: content_id("hunk", &identity), path, header, old, new, lines: body })
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Identity<'a> {
    content_sha256: String,
    new_path: Option<&'a str>,
    new_range: LineRange,
    old_path: Option<&'a str>,
    old_range: LineRange,
}

fn ranges(header: &str) -> Option<(LineRange, LineRange)> {
    let range = |text: &str| {
        let (start, count) = text.split_once(',').unwrap_or((text, "1"));
        let range = LineRange { count: plain_number(count)?, start: plain_number(start)? };
        (range.count == 0 || range.start > 0).then_some(range)
    };
    let (old, rest) = header.strip_prefix("@@ -")?.split_once(" +")?;
    Some((range(old)?, range(rest.split_once(" @@")?.0)?))
}

/// Goes by the counts, since a body line can look like a header.
fn body(lines: &mut Lines<'_>, mut old: usize, mut new: usize) -> Result<Vec<BodyLine>> {
    let mut body = Vec::new();
    while old > 0 || new > 0 {
        let (role, text) = match lines.peek() {
            Some([b' ', text @ ..]) if old > 0 && new > 0 => (Role::Context, text),
            Some([b'-', text @ ..]) if old > 0 => (Role::Removed, text),
            Some([b'+', text @ ..]) if new > 0 => (Role::Added, text),
            _ => return Err(lines.fault(Code::MalformedPatch, "the hunk's counts are not met")),
        };
        let Some(bare) = text.strip_suffix(b"\n") else {
            return Err(lines.fault(Code::MalformedPatch, "no final line feed"));
        };
        old -= usize::from(role != Role::Added);
        new -= usize::from(role != Role::Removed);
        lines.next += 1;
        let unterminated = lines.starts_with(NO_NEWLINE);
        lines.next += usize::from(unterminated);
        body.push(BodyLine { role, text: if unterminated { bare } else { text }.to_vec() });
    }
    if body.iter().all(|line| line.role == Role::Context) {
        return Err(lines.fault(Code::MalformedPatch, "the hunk before changes nothing"));
    }
    Ok(body)
}

/// A cursor over a patch's lines.
pub struct Lines<'a> {
    bytes: &'a [u8],
    bounds: Vec<usize>,
    next: usize,
}

impl<'a> Lines<'a> {
    fn offset(&self) -> usize {
        self.bounds[self.next]
    }

    fn peek(&self) -> Option<&'a [u8]> {
        Some(&self.bytes[self.offset()..*self.bounds.get(self.next + 1)?])
    }

    pub fn starts_with(&self, prefix: &str) -> bool {
        self.peek().is_some_and(|line| line.starts_with(prefix.as_bytes()))
    }

    /// Takes the next line if it has `prefix` and an LF, and gives what stands between them.
    pub fn take_after(&mut self, prefix: &str) -> Option<&'a [u8]> {
        let rest = self.peek()?.strip_prefix(prefix.as_bytes())?.strip_suffix(b"\n")?;
        self.next += 1;
        Some(rest)
    }

    pub fn fault(&self, code: Code, what: &str) -> Error {
        code.because(format_args!("line {} of the patch: {what}", self.next + 1))
    }
}
