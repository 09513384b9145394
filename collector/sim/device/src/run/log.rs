//! A line for each instruction that runs, for debugging a simulator.
//!
//! ```text
//! agent 1  line 12  lanes 0xffffffff  add.s32 %r2, %r1, 4  ->  %r2 = [0x84 0x88 ? ...]
//! ```

use std::fmt::{self, Display};
use std::io;

use trace_formats::AgentId;

use crate::{Taint, ones};

/// Writes the lines, and keeps the first failure for the end of the run.
pub struct InstructionLog<'a> {
    out: &'a mut dyn io::Write,
    result: io::Result<()>,
}

impl<'a> InstructionLog<'a> {
    pub(super) fn new(out: &'a mut dyn io::Write) -> Self {
        Self { out, result: Ok(()) }
    }

    /// Notes an instruction that has run. `position` is such as `line 12`, and each of `results`
    /// comes from [`register`](Self::register).
    pub fn instruction(
        &mut self,
        agent: AgentId,
        position: impl Display,
        lanes: u64,
        text: impl Display,
        results: &[String],
    ) {
        if self.has_failed() {
            return;
        }
        let arrow = if results.is_empty() { "" } else { "  ->  " };
        let results = results.join(", ");
        self.result = writeln!(
            self.out,
            "agent {}  {position}  lanes {lanes:#x}  {text}{arrow}{results}",
            agent.0
        );
    }

    /// The value of a register in `lanes`: once if they agree, and `?` where it is unknown.
    pub fn register(
        name: impl Display,
        lanes: u64,
        value_of: impl Fn(usize) -> (u64, Taint),
    ) -> String {
        let values: Vec<_> = ones(lanes).map(|lane| Shown::new(value_of(lane))).collect();
        match values.first() {
            Some(first) if values.iter().all(|value| value == first) => format!("{name} = {first}"),
            _ => {
                let words: Vec<_> = values.iter().map(Shown::to_string).collect();
                format!("{name} = [{}]", words.join(" "))
            }
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.result.is_err()
    }

    pub(super) fn finish(self) -> io::Result<()> {
        self.result?;
        self.out.flush()
    }
}

/// One lane's value, if it is known.
#[derive(PartialEq)]
struct Shown(Option<u64>);

impl Shown {
    fn new((bits, taint): (u64, Taint)) -> Self {
        Self(taint.is_known().then_some(bits))
    }
}

impl Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(bits) => write!(f, "{bits:#x}"),
            None => f.write_str("?"),
        }
    }
}
