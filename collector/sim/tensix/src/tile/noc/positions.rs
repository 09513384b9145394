//! Wormhole's two ways to name a tile.
//!
//! A coordinate below 16 is physical, and NoC 1 counts those from the opposite corner. A higher one
//! goes through the firmware's table, which here is that of ttsim: no row is lost to harvesting.

use crate::arch::Xy;

const FIRST_TRANSLATED: u8 = 16;
/// The physical coordinates on NoC 0 of the translated ones.
const COLUMNS: [u8; 10] = [0, 5, 1, 2, 3, 4, 6, 7, 8, 9];
const ROWS: [u8; 12] = [0, 6, 1, 2, 3, 4, 5, 7, 8, 9, 10, 11];

pub fn has_physical_part(Xy(x, y): Xy) -> bool {
    x.min(y) < FIRST_TRANSLATED
}

/// Turns a position on NoC 0 into one on `noc`, or back.
fn mirrored(coordinate: u8, table: &[u8], noc: usize) -> u8 {
    if noc == 1 { table.len() as u8 - 1 - coordinate } else { coordinate }
}

/// Where on NoC 0 the tile lies that a request on `noc` names, if there is one.
pub fn physical(Xy(x, y): Xy, noc: usize) -> Option<Xy> {
    let along = |named: u8, table: &[u8]| match named.checked_sub(FIRST_TRANSLATED) {
        Some(index) => table.get(usize::from(index)).copied(),
        None => table.contains(&named).then(|| mirrored(named, table, noc)),
    };
    Some(Xy(along(x, &COLUMNS)?, along(y, &ROWS)?))
}

/// The translated name of a position on NoC 0.
pub fn translated(Xy(x, y): Xy) -> Option<Xy> {
    let along = |coordinate: u8, table: &[u8]| {
        table.iter().position(|&it| it == coordinate).map(|index| FIRST_TRANSLATED + index as u8)
    };
    Some(Xy(along(x, &COLUMNS)?, along(y, &ROWS)?))
}

/// `NOC_NODE_ID` of a tile: its physical position on `noc`, the grid's size and the routing order.
pub fn node_id(tile: Xy, noc: usize) -> Option<u32> {
    let Xy(x, y) = physical(tile, 0)?;
    let position = Xy(mirrored(x, &COLUMNS, noc), mirrored(y, &ROWS, noc)).pack();
    let size = (COLUMNS.len() << 12 | ROWS.len() << 19) as u32;
    Some(position | size | u32::from(noc == 0) << 28)
}
