//! Reads the TOML files that people edit, with a position and the nearest right name for each
//! mistake.

use std::path::Path;

use serde::de::DeserializeOwned;
use trace_collector::wording;

use crate::Error;

/// Room for 10,000 entries of a baseline. The parser takes up to 50 times as much memory to refuse
/// deep nesting.
pub(crate) const LARGEST_FILE: u64 = 4 << 20;

pub(crate) fn text(path: &Path) -> Result<String, Error> {
    trace_collector::read_text(path, LARGEST_FILE)
}

pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let text = text(path)?;
    toml::Deserializer::parse(&text).and_then(wording::deserialize).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        Error::at(line as u32, column as u32, error.message().trim_end()).in_file(path)
    })
}
