//! Byte offsets as lines and columns.

use trace_sim::Error;

use crate::syntax::SyntaxError;

pub(crate) struct Lines<'a> {
    text: &'a str,
    starts: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Self {
        let later = text.match_indices('\n').map(|(at, _)| at + 1);
        Self { text, starts: std::iter::once(0).chain(later).collect() }
    }

    /// The line, from 1, that holds byte `at`.
    pub fn line(&self, at: usize) -> u32 {
        self.starts.partition_point(|&start| start <= at) as u32
    }

    pub fn error(&self, SyntaxError { at, problem }: SyntaxError) -> Error {
        let line = self.line(at);
        let before = self.text.get(self.starts[line as usize - 1]..at).unwrap_or_default();
        Error::at(line, before.chars().count() as u32 + 1, problem)
    }
}
