//! Decodes the functions that one kernel can come to.
//!
//! A library has thousands, so only these are decoded. Each is read from its start to its end,
//! which for one of no stated size is the start of the next.

use std::collections::BTreeMap;
use std::ops::Range;

use trace_formats::Site;
use trace_sim::Error;

use super::fault;
use super::image::{Image, Kind};
use crate::arch::target::Target;
use crate::code::Statement;
use crate::encoding;
use crate::program::addresses::{self, Lead};

const MOST_INSTRUCTIONS: usize = 1 << 22;

/// A function's addresses and its name.
pub type Function = (Range<u64>, String);

pub struct Sweep<'a> {
    pub image: &'a Image,
    /// Rising.
    pub functions: &'a [Function],
    /// The addresses in the code that the data holds, as loaded.
    pub in_data: &'a [u64],
    pub target: &'a Target,
}

/// The start and the name of each function.
type Starts = Vec<(u64, String)>;

impl Sweep<'_> {
    /// The instructions by their addresses, and the functions among them.
    pub fn from(&self, entry: u64, offset: u64) -> Result<(Vec<Statement>, Starts), Error> {
        let base = self.image.base;
        let mut decoded = BTreeMap::<u64, (String, Vec<Statement>)>::new();
        let mut open = vec![entry];
        let mut in_data = self.in_data;
        let (mut count, mut calls, mut reads_data) = (0, false, false);
        while let Some(address) = open.pop() {
            let Some((range, name)) = self.function_at(address.wrapping_sub(base)) else {
                continue;
            };
            if decoded.contains_key(&(base + range.start)) {
                continue;
            }
            let mut statements = self.decode(range.clone(), MOST_INSTRUCTIONS + 1 - count);
            count += statements.len();
            if count > MOST_INSTRUCTIONS {
                let problem = format!("a kernel may have {MOST_INSTRUCTIONS} instructions at most");
                return Err(fault(offset, problem));
            }
            for index in 0..statements.len() {
                match addresses::lead(&statements, index, self.target) {
                    Lead::Jump(address) => open.push(address),
                    Lead::Call => calls = true,
                    Lead::Address(address) => {
                        statements[index].refers_to = Some(self.through_table(address))
                    }
                    Lead::None => {}
                }
                if let Some(address) = statements[index].refers_to {
                    reads_data |= self.function_at(address.wrapping_sub(base)).is_none();
                    open.push(address);
                }
            }
            if calls && reads_data {
                open.extend(std::mem::take(&mut in_data));
            }
            // Control may run on into what follows.
            if let Some(last) =
                statements.last().filter(|it| addresses::falls_through(it, self.target))
            {
                open.push(last.end());
            }
            decoded.insert(base + range.start, (name, statements));
        }
        let mut all: Vec<Statement> = Vec::with_capacity(count);
        let mut names = Vec::new();
        for (start, (name, statements)) in decoded {
            names.push((start, name));
            all.extend(statements);
        }
        Ok((all, names))
    }

    /// What an entry of the global offset table points to, or else `address` itself.
    fn through_table(&self, address: u64) -> u64 {
        let offset = address.wrapping_sub(self.image.base);
        let is_constant =
            self.image.section_at(offset).is_some_and(|it| it.kind == Kind::Constants);
        let pointer = self.image.pointers.get(&offset).copied().flatten();
        pointer.filter(|_| is_constant).unwrap_or(address)
    }

    /// The function that holds `address`. Code that no symbol covers is one too.
    fn function_at(&self, address: u64) -> Option<Function> {
        let section = self.image.section_at(address).filter(|it| it.kind == Kind::Code)?;
        let next = self.functions.partition_point(|it| it.0.start <= address);
        let end =
            self.functions.get(next).map_or(u64::MAX, |it| it.0.start).min(section.addresses.end);
        let before =
            self.functions[..next].last().filter(|it| it.0.start >= section.addresses.start);
        Some(match before {
            Some((range, name)) if range.is_empty() => (range.start..end, name.clone()),
            Some((range, name)) if range.contains(&address) => {
                (range.start..range.end.min(end), name.clone())
            }
            _ => {
                let start = before.map_or(section.addresses.start, |it| it.0.end);
                (start..end, format!("{start:#x}"))
            }
        })
    }

    fn decode(&self, range: Range<u64>, most: usize) -> Vec<Statement> {
        let mut statements = Vec::new();
        let mut at = range.start;
        let code = self.image.bytes_at(at);
        let code = &code[..code.len().min((range.end - at) as usize)];
        while at < range.end && statements.len() < most {
            let mut decoded = encoding::decode(&code[(at - range.start) as usize..], self.target);
            let end = at + decoded.bytes as u64;
            let pointer = self.image.pointers.range(at..end).next().map(|it| *it.1);
            if pointer == Some(None) {
                decoded.text = decoded.text.replace("0x0", "undefined@abs32@lo");
            }
            statements.push(Statement {
                text: decoded.text.into(),
                line: Site::position_of(at as u32),
                address: self.image.base + at,
                bytes: decoded.bytes as u8,
                refers_to: pointer.flatten(),
                ..Statement::default()
            });
            at = end;
        }
        // What pads a function is no part of it.
        let is_padding = |it: &Statement| {
            let word = self.image.bytes_at(it.address - self.image.base).first_chunk();
            matches!(&*it.text, "s_nop 0" | "s_code_end") || word == Some(&[0; 4])
        };
        let last = statements.iter().rposition(|it| !is_padding(it));
        if let Some(last) =
            last.filter(|&it| !addresses::falls_through(&statements[it], self.target))
        {
            statements.truncate(last + 1);
        }
        statements
    }
}
