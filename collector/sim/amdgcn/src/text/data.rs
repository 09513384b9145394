//! The file's own data: constant tables and device variables.

use std::ops::Range;

use crate::code::words::unquote;
use crate::code::{number, split_outside};

const MAX_BYTES: usize = 64 << 20;
const MAX_CODE_BYTES: usize = 8 << 20;
const MAX_RELOCATIONS: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct Data {
    /// The initialised sections, one after another.
    pub bytes: Vec<u8>,
    pub relocations: Vec<Relocation>,
    /// The size of the variables that have no initialiser.
    pub variable_bytes: u64,
    /// The bytes of data that lie among the code.
    code_bytes: usize,
}

/// An entry of the data that holds an address.
#[derive(Debug)]
pub struct Relocation {
    pub offset: usize,
    pub bytes: usize,
    pub expression: String,
}

/// The number at `index` in a list.
fn number_at(list: &str, index: usize) -> Option<u64> {
    number(list.split(',').nth(index)?).map(|number| number as u64)
}

impl Data {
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

    pub(super) fn count_code(&mut self, bytes: usize) -> Result<(), String> {
        self.code_bytes += bytes;
        let most = MAX_CODE_BYTES >> 20;
        (self.code_bytes <= MAX_CODE_BYTES)
            .then_some(())
            .ok_or(format!("a file's code may hold {most} MiB of data at most"))
    }

    /// The bytes that a directive aligns to, if it does that.
    pub(super) fn alignment(word: &str, rest: &str) -> Result<Option<u64>, String> {
        let count = || number_at(rest, 0).ok_or("expected a number");
        Ok(match word {
            ".p2align" | ".p2alignl" | ".p2alignw" => Some(1 << count()?.min(12)),
            ".align" | ".balign" | ".balignl" | ".balignw" => Some(count()?.clamp(1, 1 << 12)),
            _ => None,
        })
    }

    pub(super) fn directive(&mut self, word: &str, rest: &str) -> Result<(), String> {
        let count = || number_at(rest, 0).ok_or("expected a number");
        match word {
            ".byte" => self.numbers(rest, 1),
            ".short" | ".hword" | ".word" | ".value" | ".2byte" => self.numbers(rest, 2),
            ".long" | ".int" | ".4byte" | ".inst" => self.numbers(rest, 4),
            ".quad" | ".8byte" => self.numbers(rest, 8),
            ".zero" | ".space" | ".skip" => {
                self.repeat(&[number_at(rest, 1).unwrap_or(0) as u8], count()?)
            }
            ".fill" => {
                let size = number_at(rest, 1).unwrap_or(1).clamp(1, 8) as usize;
                self.repeat(&number_at(rest, 2).unwrap_or(0).to_le_bytes()[..size], count()?)
            }
            _ if let Some(alignment) = Self::alignment(word, rest)? => {
                let aligned = self.bytes.len().next_multiple_of(alignment as usize);
                self.repeat(&[0], (aligned - self.bytes.len()) as u64)
            }
            ".float" | ".single" | ".double" => rest.split(',').try_for_each(|entry| {
                let value: f64 = entry.trim().parse().map_err(|_| "expected a number")?;
                match word {
                    ".double" => self.repeat(&value.to_le_bytes(), 1),
                    _ => self.repeat(&(value as f32).to_le_bytes(), 1),
                }
            }),
            ".ascii" | ".asciz" | ".string" => {
                self.bytes.extend(unquote(rest).ok_or("expected a string in quotes")?);
                self.repeat(&[0], (word != ".ascii").into())
            }
            _ => Ok(()),
        }
    }

    fn numbers(&mut self, list: &str, size: usize) -> Result<(), String> {
        for entry in split_outside(list, |_, byte| byte == b',') {
            let value = number(entry);
            if value.is_none() {
                let offset = self.bytes.len();
                self.relocations.push(Relocation { offset, bytes: size, expression: entry.into() });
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
