//! Calls a coding agent inside the sandbox.
