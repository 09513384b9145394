//! Which bits of the configuration each unit reads, from the functional models of the ISA
//! documentation.

use trace_device::ones;

use crate::arch::Arch;

/// Some bits of one word: its number within a state, and a mask.
pub type Bits = (usize, u32);

const WHOLE: u32 = u32::MAX;
/// The formats of SrcA and SrcB with their overrides, and the base of Dest.
const MATH_FORMATS: [Bits; 3] = [(0, 0x3FF), (1, 0x01FE_0000), (6, 0xFFFF)];
const FPU_ACCUMULATION: Bits = (1, 0xA000_0000);
const SFPU_ACCUMULATION: Bits = (1, 0x4000_0000);
const SRC_ZERO_FLAG: Bits = (2, 1);
/// The format of Dest with its override, rounding, and the ReLU.
const PACK_FORMATS: [Bits; 3] = [(0, 0x7C00), (1, 0x1E00_0006), (2, 0x003F_FFFC)];

/// An instruction, as far as that decides what it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reader {
    Unpacker {
        src: usize,
        context: Option<usize>,
        /// It does not only make zeros.
        reads_l1: bool,
    },
    /// The packers of a mask.
    Packers(u32),
    /// The FPU, which computes or writes a Src.
    Fpu,
    /// The FPU, which moves a Src to Dest.
    FpuMove,
    /// A load or a store of the SFPU.
    Sfpu,
}

#[derive(Debug, Default)]
pub struct Fields {
    /// Those that are taken before the thread's next instruction, such as L1 addresses. Stock
    /// kernels change them with no wait for the unit.
    pub at_start: Vec<Bits>,
    /// The rest may be read until the instruction has finished.
    pub throughout: Vec<Bits>,
}

impl Reader {
    pub fn fields(self, arch: &Arch) -> Fields {
        let math = |own: Bits| Fields {
            at_start: Vec::new(),
            throughout: MATH_FORMATS.into_iter().chain([own]).collect(),
        };
        match self {
            Self::Unpacker { src, context, reads_l1: true } => unpacker(arch, src, context),
            Self::Unpacker { src, context, .. } => {
                Fields { at_start: Vec::new(), ..unpacker(arch, src, context) }
            }
            Self::Packers(mask) => packers(arch, mask),
            Self::Fpu => math(FPU_ACCUMULATION),
            // Tenstorrent's LLK for Blackhole says that the flag is latched when a move starts.
            Self::FpuMove if arch.is_blackhole => {
                Fields { at_start: vec![SRC_ZERO_FLAG], throughout: MATH_FORMATS.into() }
            }
            Self::FpuMove => math(SRC_ZERO_FLAG),
            Self::Sfpu => math(SFPU_ACCUMULATION),
        }
    }
}

fn unpacker(arch: &Arch, src: usize, context: Option<usize>) -> Fields {
    let settings = arch.config.unpack_config[src];
    let descriptor = settings - 8;
    let addresses = arch.config.unpack_address[src];
    let [base, exponent, xy_strides, zw_strides] = arch.config.unpack_output[src];
    let upper_half = if arch.is_blackhole { WHOLE } else { 0xFFFF_0000 };
    let number = context.unwrap_or(0);
    let offset_and_formats = addresses + 16 + number % 4;
    let mut throughout = vec![
        (1, 1 << (15 + src)),
        (base, upper_half),
        (exponent, 0x1FF),
        (xy_strides, if arch.is_blackhole { 0xFFFF_0000 } else { 0x00FF_F000 }),
        (zw_strides, WHOLE),
        (descriptor, if context.is_some() { 0x072F } else { 0x073F }),
        (descriptor + 1, 0x00FF_00FF),
        (descriptor + 2, 0xFFFF_00FF),
        (descriptor + 3, 0xFF00_FFFF),
        // The first three shift amounts are also the stride of a row.
        (settings, 0x0FFF_FFFF | 0xF_0000 << (4 * (number % 4))),
        (settings + 1, 1 << 8),
        (settings + 2, 0x1_FFFF),
        (settings + 3, 0x1_FFFF),
    ];
    if context.is_some() {
        throughout.push((settings + 1, 0x11 << (number % 4 + number / 4 * 16)));
        throughout.push((offset_and_formats, 0xFF_0000 << (number / 4 * 8)));
    }
    if context.is_some() && src == 0 {
        let half = 0xFFFF << (number % 2 * 16);
        let dest_address = arch.config.unpack_dest_address + number / 2 % 2;
        throughout.extend([(dest_address, half), (dest_address + 2, half)]);
    } else {
        throughout.push((descriptor, 0xFFFF_0000));
    }
    Fields { at_start: vec![(addresses + number, WHOLE), (offset_and_formats, 0xFFFF)], throughout }
}

fn packers(arch: &Arch, mask: u32) -> Fields {
    let words = &arch.config;
    let mut fields = Fields::default();
    fields.throughout.extend(PACK_FORMATS);
    fields.throughout.extend(words.pack_shared.clone().map(|word| (word, WHOLE)));
    let second_section = words.unpack_config[1] - words.unpack_config[0];
    // Blackhole has one packer, and keeps a flag of the unpacker among its words.
    let (mask, modes) = if arch.is_blackhole { (1, !(1 << 22)) } else { (mask.max(1), WHOLE) };
    for packer in ones(mask) {
        let address = words.pack_address + packer % 2 * 28 + packer / 2 * second_section;
        fields.at_start.push((address, WHOLE));
        fields.throughout.extend([
            (address - 1, WHOLE),
            (address + 1, WHOLE),
            (address + 2, modes),
        ]);
        fields.throughout.push((words.pack_dest_offset + packer, WHOLE));
    }
    fields
}
