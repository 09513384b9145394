//! Memory as debuggers and dump tools print it.
//!
//! ```text
//! 0x7ffff7a00000 <buffer>:  0x43415254  0x46554245  0x00000001  0x00000000     gdb, lldb
//! 00000000: 5452 4143 4542 5546 0100 0000 0000 0000  TRACEBUF........          xxd
//! 0000000 43415254 46554245 00000001 00000000                                  od
//! [0x43415254, 0x46554245, 0x1, 0x0]                                           Python
//! ```
//!
//! The magic shows how wide the words are, in which order their bytes stand, and whether an address
//! comes first. Addresses are checked, so that a line that is missing cannot shift all that
//! follows.

use std::ops::Range;

use trace_formats::buffer::MAGIC;

use crate::Error;

/// The most that `*` lines may stand for.
const MOST_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy)]
struct Style {
    /// The bytes in a word.
    width: usize,
    /// A word shows bytes in the order of memory, and not a little-endian number.
    is_bytes: bool,
    has_address: bool,
}

/// A line, split into its address and the rest.
struct HexLine<'a> {
    address: Option<&'a str>,
    rest: &'a str,
}

fn digits(word: &str) -> &str {
    word.strip_prefix("0x").or(word.strip_prefix("0X")).unwrap_or(word)
}

fn number(word: &str, radix: u32) -> Option<u64> {
    let digits = digits(word);
    u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "[],'\"".contains(c)).filter(|word| !word.is_empty())
}

fn pieces(mut word: &str, length: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let piece;
        (piece, word) = word.split_at_checked(length).unwrap_or((word, ""));
        Some(piece).filter(|piece| !piece.is_empty())
    })
}

impl Style {
    /// None for a line that holds no data.
    fn row(self, line: &str) -> Option<HexLine<'_>> {
        let line = line.trim().trim_start_matches("(gdb)").trim_start();
        if !self.has_address {
            let is_hex = digits(words(line).next()?).bytes().all(|byte| byte.is_ascii_hexdigit());
            return is_hex.then_some(HexLine { address: None, rest: line });
        }
        let (address, rest) =
            line.split_once(|c: char| c == ':' || c.is_whitespace()).unwrap_or((line, ""));
        let symbol = rest.trim_start().strip_prefix('<').and_then(|symbol| symbol.split_once(">:"));
        number(address, 16).map(|_| HexLine {
            address: Some(address),
            rest: symbol.map_or(rest, |(_, rest)| rest),
        })
    }

    /// Appends the leading words of `text`, `most` at most, and returns the first that is none.
    fn read<'a>(self, text: &'a str, most: usize, out: &mut Vec<u8>) -> Option<&'a str> {
        // Bytes with no addresses may run together, as in `xxd -p`.
        let digits_at_once =
            if self.is_bytes && !self.has_address { 2 * self.width } else { usize::MAX };
        for word in words(text).flat_map(|word| pieces(word, digits_at_once)).take(most) {
            let length = digits(word).len();
            // Only a list of `0x` numbers may leave out leading zeros.
            let fits = length == 2 * self.width
                || length < 2 * self.width && !self.has_address && length < word.len();
            let Some(value) = number(word, 16).filter(|_| fits) else { return Some(word) };
            match self.is_bytes {
                true => out.extend(&value.to_be_bytes()[8 - self.width..]),
                false => out.extend(&value.to_le_bytes()[..self.width]),
            }
        }
        None
    }

    /// Whether a buffer starts at the first of `lines`.
    fn starts_buffer<'a>(self, lines: impl Iterator<Item = &'a str>) -> bool {
        let mut bytes = Vec::new();
        for line in lines.take(MAGIC.len()) {
            let before = bytes.len();
            self.row(line).map(|row| self.read(row.rest, MAGIC.len(), &mut bytes));
            if bytes.len() == before || bytes.len() >= MAGIC.len() {
                break;
            }
        }
        bytes.starts_with(&MAGIC)
    }
}

/// The line on which the first buffer starts, counted from 0, and how it is printed.
fn find_start(text: &str) -> Option<(usize, Style)> {
    let styles = [true, false].into_iter().flat_map(|has_address| {
        let widths =
            [(4, false), (8, false), (2, false), (1, false), (2, true), (4, true), (8, true)];
        widths.map(|(width, is_bytes)| Style { width, is_bytes, has_address })
    });
    let mut lines = text.lines();
    for index in 0.. {
        let here = lines.clone();
        // Every style shows the magic's first byte.
        if lines.next()?.contains("54")
            && let Some(style) = styles.clone().find(|style| style.starts_buffer(here.clone()))
        {
            return Some((index, style));
        }
    }
    None
}

pub fn recognises(text: &str) -> bool {
    find_start(text).is_some()
}

/// The bytes that `text` shows, from the start of its first buffer.
pub fn parse(text: &str) -> Result<Vec<u8>, Error> {
    let (start, style) =
        find_start(text).ok_or_else(|| Error::new("the text shows no debug buffer"))?;
    let mut reader = HexParser {
        style,
        bytes: Vec::new(),
        stars: Vec::new(),
        starred: 0,
        last: None,
        radix: None,
        full_line: None,
        repeats: false,
    };
    let mut lines = text.lines();
    lines.by_ref().take(start).for_each(drop);
    for number in start as u32 + 1.. {
        let here = lines.clone();
        let Some(line) = lines.next() else { break };
        let read = reader.line(line, || style.starts_buffer(here));
        read.map_err(|problem| Error::at(number, 1, problem))?;
    }
    Ok(reader.finish())
}

struct HexParser<'a> {
    style: Style,
    /// The bytes that are written out.
    bytes: Vec<u8>,
    /// For each `*`, the line in `bytes` that repeats, and how often.
    stars: Vec<(Range<usize>, u64)>,
    /// How many bytes those stand for.
    starred: u64,
    /// The address of the last line, and how many bytes it held.
    last: Option<(&'a str, usize)>,
    /// Of the addresses, once two of them have shown it.
    radix: Option<u32>,
    /// The words in the first line. What follows that many is the same bytes as text.
    full_line: Option<usize>,
    /// A `*` has said that the last line repeats.
    repeats: bool,
}

impl<'a> HexParser<'a> {
    fn line(&mut self, line: &'a str, starts_buffer: impl FnOnce() -> bool) -> Result<(), String> {
        self.repeats |= line.trim() == "*";
        if self.repeats && !self.style.has_address {
            return Err(
                "with no addresses, `*` does not say how many lines it stands for; dump with `-v`"
                    .into(),
            );
        }
        let Some(HexLine { address, rest }) = self.style.row(line) else { return Ok(()) };
        let Some(address) = address else {
            let wrong = self.style.read(rest, usize::MAX, &mut self.bytes);
            return wrong.map_or(Ok(()), |_| {
                Err(format!("expected words of {} hex digits", 2 * self.style.width))
            });
        };
        let mut data = Vec::new();
        self.style.read(rest, self.full_line.unwrap_or(usize::MAX), &mut data);
        if data.is_empty() && !(self.repeats && rest.is_empty()) {
            return Ok(());
        }
        if let Err(problem) = self.reach(address)
            && !starts_buffer()
        {
            return Err(problem);
        }
        self.full_line.get_or_insert(data.len() / self.style.width);
        self.last = Some((address, data.len()));
        self.bytes.extend(data);
        Ok(())
    }

    /// Checks that `address` follows the last line, and notes the lines that a `*` stood for.
    fn reach(&mut self, address: &str) -> Result<(), String> {
        let (repeats, Some((last, length))) = (std::mem::take(&mut self.repeats), self.last) else {
            return Ok(());
        };
        let distance = |radix| number(address, radix)?.checked_sub(number(last, radix)?);
        self.radix = self
            .radix
            .or([16, 8, 10].into_iter().find(|&radix| distance(radix) == Some(length as u64)));
        match self.radix.and_then(distance) {
            Some(distance) if distance == length as u64 => Ok(()),
            Some(distance)
                if repeats
                    && length > 0
                    && distance > 0
                    && distance.is_multiple_of(length as u64) =>
            {
                self.starred = self.starred.saturating_add(distance);
                if self.starred > MOST_BYTES {
                    return Err(format!(
                        "`*` stands for too much; the limit is {} MiB",
                        MOST_BYTES >> 20
                    ));
                }
                self.stars.push((
                    self.bytes.len() - length..self.bytes.len(),
                    distance / length as u64 - 1,
                ));
                Ok(())
            }
            _ => Err(format!(
                "address {address} does not follow the {length} bytes at {last}; lines are \
                 missing or garbled"
            )),
        }
    }

    /// All the bytes. Repeats are filled in only now, so that too many cost no memory.
    fn finish(self) -> Vec<u8> {
        let mut all = Vec::new();
        let mut copied = 0;
        for (line, times) in self.stars {
            all.extend_from_slice(&self.bytes[std::mem::replace(&mut copied, line.end)..line.end]);
            (0..times).for_each(|_| all.extend_from_slice(&self.bytes[line.clone()]));
        }
        all.extend_from_slice(&self.bytes[copied..]);
        all
    }
}
