//! Reads what describes a run: launch files, ELF files and recordings.

pub mod elf;
pub mod images;
pub mod launch_file;
pub mod layout;
pub mod recording;

use std::fs;
use std::io::Read;
use std::path::Path;

use trace_sim::Error;

const QUASAR: &str = "Quasar is not supported: its instructions differ from those of Wormhole and Blackhole";

/// Reads a whole file of at most `limit` bytes.
fn read(path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
    let fault = |message: String| Error::new(message).in_file(path);
    let bytes = fs::metadata(path).map_err(|error| fault(error.to_string()))?.len();
    if bytes > limit {
        return Err(fault(format!("the file has {bytes} bytes; the limit is {limit}")));
    }
    fs::read(path).map_err(|error| fault(error.to_string()))
}

fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T, Error> {
    trace_sim::from_json(&String::from_utf8_lossy(&read(path, 64 << 20)?))
        .map_err(|error| error.in_file(path))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// Whether a file starts as a JSON object does.
pub fn is_json(path: &Path) -> Result<bool, Error> {
    let mut head = Vec::new();
    let read = fs::File::open(path).and_then(|file| file.take(4096).read_to_end(&mut head));
    read.map_err(|error| Error::new(error.to_string()))?;
    Ok(String::from_utf8_lossy(&head).trim_start_matches('\u{feff}').trim_start().starts_with('{'))
}
