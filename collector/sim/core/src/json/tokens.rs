//! Splits JSON into tokens without judging it. Any text has tokens.

/// Each string, mark and bare word with its offset. Comments count as space.
pub fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_space = |letter: char| letter.is_whitespace() || letter == '\u{feff}';
    let is_mark = |letter: char| matches!(letter, '{' | '}' | '[' | ']' | ',' | ':');
    let mut rest = text;
    std::iter::from_fn(move || {
        loop {
            rest = rest.trim_start_matches(is_space);
            if rest.starts_with("//") {
                rest = rest.split_once('\n')?.1;
            } else if let Some(comment) = rest.strip_prefix("/*") {
                // A comment that never ends is one bad token.
                let Some((_, after)) = comment.split_once("*/") else {
                    return Some((text.len() - rest.len(), std::mem::take(&mut rest)));
                };
                rest = after;
            } else {
                break;
            }
        }
        let ends_word = |letter| is_space(letter) || is_mark(letter) || matches!(letter, '"' | '/');
        let length = match rest.chars().next()? {
            '"' => string_length(rest),
            _ => rest.find(ends_word).unwrap_or(rest.len()).max(1),
        };
        let offset = text.len() - rest.len();
        let token = &rest[..length];
        rest = &rest[length..];
        Some((offset, token))
    })
}

fn string_length(string: &str) -> usize {
    let mut escaped = true;
    let closes = |byte| {
        let closes = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        closes
    };
    string.bytes().position(closes).map_or(string.len(), |quote| quote + 1)
}

/// Each key with its offset, and before it the key that holds its object, or at the top an empty
/// one.
pub fn keys(text: &str) -> impl Iterator<Item = (usize, &str, &str)> {
    // For each open bracket, the key that holds it and the last key in it.
    let mut open = vec![("", "")];
    let mut previous = (0, "");
    tokens(text).filter_map(move |(offset, token)| {
        let (key_offset, before) = std::mem::replace(&mut previous, (offset, token));
        let (parent, key) = open.last_mut()?;
        match token {
            ":" => {
                *key = before.trim_matches('"');
                return Some((key_offset, *parent, *key));
            }
            "{" | "[" => {
                let holder = *key;
                open.push((holder, holder));
            }
            "}" | "]" => _ = open.pop(),
            _ => {}
        }
        None
    })
}

/// The line and column after `passed`, which starts at `from`.
pub fn position(passed: &str, from: (u32, u32)) -> (u32, u32) {
    passed.chars().fold(from, |(line, column), letter| match letter {
        '\n' => (line + 1, 1),
        '\u{feff}' => (line, column),
        _ => (line, column + 1),
    })
}
