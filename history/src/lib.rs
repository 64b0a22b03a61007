//! Reads a git history: selection, canonical patches and files.
