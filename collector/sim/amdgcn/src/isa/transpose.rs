//! The transposing loads of gfx950. Each 16 lanes load a tile whose rows have 16 elements, one row
//! after another, and each is then left with one column.

use trace_device::Taint;

use crate::state::value::Vector;

const TILE_LANES: usize = 16;

/// `loaded` holds the 64 bits that each lane's address points to, as elements of `bits`.
pub fn transposed(loaded: &[Vector; 2], bits: usize) -> [Vector; 2] {
    let items = 64 / bits;
    let mut result = [Vector::ZERO; 2];
    for (lane, row) in (0..64).flat_map(|lane| (0..items).map(move |row| (lane, row))) {
        let index = TILE_LANES * row + lane % TILE_LANES;
        let source = lane - lane % TILE_LANES + index / items;
        let [from, to] = [index % items, row].map(|item| item * bits);
        let (word, taints) = loaded[from / 32].lane_value(source);
        let vector = &mut result[to / 32];
        vector.bits[lane] |= (word >> (from % 32) & ((1 << bits) - 1)) << (to % 32);
        let of = |half| if half == to / 16 % 2 { taints[from / 16 % 2] } else { Taint::KNOWN };
        vector.unknown.add(lane, [of(0), of(1)]);
    }
    result
}
