//! Patch text, which must be git's own bytes.
//!
//! One git process diffs the files of many commits: it is handed two flat trees in which the
//! n-th file is named n, and the names in its headers are then turned back into paths.

use std::{io, ops::ControlFlow};

use bstr::{ByteSlice, io::BufReadExt};
use gix::{
    ObjectId,
    objs::{Tree, Write, tree},
    odb::loose,
};
use trial::{manifest::Span, rule::MAX_PATCH_BYTES};

use crate::{
    Error, Repository,
    git::{Git, GitError},
    objects::{Entry, Objects, Touched},
};

const CANONICAL: &[&str] = &[
    "-r",
    "--full-index",
    "--no-renames",
    "--no-ext-diff",
    "--no-textconv",
    "--no-color",
    "--diff-algorithm=myers",
    "--no-indent-heuristic",
    "--inter-hunk-context=0",
    "--src-prefix=a/",
    "--dst-prefix=b/",
];

/// The folder of the flat trees, within the repository's scratch folder.
const TREES: &str = "trees";

/// The patch of each group of files, or none where it is over [`MAX_PATCH_BYTES`]. It is what
/// `git diff` gives for every path that [`is_plain`].
pub(crate) fn patches(
    repository: &Repository,
    groups: &[&[Touched]],
) -> Result<Vec<Option<Vec<u8>>>, Error> {
    let mut patches = vec![Some(Vec::new()); groups.len()];
    each_line(repository, groups, "--unified=3", |group, _, line| {
        let patch = &mut patches[group];
        patch.take_if(|patch| patch.len() + line.len() > MAX_PATCH_BYTES);
        if let Some(patch) = patch {
            patch.extend_from_slice(line);
        }
    })?;
    Ok(patches)
}

/// The lines that each group of files gains.
pub(crate) fn spans(
    repository: &Repository,
    groups: &[&[Touched]],
) -> Result<Vec<Vec<Span>>, Error> {
    let mut spans = vec![Vec::new(); groups.len()];
    each_line(repository, groups, "--unified=0", |group, file, line| {
        if let Some((start, count @ 1..)) = new_range(line) {
            let lines = format!("{start}:{}", start + count - 1);
            spans[group].push(Span { path: file.path.to_string(), lines });
        }
    })?;
    Ok(spans)
}

/// All that `commit` changes apart from `except`, as a patch that `git apply` takes on `base`.
pub(crate) fn all_but<'a>(
    repository: &Repository,
    [base, commit]: [ObjectId; 2],
    except: impl Iterator<Item = &'a Touched>,
) -> Result<Vec<u8>, Error> {
    let patch = diff_tree(repository, "--unified=3", [base, commit])
        .args(["--binary", "--"])
        .args(except.map(|file| format!(":(exclude,literal){}", file.path)))
        .output();
    patch.or_else(|failure| {
        let mut objects = Objects::new(repository);
        let mut files = Vec::new();
        let trees = [objects.commit(base)?.tree, objects.commit(commit)?.tree];
        objects.diff(trees, |file| {
            files.push(file);
            ControlFlow::Continue(())
        })?;
        Err(explain(repository, &files, failure))
    })
}

/// Whether git writes `path` in a header as it stands, with no quotes and no TAB after it.
pub(crate) fn is_plain(path: &[u8]) -> bool {
    !path.iter().any(|byte| byte.is_ascii_control() || b" \"\\".contains(byte))
}

/// A patch's lines from each file's first `@@` on.
pub(crate) fn hunk_lines(patch: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut inside = false;
    patch.lines_with_terminator().filter(move |line| {
        inside = (inside || is_hunk_header(line)) && !line.starts_with(b"diff --git ");
        inside
    })
}

pub(crate) fn is_hunk_header(line: &[u8]) -> bool {
    line.starts_with(b"@@ ")
}

fn diff_tree(repository: &Repository, context: &str, [old, new]: [ObjectId; 2]) -> Git {
    let ids = [old.to_string(), new.to_string()];
    repository.git("diff-tree").args(CANONICAL).arg(context).args(ids)
}

/// Diffs every file, and calls `each` with a group's index, a file and a line of its diff.
fn each_line(
    repository: &Repository,
    groups: &[&[Touched]],
    context: &str,
    mut each: impl FnMut(usize, &Touched, &[u8]),
) -> Result<(), Error> {
    let files = groups.iter().enumerate();
    let files: Vec<_> = files.flat_map(|(at, group)| group.iter().map(move |f| (at, f))).collect();
    if files.is_empty() {
        return Ok(());
    }
    let old = flat_tree(repository, files.iter().map(|(_, file)| file.old))?;
    let new = flat_tree(repository, files.iter().map(|(_, file)| file.new))?;
    let git = diff_tree(repository, context, [old, new]);
    let read = git.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", TREES).stream(io::empty(), |mut out| {
        let (mut index, mut in_header) = (0, false);
        (&mut out).for_byte_line_with_terminator(|line| {
            if let Some(names) = line.strip_prefix(b"diff --git a/") {
                let name = names.fields().next().and_then(number);
                index = name.filter(|&at| at < files.len()).ok_or(io::ErrorKind::InvalidData)?;
                in_header = true;
            }
            in_header &= !is_hunk_header(line);
            let (group, file) = files[index];
            if in_header {
                let path = [b"/", file.path.as_slice()].concat();
                each(group, file, &line.replace(format!("/{}", name_of(index)), path));
            } else {
                each(group, file, line);
            }
            Ok(true)
        })
    });
    read.map_err(|failure| explain(repository, groups.iter().copied().flatten(), failure))
}

/// Padded, so that the names sort as their numbers do.
fn name_of(index: usize) -> String {
    format!("{index:010}")
}

fn flat_tree(
    repository: &Repository,
    entries: impl Iterator<Item = Option<Entry>>,
) -> Result<ObjectId, Error> {
    let entries = entries.enumerate().filter_map(|(index, entry)| {
        let Entry { kind, id } = entry?;
        Some(tree::Entry { mode: kind.into(), filename: name_of(index).into(), oid: id })
    });
    let folder = repository.scratch().join(TREES);
    std::fs::create_dir_all(&folder).map_err(Error::Scratch)?;
    let store = loose::Store::at(folder, gix::hash::Kind::Sha1);
    let written = store.write(&Tree { entries: entries.collect() });
    written.map_err(|cause| Error::Scratch(io::Error::other(cause)))
}

/// Names a missing blob, if that is why git failed.
fn explain<'a>(
    repository: &Repository,
    files: impl IntoIterator<Item = &'a Touched>,
    failure: GitError,
) -> Error {
    let gix = repository.gix();
    let mut entries = files.into_iter().flat_map(|file| [file.old, file.new]).flatten();
    let missing =
        entries.find(|entry| entry.kind != tree::EntryKind::Commit && !gix.has_object(entry.id));
    missing.map_or(Error::Git(failure), |entry| repository.missing(entry.id))
}

/// The `c` and `d` of a line `@@ -a,b +c,d @@`.
fn new_range(line: &[u8]) -> Option<(usize, usize)> {
    let range = line.strip_prefix(b"@@ ")?.fields().nth(1)?.strip_prefix(b"+")?;
    let (start, count) = range.split_once_str(",").unwrap_or((range, b"1"));
    number(start).zip(number(count))
}

fn number(digits: &[u8]) -> Option<usize> {
    digits.to_str().ok()?.parse().ok()
}
