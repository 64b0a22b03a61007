//! Takes this machine's paths out of what a lane prints.

use std::path::Path;

use sandbox::Scratch;

/// A lane's folders, each with the text that stands for it.
#[derive(Default)]
pub struct LanePaths(Vec<(String, &'static str)>);

impl LanePaths {
    /// The clone comes first, since it may lie in the scratch.
    pub fn new(clone: &Path, scratch: &Scratch) -> Self {
        let mut masks = Vec::new();
        let spellings = clone.canonicalize().into_iter().chain([clone.components().collect()]);
        for clone in spellings.map(|path| path.display().to_string()) {
            let inside = format!("{clone}/");
            // JSON may escape a slash.
            masks.extend([(inside.replace('/', "\\/"), ""), (inside, ""), (clone, ".")]);
        }
        let own =
            [(scratch.home(), "$HOME"), (scratch.tmp(), "$TMPDIR"), (scratch.work(), "$WORK")];
        masks.extend(own.map(|(path, mask)| (path.display().to_string(), mask)));
        Self(masks)
    }

    pub fn mask(&self, mut text: String) -> String {
        for (path, mask) in &self.0 {
            if text.contains(path) {
                text = text.replace(path, mask);
            }
        }
        text
    }
}
