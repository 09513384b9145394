//! Hands out the statements of a text one at a time, and holds no more of it than a block of lines.

use super::DECLARATIONS;
use super::line::{Line, Result, error_at};
use crate::container::Storage;
use crate::encoding::decode_in_blocks;
use crate::{ReadError, limits};

/// A line with a statement, not yet split into words.
pub struct RawLine {
    number: u32,
    text: String,
}

impl RawLine {
    pub fn split(&self) -> Result<Line<'_>> {
        Line::split(self.number, &self.text)
    }

    /// What [`Line::keyword`] will give.
    pub fn keyword(&self) -> &str {
        let text = self.text.trim_start();
        let end = text.find(|c: char| c.is_whitespace() || c == '#' || c == '"');
        Some(&text[..end.unwrap_or(text.len())]).filter(|it| !it.contains('=')).unwrap_or_default()
    }

    pub fn is_seal(&self) -> bool {
        let seals = |line: Line| line.words.len() == 2 && line.words[1].bare() == Some("trace");
        self.keyword() == "end" && self.split().is_ok_and(seals)
    }

    pub fn is_in_group(&self) -> bool {
        self.keyword() != "group" && !self.is_seal()
    }

    pub fn is_declaration(&self) -> bool {
        DECLARATIONS.contains(&self.keyword())
    }

    /// An error about the whole statement.
    pub fn error(&self, problem: impl Into<String>) -> ReadError {
        self.split().map_or_else(|worse| worse, |line| line.error(problem))
    }
}

/// The statements of a file, with one of look-ahead.
pub struct Statements<'a> {
    blocks: Box<dyn Iterator<Item = String> + 'a>,
    block: String,
    /// The bytes of the block, and the lines of the file, that have been read.
    position: usize,
    lines: u32,
    pub next: Option<RawLine>,
    /// The number of the last line that was handed out.
    pub last: u32,
}

impl<'a> Statements<'a> {
    pub fn new(bytes: &'a Storage) -> Result<Self> {
        check_counts(bytes)?;
        let mut lines = Self {
            blocks: Box::new(blocks(bytes)),
            block: String::new(),
            position: 0,
            lines: 0,
            next: None,
            last: 1,
        };
        lines.next = lines.read();
        Ok(lines)
    }

    fn read(&mut self) -> Option<RawLine> {
        loop {
            let Some(text) = self.block[self.position..].split_inclusive('\n').next() else {
                self.block = self.blocks.next()?;
                self.position = 0;
                continue;
            };
            self.position += text.len();
            self.lines = self.lines.saturating_add(1);
            let text = text.trim_end_matches('\n');
            let is_blank = matches!(text.trim_start().chars().next(), None | Some('#'));
            // Splitting refuses a line that is too long, whatever it holds.
            if !is_blank || text.len() > limits::LINE_BYTES {
                return Some(RawLine { number: self.lines, text: text.into() });
            }
        }
    }

    pub fn next_if(&mut self, wanted: impl Fn(&RawLine) -> bool) -> Option<RawLine> {
        let line = self.next.take_if(|line| wanted(line))?;
        self.last = line.number;
        self.next = self.read();
        Some(line)
    }

    pub fn error(&self, problem: impl Into<String>) -> ReadError {
        error_at(self.last, "", problem)
    }
}

fn blocks(bytes: &Storage) -> impl Iterator<Item = String> {
    decode_in_blocks(bytes.pieces(0..bytes.len()), limits::LINE_BYTES)
}

/// Refuses too long a line, too many groups, or lines that declare too long a table, before any
/// memory goes to them.
fn check_counts(bytes: &Storage) -> Result<()> {
    // A shorter text is parsed in no time.
    if bytes.len() < limits::LINE_BYTES {
        return Ok(());
    }
    let mut groups = 0;
    let mut declared = [0; DECLARATIONS.len()];
    let mut number = 0u32;
    for block in blocks(bytes) {
        for line in block.lines() {
            number = number.saturating_add(1);
            Line::check_length(number, line)?;
            let keyword = line.split_ascii_whitespace().next().unwrap_or_default();
            let (count, limit) = match DECLARATIONS.iter().position(|&known| known == keyword) {
                Some(table) if keyword != "footprint" => (&mut declared[table], limit_of(keyword)),
                _ if keyword == "group" => {
                    declared.fill(0);
                    (&mut groups, limits::GROUPS)
                }
                _ => continue,
            };
            *count += 1;
            if *count > limit {
                let problem = format!("too many `{keyword}` lines; the limit is {limit}");
                return Err(error_at(number, "", problem));
            }
        }
    }
    Ok(())
}

fn limit_of(keyword: &str) -> usize {
    match keyword {
        "agent" => limits::AGENTS,
        "memory" => limits::MEMORIES,
        "queue" => limits::QUEUES,
        _ => limits::TABLE_ENTRIES,
    }
}
