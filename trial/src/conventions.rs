//! Where each language keeps its sources and its tests.

use crate::paths::{Pieces, fill};

/// One language's conventions.
pub(crate) struct Language {
    pub extensions: &'static [&'static str],
    /// Globs of the test files that a command can be run on, one by one.
    pub tests: &'static [&'static str],
    /// Globs of further files that are evidence in a review, but don't run alone.
    pub evidence: &'static [&'static str],
    /// Where the tests of a source file would be. For `web/src/ui/forms/date.ts`, `{dir}` is
    /// `web/src/ui/forms/`, `{root}` is `web/`, `{sub}` is `ui/forms/`, `{module}` is `ui` and
    /// `{rest}` is `forms/`. Without one of [`SOURCE_ROOTS`] in the path, `{root}` is empty.
    pub guesses: &'static [&'static str],
}

/// Folders at which sources begin, the surest first.
const SOURCE_ROOTS: &[&str] = &["src/", "Sources/", "app/", "lib/"];

const GO: Language = Language {
    extensions: &["go"],
    tests: &["*_test.go"],
    evidence: &[],
    guesses: &["{dir}{stem}_test.go"],
};

/// The conventions of `--rule auto`.
pub(crate) const AUTO: &[Language] = &[
    GO,
    Language {
        extensions: &["py"],
        tests: &["test_*.py", "*_test.py", "tests.py"],
        evidence: &[],
        guesses: &[
            "{dir}test_{stem}.py",
            "{dir}{stem}_test.py",
            "{dir}tests/test_{stem}.py",
            "{root}tests/test_{stem}.py",
            "{root}tests/{rest}test_{stem}.py",
        ],
    },
    Language {
        extensions: &["js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts"],
        tests: &[
            "*[.-]{test,spec}.{js,jsx,mjs,cjs,ts,tsx,mts,cts}",
            "**/{test,tests,__tests__}/*.{js,jsx,mjs,cjs,ts,tsx,mts,cts}",
        ],
        evidence: &[],
        guesses: &[
            "{dir}{stem}.test.{ext}",
            "{dir}{stem}.spec.{ext}",
            "{dir}__tests__/{stem}.test.{ext}",
            "{root}test/{stem}.test.{ext}",
            "{root}test/{stem}.{ext}",
            "{root}tests/{stem}.test.{ext}",
        ],
    },
    Language {
        extensions: &["rs"],
        tests: &["**/tests/*.rs"],
        evidence: &["**/tests/**/*.rs", "tests.rs", "*_test.rs", "*_tests.rs"],
        guesses: &["{root}tests/{stem}.rs", "{dir}{stem}/tests.rs"],
    },
    Language {
        extensions: &["java", "kt"],
        tests: &["*{Test,Tests,IT}.{java,kt}", "**/test/**/{Test*,*Spec}.{java,kt}"],
        evidence: &[],
        guesses: &[
            "{root}src/test/{rest}{stem}Test.{ext}",
            "{root}src/test/{rest}{stem}Tests.{ext}",
        ],
    },
    Language {
        extensions: &["swift"],
        tests: &["*Tests.swift", "*Test.swift"],
        evidence: &[],
        guesses: &["{dir}{stem}Tests.swift", "{root}Tests/{module}Tests/{rest}{stem}Tests.swift"],
    },
    Language {
        extensions: &["c", "h", "cc", "cpp", "cxx", "hh", "hpp"],
        tests: &[
            "{test[_-]*,*[_-]test,*_tests,*_unittest}.{c,cc,cpp,cxx}",
            "**/{test,tests}/*.{c,cc,cpp,cxx}",
        ],
        evidence: &[],
        guesses: &[
            "{dir}{stem}_test.{ext}",
            "{root}test/{stem}_test.{ext}",
            "{root}tests/test_{stem}.{ext}",
        ],
    },
    Language {
        extensions: &["cs"],
        tests: &["*Tests.cs", "*Test.cs"],
        evidence: &[],
        guesses: &[
            "{module}.Tests/{rest}{stem}Tests.cs",
            "{root}src/{module}.Tests/{rest}{stem}Tests.cs",
            "{root}test/{module}.Tests/{rest}{stem}Tests.cs",
            "{root}tests/{module}.Tests/{rest}{stem}Tests.cs",
        ],
    },
    Language {
        extensions: &["rb"],
        tests: &["*_spec.rb", "*_test.rb", "**/test/**/{test,spec}_*.rb"],
        evidence: &[],
        guesses: &[
            "{root}spec/{sub}{stem}_spec.rb",
            "{root}test/{sub}{stem}_test.rb",
            "{root}test/test_{stem}.rb",
        ],
    },
    Language {
        extensions: &["php"],
        tests: &["*Test.php"],
        evidence: &[],
        guesses: &["{root}tests/{sub}{stem}Test.php", "{root}tests/Unit/{sub}{stem}Test.php"],
    },
    Language {
        extensions: &["sh", "bash"],
        tests: &["*_test.sh", "test_*.sh", "*.bats"],
        evidence: &[],
        guesses: &["{dir}{stem}_test.sh", "{root}tests/{stem}_test.sh", "{root}test/{stem}.bats"],
    },
];

/// The conventions of `--rule v0`.
pub(crate) const V0: &[Language] = &[
    GO,
    Language {
        extensions: &["ts", "tsx"],
        tests: &["*.test.ts", "*.test.tsx"],
        evidence: &[],
        guesses: &["{dir}{stem}.test.{ext}"],
    },
    Language {
        extensions: &["swift"],
        tests: &["*Tests.swift"],
        evidence: &[],
        guesses: &["{dir}{stem}Tests.swift"],
    },
    Language {
        extensions: &["py"],
        tests: &["*_test.py"],
        evidence: &[],
        guesses: &["{dir}test_{stem}.py", "{dir}{stem}_test.py"],
    },
];

/// Specifications, which are evidence in a review under either rule.
pub(crate) const SPECIFICATIONS: &str = "docs/specs/";

/// Fixtures and helpers: what tests need, in any language.
pub(crate) const SUPPORT: &[&str] = &[
    "test/",
    "tests/",
    "Tests/",
    "*.Tests/",
    "/spec/",
    "testdata/",
    "__tests__/",
    "__mocks__/",
    "__snapshots__/",
    "__fixtures__/",
    "conftest.py",
    "tests.rs",
];

/// Files that don't count as text files under either rule.
pub(crate) const IGNORED: &[&str] = &[
    "/.*",
    "/.*/",
    "*/**/testdata/",
    "*.png",
    "*.jpg",
    "*.jpeg",
    "*.gif",
    "*.ico",
    "*.pdf",
    "*.zip",
    "*.gz",
    "*.tar",
    "*.bin",
    "*.wasm",
    "*.woff",
    "*.woff2",
    "*.ttf",
    "*.lock",
    "*.sum",
    "*.jsonl",
];

/// What `--rule auto` ignores as well.
pub(crate) const ALSO_IGNORED: &[&str] = &[
    "/testdata/",
    "/vendor/",
    "node_modules/",
    "package-lock.json",
    "pnpm-lock.yaml",
    "*.min.js",
    "*.webp",
    "*.jar",
];

/// The test paths that naming convention alone would guess for `source`.
pub(crate) fn guesses(languages: &[Language], source: &str) -> Vec<String> {
    let Pieces { dir, stem, extension } = Pieces::of(source);
    let folders: Vec<_> = dir.split_inclusive('/').collect();
    let source_root =
        SOURCE_ROOTS.iter().find_map(|name| folders.iter().position(|folder| folder == name));
    let (root, sub) = match source_root {
        Some(at) => (folders[..at].concat(), folders[at + 1..].concat()),
        None => (String::new(), dir.to_owned()),
    };
    let (module, rest) = sub.split_once('/').unwrap_or_default();
    let values = [
        ("{dir}", dir),
        ("{stem}", stem),
        ("{ext}", extension),
        ("{root}", &root),
        ("{sub}", &sub),
        ("{module}", module),
        ("{rest}", rest),
    ];
    let language = languages.iter().filter(|language| language.extensions.contains(&extension));
    language.flat_map(|language| language.guesses).map(|guess| fill(guess, &values)).collect()
}
