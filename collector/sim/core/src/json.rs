//! Reads JSON that people write by hand, with errors that say where and what to write instead.

use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::tokens::Token;
use jsonc_parser::{ParseOptions, Scanner, ScannerOptions, parse_to_serde_value};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use crate::Error;
use crate::typed::{Typed, UnknownKeys};

/// Brackets and commas in a launch file or a manifest.
const MOST_ITEMS: usize = 1 << 21;
/// No table of a manifest lies deeper.
const MOST_LEVELS: usize = 16;

/// Parses `text`, which may have a byte-order mark, comments, trailing commas, and `2.0` for 2.
/// Where `T` denies unknown fields, a misspelt key is named with the nearest right one.
pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    parse::<Root<T, false>>(text).map(|root| root.0)
}

/// As [`from_json`], but it refuses an unknown key also where `T` would pass over it.
pub fn from_json_strictly<T: DeserializeOwned + Serialize>(text: &str) -> Result<T, Error> {
    check_size(text, MOST_LEVELS)?;
    parse::<Root<T, true>>(text).map(|root| root.0)
}

/// A `T` that is read through [`Typed`].
struct Root<T, const STRICT: bool>(T);

impl<'de, T: Deserialize<'de>, const STRICT: bool> Deserialize<'de> for Root<T, STRICT> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let unknown_keys = if STRICT { UnknownKeys::Refused } else { UnknownKeys::UpToTheType };
        T::deserialize(Typed::new(deserializer, unknown_keys)).map(Self)
    }
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    if text.trim().is_empty() {
        return Err(Error::at(1, 1, "the file is empty"));
    }
    let options = ParseOptions {
        // `[1 024]` must not pass for two numbers.
        allow_missing_commas: false,
        allow_non_finite_numbers: false,
        ..ParseOptions::default()
    };
    parse_to_serde_value(text, &options).map_err(|error: ParseError| {
        let mut message = error.kind().to_string();
        if matches!(error.kind(), ParseErrorKind::UnexpectedToken | ParseErrorKind::UnexpectedWord)
        {
            message += "; a value is a number, text in double quotes, a list or an object";
        }
        if let Some(initial) = message.get_mut(..1) {
            initial.make_ascii_lowercase();
        }
        Error::at(error.line_display() as u32, error.column_display() as u32, message)
    })
}

/// Each token with its line and column, up to the first fault, which is the parser's to report.
pub(crate) fn tokens(text: &str) -> impl Iterator<Item = (Token<'_>, (u32, u32))> {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let mut passed = 0;
    let mut position = (1, 1);
    let tokens = std::iter::from_fn(move || {
        let token = scanner.scan().ok()??;
        for character in text[passed..scanner.token_start()].chars() {
            let (line, column) = position;
            position = if character == '\n' { (line + 1, 1) } else { (line, column + 1) };
        }
        passed = scanner.token_start();
        Some((token, position))
    });
    tokens.filter(|(token, _)| !matches!(token, Token::CommentLine(_) | Token::CommentBlock(_)))
}

/// Refuses a text whose values would take far more memory than it does, before they are built.
pub(crate) fn check_size(text: &str, most_levels: usize) -> Result<(), Error> {
    let mut levels = 0_usize;
    let mut items = 0;
    for (token, (line, column)) in tokens(text) {
        match token {
            Token::OpenBrace | Token::OpenBracket => {
                levels += 1;
                items += 1;
            }
            Token::CloseBrace | Token::CloseBracket => levels = levels.saturating_sub(1),
            Token::Comma => items += 1,
            _ => continue,
        }
        let problem = if levels > most_levels {
            format!("nested too deeply; the limit is {most_levels} levels")
        } else if items > MOST_ITEMS {
            format!("too many values; the limit is {MOST_ITEMS}")
        } else {
            continue;
        };
        return Err(Error::at(line, column, problem));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use serde_json::{Value, json};

    use super::*;

    #[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
    enum Shape {
        Point,
        Line { ends: [u32; 2], weight: Option<i8> },
    }

    #[test]
    fn what_people_add_to_json_is_read_but_not_inside_strings() {
        let text = "\u{feff}// größe\n{\"a\": [2.5, /* \" */],\u{a0}\"b\": \"\\\" // 1.0,]\",\n}";
        assert_eq!(from_json::<Value>(text), Ok(json!({"a": [2.5], "b": "\" // 1.0,]"})));
        let shapes = from_json(r#"["Point", {"Line": {"ends": [2.0, 1e3], "weight": -1.0}}]"#);
        assert_eq!(shapes, Ok([Shape::Point, Shape::Line { ends: [2, 1000], weight: Some(-1) }]));
    }

    #[test]
    fn a_fault_is_named_at_its_place() {
        for (text, place, words) in [
            ("/* a\nb */ {\"Line\": {\"ends\": [1,\n -2]}}", (3, 2), "`-2`"),
            (r#"{"Line": {"ends": [1, 2.5]}}"#, (1, 23), "`2.5`"),
            (r#"{"Line": {"ends": [1, 2, 3]}}"#, (1, 19), "too many values"),
            (r#"{"Line": {"ends": [1 2]}}"#, (1, 21), "expected comma"),
            (r#"{"Line": {"edns": [1, 2]}}"#, (1, 11), "key `edns`; the nearest is `ends`"),
            ("\n", (1, 1), "the file is empty"),
            ("```json", (1, 1), "a value is a number"),
            (r#" "Pont""#, (1, 2), "value `Pont`; the nearest is `Point`"),
        ] {
            let error = from_json_strictly::<Shape>(text).unwrap_err();
            assert!(error.message.contains(words), "{error}");
            assert_eq!(error.line.zip(error.column), Some(place), "{error}");
        }
        let error = from_json::<HashMap<Shape, u32>>(r#"{"Pont": 1}"#).unwrap_err();
        assert_eq!(error.message, "unknown value `Pont`; the nearest is `Point`");
        for open in ["[1] /* a", "[\"a", "[\"a\\", "[1 / 2]"] {
            assert!(from_json::<Value>(open).is_err(), "{open}");
        }
    }
}
