//! The source lines of instructions, from a code object's DWARF.

use addr2line::gimli::{Dwarf, DwarfSections, EndianSlice, LittleEndian};
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationTarget};

use super::image::{Elf, Image};
use crate::code::{Locations, Statement};

/// The debug sections, with their relocations applied.
pub struct Debug(DwarfSections<Vec<u8>>);

impl Debug {
    pub fn new(file: &Elf, image: &Image) -> Option<Self> {
        file.section_by_name(".debug_line")?;
        let load = |name: &str| {
            let section = file.section_by_name(name)?;
            let mut bytes = section.data().ok()?.to_vec();
            let relocations =
                section.relocations().filter(|_| file.kind() == ObjectKind::Relocatable);
            for (at, relocation) in relocations {
                let RelocationTarget::Symbol(index) = relocation.target() else { continue };
                let symbol = file.symbol_by_index(index).ok()?;
                let address = image.address_of(&symbol).unwrap_or(symbol.address());
                let value = address.wrapping_add(relocation.addend() as u64).to_le_bytes();
                let is_wide = relocation.flags() == object::RelocationFlags::Elf { r_type: 3 };
                let value = &value[..if is_wide { 8 } else { 4 }];
                bytes.get_mut(at as usize..)?.get_mut(..value.len())?.copy_from_slice(value);
            }
            Some(bytes)
        };
        DwarfSections::load(|id| Ok::<_, ()>(load(id.name()).unwrap_or_default())).ok().map(Self)
    }

    /// Gives `statements` their locations. Damaged debug information only loses lines.
    pub fn locate(&self, statements: &mut [Statement], base: u64) -> Locations {
        let mut locations = Locations::default();
        let dwarf: Dwarf<_> = self.0.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
        let Ok(context) = addr2line::Context::from_dwarf(dwarf) else { return locations };
        for statement in statements {
            let mut chain = Vec::new();
            let mut frames = context.find_frames(statement.address - base).skip_all_loads().ok();
            while let Some(frame) = frames.as_mut().and_then(|frames| frames.next().ok()?) {
                let place = frame.location.and_then(|it| Some((it.file?.to_owned(), it.line?)));
                chain.extend(place.filter(|&(_, line)| line > 0));
            }
            chain.reverse();
            statement.location = locations.current_or(chain);
        }
        locations
    }
}
