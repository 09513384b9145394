//! Gives the PTX in a cubin its source lines back.
//!
//! ptxas blanks each `.loc`, and writes two line tables of DWARF for the machine code: one to the
//! PTX and one to the source. Each has a sequence for each function, in the same order.

use std::collections::BTreeMap;
use std::path::PathBuf;

use addr2line::gimli::{AttributeValue, DebugLine, DebugLineOffset, EndianSlice, LittleEndian};

/// The number of a file, and a line.
type Place = (u64, u64);

#[derive(Default)]
struct Table {
    files: Vec<PathBuf>,
    /// For each function, by address.
    sequences: Vec<BTreeMap<u64, Place>>,
}

impl Table {
    fn read(section: &[u8]) -> Option<Self> {
        let section = DebugLine::new(section, LittleEndian);
        let mut rows = section.program(DebugLineOffset(0), 8, None, None).ok()?.rows();
        let mut table = Self::default();
        let mut sequence = BTreeMap::new();
        while let Some((_, row)) = rows.next_row().ok()? {
            if row.end_sequence() {
                table.sequences.push(std::mem::take(&mut sequence));
            } else {
                sequence.insert(row.address(), (row.file_index(), row.line().map_or(0, u64::from)));
            }
        }
        let header = rows.header();
        let path = |name: Option<AttributeValue<EndianSlice<_>>>| match name {
            Some(AttributeValue::String(it)) => it.to_string_lossy().as_ref().into(),
            _ => PathBuf::new(),
        };
        let files = header.file_names().iter();
        let whole = files.map(|it| path(it.directory(header)).join(path(Some(it.path_name()))));
        table.files = whole.collect();
        Some(table)
    }
}

/// `to_ptx` is the section `.nv_debug_line_sass`, and `to_source` is `.debug_line`.
pub(super) fn restore(ptx: &str, to_ptx: &[u8], to_source: &[u8]) -> Option<String> {
    let (to_ptx, to_source) = (Table::read(to_ptx)?, Table::read(to_source)?);
    if to_ptx.sequences.len() != to_source.sequences.len() || ptx.contains(".file") {
        return None;
    }
    let mut places = BTreeMap::new();
    for (of_ptx, of_source) in to_ptx.sequences.iter().zip(&to_source.sequences) {
        for (address, &(_, line)) in of_ptx {
            let place = of_source.range(..=address).next_back();
            place.map(|(_, &place)| places.entry(line).or_insert(place));
        }
    }
    let name = |(number, path): (u64, &PathBuf)| format!(".file {number} \"{}\"\n", path.display());
    let files = String::from_iter((1..).zip(&to_source.files).map(name));
    Some(with_places(ptx, &places) + &files)
}

/// The instructions between two blank lines had one place. Those that left no code have none.
fn with_places(ptx: &str, places: &BTreeMap<u64, Place>) -> String {
    let lines = Vec::from_iter((1u64..).zip(ptx.lines()));
    let mut text = String::new();
    let mut depth = 0;
    for run in lines.chunk_by(|_, (_, next)| !next.is_empty()) {
        let (first, rest) = (run[0], &run[1..]);
        if depth > 0 && first.1.is_empty() && !rest.is_empty() {
            let known = places.range(first.0..=run[run.len() - 1].0).next();
            let (file, line) = known.map_or((1, 0), |(_, &place)| place);
            text += &format!(".loc {file} {line} 0");
        }
        for (_, line) in run {
            depth += line.matches('{').count() as i64 - line.matches('}').count() as i64;
            text.extend([line, "\n"]);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blank_line_in_a_function_takes_the_place_of_what_follows_it() {
        let ptx = "\n.entry k()\n{\n\nmov a;\nst b;\n\n\nadd c;\n}\n\n.global x;\n";
        assert_eq!(
            with_places(ptx, &[(6, (2, 17))].into()),
            "\n.entry k()\n{\n.loc 2 17 0\nmov a;\nst b;\n\n.loc 1 0 0\nadd c;\n}\n\n.global x;\n"
        );
    }
}
