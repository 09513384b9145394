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

/// The rows of one run, and for each the row of the other run that it has been matched with.
struct Side<'a> {
    rows: &'a [Row],
    partners: Vec<Option<usize>>,
}

impl<'a> Side<'a> {
    fn new(rows: &'a [Row]) -> Self {
        Self { rows, partners: vec![None; rows.len()] }
    }

    fn unmatched(&self) -> impl Iterator<Item = usize> {
        (0..self.rows.len()).filter(|&index| self.partners[index].is_none())
    }

    /// The unmatched rows that look alike, in the order of their lines.
    fn alike(&self, likeness: fn(&Row) -> Likeness<'_>) -> HashMap<Class<'a>, Vec<usize>> {
        let rows = self.rows;
        let mut indices: Vec<_> = self.unmatched().collect();
        indices.sort_by_key(|&index| (line(&rows[index]), source_line(&rows[index])));
        let mut alike = HashMap::<_, Vec<_>>::new();
        for index in indices {
            alike.entry((rows[index].kind, likeness(&rows[index]))).or_default().push(index);
        }
        alike
    }
}

/// A kind of wait, and a likeness.
type Class<'a> = (Option<&'static str>, Likeness<'a>);

pub(super) fn of<'a>(now: &'a [Row], before: &'a [Row]) -> Vec<Pair<'a>> {
    let mut new = Side::new(now);
    let mut old = Side::new(before);
    for likeness in LIKENESSES {
        let old_alike = old.alike(likeness);
        for (class, new_rows) in new.alike(likeness) {
            let old_rows = old_alike.get(&class).filter(|rows| rows.len() == new_rows.len());
            for (&new_row, &old_row) in new_rows.iter().zip(old_rows.into_iter().flatten()) {
                new.partners[new_row] = Some(old_row);
                old.partners[old_row] = Some(new_row);
            }
        }
    }
    let present = |(row, partner): (&'a Row, &Option<usize>)| Pair {
        row,
        now: Some(row),
        before: partner.map(|index| &before[index]),
    };
    let gone = |index: usize| Pair { row: &before[index], now: None, before: Some(&before[index]) };
    now.iter().zip(&new.partners).map(present).chain(old.unmatched().map(gone)).collect()
}
