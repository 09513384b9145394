//! Reads the layout out of the debug information of BRISC's firmware.

use addr2line::gimli::{self, AttributeValue, DwAt, Unit, UnitOffset};

use super::{Field, Fields, Layout};
use crate::input::elf::{Dwarf, Elf, Section};

/// A pointer to a member of the mailboxes. Their own address is a constant, and has no symbol.
const ANCHOR_SYMBOL: &str = "_ZL16subordinate_sync";
const ANCHOR_MEMBER: &str = "subordinate_sync";
/// The most qualifiers, aliases and arrays round one type.
const TYPE_DEPTH: usize = 16;

impl Layout {
    /// The layout that `firmware` was built with, unless it lacks types or has unknown ones.
    pub fn derive(firmware: &Elf) -> Option<Self> {
        let anchor = firmware.bytes_at(firmware.symbol(ANCHOR_SYMBOL)?).first_chunk()?;
        let anchor = u32::from_le_bytes(*anchor);
        let dwarf = firmware.dwarf()?;
        let mut headers = dwarf.units();
        let mut units = std::iter::from_fn(|| dwarf.unit(headers.next().ok()??).ok());
        let layout = units.find_map(|unit| Types { dwarf: &dwarf, unit }.layout(anchor));
        layout.filter(Self::is_plausible)
    }
}

/// The types of one compilation unit.
struct Types<'d, 'f> {
    dwarf: &'d Dwarf<'f>,
    unit: Unit<Section<'f>>,
}

impl<'f> Types<'_, 'f> {
    fn layout(&self, anchor: u32) -> Option<Layout> {
        let mailboxes = self.structure("mailboxes_t")?;
        let config = self.structure("kernel_config_msg_t")?;
        let offset = |name| self.offset(self.member(mailboxes, name)?);
        let start = anchor.checked_sub(offset(ANCHOR_MEMBER)?)?;
        let field = |name| {
            let member = self.member(config, name)?;
            let offset = self.offset(member)?.try_into().ok()?;
            Some(Field { offset, bytes: self.element_bytes(member)?.try_into().ok()? })
        };
        Some(Layout {
            releases: None,
            go_signal: start.checked_add(offset("go_messages")?)?.checked_add(3)?,
            flags_end: start.checked_add(self.number(mailboxes, gimli::DW_AT_byte_size)?)?,
            message: start.checked_add(offset("launch")?)?,
            fields: Fields {
                base: field("kernel_config_base")?,
                semaphores: field("sem_offset")?,
                buffer_table: field("local_cb_offset")?,
                code_offsets: field("kernel_text_offset")?,
                code_sizes: field("kernel_text_size"),
                buffer_mask: field("local_cb_mask")?,
                enabled_cores: field("enables")?,
            },
        })
    }

    fn attribute(&self, entry: UnitOffset, name: DwAt) -> Option<AttributeValue<Section<'f>>> {
        self.unit.entry(entry).ok()?.attr_value(name).ok()?
    }

    fn number(&self, entry: UnitOffset, name: DwAt) -> Option<u32> {
        self.attribute(entry, name)?.udata_value()?.try_into().ok()
    }

    fn offset(&self, member: UnitOffset) -> Option<u32> {
        self.number(member, gimli::DW_AT_data_member_location)
    }

    fn is_named(&self, entry: UnitOffset, name: &str) -> bool {
        let text = |value| self.dwarf.attr_string(&self.unit, value).ok();
        let found = self.attribute(entry, gimli::DW_AT_name).and_then(text);
        found.is_some_and(|found| found.slice() == name.as_bytes())
    }

    /// The definition of a structure. A mere declaration has no size.
    fn structure(&self, name: &str) -> Option<UnitOffset> {
        let mut entries = self.unit.entries();
        while let Some((_, entry)) = entries.next_dfs().ok()? {
            if entry.tag() == gimli::DW_TAG_structure_type
                && self.is_named(entry.offset(), name)
                && self.number(entry.offset(), gimli::DW_AT_byte_size).is_some()
            {
                return Some(entry.offset());
            }
        }
        None
    }

    fn member(&self, structure: UnitOffset, name: &str) -> Option<UnitOffset> {
        let mut tree = self.unit.entries_tree(Some(structure)).ok()?;
        let mut children = tree.root().ok()?.children();
        let mut members = std::iter::from_fn(|| Some(children.next().ok()??.entry().offset()));
        members.find(|&member| self.is_named(member, name))
    }

    /// The size of a member, or of one element if it is an array.
    fn element_bytes(&self, member: UnitOffset) -> Option<u32> {
        let type_of = |&entry: &UnitOffset| match self.attribute(entry, gimli::DW_AT_type)? {
            AttributeValue::UnitRef(inner) => Some(inner),
            _ => None,
        };
        let innermost = std::iter::successors(Some(member), type_of).take(TYPE_DEPTH).last()?;
        self.number(innermost, gimli::DW_AT_byte_size)
    }
}
