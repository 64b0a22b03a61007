//! The sample project's functions. `testdata/implement/agent.sh` answers each of [`ADDED`].

pub struct Function {
    pub module: &'static str,
    pub name: &'static str,
    pub arguments: &'static str,
    pub prints: &'static str,
    pub body: &'static str,
    /// Each is the expected output, and the arguments.
    pub checks: &'static [(&'static str, &'static str)],
    pub evidence: Evidence,
}

/// Where a function's evidence goes. The stem baseline guesses only its module's test.
#[derive(PartialEq)]
pub enum Evidence {
    ModuleTest,
    ModuleTestAndSpecification,
    SharedTest,
}

impl Function {
    pub fn commit_message(&self) -> String {
        let Self { module, name, arguments, prints, .. } = self;
        format!("Add {name} to lib/{module}.sh\n\n`{name} {arguments}` prints {prints}.")
    }
}

/// The functions of the first commit.
pub const FIRST: &[Function] = &[
    Function {
        module: "text",
        name: "length",
        arguments: "TEXT",
        prints: "the number of characters in TEXT",
        body: r#"echo "${#1}""#,
        checks: &[("3", "abc")],
        evidence: Evidence::ModuleTestAndSpecification,
    },
    Function {
        module: "path",
        name: "join_path",
        arguments: "DIR NAME",
        prints: "DIR and NAME with one slash between them",
        body: r#"echo "${1%/}/$2""#,
        checks: &[("a/b", "a/ b")],
        evidence: Evidence::ModuleTest,
    },
    Function {
        module: "number",
        name: "larger",
        arguments: "A B",
        prints: "the larger of A and B",
        body: "echo $(($1 > $2 ? $1 : $2))",
        checks: &[("7", "3 7")],
        evidence: Evidence::ModuleTest,
    },
    Function {
        module: "list",
        name: "first",
        arguments: "ITEM...",
        prints: "the first item",
        body: r#"echo "$1""#,
        checks: &[("a", "a b")],
        evidence: Evidence::ModuleTest,
    },
    Function {
        module: "list",
        name: "count",
        arguments: "ITEM...",
        prints: "the number of items",
        body: "echo $#",
        checks: &[("2", "a b")],
        evidence: Evidence::SharedTest,
    },
];

/// The functions that later commits add.
pub const ADDED: &[Function] = &[
    Function {
        module: "text",
        name: "repeat",
        arguments: "TEXT N",
        prints: "TEXT, N times over",
        body: "out=\nwhile [ \"$2\" -gt 0 ]; do\n    out=$out$1\n    set -- \"$1\" $(($2 - 1))\ndone\necho \"$out\"",
        checks: &[("ababab", "ab 3"), ("", "ab 0")],
        evidence: Evidence::ModuleTest,
    },
    Function {
        module: "path",
        name: "base_name",
        arguments: "PATH",
        prints: "the last name in PATH, which may end in a slash",
        body: "path=${1%/}\necho \"${path##*/}\"",
        checks: &[("b.txt", "a/b.txt"), ("b", "a/b/")],
        evidence: Evidence::ModuleTestAndSpecification,
    },
    Function {
        module: "number",
        name: "absolute",
        arguments: "N",
        prints: "N without its sign",
        body: "echo $(($1 < 0 ? -($1) : $1))",
        checks: &[("4", "-4"), ("4", "4")],
        evidence: Evidence::SharedTest,
    },
    Function {
        module: "list",
        name: "last",
        arguments: "ITEM...",
        prints: "the last item",
        body: "shift $(($# - 1))\necho \"$1\"",
        checks: &[("c", "a b c")],
        evidence: Evidence::ModuleTest,
    },
    Function {
        module: "text",
        name: "trim",
        arguments: "TEXT",
        prints: "TEXT without the spaces at either end",
        body: "text=${1#\"${1%%[! ]*}\"}\necho \"${text%\"${text##*[! ]}\"}\"",
        checks: &[("a b", "'  a b  '")],
        evidence: Evidence::SharedTest,
    },
    Function {
        module: "path",
        name: "extension",
        arguments: "PATH",
        prints: "what follows the last dot of the name, if it has one",
        body: "case ${1##*/} in\n*.*) echo \"${1##*.}\" ;;\nesac",
        checks: &[("gz", "a.tar.gz"), ("", "README")],
        evidence: Evidence::ModuleTest,
    },
    Function {
        module: "number",
        name: "clamp",
        arguments: "N LOW HIGH",
        prints: "the number from LOW to HIGH that is nearest to N",
        body: r#"larger "$2" $(($1 < $3 ? $1 : $3))"#,
        checks: &[("3", "5 1 3"), ("1", "0 1 3")],
        evidence: Evidence::ModuleTestAndSpecification,
    },
    Function {
        module: "list",
        name: "join_with",
        arguments: "CHARACTER ITEM...",
        prints: "the items with CHARACTER between them",
        body: "(\n    IFS=$1\n    shift\n    echo \"$*\"\n)",
        checks: &[("a,b,c", ", a b c"), ("", ",")],
        evidence: Evidence::SharedTest,
    },
    Function {
        module: "number",
        name: "pad",
        arguments: "N WIDTH",
        prints: "N with zeros before it, up to WIDTH digits",
        body: r#"printf "%0${2}d\n" "$1""#,
        checks: &[("007", "7 3"), ("1234", "1234 3")],
        evidence: Evidence::ModuleTest,
    },
    Function {
        module: "path",
        name: "dir_name",
        arguments: "PATH",
        prints: "the folder of PATH, or a dot if it names none",
        body: "case $1 in\n*/*) echo \"${1%/*}\" ;;\n*) echo . ;;\nesac",
        checks: &[("a/b", "a/b/c"), (".", "c")],
        evidence: Evidence::SharedTest,
    },
    Function {
        module: "number",
        name: "gcd",
        arguments: "A B",
        prints: "the greatest common divisor of A and B",
        body: "while [ \"$2\" -ne 0 ]; do set -- \"$2\" $(($1 % $2)); done\necho \"$1\"",
        checks: &[("6", "12 18"), ("5", "0 5")],
        evidence: Evidence::ModuleTest,
    },
    Function {
        module: "list",
        name: "reverse",
        arguments: "ITEM...",
        prints: "the items from last to first",
        body: "out=\nfor item; do out=\"$item${out:+ }$out\"; done\necho \"$out\"",
        checks: &[("c b a", "a b c")],
        evidence: Evidence::ModuleTestAndSpecification,
    },
    Function {
        module: "text",
        name: "plural",
        arguments: "N NOUN",
        prints: "N and NOUN, with an s unless N is 1",
        body: r#"if [ "$1" -eq 1 ]; then echo "1 $2"; else echo "$1 $2s"; fi"#,
        checks: &[("1 file", "1 file"), ("0 files", "0 file")],
        evidence: Evidence::ModuleTest,
    },
    Function {
        module: "list",
        name: "unique",
        arguments: "ITEM...",
        prints: "each item once, in order",
        body: "out=\nfor item; do\n    case \"$out \" in\n    *\" $item \"*) ;;\n    *) out=\"$out $item\" ;;\n    esac\ndone\necho \"${out# }\"",
        checks: &[("a b", "a b a")],
        evidence: Evidence::SharedTest,
    },
];
