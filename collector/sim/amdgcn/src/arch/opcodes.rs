//! What each mnemonic means, from `tables/operations.tsv`.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

/// The part of the simulator that runs an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Unsupported,
    NoEffect,
    Sleep,
    Wait,
    Barrier,
    Control,
    /// It reads or writes a hardware register.
    Mode,
    ScalarLoad,
    /// A scalar store or atomic.
    ScalarWrite,
    Clock,
    /// It reads state that is not modelled into a register.
    Query,
    Compare,
    ScalarFloat,
    Scalar,
    Lanes,
    Matrix,
    Vector,
    LdsBarrier,
    Lds,
    Tensor,
    /// An asynchronous copy between global memory and LDS.
    Copy,
    Cache,
    Memory,
}

const FAMILIES: [(&str, Family); 23] = [
    ("unsupported", Family::Unsupported),
    ("no-effect", Family::NoEffect),
    ("sleep", Family::Sleep),
    ("wait", Family::Wait),
    ("barrier", Family::Barrier),
    ("control", Family::Control),
    ("mode", Family::Mode),
    ("scalar-load", Family::ScalarLoad),
    ("scalar-write", Family::ScalarWrite),
    ("clock", Family::Clock),
    ("query", Family::Query),
    ("compare", Family::Compare),
    ("scalar-float", Family::ScalarFloat),
    ("scalar", Family::Scalar),
    ("lanes", Family::Lanes),
    ("matrix", Family::Matrix),
    ("vector", Family::Vector),
    ("lds-barrier", Family::LdsBarrier),
    ("lds", Family::Lds),
    ("tensor", Family::Tensor),
    ("copy", Family::Copy),
    ("cache", Family::Cache),
    ("memory", Family::Memory),
];

/// Something that several opcodes have in common. `tables/README.md` describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trait {
    Packed,
    Carry,
    Transcendental,
    Dot,
    Move,
    Select,
    Sparse,
    Dgemm,
    Sgemm,
    MixedFormats,
    NarrowFloats,
    Bytes,
}

/// In the order of [`Trait`].
const TRAITS: [&str; 12] = [
    "packed",
    "carry",
    "transcendental",
    "dot",
    "move",
    "select",
    "sparse",
    "dgemm",
    "sgemm",
    "mixed-formats",
    "narrow-floats",
    "bytes",
];

/// The type of an operand, such as the `f16` of `v_add_f16`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub class: Class,
    pub bits: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Unsigned,
    Signed,
    Float,
    BrainFloat,
}

impl Type {
    pub const WORD: Self = Self { class: Class::Unsigned, bits: 32 };
    pub const DOUBLE_WORD: Self = Self { class: Class::Unsigned, bits: 64 };

    pub fn parse(token: &str) -> Option<Self> {
        let (class, bits) =
            token.split_at(token.find(|character: char| character.is_ascii_digit())?);
        let class = match class {
            "b" | "u" => Class::Unsigned,
            "i" => Class::Signed,
            "f" => Class::Float,
            "bf" => Class::BrainFloat,
            _ => return None,
        };
        Some(Self { class, bits: bits.parse().ok().filter(|bits| (1..=64).contains(bits))? })
    }

    pub fn is_float(self) -> bool {
        matches!(self.class, Class::Float | Class::BrainFloat)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Opcode {
    /// With no suffix for an encoding.
    pub mnemonic: &'static str,
    pub family: Family,
    /// The first word of the operation, such as `s`, `ds` or `buffer`.
    pub unit: &'static str,
    /// The rest of it. Every generation's spelling of one operation has the same.
    pub operation: &'static str,
    pub result: Type,
    pub source: Type,
    traits: u16,
}

static UNKNOWN: Opcode = Opcode {
    mnemonic: "",
    family: Family::Unsupported,
    unit: "",
    operation: "",
    result: Type::WORD,
    source: Type::WORD,
    traits: 0,
};

static OPCODES: LazyLock<FxHashMap<&str, Opcode>> = LazyLock::new(|| {
    let rows = include_str!("../../tables/operations.tsv").lines();
    let opcodes = rows.map(|row| Opcode::parse(row).expect("a test reads the whole table"));
    opcodes.map(|opcode| (opcode.mnemonic, opcode)).collect()
});

/// Splits a mnemonic into its stem and the suffixes that choose an encoding.
pub fn split_suffix(mnemonic: &str) -> (&str, &str) {
    let strip = |name: &'_ str, suffix: &str| name.strip_suffix(suffix).unwrap_or(name).len();
    let suffixes = ["_dpp", "_sdwa", "_e32", "_e64"].into_iter();
    mnemonic.split_at(suffixes.fold(mnemonic.len(), |end, it| strip(&mnemonic[..end], it)))
}

impl Opcode {
    /// One that is in no instruction set is of the unsupported family.
    pub fn named(mnemonic: &str) -> &'static Self {
        let (stem, _) = split_suffix(mnemonic);
        // The assembler takes the names of matrix instructions with fewer underscores too.
        let respelt = || {
            let letters = |name: &str| name.to_ascii_lowercase().replace('_', "");
            let wanted = letters(stem);
            let products = OPCODES.values().filter(|it| it.family == Family::Matrix);
            let alike = products.filter(|it| letters(it.mnemonic) == wanted);
            alike.min_by_key(|it| it.mnemonic)
        };
        (OPCODES.get(stem))
            .or_else(|| OPCODES.get(&*stem.to_ascii_lowercase()))
            .or_else(|| stem.starts_with("v_").then(respelt)?)
            .unwrap_or(&UNKNOWN)
    }

    #[cfg(test)]
    pub fn all() -> impl Iterator<Item = &'static Self> {
        OPCODES.values()
    }

    pub fn is(&self, wanted: Trait) -> bool {
        self.traits >> wanted as u16 & 1 == 1
    }

    /// Whether the vector ALU or a matrix core runs it.
    pub fn is_vector_alu(&self) -> bool {
        self.unit == "v"
    }

    fn parse(row: &'static str) -> Option<Self> {
        let mut columns = row.split('\t');
        let mnemonic = columns.next()?;
        let family = columns.next()?;
        let (unit, operation) = columns.next()?.split_once('_')?;
        let result = Type::parse(columns.next()?)?;
        let source = Type::parse(columns.next()?)?;
        let bit = |name| Some(1 << TRAITS.iter().position(|it| *it == name)?);
        let traits = columns.flat_map(str::split_whitespace).map(bit).sum::<Option<_>>()?;
        let family = FAMILIES.iter().find(|it| it.0 == family)?.1;
        Some(Self { mnemonic, family, unit, operation, result, source, traits })
    }
}
