//! Moves the known bytes of all lanes of an instruction at once.
//!
//! Invariant: each of these does what a read or a write for one lane after another would. A
//! gather that meets anything unknown gives up, and its caller then goes lane by lane.

use super::{Allocation, Bytes, DeviceMemory};
use crate::global::Rows;
use crate::global::access::LaneRows;
use crate::{Taint, ones, vectorised};

/// The bytes that each lane of an instruction moves. They are *packed* when those of lane `l` lie
/// at `l * bytes`.
#[derive(Clone, Copy, Debug)]
pub struct LaneBytes<'a> {
    /// The lanes that take part.
    pub lanes: u64,
    /// By lane.
    pub addresses: &'a [u64],
    /// At least 1.
    pub bytes: usize,
}

/// A little-endian number for each of `N` lanes. One that takes no part reads 0.
#[derive(Clone, Copy, Debug)]
pub struct Numbers<'a, const N: usize> {
    /// The lanes that take part; at least one.
    pub lanes: u64,
    /// By lane.
    pub addresses: &'a [u64; N],
    /// It is added to each of those.
    pub offset: u64,
    /// At most 8.
    pub bytes: usize,
}

impl<const N: usize> Numbers<'_, N> {
    /// That of the first lane that takes part.
    #[inline(always)]
    pub(crate) fn first_address(&self) -> u64 {
        self.addresses[self.lanes.trailing_zeros() as usize].wrapping_add(self.offset)
    }
}

/// Bytes in a row that can be read with no look-up.
#[derive(Clone, Copy, Default)]
pub(super) struct View<'a> {
    /// The address of the first.
    pub start: u64,
    pub data: &'a [u8],
    /// Empty if all are known.
    pub taints: &'a [u8],
}

impl View<'_> {
    /// Fills `into` from `address`, if it has all those bytes and they are known.
    #[inline(always)]
    fn read_known(&self, address: u64, into: &mut [u8]) -> bool {
        let first = address.wrapping_sub(self.start) as usize;
        let range = first..first.wrapping_add(into.len());
        let Some(data) = self.data.get(range.clone()) else { return false };
        into.copy_from_slice(data);
        self.taints.get(range).is_none_or(are_known)
    }

    /// Reads a number for each lane, if it has all of them, and they are aligned and known.
    #[inline(always)]
    fn read_numbers<const N: usize>(&self, from: &Numbers<N>, numbers: &mut [u64; N]) -> bool {
        vectorised(
            #[inline(always)]
            || match from.bytes {
                1 => self.read_numbers_of::<1, N>(from, numbers),
                2 => self.read_numbers_of::<2, N>(from, numbers),
                4 => self.read_numbers_of::<4, N>(from, numbers),
                8 => self.read_numbers_of::<8, N>(from, numbers),
                _ => false,
            },
        )
    }

    #[inline(always)]
    fn read_numbers_of<const BYTES: usize, const N: usize>(
        &self,
        &Numbers { lanes, addresses, offset, .. }: &Numbers<N>,
        numbers: &mut [u64; N],
    ) -> bool {
        let number = |word: &[u8; BYTES]| {
            let mut bytes = [0; 8];
            bytes[..BYTES].copy_from_slice(word);
            u64::from_le_bytes(bytes)
        };
        let takes_part = |lane: usize| lanes >> lane & 1 == 1;
        let first = addresses[lanes.trailing_zeros() as usize];
        let shift = offset.wrapping_sub(self.start);
        let mut indices = [0; N];
        for lane in 0..N {
            let address = if takes_part(lane) { addresses[lane] } else { first };
            // Rotating makes the index of a misaligned number too large, so one test does for both.
            indices[lane] = address.wrapping_add(shift).rotate_right(BYTES.ilog2()) as usize;
        }
        let words = self.data.as_chunks().0;
        let mut all_taints = 0;
        if let Some(taints) = self.taints.as_chunks().0.get(..words.len()) {
            for (own, &index) in numbers.iter_mut().zip(&indices) {
                let Some(word) = words.get(index) else { return false };
                *own = number(word);
                all_taints |= number(&taints[index]);
            }
        } else {
            for (own, &index) in numbers.iter_mut().zip(&indices) {
                let Some(word) = words.get(index) else { return false };
                *own = number(word);
            }
        }
        ones(!lanes & u64::MAX >> (64 - N)).for_each(|lane| numbers[lane] = 0);
        all_taints == 0
    }
}

#[inline(always)]
pub(super) fn are_known(taints: &[u8]) -> bool {
    let (words, rest) = taints.as_chunks();
    let of_words = words.iter().fold(0, |all, &word| all | u32::from_ne_bytes(word));
    rest.iter().fold(of_words, |all, &taint| all | u32::from(taint)) == 0
}

impl LaneBytes<'_> {
    /// Calls `visit` with each lane's address, and the place of its packed bytes, while it returns
    /// `true`. The usual sizes are constants there, which makes each move one instruction.
    #[inline(always)]
    fn all(self, mut visit: impl FnMut(u64, usize, usize) -> bool) -> bool {
        macro_rules! of_size {
            ($bytes:expr) => {{
                for lane in ones(self.lanes) {
                    if !visit(self.addresses[lane], lane * $bytes, $bytes) {
                        return false;
                    }
                }
                true
            }};
        }
        match self.bytes {
            2 => of_size!(2),
            4 => of_size!(4),
            8 => of_size!(8),
            16 => of_size!(16),
            bytes => of_size!(bytes),
        }
    }
}

impl Bytes {
    /// Reads `from`, and returns whether all are aligned and known.
    #[inline(always)]
    pub fn read_numbers<const N: usize>(&self, from: Numbers<N>, numbers: &mut [u64; N]) -> bool {
        self.view().read_numbers(&from, numbers)
    }

    /// Packs the bytes of `from`, and returns whether all are known.
    pub fn gather(&self, from: LaneBytes, packed: &mut [u8]) -> bool {
        let view = self.view();
        from.all(
            #[inline(always)]
            |address, place, bytes| view.read_known(address, &mut packed[place..][..bytes]),
        )
    }

    /// Packs the bytes of `from`, and returns their taint if all have the same.
    pub fn gather_alike(&self, from: LaneBytes, packed: &mut [u8]) -> Option<Taint> {
        let View { data, taints, .. } = self.view();
        let first = *taints.get(from.addresses[ones(from.lanes).next()?] as usize)?;
        let are_alike = from.all(
            #[inline(always)]
            |address, place, bytes| {
                let range = address as usize..(address as usize).wrapping_add(bytes);
                let Some(own) = data.get(range.clone()) else { return false };
                packed[place..][..bytes].copy_from_slice(own);
                taints[range].iter().fold(0, |others, taint| others | (taint ^ first)) == 0
            },
        );
        are_alike.then(|| Taint::from_byte(first))
    }

    /// Writes known bytes that are packed, and returns whether that changed anything.
    pub fn scatter(&mut self, to: LaneBytes, packed: &[u8]) -> bool {
        /// With more rows, a lane at a time is faster, since its size is a constant.
        const FEW_ROWS: usize = 4;
        let mut changed = false;
        let rows = LaneRows::new(to.lanes, to.addresses, to.bytes as u32);
        let fits = |(_, row): (usize, Rows)| row.row(0).end <= self.size() as u64;
        if rows.count() <= FEW_ROWS && rows.iter().all(fits) {
            for (first, row) in rows.iter() {
                let data = &packed[first * to.bytes..][..row.bytes as usize];
                changed |= self.write_known(row.start, data);
            }
            return changed;
        }
        to.all(
            #[inline(always)]
            |address, place, bytes| {
                changed |= self.write_known(address, &packed[place..][..bytes]);
                true
            },
        );
        changed
    }
}

impl DeviceMemory {
    /// Reads `from`, and returns whether all are known.
    #[inline]
    pub fn read_numbers<const N: usize>(&self, from: Numbers<N>, numbers: &mut [u64; N]) -> bool {
        self.read_near_numbers(&from, numbers).is_some()
            || self.read_scattered_numbers(from, numbers)
    }

    /// Reads `from` if all are known and lie near each other in one allocation, and returns that.
    #[inline(always)]
    pub(crate) fn read_near_numbers<const N: usize>(
        &self,
        from: &Numbers<N>,
        numbers: &mut [u64; N],
    ) -> Option<&Allocation> {
        let Numbers { lanes, addresses, offset, bytes } = *from;
        let first = from.first_address();
        let allocation = &self.allocations[self.index_of(first)];
        if !allocation.view(first - allocation.start).read_numbers(from, numbers) {
            return None;
        }
        if allocation.inherited.is_some() {
            self.note_lanes_read(LaneBytes { lanes, addresses, bytes }, offset);
        }
        Some(allocation)
    }

    #[inline(never)]
    fn read_scattered_numbers<const N: usize>(
        &self,
        Numbers { lanes, addresses, offset, bytes }: Numbers<N>,
        numbers: &mut [u64; N],
    ) -> bool {
        let addresses = &addresses.map(|address| address.wrapping_add(offset));
        let packed = &mut [[0; 8]; N];
        let is_known =
            self.gather(LaneBytes { lanes, addresses, bytes }, packed.as_flattened_mut());
        for (lane, number) in numbers.iter_mut().enumerate() {
            let word = packed.as_flattened()[lane * bytes..].first_chunk().expect("each has room");
            *number = u64::from_le_bytes(*word) & u64::MAX >> (64 - 8 * bytes);
        }
        is_known
    }

    fn note_lanes_read(&self, from: LaneBytes, offset: u64) {
        for row in LaneRows::new(from.lanes, from.addresses, from.bytes as u32).distinct() {
            self.note_read(row.start.wrapping_add(offset), (row.end - row.start) as usize);
        }
    }

    /// Packs the bytes of `from`, and returns whether all are known.
    pub fn gather(&self, from: LaneBytes, packed: &mut [u8]) -> bool {
        let mut view = View::default();
        let mut is_inherited = false;
        let is_known = from.all(
            #[inline(always)]
            |address, place, bytes| {
                let into = &mut packed[place..][..bytes];
                if view.read_known(address, into) {
                    return true;
                }
                let allocation = &self.allocations[self.index_of(address)];
                is_inherited |= allocation.inherited.is_some();
                view = allocation.view(address - allocation.start);
                view.read_known(address, into) || self.read(address, into).is_known()
            },
        );
        if is_inherited {
            self.note_lanes_read(from, 0);
        }
        is_known
    }

    /// Writes known bytes that are packed, and returns whether that changed anything.
    pub fn scatter(&mut self, to: LaneBytes, packed: &[u8]) -> bool {
        let mut changed = false;
        for (first, row) in LaneRows::new(to.lanes, to.addresses, to.bytes as u32).iter() {
            let data = &packed[first * to.bytes..][..row.bytes as usize];
            changed |= self.write(row.start, data, Taint::KNOWN);
        }
        changed
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::*;
    use crate::HostBytes;

    const SIZE: u64 = 2500;

    /// It lends its bytes in parts that are no whole pages.
    #[derive(Debug)]
    struct Lent(Vec<u8>);

    impl HostBytes for Lent {
        fn read(&self, offset: u64, into: &mut [u8]) {
            into.copy_from_slice(&self.0[offset as usize..][..into.len()]);
        }

        fn around(&self, offset: u64) -> Option<(u64, &[u8])> {
            Some((offset - offset % 1600, self.0.chunks(1600).nth(offset as usize / 1600)?))
        }
    }

    /// Lanes that mostly go on where the last one ends, some of them past the end of the memory.
    fn addresses(start: u64, bytes: usize, random: &mut fastrand::Rng) -> Vec<u64> {
        let reach = if random.u8(..4) == 0 { SIZE + 40 } else { SIZE - 600 };
        let mut address = start + random.u64(..reach);
        Vec::from_iter((0..32).map(|_| {
            let next = address + bytes as u64;
            address = if random.u8(..6) == 0 { start + random.u64(..reach) } else { next };
            address
        }))
    }

    /// Holds the moves of all lanes to `read` and `write`, on two copies of one memory.
    macro_rules! compare {
        ($memory:expr, $start:expr, $random:expr) => {
            let mut fast = $memory.clone();
            let mut plain = $memory;
            for round in 0..12 {
                let bytes = [1, 2, 4, 8, 12, 16][$random.usize(..6)];
                let addresses = &addresses($start, bytes, $random);
                let at = LaneBytes { lanes: ($random.u32(..) | 1).into(), addresses, bytes };
                let place = |lane: usize| lane * bytes..(lane + 1) * bytes;
                let [mut packed, mut expected] = [[0; 512]; 2];
                let mut read = |lane| plain.read(addresses[lane], &mut expected[place(lane)]);
                let is_known = ones(at.lanes).all(|lane| read(lane).is_known());
                prop_assert_eq!(fast.gather(at, &mut packed), is_known);
                prop_assert!(!is_known || packed == expected);
                if bytes <= 8 {
                    let aligned = std::array::from_fn(|lane| addresses[lane] & !(bytes as u64 - 1));
                    let offset = bytes as u64;
                    let from = Numbers { lanes: at.lanes, addresses: &aligned, offset, bytes };
                    let mut numbers = [1; 32];
                    let mut expected = [Some(0); 32];
                    for lane in ones(at.lanes) {
                        let (number, taint) = plain.read_number(aligned[lane] + offset, bytes);
                        expected[lane] = taint.is_known().then_some(number);
                    }
                    let is_read = fast.read_numbers(from, &mut numbers);
                    prop_assert_eq!(is_read, !expected.contains(&None));
                    prop_assert!(!is_read || numbers.map(Some) == expected);
                }
                if $random.bool() {
                    $random.fill(&mut packed);
                }
                let write = |lane| plain.write(addresses[lane], &packed[place(lane)], Taint::KNOWN);
                let changes = ones(at.lanes).map(write).filter(|&changed| changed).count();
                prop_assert_eq!(fast.scatter(at, &packed), changes > 0);
                if round % 4 == 3 {
                    fast.write(addresses[0], &[1], Taint::UNMODELLED);
                    plain.write(addresses[0], &[1], Taint::UNMODELLED);
                }
            }
            for address in $start..$start + SIZE + 100 {
                prop_assert_eq!(fast.read_number(address, 1), plain.read_number(address, 1));
            }
        };
    }

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn bytes_of_one_taint_are_gathered_with_it(seed: u64) {
            let random = &mut fastrand::Rng::with_seed(seed);
            let data = Vec::from_iter((0..SIZE).map(|_| random.u8(..)));
            let mut memory = Bytes::zeroed(SIZE as usize);
            memory.write(0, &data, Taint::UNMODELLED);
            memory.write(random.u64(..SIZE), &vec![0; random.usize(..40)], Taint::KNOWN);
            let addresses = &addresses(0, 4, random);
            let from = LaneBytes { lanes: (random.u32(..) | 1).into(), addresses, bytes: 4 };
            let places = || ones(from.lanes).flat_map(|lane| (0..4).map(move |at| (lane, at)));
            let byte = |address| memory.read_number(address, 1);
            let read = |(lane, at): (usize, usize)| byte(addresses[lane] + at as u64);
            let taint = Some(read((0, 0)).1).filter(|&it| places().all(|at| read(at).1 == it));
            let packed = &mut [0; 128];
            prop_assert_eq!(memory.gather_alike(from, packed), taint);
            let is_packed = |at: (usize, usize)| packed[4 * at.0 + at.1] == read(at).0 as u8;
            prop_assert!(taint.is_none() || places().all(is_packed));
        }

        #[test]
        fn all_lanes_at_once_do_what_each_would(seed: u64) {
            let random = &mut fastrand::Rng::with_seed(seed);
            compare!(Bytes::zeroed(SIZE as usize), 0, random);
            let mut memory = DeviceMemory::lasting();
            let start = memory.allocate_buffer("a", SIZE).unwrap();
            let data = Vec::from_iter((0..SIZE).map(|_| random.u8(..)));
            memory.store(start, &data, Taint::KNOWN);
            if random.bool() {
                memory.store(start + random.u64(..SIZE), &[2], Taint::UNMODELLED);
            }
            compare!(memory, start, random);
            let mut memory = DeviceMemory::lasting();
            let start = (1 << 45) + 48;
            memory.register("pinned", start..start + SIZE, Arc::new(Lent(data)));
            compare!(memory, start, random);
        }
    }
}
