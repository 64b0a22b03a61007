//! Packs, and the clones that a worker builds from them.
