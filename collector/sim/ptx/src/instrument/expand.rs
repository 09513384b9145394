//! Works out the accesses of a `wgmma` or `tcgen05` instruction from the operands that a device
//! recorded.
//!
//! The instruction is decoded alone, by the simulator's decoder, and expanded by the simulator's
//! rules.

use std::ops::Range;
use std::path::Path;

use trace_formats::buffer::ManifestInstruction;
use trace_formats::{AccessKind, limits};
use trace_sim::LaunchFile;

use crate::Kernel;
use crate::footprint::{self, Issuer, Touch};
use crate::layout::tensor_memory::TensorMemory;
use crate::program::{Initial, Op, Reg};

/// Far longer than any instruction with 256 registers.
const LONGEST_TEXT: usize = 1 << 16;

/// One instruction of a manifest.
pub struct Expander {
    kernel: Kernel,
    operands: Vec<String>,
}

/// One access of such an instruction. The numbers are those of an instrumented kernel's manifest.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Touched {
    /// Whether it changes the bytes.
    pub kind: AccessKind,
    /// The memory's number.
    pub memory: u8,
    /// The CTA that holds the memory.
    pub domain: u32,
    /// The number of the queue that it completes on.
    pub queue: Option<u8>,
    /// It goes through the asynchronous proxy.
    pub async_proxy: bool,
    /// The warp performs it as one operation.
    pub collective: bool,
    /// Its bytes.
    pub ranges: Vec<Range<u32>>,
}

impl Expander {
    /// Decodes the instruction, or says why that cannot be done.
    pub fn new(instruction: &ManifestInstruction) -> Result<Self, String> {
        let text = &instruction.text;
        if text.len() > LONGEST_TEXT {
            return Err("its instruction is too long".into());
        }
        let code = text.lines().map(|line| line.split("//").next().unwrap_or_default());
        let words = code.flat_map(|line| {
            line.split(|c: char| !c.is_ascii_alphanumeric() && !"%_$.:".contains(c))
        });
        let is_name = |word: &&str| {
            word.starts_with(|c: char| c.is_ascii_alphabetic() || "%_$".contains(c))
                && !word.contains(['.', ':'])
        };
        let declarations: String = words
            .filter(is_name)
            .filter(|word| *word != "_")
            .map(|name| format!(".reg .b64 {name};\n"))
            .collect();
        let alone = format!(".target sm_100a\n.entry alone {{\n{declarations}{text}\n}}");
        let kernel = Kernel::load(&alone, Path::new(""), &LaunchFile::default());
        let kernel =
            kernel.map_err(|error| format!("its instruction cannot be read: {}", error.message))?;
        Ok(Self { kernel, operands: instruction.operands.clone() })
    }

    /// The accesses of warp `warp` of CTA `domain`, given the value of each of the instruction's
    /// operands.
    pub fn touched(&self, values: &[u64], warp: u32, domain: u32) -> Result<Vec<Touched>, String> {
        let program = self.kernel.program();
        let value = |register: Reg| {
            let register = &program.registers[register.index()];
            match (self.operands.iter().position(|name| **name == *register.name), register.initial)
            {
                (Some(position), _) => values.get(position).copied().unwrap_or(0),
                (None, Initial::Constant(value)) => value,
                (None, _) => 0,
            }
        };
        let issuer = Issuer { warp, cta: domain as usize, ctas: limits::AGENTS };
        let touches = program.steps.iter().find_map(|step| match &step.op {
            Op::Wgmma(op) => Some(Ok(footprint::wgmma(op, issuer, value))),
            Op::Tensor(op) => Some(footprint::tensor(op, issuer, value)),
            _ => None,
        });
        let touched = |Touch { cta, attributes, area, .. }| Touched {
            kind: attributes.kind,
            memory: area.is_tensor_memory().into(),
            domain: cta as u32,
            queue: attributes.queue.map(|queue| queue as u8),
            async_proxy: attributes.async_proxy,
            collective: attributes.collective,
            ranges: area.ranges(TensorMemory::USUAL),
        };
        Ok(touches
            .ok_or("its instruction is neither a `wgmma` nor a `tcgen05`")??
            .into_iter()
            .map(touched)
            .collect())
    }
}
