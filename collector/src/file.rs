//! Reads input files, and pipes as if they were files.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::Error;

/// How much of a file its kind is told from.
const HEAD_BYTES: u64 = 1 << 18;

/// An input that can be read any number of times.
pub(crate) struct InputFile<'a> {
    /// What the user called it. Launch files and sources lie beside this.
    pub path: &'a Path,
    /// Its first bytes.
    pub head: Vec<u8>,
    /// What came through a pipe.
    copy: Option<NamedTempFile>,
}

impl<'a> InputFile<'a> {
    pub fn new(path: &'a Path) -> Result<Self, Error> {
        let open = || {
            let copy = match path.to_str() {
                Some("-") => Some(copy_of(io::stdin().lock())?),
                _ if path.metadata()?.is_file() => None,
                _ => Some(copy_of(File::open(path)?)?),
            };
            let mut file = Self { path, head: Vec::new(), copy };
            File::open(file.content())?.take(HEAD_BYTES).read_to_end(&mut file.head)?;
            Ok(file)
        };
        open().map_err(|error| Error::new(describe_io_error(&error)))
    }

    /// The regular file that holds the bytes.
    pub fn content(&self) -> &Path {
        self.copy.as_ref().map_or(self.path, NamedTempFile::path)
    }
}

fn copy_of(mut pipe: impl Read) -> io::Result<NamedTempFile> {
    let mut copy = NamedTempFile::new()?;
    let mut head = Vec::new();
    pipe.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    io::copy(&mut &head[..], &mut copy)?;
    // An endless device is refused on its first bytes, before it fills the disk.
    if crate::detect::by_content(&head).is_some() {
        io::copy(&mut pipe, &mut copy)?;
    }
    Ok(copy)
}

/// The operating system's message without its number.
pub fn describe_io_error(error: &io::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" (os error").map_or(&*message, |(words, _)| words).into()
}

/// Reads a text file of at most `limit` bytes, in UTF-8 or, after a byte-order mark, UTF-16.
pub fn read_text(path: &Path, limit: u64) -> Result<String, Error> {
    read(path, limit).map_err(|error| error.in_file(path))
}

/// As [`read_text`], with an error that names no file.
pub(crate) fn read(path: &Path, limit: u64) -> Result<String, Error> {
    let failed = |error| Error::new(describe_io_error(&error));
    let file = File::open(path).map_err(failed)?;
    let mut bytes = Vec::new();
    let mut size = file.metadata().map_err(failed)?.len();
    if size <= limit {
        size = file.take(limit + 1).read_to_end(&mut bytes).map_err(failed)? as u64;
    }
    match size <= limit {
        true => Ok(decode(&bytes)),
        false => Err(Error::new(format!("the file is too large; the limit is {} MiB", limit >> 20))),
    }
}

/// Bytes that are not text become replacement characters, which do no harm in a comment.
pub(crate) fn decode(bytes: &[u8]) -> String {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into(),
    };
    // With bare carriage returns, a first comment would swallow the whole file.
    if text.contains('\n') { text } else { text.replace('\r', "\n") }
}
