//! Faults, each under the code that `cem/0.1` gives it.

use std::fmt;

/// A refusal or a failure, with a stable code and a message for people.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message} ({code})")]
pub struct Error {
    pub(crate) code: Code,
    pub(crate) message: String,
}

impl Error {
    /// The fault's code, such as `malformed-patch`.
    pub fn code(&self) -> &'static str {
        self.code.as_str()
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! codes {
    ($($name:ident = $text:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Code {
            $($name,)*
        }

        impl Code {
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$name => $text,)*
                }
            }
        }
    };
}

codes! {
    BinaryPatch = "binary-patch",
    DiffMetadataMismatch = "diff-metadata-mismatch",
    ExtraHunkPayload = "extra-hunk-payload",
    InvalidField = "invalid-field",
    MalformedPatch = "malformed-patch",
    PatchUnavailable = "patch-unavailable",
    PathTraversal = "path-traversal",
    TooManyLines = "too-many-lines",
    UnsupportedTreeMode = "unsupported-tree-mode",
}

impl Code {
    pub fn because(self, message: impl fmt::Display) -> Error {
        Error { code: self, message: message.to_string() }
    }

    /// Fails with this code unless `holds`.
    pub fn unless(self, holds: bool, message: impl fmt::Display) -> Result<()> {
        if holds { Ok(()) } else { Err(self.because(message)) }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
