//! The text form of a trace, which people write by hand and `dump` prints. `docs/text-form.md` is
//! its manual.
//!
//! ```
//! use trace_formats::{Source, text};
//!
//! let trace = text::parse(
//!     "agent wave0..2 lanes=64
//!      memory lds bytes=1024
//!      barrier b
//!      all write lds 256*agent+4*lane:4
//!      all meet b",
//! )?;
//! assert_eq!(trace.group(0)?.agents.len(), 2);
//! # Ok::<(), trace_formats::ReadError>(())
//! ```

mod access;
mod declare;
mod expression;
mod header;
mod line;
mod names;
mod parse;
mod statements;
mod step;
mod write;
mod write_step;
mod write_tables;

pub(crate) use parse::convert;
pub use parse::parse;
pub use write::write;

use std::path::Path;

use crate::{Event, Op, ReadError, TraceFile, decode, input, limits};

/// The newest version of the text form, which is the one that [`write`] writes.
const VERSION: u32 = 1;

/// The words that start a declaration.
const DECLARATIONS: [&str; 14] = [
    "agent",
    "memory",
    "queue",
    "barrier",
    "phase-barrier",
    "semaphore",
    "circular-buffer",
    "mailbox",
    "mutex",
    "flag",
    "site",
    "source",
    "text",
    "footprint",
];

/// The other words that can start a line in place of an agent.
const STRUCTURE: [&str; 6] = ["trace", "header", "group", "repeat", "end", "all"];

/// Opens a file of the text form, of any length. It is converted as it is read, into a temporary
/// file if it is long.
#[doc(hidden)]
pub fn open(path: impl AsRef<Path>) -> Result<TraceFile, ReadError> {
    convert(&input::load(path.as_ref())?)
}

fn is_keyword(word: &str) -> bool {
    DECLARATIONS.contains(&word) || STRUCTURE.contains(&word)
}

/// Whether a stream that ends with `event` needs no word on how it ends.
fn closes_stream(event: &Event) -> bool {
    !event.returned || matches!(event.op, Op::Exit | Op::Unknown { .. } | Op::Lost { .. })
}

/// Whether `start`, the beginning of a file, reads as the text form: its first statement is the
/// version line, a header line, a group line or a declaration.
pub(crate) fn recognises(start: &[u8]) -> bool {
    let first_statement = |length: usize| {
        let text = decode(&start[..start.len().min(length)]);
        let mut lines = text.lines().map(str::trim_ascii);
        lines.find(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned)
    };
    // `start` may be gigabytes of anything, so more is decoded only after a mebibyte of comments.
    let Some(first) = [1 << 20, limits::TEXT_BYTES].into_iter().find_map(first_statement) else {
        return false;
    };
    let mut words = first.split_ascii_whitespace();
    match (words.next(), words.next()) {
        (Some("trace"), Some(version)) => version.starts_with(|c: char| c.is_ascii_digit()),
        (Some("header"), Some(option)) => option.contains('=') && !option.starts_with('='),
        (Some("group"), name) => name.is_none_or(|name| !name.starts_with(['=', ':'])),
        (Some(word), Some(name)) => {
            DECLARATIONS.contains(&word) && name.starts_with(names::starts_name)
        }
        _ => false,
    }
}
