//! Reads JSON that people write by hand, with errors that say where and what to write instead.

mod positions;
mod tokens;

use std::collections::BTreeSet;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::positions::Positions;
use self::tokens::{keys, position, tokens};
use crate::Error;
use crate::wording::{reword, unknown};

/// Nobody types more than this, so a longer text is held to the standard.
const LONGEST_TYPED: usize = 16 << 20;
/// Brackets and commas in a launch file or a manifest.
const MOST_ITEMS: usize = 1 << 21;

/// Parses `text`, which may have a byte-order mark, comments, trailing commas, and `2.0` for 2.
/// Where `T` denies unknown fields, a misspelt key is named with the nearest right one.
pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    let text = text.trim_start_matches('\u{feff}');
    let parsed = match serde_json::from_str(text) {
        Err(_) if text.len() <= LONGEST_TYPED => serde_json::from_slice(&standard(text)),
        parsed => parsed,
    };
    parsed.map_err(|error| {
        let whole = error.to_string();
        let message = whole.rsplit_once(" at line ").map_or(&*whole, |(message, _)| message);
        Error::at(error.line().max(1) as u32, error.column().max(1) as u32, reword(message))
    })
}

/// As [`from_json`], for a type that has parts which pass over unknown keys, and that writes all
/// its keys. A key that it does not write back is refused.
pub fn from_json_strictly<T: DeserializeOwned + Serialize>(text: &str) -> Result<T, Error> {
    check_size(text, 16)?;
    let value = from_json(text).map_err(|error| misspelling(text, &error).unwrap_or(error))?;
    let written = serde_json::to_string(&value).map_err(|error| Error::new(error.to_string()))?;
    let known: BTreeSet<_> = keys(&written).map(|(_, parent, key)| (parent, key)).collect();
    let Some((offset, parent, key)) =
        keys(text).find(|&(_, parent, key)| !known.contains(&(parent, key)))
    else {
        return Ok(value);
    };
    let siblings = known.iter().filter(|known| known.0 == parent).map(|known| known.1);
    Err(error_at(text, offset, unknown("key", key, siblings)))
}

/// Where a key is missing because it is misspelt, the error that says so.
fn misspelling(text: &str, error: &Error) -> Option<Error> {
    let missing = error.message.strip_prefix("missing key ")?.trim_matches('`');
    let is_near =
        |key: &str| key.len() < 64 && strsim::osa_distance(&key.to_lowercase(), missing) <= 1;
    let (offset, _, key) = keys(text).find(|&(.., key)| key != missing && is_near(key))?;
    Some(error_at(text, offset, unknown("key", key, [missing])))
}

/// Refuses a text whose values would take far more memory than it does, before they are built.
pub(crate) fn check_size(text: &str, most_levels: usize) -> Result<(), Error> {
    let mut levels = 0_usize;
    let mut items = 0;
    for (offset, token) in tokens(text) {
        match token {
            "{" | "[" => (levels, items) = (levels + 1, items + 1),
            "}" | "]" => levels = levels.saturating_sub(1),
            "," => items += 1,
            _ => continue,
        }
        if levels > most_levels {
            return Err(error_at(
                text,
                offset,
                format!("nested too deeply; the limit is {most_levels} levels"),
            ));
        } else if items > MOST_ITEMS {
            return Err(error_at(
                text,
                offset,
                format!("too many values; the limit is {MOST_ITEMS}"),
            ));
        }
    }
    Ok(())
}

fn error_at(text: &str, offset: usize, message: String) -> Error {
    let (line, column) = position(&text[..offset], (1, 1));
    Error::at(line, column, message)
}

/// `text` with spaces in place of what standard JSON does not allow, so that positions stay.
fn standard(text: &str) -> Vec<u8> {
    let mut out: Vec<_> =
        text.bytes().map(|byte| if byte == b'\n' { byte } else { b' ' }).collect();
    let mut tokens = tokens(text).peekable();
    while let Some((offset, token)) = tokens.next() {
        let kept = match token.strip_suffix(".0") {
            Some(whole) if whole.bytes().all(|byte| byte.is_ascii_digit()) => whole,
            _ if token == "," && matches!(tokens.peek(), Some((_, "}" | "]"))) => "",
            _ => token,
        };
        out[offset..][..kept.len()].copy_from_slice(kept.as_bytes());
    }
    out
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn what_people_add_to_json_is_read_but_not_inside_strings() {
        let text = "\u{feff}// größe\n{\"a\": [2.0, 2.5, /* \" */],\u{a0}\"b\": \"\\\" // 1.0,]\", // end\n}";
        assert_eq!(from_json::<Value>(text), Ok(json!({"a": [2, 2.5], "b": "\" // 1.0,]"})));
    }

    #[test]
    fn a_fault_keeps_its_place_after_a_comment() {
        let error = from_json::<Vec<u32>>("/* a\nb */ [1,\n -2]").unwrap_err().to_string();
        assert_eq!(
            error,
            "line 3, column 3: found integer `-2`, expected a whole number from 0 to 4294967295"
        );
        for open in ["[1] /* a", "[\"a", "[\"a\\", "[1 / 2]"] {
            assert!(from_json::<Value>(open).is_err(), "{open}");
        }
    }
}
