//! Applies a file group to the base, with no fuzz.

use super::{Group, Role};
use crate::{
    base::Base,
    error::{Code, Result},
};

impl Group {
    /// What the old path holds afterwards: nothing if the file is new, deleted or renamed.
    pub fn apply(&self, base: &mut Base<'_>) -> Result<Option<Vec<u8>>> {
        let (old_path, new_path) = (&self.file.old_path, &self.file.new_path);
        if let Some(path) = new_path.as_ref().filter(|_| old_path != new_path) {
            Code::BaseMismatch.unless(!base.has(path)?, format_args!("{path} already exists"))?;
        }
        let Some(path) = old_path else { return Ok(None) };
        let misfit = || Code::BaseMismatch.because(format_args!("the patch does not fit {path}"));
        let file = base.file(path)?.ok_or_else(misfit)?;
        Code::DiffMetadataMismatch.unless(
            self.file.deleted_executable.is_none_or(|declared| declared == file.executable),
            format_args!("{path} has another mode at the base"),
        )?;

        let bounds = file.line_bounds()?;
        let mut result = Vec::with_capacity(file.bytes.len());
        let mut copied = 0;
        for hunk in &self.hunks {
            let mut line = hunk.old.first() - 1;
            let start = *bounds.get(line).ok_or_else(misfit)?;
            result.extend_from_slice(&file.bytes[copied..start]);
            for body in &hunk.lines {
                if body.role != Role::Added {
                    let end = *bounds.get(line + 1).ok_or_else(misfit)?;
                    if file.bytes[bounds[line]..end] != body.text {
                        return Err(misfit());
                    }
                    line += 1;
                }
                if body.role != Role::Removed {
                    result.extend_from_slice(&body.text);
                }
            }
            copied = bounds[line];
        }
        result.extend_from_slice(&file.bytes[copied..]);
        if new_path.is_none() && !result.is_empty() {
            return Err(misfit());
        }
        Ok((old_path == new_path).then_some(result))
    }
}
