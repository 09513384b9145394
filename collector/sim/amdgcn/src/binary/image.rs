//! A code object's sections as they lie in memory, with their relocations applied. The relocations
//! are those of LLVM's AMDGPU guide.

use std::collections::BTreeMap;
use std::ops::Range;

use object::read::elf::{ElfFile64, ElfSection64};
use object::{LittleEndian, Object, ObjectKind, ObjectSection, ObjectSymbol, ObjectSymbolTable};
use object::{Relocation, RelocationFlags, RelocationTarget, SectionFlags, SectionIndex, elf};
use trace_sim::Error;

use super::fault;

/// The addresses that a code object's code and initialised data may span.
pub const MOST_BYTES: u64 = 1 << 30;
/// Those that it may span with its other variables.
const MOST_SPAN: u64 = 1 << 36;
const MOST_SECTIONS: usize = 1 << 16;

pub type Elf<'d> = ElfFile64<'d, LittleEndian>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Code,
    Constants,
    Data,
    /// Variables that have no initialiser.
    Variables,
}

#[derive(Debug)]
pub struct Section {
    pub index: Option<SectionIndex>,
    pub kind: Kind,
    /// From the start of the image.
    pub addresses: Range<u64>,
    /// Empty for variables.
    pub bytes: Vec<u8>,
}

pub struct Image {
    /// Where it is loaded.
    pub base: u64,
    /// By their addresses.
    pub sections: Vec<Section>,
    /// The addresses that relocations have put in it, by where they lie. One of a symbol that the
    /// object does not define is unknown.
    pub pointers: BTreeMap<u64, Option<u64>>,
    is_linked: bool,
}

impl Image {
    /// It is not loaded yet. `offset` is that of the object in its file.
    pub fn new(file: &Elf, offset: u64) -> Result<Self, Error> {
        let is_linked = file.kind() != ObjectKind::Relocatable;
        let mut sections: Vec<Section> = Vec::new();
        let mut end = 0u64;
        let mut all: Vec<_> = file.sections().collect();
        all.sort_by_key(|section| section.address());
        for section in all {
            let Some(kind) = kind(&section).filter(|_| section.size() > 0) else { continue };
            let at = offset.saturating_add(section.file_range().map_or(0, |it| it.0));
            let aligned = end.next_multiple_of(section.align().clamp(1, 1 << 12));
            let start = if is_linked { section.address() } else { aligned };
            let most = if kind == Kind::Variables { MOST_SPAN } else { MOST_BYTES };
            if start < end {
                return Err(fault(at, "this section overlaps the one before"));
            }
            end = start.saturating_add(section.size());
            if end > most || sections.len() == MOST_SECTIONS {
                let problem = "a code object may span 1 GiB in 65,536 sections at most";
                return Err(fault(at, problem));
            }
            let bytes =
                section.data().map_err(|_| fault(at, "the file ends inside this section"))?;
            let (index, bytes) = (Some(section.index()), bytes.into());
            sections.push(Section { index, kind, addresses: start..end, bytes });
        }
        if !is_linked {
            // A linker would make the global offset table. This one has an entry for each symbol.
            let start = end.next_multiple_of(8);
            let bytes = vec![0; 8 * (file.symbols().count() + 1)];
            let addresses = start..start + bytes.len() as u64;
            sections.push(Section { index: None, kind: Kind::Constants, addresses, bytes });
        }
        Ok(Self { base: 0, sections, pointers: BTreeMap::new(), is_linked })
    }

    pub fn size(&self) -> u64 {
        self.sections.last().map_or(0, |section| section.addresses.end)
    }

    pub fn section_at(&self, address: u64) -> Option<&Section> {
        let index = self.sections.partition_point(|it| it.addresses.end <= address);
        self.sections.get(index).filter(|it| it.addresses.contains(&address))
    }

    /// The bytes from `address` to the end of its section.
    pub fn bytes_at(&self, address: u64) -> &[u8] {
        let rest = |it: &'_ Section| (address - it.addresses.start) as usize..;
        self.section_at(address).and_then(|it| it.bytes.get(rest(it))).unwrap_or_default()
    }

    /// Where a symbol lies, from the start of the image.
    pub fn address_of<'d>(&self, symbol: &impl ObjectSymbol<'d>) -> Option<u64> {
        let index = symbol.section_index()?;
        if self.is_linked {
            return Some(symbol.address());
        }
        // They are in the order of their indices, and the offset table is last.
        let found = self.sections.partition_point(|it| it.index.is_some_and(|it| it.0 < index.0));
        let section = self.sections.get(found).filter(|it| it.index == Some(index))?;
        section.addresses.start.checked_add(symbol.address())
    }

    /// Moves it to `base`.
    pub fn relocate(&mut self, file: &Elf, base: u64) {
        self.base = base;
        let mut all = Vec::from_iter(file.dynamic_relocations().into_iter().flatten());
        for section in self.sections.iter().filter(|_| !self.is_linked) {
            let own = section.index.and_then(|index| file.section_by_index(index).ok());
            let own = own.iter().flat_map(ObjectSection::relocations);
            all.extend(own.map(|(at, it)| (section.addresses.start.wrapping_add(at), it)));
        }
        for (at, relocation) in all {
            self.apply(file, at, &relocation);
        }
    }

    fn apply(&mut self, file: &Elf, at: u64, relocation: &Relocation) {
        let RelocationFlags::Elf { r_type } = relocation.flags() else { return };
        let table = if self.is_linked { file.dynamic_symbol_table() } else { file.symbol_table() };
        let (index, mut symbol) = match relocation.target() {
            RelocationTarget::Symbol(index) => {
                let symbol = table.and_then(|table| table.symbol_by_index(index).ok());
                (index.0 as u64, symbol.and_then(|it| self.address_of(&it)))
            }
            _ => (0, Some(0)),
        };
        symbol = symbol.map(|address| self.base.wrapping_add(address));
        if let (7..=9, Some(table)) = (r_type, self.sections.last().filter(|it| it.index.is_none()))
        {
            let entry = table.addresses.start + 8 * index;
            self.write(entry, 8, symbol);
            self.pointers.insert(entry, symbol);
            symbol = Some(self.base + entry);
        }
        let absolute = symbol.map(|address| address.wrapping_add(relocation.addend() as u64));
        let relative = absolute.map(|address| address.wrapping_sub(self.base.wrapping_add(at)));
        let high = |value: u64| value >> 32;
        let (bytes, value) = match r_type {
            0 => return,
            1 | 6 => (4, absolute),
            2 => (4, absolute.map(high)),
            3 | 13 => (8, absolute),
            4 | 7 | 8 | 10 => (4, relative),
            5 => (8, relative),
            9 | 11 => (4, relative.map(high)),
            14 => (2, relative.map(|bytes| bytes.wrapping_sub(4) >> 2)),
            _ => (4, None),
        };
        self.write(at, bytes, value);
        if value.is_none() || matches!(r_type, 1 | 3 | 13) {
            self.pointers.insert(at, value.and(absolute));
        }
    }

    fn write(&mut self, at: u64, bytes: usize, value: Option<u64>) {
        let index = self.sections.partition_point(|it| it.addresses.end <= at);
        let place = self.sections.get_mut(index).and_then(|section| {
            section
                .bytes
                .get_mut(at.checked_sub(section.addresses.start)? as usize..)?
                .get_mut(..bytes)
        });
        place
            .into_iter()
            .for_each(|it| it.copy_from_slice(&value.unwrap_or(0).to_le_bytes()[..bytes]));
    }
}

/// What a section holds, if a kernel can use it.
fn kind(section: &ElfSection64<LittleEndian>) -> Option<Kind> {
    let SectionFlags::Elf { sh_flags } = section.flags() else { return None };
    let has = |flag: u32| sh_flags & u64::from(flag) != 0;
    let name = section.name().unwrap_or_default();
    Some(match section.elf_section_header().sh_type.get(LittleEndian) {
        _ if !has(elf::SHF_ALLOC) || name == ".relro_padding" => return None,
        elf::SHT_NOBITS => Kind::Variables,
        elf::SHT_PROGBITS if has(elf::SHF_EXECINSTR) => Kind::Code,
        elf::SHT_PROGBITS if has(elf::SHF_WRITE) && name != ".got" => Kind::Data,
        elf::SHT_PROGBITS => Kind::Constants,
        _ => return None,
    })
}
