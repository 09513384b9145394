//! Splits a line into labels, words and its comment.

pub fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '.' | '$')
}

/// Splits a line into its code and its comment.
pub fn split_comment(line: &str) -> (&str, &str) {
    let mut quoted = false;
    let mut escaped = false;
    for (at, byte) in line.bytes().enumerate() {
        if !quoted && (byte == b';' || line.as_bytes()[at..].starts_with(b"//")) {
            return (&line[..at], &line[at + 1..]);
        }
        quoted ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
    }
    (line, "")
}

/// Splits off the first word.
pub fn split_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}

pub fn split_label(code: &str) -> Option<(&str, &str)> {
    let (name, rest) = match code.strip_prefix('"') {
        Some(quoted) => quoted.split_once('"')?,
        None => code.split_at(code.find(|character| !is_name_character(character))?),
    };
    Some((name, rest.strip_prefix(':').filter(|_| !name.is_empty())?.trim_start()))
}
