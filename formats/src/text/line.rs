//! Splits a line into words, and hands them out so that any word that nobody asked for is an error.

use std::borrow::Cow;

use crate::{ReadError, limits};

pub type Result<T> = std::result::Result<T, ReadError>;

/// One statement.
#[derive(Debug)]
pub struct Line<'a> {
    pub number: u32,
    source: &'a str,
    /// Where the last word ends, in bytes.
    end: usize,
    pub words: Vec<Word<'a>>,
}

/// `value`, `"value"`, `key=value` or `key="value"`.
#[derive(Debug)]
pub struct Word<'a> {
    line: u32,
    /// The part of the line before the word.
    before: &'a str,
    pub key: Option<&'a str>,
    pub value: Cow<'a, str>,
    pub quoted: bool,
}

pub fn error_at(line: u32, before: &str, problem: impl Into<String>) -> ReadError {
    ReadError::Text { line, column: before.chars().count() as u32 + 1, problem: problem.into() }
}

/// Text of the user's, made safe and short enough for a message.
pub fn shown(text: &str) -> String {
    const MOST: usize = 60;
    let escaped = text.chars().take(MOST).flat_map(char::escape_debug).collect::<String>();
    format!("`{escaped}{}`", if text.chars().nth(MOST).is_some() { "..." } else { "" })
}

fn is_near(found: &str, known: &str) -> Option<usize> {
    let allowed = known.len().div_ceil(3);
    (found.len().abs_diff(known.len()) <= allowed)
        .then(|| strsim::osa_distance(&found.to_lowercase(), &known.to_lowercase()))
        .filter(|&distance| distance <= allowed)
}

/// The end of a message about an unknown word: the nearest known one, if any is near.
pub fn suggestion<'k>(found: &str, known: impl IntoIterator<Item = &'k str>) -> String {
    let near = known.into_iter().filter_map(|word| Some((is_near(found, word)?, word))).min();
    near.map_or_else(String::new, |(_, word)| format!("; did you mean `{word}`?"))
}

impl Word<'_> {
    pub fn error(&self, problem: impl Into<String>) -> ReadError {
        error_at(self.line, self.before, problem)
    }

    /// The word, if it has neither key nor quotes.
    pub fn bare(&self) -> Option<&str> {
        (self.key.is_none() && !self.quoted).then_some(&self.value)
    }

    /// The value that goes with this word in `choices`.
    pub fn choose<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        choices.iter().find(|(name, _)| *name == self.value).map(|(_, value)| *value).ok_or_else(
            || {
                let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
                self.error(format!(
                    "found {}; expected one of {}",
                    shown(&self.value),
                    names.join(", ")
                ))
            },
        )
    }
}

impl<'a> Line<'a> {
    pub fn check_length(number: u32, source: &str) -> Result<()> {
        if source.len() <= limits::LINE_BYTES {
            return Ok(());
        }
        let problem =
            format!("the line is too long; the limit is {} MiB", limits::LINE_BYTES >> 20);
        Err(error_at(number, "", problem))
    }

    /// Splits a line. One with no statement has no words.
    pub fn split(number: u32, source: &'a str) -> Result<Self> {
        Self::check_length(number, source)?;
        let mut line = Self { number, source, end: 0, words: Vec::new() };
        loop {
            let rest = source[line.end..].trim_start();
            if rest.is_empty() || rest.starts_with('#') {
                return Ok(line);
            }
            line.take_word(source.len() - rest.len())?;
        }
    }

    fn take_word(&mut self, start: usize) -> Result<()> {
        let (before, rest) = self.source.split_at(start);
        let error = |problem: String| error_at(self.number, before, problem);
        if self.words.len() == limits::LINE_WORDS {
            return Err(error(format!(
                "too many words in a line; the limit is {}",
                limits::LINE_WORDS
            )));
        }
        let plain = &rest[..rest
            .find(|c: char| c.is_whitespace() || c == '#' || c == '"')
            .unwrap_or(rest.len())];
        let (key, value) =
            plain.split_once('=').map_or((None, plain), |(key, value)| (Some(key), value));
        let quoted = value.is_empty() && rest[plain.len()..].starts_with('"');
        let (value, length) = if quoted {
            let (text, length) = unquote(&rest[plain.len()..]).map_err(error)?;
            (text, plain.len() + length)
        } else if value.is_empty() || key == Some("") {
            return Err(error("an option is written `key=value`, with no spaces".into()));
        } else {
            (Cow::Borrowed(value), plain.len())
        };
        self.end = start + length;
        self.words.push(Word { line: self.number, before, key, value, quoted });
        Ok(())
    }

    /// The first word, which says what kind of statement this is.
    pub fn keyword(&self) -> &str {
        self.words.first().and_then(Word::bare).unwrap_or_default()
    }

    /// The statement without its indent and comment.
    pub fn statement(&self) -> &'a str {
        self.source[..self.end].trim_start()
    }

    /// An error about the whole statement.
    pub fn error(&self, problem: impl Into<String>) -> ReadError {
        self.words[0].error(problem)
    }

    /// The words after the first.
    pub fn arguments(&self) -> Arguments<'_> {
        Arguments::new(self, &self.words[1..])
    }
}

/// The JSON string at the start of `text`, and its length there.
fn unquote(text: &str) -> std::result::Result<(Cow<'_, str>, usize), String> {
    let mut escaped = false;
    let closes = |&byte: &u8| {
        !std::mem::replace(&mut escaped, false)
            && (byte == b'"' || {
                escaped = byte == b'\\';
                false
            })
    };
    let length =
        text.as_bytes()[1..].iter().position(closes).ok_or("the string has no closing quote")? + 2;
    let inside = &text[1..length - 1];
    if !inside.contains('\\') {
        return Ok((inside.into(), length));
    }
    let value: String = serde_json::from_str(&text[..length].replace('\t', "\\t"))
        .map_err(|_| "the string has an escape that JSON does not allow")?;
    Ok((value.into(), length))
}

/// The words of a statement that are still to be understood.
pub struct Arguments<'a> {
    line: &'a Line<'a>,
    words: &'a [Word<'a>],
    /// A bit for each word that has been handed out.
    taken: u64,
    asked: Vec<&'static str>,
}

impl<'a> Arguments<'a> {
    fn new(line: &'a Line<'a>, words: &'a [Word<'a>]) -> Self {
        Self { line, words, taken: 0, asked: Vec::with_capacity(16) }
    }

    fn take(&mut self, wanted: impl Fn(&Word) -> bool) -> Option<&'a Word<'a>> {
        let index =
            (0..self.words.len()).find(|&i| self.taken >> i & 1 == 0 && wanted(&self.words[i]))?;
        self.taken |= 1 << index;
        Some(&self.words[index])
    }

    /// An error about something that the statement lacks.
    pub fn missing(&self, what: &str) -> ReadError {
        error_at(self.line.number, &self.line.source[..self.line.end], format!("expected {what}"))
    }

    /// The next word with no key, if there is one.
    pub fn optional_operand(&mut self) -> Option<&'a Word<'a>> {
        self.take(|word| word.key.is_none())
    }

    /// The next word with no key.
    pub fn operand(&mut self, what: &str) -> Result<&'a Word<'a>> {
        self.optional_operand().ok_or_else(|| self.missing(what))
    }

    /// The option `key=...`.
    pub fn option(&mut self, key: &'static str) -> Option<&'a Word<'a>> {
        self.asked.push(key);
        self.take(|word| word.key == Some(key))
    }

    pub fn string(&mut self, key: &'static str) -> Option<String> {
        self.option(key).map(|word| word.value.to_string())
    }

    pub fn required(&mut self, key: &'static str) -> Result<&'a Word<'a>> {
        self.option(key).ok_or_else(|| {
            match self.take(|word| word.key.and_then(|k| is_near(k, key)).is_some()) {
                Some(word) => self.unexpected(word),
                None => self.missing(&format!("`{key}=`")),
            }
        })
    }

    /// Whether the bare word `name` is present. Ask after taking the operands.
    pub fn switch(&mut self, name: &'static str) -> bool {
        self.asked.push(name);
        self.take(|word| word.bare() == Some(name)).is_some()
    }

    /// Splits off the words from the last bare `read` or `write` that has operands after it and
    /// does not stand within the operands of an earlier one.
    pub fn last_clause(&mut self) -> Option<Self> {
        let mut index = 0;
        let mut start = None;
        while index < self.words.len() {
            if self.taken >> index & 1 == 0
                && matches!(self.words[index].bare(), Some("read" | "write"))
            {
                start = Some(index);
                index += 2;
            }
            index += 1;
        }
        let (own, clause) = self.words.split_at(start?);
        self.words = own;
        Some(Self::new(self.line, clause))
    }

    /// Refuses any word that is left.
    pub fn finish(&mut self) -> Result<()> {
        self.take(|_| true).map_or(Ok(()), |word| Err(self.unexpected(word)))
    }

    fn unexpected(&self, word: &Word) -> ReadError {
        let name = word.key.unwrap_or(&word.value);
        if self.asked.contains(&name) {
            let uses =
                self.words.iter().filter(|other| other.key.unwrap_or(&other.value) == name).count();
            let fault = match word.key {
                _ if uses > 1 => "is given twice",
                Some(_) => "takes no value",
                None => "needs a value after `=`",
            };
            return word.error(format!("`{name}` {fault}"));
        }
        let mut hint = suggestion(name, self.asked.iter().copied());
        if hint.is_empty() && !self.asked.is_empty() {
            hint = format!("; the options here are {}", self.asked.join(", "));
        }
        word.error(format!("unexpected {}{hint}", shown(name)))
    }
}
