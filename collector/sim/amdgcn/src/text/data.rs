//! The file's own data: constant tables and device variables.

use std::ops::Range;

use super::expression::number;

const MAX_BYTES: usize = 64 << 20;
const MAX_RELOCATIONS: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct Data<'t> {
    /// The initialised sections, one after another.
    pub bytes: Vec<u8>,
    pub relocations: Vec<Relocation<'t>>,
    /// The size of the variables that have no initialiser.
    pub variable_bytes: u64,
}

/// An entry of the data that holds an address.
#[derive(Debug)]
pub struct Relocation<'t> {
    pub offset: usize,
    pub bytes: usize,
    pub expression: &'t str,
}

/// The number at `index` in a list.
fn number_at(list: &str, index: usize) -> Option<u64> {
    number(list.split(',').nth(index)?).map(|number| number as u64)
}

impl<'t> Data<'t> {
    /// Whether the initialised data at these offsets holds only zeros, and no address.
    pub fn is_zero(&self, offsets: Range<u64>) -> bool {
        let offsets = offsets.start as usize..offsets.end as usize;
        let next = self.relocations.partition_point(|it| it.offset < offsets.start);
        let has_address = self.relocations.get(next).is_some_and(|it| it.offset < offsets.end);
        !has_address && self.bytes[offsets].iter().all(|&byte| byte == 0)
    }

    pub(super) fn reserve(&mut self, size: &str) -> Result<(), String> {
        let size = number_at(size, 0)
            .filter(|&size| size < 1 << 36)
            .ok_or("expected a size below 64 GiB")?;
        self.variable_bytes = (self.variable_bytes + size).next_multiple_of(256);
        Ok(())
    }

    pub(super) fn directive(&mut self, word: &str, rest: &'t str) -> Result<(), String> {
        let count = || number_at(rest, 0).ok_or("expected a number");
        match word {
            ".byte" => self.numbers(rest, 1),
            ".short" | ".hword" | ".2byte" => self.numbers(rest, 2),
            ".long" | ".int" | ".4byte" => self.numbers(rest, 4),
            ".quad" | ".8byte" => self.numbers(rest, 8),
            ".zero" | ".space" => self.repeat(&[number_at(rest, 1).unwrap_or(0) as u8], count()?),
            ".fill" => {
                let size = number_at(rest, 1).unwrap_or(1).clamp(1, 8) as usize;
                self.repeat(&number_at(rest, 2).unwrap_or(0).to_le_bytes()[..size], count()?)
            }
            ".p2align" => {
                let aligned = self.bytes.len().next_multiple_of(1 << count()?.min(12));
                self.repeat(&[0], (aligned - self.bytes.len()) as u64)
            }
            ".ascii" | ".asciz" | ".string" => {
                self.bytes.extend(unquote(rest).ok_or("expected a string in quotes")?);
                self.repeat(&[0], (word != ".ascii").into())
            }
            _ => Ok(()),
        }
    }

    fn numbers(&mut self, list: &'t str, size: usize) -> Result<(), String> {
        for entry in list.split(',') {
            let value = number(entry);
            if value.is_none() {
                let offset = self.bytes.len();
                self.relocations.push(Relocation { offset, bytes: size, expression: entry });
            }
            if self.relocations.len() > MAX_RELOCATIONS {
                return Err(format!("a file's data may hold {MAX_RELOCATIONS} addresses at most"));
            }
            self.repeat(&value.unwrap_or(0).to_le_bytes()[..size], 1)?;
        }
        Ok(())
    }

    fn repeat(&mut self, element: &[u8], count: u64) -> Result<(), String> {
        if count > (MAX_BYTES.saturating_sub(self.bytes.len()) / element.len()) as u64 {
            return Err("a file may hold 64 MiB of data at most".into());
        }
        self.bytes.extend(element.iter().cycle().take(count as usize * element.len()));
        Ok(())
    }
}

/// The bytes of a string in quotes.
pub(super) fn unquote(text: &str) -> Option<Vec<u8>> {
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
