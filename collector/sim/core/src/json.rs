//! Reads JSON that people write by hand, with errors that say where and what to write instead.

use serde::de::DeserializeOwned;

use crate::Error;

/// Parses `text`, which may start with a byte-order mark. Where `T` denies unknown fields, a
/// misspelt key is named with the nearest right one.
pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        let whole = error.to_string();
        let message = whole.rsplit_once(" at line ").map_or(&*whole, |(message, _)| message);
        let message = with_suggestion(message).unwrap_or_else(|| message.to_owned());
        Error::at(error.line().max(1) as u32, error.column().max(1) as u32, message)
    })
}

/// Rewrites serde's "unknown field `x`, expected one of `a`, `b`".
fn with_suggestion(message: &str) -> Option<String> {
    let (noun, rest) = message.strip_prefix("unknown ")?.split_once(" `")?;
    let (found, expected) = rest.rsplit_once("`, expected ")?;
    let nearest = nearest(found, expected.split('`').skip(1).step_by(2))?;
    let noun = if noun == "field" { "key" } else { "value" };
    Some(format!("unknown {noun} `{found}`; the nearest is `{nearest}`"))
}

/// The candidate that is spelt most like `found`.
pub(crate) fn nearest<'a>(found: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let found: String = found.chars().take(64).flat_map(char::to_lowercase).collect();
    let likeness = |candidate: &str| {
        strsim::jaro_winkler(&found, candidate) + strsim::normalized_damerau_levenshtein(&found, candidate)
    };
    candidates.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// Where the parts of a well-formed launch file start, for faults that show only against a kernel.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Positions {
    keys: Vec<(String, (u32, u32))>,
    arguments: Vec<(u32, u32)>,
}

impl Positions {
    pub fn scan(text: &str) -> Self {
        let mut found = Self::default();
        let (mut line, mut column, mut depth) = (1, 0, 0);
        let mut string: Option<(String, (u32, u32))> = None;
        let (mut last_string, mut escaped) = (None, false);
        for character in text.trim_start_matches('\u{feff}').chars() {
            (line, column) = if character == '\n' { (line + 1, 0) } else { (line, column + 1) };
            match (&mut string, character) {
                (Some(_), '"') if !escaped => last_string = string.take(),
                (Some((content, _)), _) => content.push(character),
                (None, '"') => string = Some((String::new(), (line, column))),
                (None, ':') if depth == 1 => found.keys.extend(last_string.take()),
                (None, '{' | '[') => {
                    found.arguments.extend((depth == 2).then_some((line, column)));
                    depth += 1;
                }
                (None, '}' | ']') => depth -= 1,
                _ => {}
            }
            escaped = character == '\\' && !escaped;
        }
        found
    }

    pub fn key(&self, key: &str) -> Option<(u32, u32)> {
        self.keys.iter().find(|(name, _)| name == key).map(|&(_, position)| position)
    }

    /// The start of the last argument that begins before `position`.
    pub fn argument_before(&self, position: (u32, u32)) -> Option<(u32, u32)> {
        self.arguments.iter().copied().rfind(|&start| start < position)
    }

    pub fn argument(&self, index: usize) -> Option<(u32, u32)> {
        self.arguments.get(index).copied()
    }
}
