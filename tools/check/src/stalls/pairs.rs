//! Matches the rows of two runs. Between two builds of a kernel, lines move and registers are
//! renamed.

use std::collections::HashMap;

use trace_analyzer::stalls::Row;

/// One row in two runs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Pair<'a> {
    /// Whichever of the two exists, this run's first.
    pub row: &'a Row,
    /// The row in this run, unless it has gone.
    pub now: Option<&'a Row>,
    /// The row in the earlier run, unless it is new.
    pub before: Option<&'a Row>,
}

/// What two rows must share to match: a text, a source line and a kernel line.
type Likeness<'a> = (&'a str, Option<u32>, Option<u32>);

/// From the surest to the loosest. Rows that look alike match in the order of their lines, and only
/// where both runs have equally many.
const LIKENESSES: [fn(&Row) -> Likeness<'_>; 5] = [
    |row| (&row.name, source_line(row), None),
    |row| (&row.name, source_line(row), line(row)),
    |row| (&row.name, None, None),
    |row| (opcode(row), source_line(row), None),
    |row| (opcode(row), None, None),
];

fn line(row: &Row) -> Option<u32> {
    row.location.as_ref()?.site.line
}

fn source_line(row: &Row) -> Option<u32> {
    Some(row.location.as_ref()?.site.source.first()?.line)
}

/// Only an instruction in a kernel file has operands to leave out.
fn opcode(row: &Row) -> &str {
    line(row)
        .and(row.name.split_whitespace().find(|word| !word.starts_with('@')))
        .unwrap_or(&row.name)
}

pub(super) fn of<'a>(now: &'a [Row], before: &'a [Row]) -> Vec<Pair<'a>> {
    let mut partners = [vec![None; now.len()], vec![None; before.len()]];
    for likeness in LIKENESSES {
        let mut alike = HashMap::<_, [Vec<_>; 2]>::new();
        for (side, rows) in [now, before].into_iter().enumerate() {
            for (index, row) in
                rows.iter().enumerate().filter(|&(index, _)| partners[side][index].is_none())
            {
                alike.entry((row.kind, likeness(row))).or_default()[side].push((
                    line(row),
                    source_line(row),
                    index,
                ));
            }
        }
        for [mut new, mut old] in alike.into_values().filter(|[new, old]| new.len() == old.len()) {
            new.sort_unstable();
            old.sort_unstable();
            for ((.., new), (.., old)) in new.into_iter().zip(old) {
                (partners[0][new], partners[1][old]) = (Some(old), Some(new));
            }
        }
    }
    let present = now.iter().zip(&partners[0]);
    let gone = before.iter().zip(&partners[1]).filter(|(_, partner)| partner.is_none());
    let present =
        present.map(|(row, old)| Pair { row, now: Some(row), before: old.map(|old| &before[old]) });
    present.chain(gone.map(|(row, _)| Pair { row, now: None, before: Some(row) })).collect()
}
