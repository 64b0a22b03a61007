//! The Change Evidence Map, built in or through a corvint binary.
