//! Reads whole files within a limit, and text however an editor saved it. Errors name no file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use trace_formats::limits::LINE_BYTES;

use crate::Error;

/// How much is read between two looks at the length of a line.
const PIECE_BYTES: u64 = 1 << 20;

/// The operating system's message without its number.
pub fn describe_io_error(error: &io::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" (os error").map_or(&*message, |(words, _)| words).into()
}

/// Reads a file of at most `limit` bytes. It may be a device or a pipe.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
    read_pieces(path, limit, |_, _| Ok(()))
}

/// Reads a text file of at most `limit` bytes, as [`decode`] does.
pub fn read_text(path: &Path, limit: u64) -> Result<String, Error> {
    read(path, limit).map(decode)
}

/// As [`read_text`], but it stops at a line that is far too long, without reading the rest.
pub fn read_lines(path: &Path, limit: u64) -> Result<String, Error> {
    let mut line_start = 0;
    let check = |bytes: &[u8], piece_start: usize| {
        let last_end = bytes[piece_start..].iter().rposition(|byte| matches!(byte, b'\n' | b'\r'));
        line_start = last_end.map_or(line_start, |at| piece_start + at + 1);
        // UTF-16 takes two bytes for a letter.
        if bytes.len() - line_start <= 2 * LINE_BYTES {
            return Ok(());
        }
        let line = 1 + bytes[..line_start].iter().filter(|&&byte| byte == b'\n').count();
        Err(Error::at(
            line as u32,
            1,
            format!("the line is too long; the limit is {} MiB", LINE_BYTES >> 20),
        ))
    };
    read_pieces(path, limit, check).map(decode)
}

/// After each piece, `check` gets all that has been read and the place where the piece starts.
fn read_pieces(
    path: &Path,
    limit: u64,
    mut check: impl FnMut(&[u8], usize) -> Result<(), Error>,
) -> Result<Vec<u8>, Error> {
    let failed = |error| Error::new(describe_io_error(&error));
    let file = File::open(path).map_err(failed)?;
    let stated = file.metadata().map_err(failed)?.len();
    let mut bytes = Vec::new();
    while stated.max(bytes.len() as u64) <= limit {
        let start = bytes.len();
        if (&file).take(PIECE_BYTES).read_to_end(&mut bytes).map_err(failed)? == 0 {
            return Ok(bytes);
        }
        check(&bytes, start)?;
    }
    Err(Error::new(format!("the file is too large; the limit is {} MiB", limit >> 20)))
}

/// The text that `bytes` hold: see [`trace_formats::decode`].
pub fn decode(bytes: Vec<u8>) -> String {
    trace_formats::decode(&bytes)
}
