//! Places in the program: an instruction, and the source that it came from.

use serde::{Deserialize, Serialize};

/// A place in the program. A trace carries its sites, so it explains itself without the kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Site {
    /// The instruction as written.
    pub text: String,
    /// Its line in [`Header::file`](crate::Header::file), from 1.
    pub line: Option<u32>,
    /// Where it was compiled from: the user's own line first, then what was inlined there.
    pub source: Vec<Frame>,
    /// Its position among the instructions of that file, from 0. Unlike the line, this stays the
    /// same when comments, directives or blank lines come and go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instruction: Option<u32>,
    /// It stores the results of floating-point arithmetic. Two of its [digests](crate::Digest) that
    /// differ in their lowest byte alone stand for values that differ only by rounding.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rounds: bool,
    /// It is a read that its thread may repeat until the value changes, or an atomic whose result
    /// steers the thread.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub polls: bool,
    /// It is a weak load whose value only decides whether to try an atomic on the same word.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub guards: bool,
    /// It is a barrier at which every thread of the domain must run this very instruction.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub aligned: bool,
    /// It is a store, and the target has the same instruction for a relaxed atomic one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_be_atomic: bool,
    /// It writes or reads the word through which an allocation hands over its address. Compilers
    /// then let asynchronous copies overwrite that word, with no proxy fence.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub passes_allocation: bool,
    /// Where it lies in a binary, which has no lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<CodeAddress>,
}

/// The place of an instruction in a binary. It is shown as `kernel+0x1a4c`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CodeAddress {
    /// Its address in its code object, as a disassembler prints it.
    pub address: u32,
    /// The function that holds it.
    pub symbol: String,
    /// Its distance from the start of that.
    pub offset: u32,
}

impl CodeAddress {
    /// The instruction at `address`, which is `offset` bytes into `symbol`.
    pub fn new(address: u32, symbol: impl Into<String>, offset: u32) -> Self {
        Self { address, symbol: symbol.into(), offset }
    }
}

impl std::fmt::Display for CodeAddress {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}+{:#x}", self.symbol, self.offset)
    }
}

impl Site {
    /// A site with no position.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Its line, or else its address with bit 31 set. Lists of lines hold a binary's sites so.
    pub fn position(&self) -> Option<u32> {
        self.line.or_else(|| Some(Self::position_of(self.address.as_ref()?.address)))
    }

    /// The [position](Self::position) of an address.
    #[doc(hidden)]
    pub fn position_of(address: u32) -> u32 {
        address | 1 << 31
    }

    /// The address that a [position](Self::position) stands for, unless it is a line.
    pub fn address_of(position: u32) -> Option<u32> {
        position.checked_sub(1 << 31)
    }

    /// Such as `line 7`, or `address 0x1a4c`.
    #[doc(hidden)]
    pub fn name_position(position: u32) -> String {
        Self::address_of(position)
            .map_or(format!("line {position}"), |it| format!("address {it:#x}"))
    }
}

/// A line of source code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Frame {
    /// The file as the compiler named it.
    pub file: String,
    /// The line, from 1.
    pub line: u32,
    /// The function that holds the line, if known.
    pub function: Option<String>,
    /// The line's text, if the producer could read it.
    pub text: Option<String>,
}

impl Frame {
    /// A line whose function and text are unknown.
    pub fn new(file: impl Into<String>, line: u32) -> Self {
        Self { file: file.into(), line, ..Self::default() }
    }
}
