//! The end of a stream that may be of any length.

use std::{collections::VecDeque, io};

/// A writer that keeps only the last bytes that it is given.
#[derive(Debug)]
pub struct Tail {
    bytes: VecDeque<u8>,
    most: usize,
    cut: bool,
}

impl Tail {
    pub fn new(most: usize) -> Self {
        Self { bytes: VecDeque::new(), most, cut: false }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        let excess = self.bytes.len().saturating_sub(self.most);
        self.bytes.drain(..excess);
        self.cut |= excess > 0;
    }

    /// Whether any bytes were let go.
    pub fn is_cut(&self) -> bool {
        self.cut
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes.into()
    }
}

impl io::Write for Tail {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
