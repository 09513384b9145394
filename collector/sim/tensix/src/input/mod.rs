//! Reads what describes a run: launch files, ELF files and recordings.

pub mod elf;
pub mod host_log;
pub mod images;
pub mod l1_words;
pub mod launch_file;
pub mod layout;
pub mod recording;

use std::fs;
use std::io::Read;
use std::path::Path;

use trace_sim::{Error, file};

const QUASAR: &str =
    "Quasar is not supported: its instructions differ from those of Wormhole and Blackhole";

pub const ONE_CHIP: &str = "Ethernet cores and several chips are not supported";

const LARGEST_JSON: u64 = 16 << 20;

fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let text = file::read_text(path, LARGEST_JSON);
    text.and_then(|text| trace_sim::from_json(&text)).map_err(|error| error.in_file(path))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// Whether a file starts as a JSON object does, or with a comment.
pub fn is_json(path: &Path) -> Result<bool, Error> {
    let mut head = Vec::new();
    let read = fs::File::open(path).and_then(|file| file.take(4096).read_to_end(&mut head));
    read.map_err(|error| Error::new(error.to_string()))?;
    Ok(file::decode(head).trim_start().starts_with(['{', '/']))
}
