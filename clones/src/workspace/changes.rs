//! Reads back which paths a result changes.

use bstr::ByteSlice;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Added,
    Modified,
    Deleted,
}

/// The paths of a patch from [`Workspace::result`](super::Workspace::result), in its order, which
/// is that of their bytes. Bytes that aren't UTF-8 are replaced.
pub fn changed_paths(patch: &[u8]) -> Vec<(String, Change)> {
    let mut changes: Vec<(Vec<u8>, Change)> = Vec::new();
    // No line of a hunk can pass for a header: text has a sign in front, and binary has no space.
    let mut lines = patch.split_str("\n");
    while let Some(line) = lines.next() {
        let Some(name) = line.strip_prefix(b"diff --git ").and_then(first_path) else { continue };
        let change = match lines.next() {
            Some(line) if line.starts_with(b"new file ") => Change::Added,
            Some(line) if line.starts_with(b"deleted file ") => Change::Deleted,
            _ => Change::Modified,
        };
        match changes.last_mut() {
            // A file that becomes a symlink, or the reverse, is deleted and then added.
            Some((last, change)) if *last == name => *change = Change::Modified,
            _ => changes.push((name, change)),
        }
    }
    changes.into_iter().map(|(name, change)| (name.to_str_lossy().into_owned(), change)).collect()
}

/// The path in `a/PATH b/PATH`, whose halves are equally long.
fn first_path(names: &[u8]) -> Option<Vec<u8>> {
    let (name, _) = gix::quote::ansi_c::undo(names[..names.len() / 2].as_bstr()).ok()?;
    name.strip_prefix(b"a/").map(<[u8]>::to_vec)
}
