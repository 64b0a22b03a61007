//! Turns a commit message into a task's statement, without what would lead to the answer.

use std::sync::LazyLock;

use bstr::ByteSlice;
use gix::{ObjectId, objs::commit::MessageRef};
use regex::{Captures, Regex};

/// A URL or an issue's number, with a word such as "Fixes" before it.
const REFERENCE: &str = r"(?xi:
    (?: (?-u:\b) (?: fix(?:e[sd])? | close[sd]? | resolve[sd]? | refs? | see ) :? [\ \t]+ )?
    (?: (?: [a-z][a-z+]*:// | www\. ) [^\s)>]* [^\s)>.,]
      | (?: [a-z0-9_.-]+/[a-z0-9_.-]+ | (?-u:\B) ) \#[0-9]+ (?-u:\b) )
)";

/// What is taken out, in order, and what is put in its place.
static REMOVALS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let removals = [
        // A squashed message has trailers between its parts too.
        (r"(?im)^[ \t]*(?:[a-z-]+-(?:by|id)|reviewed-on):.*$", ""),
        (r"(?m)^\(cherry picked from commit .*$", ""),
        (r"\[([^\]\n]*)\]\([a-z]+://[^)\s]*\)", "$1"),
        (&format!(r"[ \t]*[(<]{REFERENCE}[)>]|(?m:^){REFERENCE}\.?|[ \t]*{REFERENCE}"), ""),
        (r"(?m)[ \t]+$", ""),
        (r"\n{3,}", "\n\n"),
    ];
    removals.map(|(pattern, with)| (Regex::new(pattern).expect("it is valid"), with)).into()
});

static HEX_WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)[ \t]?\b([0-9a-fA-F]{7,40})\b").expect("it is valid"));

/// The message of `commit`, less trailers, links and commit ids.
pub(super) fn statement(message: &str, commit: ObjectId) -> String {
    let message = message.replace("\r\n", "\n");
    let parts = MessageRef::from_bytes(message.as_bytes());
    let body = parts.body().map(|body| body.without_trailer()).unwrap_or_default();
    let text = format!("{}\n\n{}", parts.title.to_str_lossy(), body.to_str_lossy());
    let text = HEX_WORD.replace_all(&text, |found: &Captures| {
        let word = found[1].as_bytes();
        // Plain numbers and words such as "defaced" stay.
        let mixed = word.iter().any(u8::is_ascii_digit) && !word.iter().all(u8::is_ascii_digit);
        if mixed || abbreviates(&found[1], commit) { String::new() } else { found[0].to_owned() }
    });
    let remove =
        |text: String, (pattern, with): &(Regex, &str)| pattern.replace_all(&text, *with).into();
    REMOVALS.iter().fold(text.into_owned(), remove).trim().to_owned()
}

/// Whether `text` shows the id of `commit`, whole or shortened.
pub(super) fn shows(text: &str, commit: ObjectId) -> bool {
    HEX_WORD.captures_iter(text).any(|found| abbreviates(&found[1], commit))
}

fn abbreviates(word: &str, commit: ObjectId) -> bool {
    commit.to_string().starts_with(&word.to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trailers_links_and_ids_go_and_the_rest_stays() {
        let commit = ObjectId::from_hex(b"1234567890123456789012345678901234567890").unwrap();
        for (message, expected) in [
            ("Fix the cache (#812)\n", "Fix the cache"),
            (
                "Fix\r\n\r\nWhy.\r\n\r\nSigned-off-by: A <a@example.invalid>\r\nBug: 4\r\n",
                "Fix\n\nWhy.",
            ),
            ("A\n\n* b\n\nCo-authored-by: A <a@example.invalid>\n\n* c\n", "A\n\n* b\n\n* c"),
            ("Undo 9fceb02, as 1234567 did", "Undo, as did"),
            ("Allow 1000000 defaced items in C#7", "Allow 1000000 defaced items in C#7"),
            ("A\n\nPer [the RFC](https://example.invalid/9fceb02).", "A\n\nPer the RFC."),
            ("A\n\nIt hung (see https://example.invalid/x).\nFixes #4.\n", "A\n\nIt hung."),
            ("A\n\nCloses some/repo#4.\n", "A"),
            ("https://example.invalid/pull/1\n", ""),
        ] {
            assert_eq!(statement(message, commit), expected, "{message:?}");
        }
    }
}
