//! Loads and stores of whole words in which everything is known, for all lanes at once. A load
//! from LDS may also have one taint throughout.
//!
//! Invariant: each does what `transfer` does word by word, or else nothing.

use trace_device::{LaneBytes, Taint, ones, vectorised};

use super::places::{Places, Width};
use crate::arch::addresses::{SHARED_APERTURE, Space};
use crate::arch::registers::RegisterRange;
use crate::state::value::{UnknownHalves, Vector};
use crate::state::workgroup::Context;

/// The words of all lanes, one lane after another.
type Packed = [[u8; 4]; 64 * 4];

/// The memory that all lanes lie in with all their bytes, and their offsets there.
fn offsets(context: &Context, places: &Places, width: Width) -> Option<(Space, [u64; 64])> {
    let is_plain = width.bytes >= 4 && width.half.is_none() && !width.is_transposed;
    if !is_plain || places.unknown.any() || context.group.dry_run.is_some() {
        return None;
    }
    let space = Space::of(places.addresses[ones(places.lanes).next()?]);
    let (start, size) = match space {
        Space::Lds => (SHARED_APERTURE, context.group.lds.bytes().size() as u64),
        Space::Global => (0, SHARED_APERTURE.min(places.end)),
        Space::Private => return None,
    };
    let last = size.checked_sub(width.bytes as u64)?;
    let mut offsets = [0; 64];
    let beyond = vectorised(
        #[inline(always)]
        || subtract(&places.addresses, start, last, &mut offsets),
    );
    let fits = beyond & places.lanes == 0;
    (fits && (space == Space::Global || places.end == u64::MAX)).then_some((space, offsets))
}

/// Returns the lanes whose offset from `start` is above `last`.
#[inline(always)]
fn subtract(addresses: &[u64; 64], start: u64, last: u64, offsets: &mut [u64; 64]) -> u64 {
    let mut beyond = 0;
    for lane in 0..64 {
        offsets[lane] = addresses[lane].wrapping_sub(start);
        beyond |= u64::from(offsets[lane] > last) << lane;
    }
    beyond
}

/// Loads `result`, or returns `None`.
pub fn load(
    context: &mut Context,
    places: &Places,
    result: RegisterRange,
    width: Width,
) -> Option<()> {
    let (space, addresses) = &offsets(context, places, width)?;
    let from = LaneBytes { lanes: places.lanes, addresses, bytes: width.bytes };
    let mut packed: Packed = [[0; 4]; _];
    let taint = match space {
        Space::Lds => context.group.lds.bytes().gather_alike(from, packed.as_flattened_mut())?,
        _ => context.global.gather(from, packed.as_flattened_mut()).then_some(Taint::KNOWN)?,
    };
    let unknown = UnknownHalves::new(places.lanes, taint);
    let registers = &mut context.wave.registers;
    let words = usize::from(width.words());
    for (word, register) in result.iter().enumerate() {
        let bits = std::array::from_fn(|lane| u32::from_le_bytes(packed[lane * words + word]));
        registers.set_vector(register, &Vector { bits, unknown }, registers.exec());
    }
    Some(())
}

/// Stores `data`, or returns `None`.
pub fn store(
    context: &mut Context,
    places: &Places,
    data: RegisterRange,
    width: Width,
) -> Option<()> {
    let registers = &context.wave.registers;
    let is_known = data.iter().all(|it| registers.unknown(it).lanes() & places.lanes == 0)
        && registers.exec().unknown == 0
        && context.wave.control_taint().is_known();
    let (space, addresses) = &is_known.then(|| offsets(context, places, width))??;
    let words = usize::from(width.words());
    // Word by word, lanes that overlap in part end otherwise. Aligned ones never do that.
    let bits = ones(places.lanes).fold(0, |all, lane| all | addresses[lane]);
    let is_aligned = bits.is_multiple_of(width.bytes.next_power_of_two() as u64);
    (usize::from(data.count) == words && is_aligned).then_some(())?;
    let mut packed: Packed = [[0; 4]; _];
    for (word, register) in data.iter().enumerate() {
        for (lane, bits) in registers.bits(register).iter().enumerate() {
            packed[lane * words + word] = bits.to_le_bytes();
        }
    }
    let to = LaneBytes { lanes: places.lanes, addresses, bytes: width.bytes };
    let has_changed = match space {
        Space::Lds => context.group.lds.scatter(to, packed.as_flattened()),
        _ => context.global.scatter(to, packed.as_flattened()),
    };
    context.note_change(has_changed);
    Some(())
}
