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
mod step;
mod write;
mod write_step;
mod write_tables;

pub use parse::parse;
pub(crate) use parse::parse_bytes;
pub use write::write;

use crate::{Event, Op};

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

fn is_keyword(word: &str) -> bool {
    DECLARATIONS.contains(&word) || STRUCTURE.contains(&word)
}

/// Whether a stream that ends with `event` needs no word on how it ends.
fn closes_stream(event: &Event) -> bool {
    !event.returned || matches!(event.op, Op::Exit | Op::Unknown { .. } | Op::Lost { .. })
}

/// The text, if it starts with the byte-order mark of UTF-16, as PowerShell's redirection writes
/// it.
fn from_utf16(bytes: &[u8]) -> Option<String> {
    let unit = match bytes {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return None,
    };
    let units = bytes.as_chunks().0.iter().map(|&pair| unit(pair));
    Some(char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect())
}

/// Whether `start`, the beginning of a file, reads as the text form: its first statement is the
/// version line, a header line, a group line or a declaration.
pub(crate) fn recognises(start: &[u8]) -> bool {
    let converted = from_utf16(&start[..start.len().min(1 << 20)]);
    let start = converted.as_ref().map_or(start, String::as_bytes);
    let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start);
    let mut lines = start.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let Some(first) = lines.find(|line| !line.is_empty() && !line.starts_with(b"#")) else {
        return false;
    };
    let first = String::from_utf8_lossy(&first[..first.len().min(256)]);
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
