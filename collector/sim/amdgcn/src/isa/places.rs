//! Where the lanes of a memory instruction point, and the moving of one word for each.

use trace_device::{Taint, ones};

use crate::arch::addresses::{MemoryWord, Space};
use crate::state::value::{LaneValue, Scalar64, UnknownHalves, Vector};
use crate::state::workgroup::Context;

/// The size of one lane's value, from a mnemonic.
#[derive(Clone, Copy, Debug)]
pub struct Width {
    pub bytes: usize,
    is_signed: bool,
    /// The half of the register that a `d16` form uses.
    pub half: Option<u8>,
    /// Such a load writes 0 to the other.
    pub clears_other_half: bool,
    /// The values are dealt out among the lanes.
    pub is_transposed: bool,
    /// The bits of each, where the way is [modelled](super::transpose).
    pub transposed_bits: Option<u8>,
}

impl Width {
    /// Reads the part of a name after its verb, such as `dwordx4`, `u8_d16_hi` or `b64_tr_b16`.
    pub fn parse(name: &str) -> Option<Self> {
        let size = |token: &str| match token {
            "byte" | "ubyte" | "sbyte" | "b8" | "u8" | "i8" => Some(1),
            "short" | "ushort" | "sshort" | "b16" | "u16" | "i16" => Some(2),
            "dword" | "b32" => Some(4),
            "dwordx2" | "b64" => Some(8),
            "dwordx3" | "b96" => Some(12),
            "dwordx4" | "b128" => Some(16),
            "dwordx8" | "b256" => Some(32),
            "dwordx16" | "b512" => Some(64),
            _ => None,
        };
        let has = |wanted: &str| name.split('_').any(|token| token == wanted);
        let is_transposed = name.split('_').any(|token| token.starts_with("tr"));
        let understood =
            |token: &str| size(token).is_some() || matches!(token, "d16" | "hi") || is_transposed;
        let (token, bytes) = name.split('_').find_map(|token| Some((token, size(token)?)))?;
        let is_signed = token.starts_with('i') || matches!(token, "sbyte" | "sshort");
        name.split('_').all(understood).then_some(Self {
            bytes,
            is_signed,
            half: has("d16").then_some(has("hi").into()),
            clears_other_half: false,
            is_transposed,
            transposed_bits: name.strip_prefix("b64_tr_b").and_then(|bits| bits.parse().ok()),
        })
    }

    /// The only half of its register that a load writes.
    pub fn kept_half(self) -> Option<u8> {
        self.half.filter(|_| !self.clears_other_half)
    }

    pub fn words(self) -> u16 {
        self.bytes.div_ceil(4) as u16
    }

    pub fn extend(self, value: u32) -> u32 {
        match (self.is_signed, self.bytes) {
            (true, 1) => value as i8 as u32,
            (true, 2) => value as i16 as u32,
            _ => value,
        }
    }
}

/// Where each lane's value lies.
pub struct Places {
    /// Flat addresses.
    pub addresses: [u64; 64],
    /// The lanes that may be active and are in range. The other active ones load 0 and store
    /// nothing.
    pub lanes: u64,
    /// The lanes whose address is unknown.
    pub unknown: UnknownHalves,
    /// Where a buffer ends. Each word of a lane is checked against it.
    pub end: u64,
}

impl Places {
    /// Those of `lanes` whose address is known.
    #[inline]
    pub fn known_lanes(&self) -> u64 {
        self.lanes & !self.unknown.lanes()
    }
}

/// Word `word` of each lane's value.
pub fn load_vector(context: &Context, places: &Places, width: Width, word: u16) -> Vector {
    let mut loaded = Vector::ZERO;
    let bytes = width.bytes.min(4);
    for lane in ones(places.lanes) {
        let address = places.addresses[lane].wrapping_add(4 * u64::from(word));
        if address >= places.end {
            continue;
        }
        let (value, taints) = match context.group.stale_value(context.wave.agent, address) {
            Some(stale) => (stale, [Taint::KNOWN; 2]),
            None => context.read(lane, address, bytes),
        };
        loaded.bits[lane] = width.extend(value);
        loaded.unknown.add(lane, if width.is_signed { [taints[0]; 2] } else { taints });
    }
    loaded.unknown = loaded.unknown.or(places.unknown.spread());
    loaded
}

/// Writes at most 4 bytes for `lane`. If the lane may not be active, they become unknown.
#[inline]
pub fn store_lane(
    context: &mut Context,
    exec: Scalar64,
    lane: usize,
    to: MemoryWord,
    value: LaneValue,
) {
    let MemoryWord { address, bytes } = to;
    let (mut bits, mut taints) = value;
    if exec.unknown >> lane & 1 == 1 {
        let (old, old_taints) = context.read(lane, address, bytes);
        bits = if exec.bits >> lane & 1 == 1 { bits } else { old };
        taints = [0, 1].map(|half| taints[half].join(old_taints[half]).join(exec.taint));
    }
    if context.group.dry_run.is_some()
        && to.space() != Space::Private
        && let (old, [Taint::KNOWN, Taint::KNOWN]) = context.read(lane, address, bytes)
        && let Some(dry_run) = &mut context.group.dry_run
    {
        dry_run.hide_store(context.wave.agent, address, old);
    }
    context.write(lane, address, bytes, (bits, taints));
}
