//! What a file's DWARF says of its source: the names of parameters, and the shapes of arrays.
//!
//! `nvcc -G` writes it, and so does `clang -g` unless it optimises. `-lineinfo` does not. Damaged
//! debug information only loses names.

use addr2line::gimli::{self, AttributeValue, Dwarf, EndianSlice, LittleEndian, Operation};
use rustc_hash::FxHashMap;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Unit<'a> = gimli::Unit<Bytes<'a>>;
type Entry<'a, 'u> = gimli::DebuggingInformationEntry<'u, 'u, Bytes<'a>>;

/// How many types are followed from a variable, and how many dimensions it may have.
const DEEPEST: usize = 16;

#[derive(Debug, Default)]
pub(crate) struct DebugInfo {
    /// By the symbol of their function.
    pub parameters: FxHashMap<String, Vec<String>>,
    /// By the symbol of their array, the outermost first.
    pub dimensions: FxHashMap<String, Vec<u32>>,
}

impl DebugInfo {
    /// Reads what stands between the braces of `.debug_abbrev` and `.debug_info`.
    pub fn read(abbreviations: &str, entries: &str) -> Self {
        let mut symbols = Vec::new();
        let [abbreviations, entries] =
            [abbreviations, entries].map(|text| assemble(text, &mut symbols));
        let dwarf = Dwarf {
            debug_abbrev: gimli::DebugAbbrev::new(&abbreviations, LittleEndian),
            debug_info: gimli::DebugInfo::new(&entries, LittleEndian),
            ..Dwarf::default()
        };
        let mut info = Self::default();
        let mut headers = dwarf.units();
        while let Ok(Some(header)) = headers.next() {
            _ = unit(&dwarf, header).and_then(|unit| info.add(&unit, &symbols));
        }
        info
    }

    fn add(&mut self, unit: &Unit, symbols: &[&str]) -> Option<()> {
        let mut entries = unit.entries();
        while let Some((_, entry)) = entries.next_dfs().ok()? {
            match entry.tag() {
                gimli::DW_TAG_subprogram => self.parameters.extend(parameters(unit, entry)),
                gimli::DW_TAG_variable => {
                    let symbol = address(unit, entry).and_then(|it| symbols.get(it));
                    let array = symbol.and_then(|&it| Some((it.into(), dimensions(unit, entry)?)));
                    self.dimensions.extend(array);
                }
                _ => {}
            }
        }
        Some(())
    }
}

/// A unit without its line program, which `ptxas` has yet to make.
fn unit<'a>(dwarf: &Dwarf<Bytes<'a>>, header: gimli::UnitHeader<Bytes<'a>>) -> Option<Unit<'a>> {
    Some(Unit {
        abbreviations: dwarf.abbreviations(&header).ok()?,
        header,
        name: None,
        comp_dir: None,
        low_pc: 0,
        str_offsets_base: gimli::DebugStrOffsetsBase(0),
        addr_base: gimli::DebugAddrBase(0),
        loclists_base: gimli::DebugLocListsBase(0),
        rnglists_base: gimli::DebugRngListsBase(0),
        line_program: None,
        dwo_id: None,
    })
}

/// The bytes of a section. The value of a 64-bit symbol is its position in `symbols`.
fn assemble<'a>(text: &'a str, symbols: &mut Vec<&'a str>) -> Vec<u8> {
    let code = text.lines().map(|line| line.split("//").next().unwrap_or_default());
    let words = code.flat_map(|line| line.split([' ', '\t', ',', '\r']));
    let mut bytes = Vec::new();
    let mut width = 1;
    for word in words.filter(|word| !word.is_empty() && !word.ends_with(':')) {
        if let Some(position) = [".b8", ".b16", ".b32", ".b64"].iter().position(|it| *it == word) {
            width = 1 << position;
            continue;
        }
        let number = match word.strip_prefix("0x") {
            Some(digits) => i128::from_str_radix(digits, 16).ok(),
            None => word.rsplit('+').next().and_then(|it| it.parse().ok()),
        };
        let value = number.unwrap_or(if width == 8 { symbols.len() as i128 } else { 0 });
        symbols.extend((number.is_none() && width == 8).then_some(word));
        bytes.extend(&value.to_le_bytes()[..width]);
    }
    bytes
}

fn text(entry: &Entry, attribute: gimli::DwAt) -> Option<String> {
    match entry.attr_value(attribute).ok()?? {
        AttributeValue::String(text) => Some(text.to_string_lossy().into_owned()),
        _ => None,
    }
}

/// What `get` gives for each child with a tag, if it gives something for all.
fn of_children<T>(
    unit: &Unit,
    parent: &Entry,
    tag: gimli::DwTag,
    get: impl Fn(&Entry) -> Option<T>,
) -> Option<Vec<T>> {
    let mut tree = unit.entries_tree(Some(parent.offset())).ok()?;
    let mut children = tree.root().ok()?.children();
    let mut all = Vec::new();
    while let Some(child) = children.next().ok()? {
        if child.entry().tag() == tag {
            all.push(get(child.entry())?);
        }
    }
    Some(all)
}

fn parameters(unit: &Unit, function: &Entry) -> Option<(String, Vec<String>)> {
    let names = [gimli::DW_AT_linkage_name, gimli::DW_AT_MIPS_linkage_name, gimli::DW_AT_name];
    let symbol = names.into_iter().find_map(|it| text(function, it))?;
    function.attr_value(gimli::DW_AT_low_pc).ok()??;
    let name = |it: &Entry| Some(text(it, gimli::DW_AT_name).unwrap_or_default());
    Some((symbol, of_children(unit, function, gimli::DW_TAG_formal_parameter, name)?))
}

fn address(unit: &Unit, variable: &Entry) -> Option<usize> {
    let location = variable.attr_value(gimli::DW_AT_location).ok()??.exprloc_value()?;
    match location.operations(unit.encoding()).next().ok()?? {
        Operation::Address { address } => address.try_into().ok(),
        _ => None,
    }
}

fn dimensions(unit: &Unit, variable: &Entry) -> Option<Vec<u32>> {
    let count = |range: &Entry| {
        let number = |attribute| range.attr_value(attribute).ok()??.udata_value();
        let from_bound = || number(gimli::DW_AT_upper_bound)?.checked_add(1);
        u32::try_from(number(gimli::DW_AT_count).or_else(from_bound)?).ok()
    };
    let mut all = Vec::new();
    let mut next = variable.attr_value(gimli::DW_AT_type).ok()?;
    for _ in 0..DEEPEST {
        let Some(AttributeValue::UnitRef(offset)) = next else { break };
        let entry = unit.entry(offset).ok()?;
        match entry.tag() {
            gimli::DW_TAG_array_type => {
                all.extend(of_children(unit, &entry, gimli::DW_TAG_subrange_type, count)?)
            }
            gimli::DW_TAG_typedef | gimli::DW_TAG_const_type | gimli::DW_TAG_volatile_type => {}
            _ => break,
        }
        next = entry.attr_value(gimli::DW_AT_type).ok()?;
    }
    (1..=DEEPEST).contains(&all.len()).then_some(all)
}
