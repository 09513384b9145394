//! The processors, and what each has. The numbers are those of LLVM's AMDGPU guide.

use super::caches::Family;

/// Which matrix instructions a processor has, as far as their timing differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MatrixCores {
    None,
    Cdna1,
    Cdna2,
    Cdna3,
    Cdna4,
    /// The WMMA of gfx11 and gfx12.
    Rdna,
    /// Its WMMA runs beside other vector instructions.
    Cdna5,
}

/// What the processors with one instruction set have in common.
#[derive(Debug, PartialEq, Eq)]
pub struct Features {
    /// The name of the instruction set in the opcode tables.
    pub set: &'static str,
    /// 9 for gfx9, and so on.
    pub generation: u32,
    pub caches: Family,
    pub matrix_cores: MatrixCores,
    pub lds_bytes: u32,
    pub lds_banks: u32,
    /// The compute units of the largest device, or from gfx10 on its pairs of them.
    pub units: u64,
    /// The waves that each holds.
    pub wave_slots: u64,
    /// `v0` holds all three work-item ids.
    pub packs_thread_ids: bool,
    /// Its registers are under error correction, so a `d16` load clears their other half.
    pub has_ecc: bool,
    /// Memory instructions may name accumulation registers.
    pub has_unified_registers: bool,
    /// It has 1024 vector registers, clusters, named barriers and asynchronous copies, one cache
    /// for both halves of a WGP, and wide buffer descriptors.
    pub is_cdna5: bool,
}

const GFX900: Features = Features {
    set: "900",
    generation: 9,
    caches: Family::OneL2,
    matrix_cores: MatrixCores::None,
    lds_bytes: 64 << 10,
    lds_banks: 32,
    units: 64,
    wave_slots: 40,
    packs_thread_ids: false,
    has_ecc: false,
    has_unified_registers: false,
    is_cdna5: false,
};
const GFX904: Features = Features { set: "904", ..GFX900 };
const GFX906: Features = Features { set: "906", ..GFX900 };
const GFX908: Features =
    Features { set: "908", matrix_cores: MatrixCores::Cdna1, units: 120, ..GFX900 };
const GFX90A: Features = Features {
    set: "90a",
    matrix_cores: MatrixCores::Cdna2,
    units: 110,
    wave_slots: 32,
    packs_thread_ids: true,
    has_ecc: true,
    has_unified_registers: true,
    ..GFX900
};
const GFX942: Features = Features {
    set: "942",
    caches: Family::SeveralL2s,
    matrix_cores: MatrixCores::Cdna3,
    units: 304,
    ..GFX90A
};
const GFX950: Features = Features {
    set: "950",
    matrix_cores: MatrixCores::Cdna4,
    lds_bytes: 160 << 10,
    lds_banks: 64,
    units: 256,
    ..GFX942
};
const GFX1010: Features = Features {
    set: "1010",
    generation: 10,
    caches: Family::Gfx10,
    units: 40,
    wave_slots: 80,
    ..GFX900
};
const GFX1011: Features = Features { set: "1011", ..GFX1010 };
const GFX1030: Features = Features { set: "1030", ..GFX1010 };
const GFX1100: Features = Features {
    set: "1100",
    generation: 11,
    caches: Family::Gfx11,
    matrix_cores: MatrixCores::Rdna,
    units: 48,
    wave_slots: 64,
    packs_thread_ids: true,
    ..GFX900
};
const GFX1150: Features = Features { set: "1150", ..GFX1100 };
const GFX1200: Features =
    Features { set: "1200", generation: 12, caches: Family::Gfx12, units: 32, ..GFX1100 };
const GFX1250: Features = Features {
    set: "1250",
    matrix_cores: MatrixCores::Cdna5,
    lds_bytes: 320 << 10,
    units: 256,
    has_ecc: true,
    is_cdna5: true,
    ..GFX1200
};

/// Each processor's name, its number in the flags of an ELF header, and what it has.
pub static PROCESSORS: [(&str, u8, &Features); 41] = [
    ("gfx900", 0x2c, &GFX900),
    ("gfx902", 0x2d, &GFX900),
    ("gfx904", 0x2e, &GFX904),
    ("gfx906", 0x2f, &GFX906),
    ("gfx908", 0x30, &GFX908),
    ("gfx909", 0x31, &GFX900),
    ("gfx90a", 0x3f, &GFX90A),
    ("gfx90c", 0x32, &GFX900),
    ("gfx940", 0x40, &GFX942),
    ("gfx941", 0x4b, &GFX942),
    ("gfx942", 0x4c, &GFX942),
    ("gfx950", 0x4f, &GFX950),
    ("gfx9-generic", 0x51, &GFX900),
    ("gfx9-4-generic", 0x5f, &GFX942),
    ("gfx1010", 0x33, &GFX1010),
    ("gfx1011", 0x34, &GFX1011),
    ("gfx1012", 0x35, &GFX1011),
    ("gfx1013", 0x42, &GFX1010),
    ("gfx1030", 0x36, &GFX1030),
    ("gfx1031", 0x37, &GFX1030),
    ("gfx1032", 0x38, &GFX1030),
    ("gfx1033", 0x39, &GFX1030),
    ("gfx1034", 0x3e, &GFX1030),
    ("gfx1035", 0x3d, &GFX1030),
    ("gfx1036", 0x45, &GFX1030),
    ("gfx10-1-generic", 0x52, &GFX1010),
    ("gfx10-3-generic", 0x53, &GFX1030),
    ("gfx1100", 0x41, &GFX1100),
    ("gfx1101", 0x46, &GFX1100),
    ("gfx1102", 0x47, &GFX1100),
    ("gfx1103", 0x44, &GFX1100),
    ("gfx1150", 0x43, &GFX1150),
    ("gfx1151", 0x4a, &GFX1150),
    ("gfx1152", 0x55, &GFX1150),
    ("gfx1153", 0x58, &GFX1150),
    ("gfx11-generic", 0x54, &GFX1100),
    ("gfx1200", 0x48, &GFX1200),
    ("gfx1201", 0x4e, &GFX1200),
    ("gfx1250", 0x49, &GFX1250),
    ("gfx1251", 0x5a, &GFX1250),
    ("gfx12-generic", 0x59, &GFX1200),
];

/// Those that libraries still ship, and that are not simulated.
const OLDER: [(&str, u8); 5] =
    [("gfx700", 0x22), ("gfx701", 0x23), ("gfx801", 0x28), ("gfx802", 0x29), ("gfx803", 0x2a)];

/// The name of the processor with this number in an ELF header.
pub fn name_of(number: u8) -> String {
    let mut all = PROCESSORS.iter().map(|&(name, number, _)| (name, number)).chain(OLDER);
    let known = all.find(|it| it.1 == number);
    known.map_or_else(|| format!("processor {number:#x}"), |(name, _)| name.into())
}

/// The features of a processor of `generation`. One that is not listed takes those of the most
/// similar name.
pub fn features(name: &str, generation: u32) -> Option<&'static Features> {
    let common = |other: &str| name.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    let alike = PROCESSORS.iter().rev().filter(|it| it.2.generation == generation);
    alike.max_by_key(|it| common(it.0)).map(|it| it.2)
}
