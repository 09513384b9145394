//! Tells a float from an integer by what a kernel does with the argument, since its metadata gives
//! only a size.
//!
//! It reads the code from top to bottom, and follows each word of the arguments through moves. A
//! wrong answer changes only the value that is assumed.

use rustc_hash::{FxHashMap, FxHashSet};
use trace_device::flow::Pc;

use super::descriptor::Descriptor;
use crate::text::{Assembly, Operand, OperandKind, split_operands, split_word};

/// A register, and whether it is a vector one.
type Register = (u16, bool);

/// The sizes of the arguments that only floating-point instructions read, by their offsets.
pub fn float_words(
    assembly: &Assembly,
    descriptor: &Descriptor,
    code: &[Pc],
) -> FxHashMap<u32, u32> {
    let mut scan = Scan { segment: descriptor.argument_pointer(), ..Scan::default() };
    let preloaded =
        (descriptor.first_preloaded_register()..).zip(descriptor.preloaded_words.clone());
    scan.offsets.extend(preloaded.map(|(register, word)| ((register, false), 4 * word as u32)));
    for &pc in code {
        assembly.statements[pc].text.split("::").for_each(|half| scan.instruction(half.trim()));
    }
    scan.floats.retain(|offset, _| !scan.integers.contains(offset));
    scan.floats
}

#[derive(Default)]
struct Scan {
    /// The first of the registers that point to the arguments, while they do.
    segment: Option<u16>,
    /// Where the word that a register holds lies among the arguments.
    offsets: FxHashMap<Register, u32>,
    floats: FxHashMap<u32, u32>,
    integers: FxHashSet<u32>,
}

fn registers(kind: OperandKind) -> Vec<Register> {
    match kind {
        OperandKind::Scalars(range) => range.iter().map(|register| (register, false)).collect(),
        OperandKind::Vectors(range) => range.iter().map(|register| (register, true)).collect(),
        _ => Vec::new(),
    }
}

/// The size of the floats that an instruction reads. Its last type is that of its sources.
fn float_bytes(mnemonic: &str) -> Option<u32> {
    let is_type = |part: &&str| {
        part.len() == 3 && part.starts_with(['f', 'i', 'u', 'b']) && part.ends_with(['2', '4', '6'])
    };
    match mnemonic.rsplit('_').find(is_type)? {
        "f32" => Some(4),
        "f64" => Some(8),
        _ => None,
    }
}

impl Scan {
    fn instruction(&mut self, text: &str) {
        let (mnemonic, rest) = split_word(text);
        let parse = |text| Operand::parse(text, &|_| None).map_or(OperandKind::Other, |it| it.kind);
        let operands: Vec<_> = split_operands(rest).0.into_iter().map(parse).collect();
        let Some((&first, sources)) = operands.split_first() else { return };
        let held = |scan: &Self, kind| {
            Vec::from_iter(registers(kind).iter().map(|it| scan.offsets.get(it).copied()))
        };
        let words = match sources {
            [OperandKind::Scalars(base), OperandKind::Integer(offset)]
                if mnemonic.starts_with("s_load") && self.segment == Some(base.first) =>
            {
                (0..16).map(|word| Some((*offset as u32).wrapping_add(4 * word))).collect()
            }
            &[source] if mnemonic.contains("_mov_b") => held(self, source),
            // What is stored or selected may be of any type.
            _ if mnemonic.contains("store") || mnemonic.contains("_write") => return,
            _ if mnemonic.contains("cndmask") => Vec::new(),
            _ if mnemonic.starts_with("s_cmp") => {
                return operands.iter().for_each(|&it| self.read(mnemonic, &held(self, it)));
            }
            _ => {
                sources.iter().for_each(|&it| self.read(mnemonic, &held(self, it)));
                Vec::new()
            }
        };
        for (index, register) in registers(first).into_iter().enumerate() {
            self.segment.take_if(|&mut segment| register == (segment, false));
            match words.get(index) {
                Some(&Some(offset)) => self.offsets.insert(register, offset),
                _ => self.offsets.remove(&register),
            };
        }
    }

    /// Notes that an instruction reads an operand whose registers hold these words.
    fn read(&mut self, mnemonic: &str, words: &[Option<u32>]) {
        match (float_bytes(mnemonic), words) {
            (Some(bytes), &[Some(offset), ..]) => _ = self.floats.insert(offset, bytes),
            (Some(_), _) => {}
            (None, _) => self.integers.extend(words.iter().flatten()),
        }
    }
}
