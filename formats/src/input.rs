//! Opens a trace of any form, which it tells from the content.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use crate::container::{self, Storage};
use crate::{ReadError, Source, TraceFile, text};

/// How much of a pipe is read before its form is judged. A shorter input stays in memory.
const FIRST_BYTES: u64 = 1 << 20;

/// The forms that a trace takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// The binary container, compressed or not. Any zstd stream is taken for one until it is
    /// opened.
    Container,
    /// The text form.
    Text,
}

/// The form of the trace whose first bytes are `start`, if it is one. Of a text, `start` must reach
/// past the opening comments.
pub fn sniff(start: &[u8]) -> Option<Form> {
    if container::recognises(start) {
        Some(Form::Container)
    } else {
        text::recognises(start).then_some(Form::Text)
    }
}

/// Opens a trace of either form. The path may name a pipe.
pub fn open(path: impl AsRef<Path>) -> Result<Box<dyn Source + Send>, ReadError> {
    open_storage(load(path.as_ref())?)
}

/// Opens a trace of either form that is in memory.
pub fn open_bytes(bytes: Vec<u8>) -> Result<Box<dyn Source + Send>, ReadError> {
    open_storage(Storage::Held(bytes))
}

/// Reads a trace of either form to its end, into a temporary file if it is long.
pub fn open_reader(mut reader: impl Read) -> Result<Box<dyn Source + Send>, ReadError> {
    open_storage(spill(&mut reader)?)
}

fn open_storage(bytes: Storage) -> Result<Box<dyn Source + Send>, ReadError> {
    match sniff(&bytes) {
        Some(Form::Text) => Ok(Box::new(text::convert(&bytes)?)),
        _ => Ok(Box::new(TraceFile::new(bytes)?)),
    }
}

/// Why `bytes`, which are no container, cannot be opened as one.
pub(crate) fn refusal(bytes: &[u8]) -> ReadError {
    ReadError::NotATrace(match sniff(bytes) {
        _ if bytes.is_empty() => "the file is empty".into(),
        Some(_) => "this is the text form of a trace, not the binary one".into(),
        None => {
            "this is not a trace: it starts with neither a zstd frame nor a line of the text form"
                .into()
        }
    })
}

fn io_error(error: io::Error) -> ReadError {
    ReadError::Io(error.to_string())
}

pub(crate) fn load(path: &Path) -> Result<Storage, ReadError> {
    let mut file = File::open(path).map_err(io_error)?;
    let is_plain = file.metadata().is_ok_and(|about| about.is_file() && about.len() > 0);
    // Some file systems cannot map, and are read like a pipe.
    is_plain.then(|| Storage::map(&file).ok()).flatten().map_or_else(|| spill(&mut file), Ok)
}

/// All that `reader` holds, or only its start if that is no trace, so that an endless input is
/// refused too.
pub(crate) fn spill(reader: &mut dyn Read) -> Result<Storage, ReadError> {
    let mut start = Vec::new();
    reader.take(FIRST_BYTES).read_to_end(&mut start).map_err(io_error)?;
    if (start.len() as u64) < FIRST_BYTES || sniff(&start).is_none() {
        return Ok(Storage::Held(start));
    }
    let mut copy = || {
        let mut file = tempfile::tempfile()?;
        file.write_all(&start)?;
        io::copy(reader, &mut file)?;
        Storage::map(&file)
    };
    copy().map_err(|error| ReadError::Io(format!("copying the input to a temporary file: {error}")))
}
