//! The sample project's files.

use std::collections::BTreeMap;

use super::functions::{Evidence, Function};

/// The project at one commit.
#[derive(Clone)]
pub struct Project {
    pub functions: Vec<&'static Function>,
    /// How many of [`NOTES`] the README has.
    pub notes: usize,
}

const HARNESS: &str = r#"# Loads the library. `check EXPECTED COMMAND...` ends the test unless COMMAND prints EXPECTED.
for module in lib/*.sh; do . "./$module"; done

check() {
    expected=$1
    shift
    actual=$("$@")
    [ "$actual" = "$expected" ] && return
    echo "$*: expected '$expected', got '$actual'"
    exit 1
}
"#;

const NOTES: &[&str] = &[
    "Run a test from the top folder, as in `sh tests/text_test.sh`.",
    "Every helper prints its result, and needs nothing but the shell.",
    "To use the helpers in a script, source the files in lib/.",
];

impl Project {
    pub fn files(&self) -> BTreeMap<String, String> {
        let notes = [&["Helpers for POSIX shell scripts."], &NOTES[..self.notes]].concat();
        let mut files = BTreeMap::from([
            ("README.md".to_owned(), format!("# pocket\n\n{}\n", notes.join("\n\n"))),
            ("pocket.sh".to_owned(), self.command_line()),
            ("tests/harness.sh".to_owned(), HARNESS.to_owned()),
        ]);
        let mut append = |path: String, heading: &str, text: &str| {
            files.entry(path).or_insert_with(|| heading.to_owned()).push_str(text);
        };
        for function in &self.functions {
            let Function { module, name, arguments, prints, body, checks, evidence } = function;
            let body = body.replace('\n', "\n    ");
            let code = format!("\n# Prints {prints}.\n{name}() {{\n    {body}\n}}\n");
            append(format!("lib/{module}.sh"), &format!("# The {module} helpers.\n"), &code);
            let test = if *evidence == Evidence::SharedTest { "examples" } else { module };
            for (expected, given) in *checks {
                let check = format!("check '{expected}' {name} {given}\n");
                append(format!("tests/{test}_test.sh"), ". tests/harness.sh\n\n", &check);
            }
            if *evidence == Evidence::ModuleTestAndSpecification {
                let promise = format!("- `{name} {arguments}` prints {prints}.\n");
                append("docs/specs/promises.md".to_owned(), "# What stays true\n\n", &promise);
            }
        }
        files
    }

    fn command_line(&self) -> String {
        let each = |line: fn(&Function) -> String| {
            self.functions.iter().copied().map(line).collect::<Vec<_>>().join("\n")
        };
        let usage = each(|f| format!("    echo '  {} {}'", f.name, f.arguments));
        let cases = each(|f| format!("{0}) {0} \"$@\" ;;", f.name));
        format!(
            r#"#!/bin/sh
# Runs one helper from the command line.

usage() {{
    echo 'usage: pocket.sh HELPER ARGUMENT...'
{usage}
    exit 2
}}

for module in "${{0%pocket.sh}}"lib/*.sh; do . "$module"; done

[ $# -gt 0 ] || usage
helper=$1
shift
case $helper in
{cases}
*) usage ;;
esac
"#
        )
    }
}
