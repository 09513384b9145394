//! Each instruction set's opcodes and their operands. `tables/README.md` has the notation.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use crate::arch::opcodes::{Opcode, split_suffix};
use crate::arch::processors::PROCESSORS;
use crate::arch::target::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Vop1,
    Vop2,
    Vopc,
    Vop3,
    Vop3p,
    /// A load of scales and a matrix product, which are one instruction.
    Scaled,
    Vopdx,
    Vopdy,
    Vopd3x,
    Vopd3y,
    Ds,
    Smem,
    Flat,
    Global,
    Scratch,
    Mubuf,
    Mtbuf,
    Image,
    /// No instruction, but the name of a hardware register.
    Hwreg,
}

const FORMATS: [(&str, Format); 24] = [
    ("sop1", Format::Sop1),
    ("sop2", Format::Sop2),
    ("sopc", Format::Sopc),
    ("sopk", Format::Sopk),
    ("sopp", Format::Sopp),
    ("vop1", Format::Vop1),
    ("vop2", Format::Vop2),
    ("vopc", Format::Vopc),
    ("vop3", Format::Vop3),
    ("vop3p", Format::Vop3p),
    ("scaled", Format::Scaled),
    ("vopdx", Format::Vopdx),
    ("vopdy", Format::Vopdy),
    ("vopd3x", Format::Vopd3x),
    ("vopd3y", Format::Vopd3y),
    ("ds", Format::Ds),
    ("smem", Format::Smem),
    ("flat", Format::Flat),
    ("global", Format::Global),
    ("scratch", Format::Scratch),
    ("mubuf", Format::Mubuf),
    ("mtbuf", Format::Mtbuf),
    ("image", Format::Image),
    ("hwreg", Format::Hwreg),
];

impl Format {
    /// Its length, with no literal and no DPP or SDWA word.
    pub fn bytes(self, target: &Target) -> usize {
        use Format::*;
        match self {
            Sop1 | Sop2 | Sopc | Sopk | Sopp | Vop1 | Vop2 | Vopc => 4,
            Scaled => 16,
            Vopd3x | Vopd3y => 12,
            Flat | Global | Scratch | Mubuf | Image if target.generation == 12 => 12,
            _ => 8,
        }
    }
}

/// How a field names a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Vector,
    Scalar,
    /// A scalar or vector register, or a constant.
    Source,
    /// A scalar register or a constant.
    ScalarSource,
    /// A scalar register, divided by this.
    Aligned(u32),
    /// The second result of a dual instruction, whose lowest bit is the opposite of the first's.
    DualResult,
}

/// An operand that lies in a field.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub kind: Kind,
    pub bit: u8,
    /// How many registers it has in waves of 32 and of 64 lanes. 0 is half of one.
    pub widths: [u8; 2],
    /// The bits that modify it.
    pub abs: Option<u8>,
    pub neg: Option<u8>,
    pub sext: Option<u8>,
    pub high_half: Option<u8>,
    pub accumulator: Option<u8>,
    pub is_always_accumulator: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Field(Field),
    /// Such as `vcc`, `literal`, or the way to spell a 16-bit immediate.
    Named(&'static str),
}

#[derive(Debug)]
pub enum Modifier {
    Flag(u8),
    /// Its bits, lowest first.
    Number(Vec<Option<u8>>),
    /// The bit of each entry. A list that holds only its default is left out.
    List {
        bits: Vec<Option<u8>>,
        default: bool,
    },
    /// Its place is the format's.
    Named,
}

#[derive(Debug)]
pub struct Row {
    pub format: Format,
    pub mnemonic: &'static str,
    pub opcode: &'static Opcode,
    pub operands: Vec<Operand>,
    pub modifiers: Vec<(&'static str, Modifier)>,
    /// How many passes a matrix product takes.
    passes: Option<u8>,
}

impl Row {
    pub fn fields(&self) -> impl Iterator<Item = Field> {
        self.operands.iter().filter_map(|operand| match operand {
            Operand::Field(field) => Some(*field),
            Operand::Named(_) => None,
        })
    }
}

/// One instruction set. A row is parsed when it is first wanted.
#[derive(Default)]
pub struct Table {
    rows: Vec<(Format, &'static str, OnceLock<Row>)>,
    by_opcode: FxHashMap<(Format, u32), usize>,
    /// By the mnemonic with no suffix.
    by_name: FxHashMap<&'static str, Vec<usize>>,
    registers: Vec<(u32, &'static str)>,
}

impl Table {
    pub fn of(target: &Target) -> &'static Self {
        static TABLES: [OnceLock<Table>; PROCESSORS.len()] = [const { OnceLock::new() }; _];
        let set = target.features.set;
        let index = PROCESSORS.iter().position(|it| std::ptr::eq(it.2, target.features));
        TABLES[index.expect("features come from the list")].get_or_init(|| {
            let text = match target.generation {
                9 => include_str!("../../tables/gfx9.tsv"),
                10 => include_str!("../../tables/gfx10.tsv"),
                11 => include_str!("../../tables/gfx11.tsv"),
                _ => include_str!("../../tables/gfx12.tsv"),
            };
            Self::parse(text, set).expect("a test reads every table")
        })
    }

    fn parse(text: &'static str, set: &str) -> Option<Self> {
        let mut table = Self::default();
        for line in text.lines() {
            let mut columns = line.splitn(4, '\t');
            if !columns.next()?.split(',').any(|it| it == set || it == "*") {
                continue;
            }
            let format = columns.next()?;
            let format = FORMATS.iter().find(|it| it.0 == format)?.1;
            let opcode = columns.next()?.parse().ok()?;
            let rest = columns.next()?;
            if format == Format::Hwreg {
                table.registers.push((opcode, rest));
                continue;
            }
            let (name, _) = split_suffix(rest.split('\t').next()?);
            table.by_name.entry(name).or_default().push(table.rows.len());
            table.by_opcode.insert((format, opcode), table.rows.len());
            table.rows.push((format, rest, OnceLock::new()));
        }
        Some(table)
    }

    fn at(&self, index: usize) -> &Row {
        let (format, text, row) = &self.rows[index];
        row.get_or_init(|| parse_row(*format, text).expect("a test reads every row"))
    }

    pub fn row(&self, format: Format, opcode: u32) -> Option<&Row> {
        Some(self.at(*self.by_opcode.get(&(format, opcode))?))
    }

    /// The encodings of a mnemonic that has no suffix.
    pub fn named(&self, name: &str) -> impl Iterator<Item = &Row> {
        self.by_name.get(name).into_iter().flatten().map(|&index| self.at(index))
    }

    #[cfg(test)]
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        (0..self.rows.len()).map(|index| self.at(index))
    }

    pub fn register_name(&self, number: u32) -> Option<&'static str> {
        self.registers.iter().find(|it| it.0 == number).map(|it| it.1)
    }
}

/// The number of a hardware register such as `HW_REG_MODE`. gfx12 takes its older names too.
pub fn hardware_register(name: &str, target: &Target) -> Option<u32> {
    let short = |name: &str| name.replace("WAVE_", "").replace("SH_", "");
    Table::of(target).registers.iter().find(|it| short(it.1) == short(name)).map(|it| it.0)
}

/// How many passes a matrix product takes on `target`, in any of its spellings.
pub fn passes(opcode: &Opcode, target: &Target) -> Option<u8> {
    let table = Table::of(target);
    let letters = |name: &str| name.replace("_1k", "").replace('_', "");
    let respelt = || {
        let wanted = letters(opcode.mnemonic);
        table.by_name.keys().copied().filter(|name| letters(name) == wanted).min()
    };
    let row = table.named(opcode.mnemonic).next().or_else(|| table.named(respelt()?).next())?;
    row.passes
}

fn parse_row(format: Format, text: &'static str) -> Option<Row> {
    let mut columns = text.split('\t');
    let mnemonic = columns.next()?;
    let mut words = || columns.next().unwrap_or_default().split_whitespace();
    let operands = words().map(parse_operand).collect::<Option<_>>()?;
    let opcode = Opcode::named(mnemonic);
    let mut row = Row { format, mnemonic, opcode, operands, modifiers: Vec::new(), passes: None };
    for word in words() {
        match word.strip_prefix("passes=") {
            Some(passes) => row.passes = Some(passes.parse().ok()?),
            None => row.modifiers.push(parse_modifier(word)?),
        }
    }
    Some(row)
}

fn parse_operand(word: &'static str) -> Option<Operand> {
    let Some((kind, rest)) = word.split_once('@') else { return Some(Operand::Named(word)) };
    let kind = match kind {
        "v" => Kind::Vector,
        "s" => Kind::Scalar,
        "x" => Kind::Source,
        "y" => Kind::ScalarSource,
        "p" => Kind::Aligned(2),
        "q" => Kind::Aligned(4),
        _ => Kind::DualResult,
    };
    let (bit, widths) = rest.split('+').next()?.split_once(':')?;
    let (narrow, wide) = widths.split_once('/').unwrap_or((widths, widths));
    let width = |text: &str| if text == "h" { Some(0) } else { text.parse().ok() };
    let attribute = |name| rest.split('+').find_map(|it| it.strip_prefix(name)?.parse().ok());
    Some(Operand::Field(Field {
        kind,
        bit: bit.parse().ok()?,
        widths: [width(narrow)?, width(wide)?],
        abs: attribute("abs"),
        neg: attribute("neg"),
        sext: attribute("sext"),
        high_half: attribute("hi"),
        accumulator: attribute("acc"),
        is_always_accumulator: rest.split('+').any(|it| it == "acc"),
    }))
}

fn parse_modifier(word: &'static str) -> Option<(&'static str, Modifier)> {
    if let Some((name, bit)) = word.split_once('@') {
        return Some((name, Modifier::Flag(bit.parse().ok()?)));
    }
    let Some((name, value)) = word.split_once(':') else { return Some((word, Modifier::Named)) };
    let bits = value.trim_matches(['!', '[', ']']).split(',').map(|it| it.parse().ok()).collect();
    let modifier = match value.ends_with(']') {
        true => Modifier::List { bits, default: value.starts_with('!') },
        false => Modifier::Number(bits),
    };
    Some((name, modifier))
}
