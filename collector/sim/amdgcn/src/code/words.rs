//! Splits a line into labels and words.

pub fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '.' | '$')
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

/// The bytes of a string in quotes.
pub fn unquote(text: &str) -> Option<Vec<u8>> {
    let mut source = text.strip_prefix('"')?.strip_suffix('"')?.bytes().peekable();
    let mut bytes = Vec::new();
    while let Some(byte) = source.next() {
        bytes.push(match if byte == b'\\' { Some(source.next()?) } else { None } {
            None => byte,
            Some(digit @ b'0'..=b'7') => {
                std::iter::from_fn(|| source.next_if(|next| matches!(next, b'0'..=b'7')))
                    .take(2)
                    .fold(digit - b'0', |value, digit| value << 3 | (digit - b'0'))
            }
            Some(b'b') => 8,
            Some(b'f') => 12,
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            Some(other) => other,
        });
    }
    Some(bytes)
}
