//! A RISC-V executable: its segments, and the source lines of its code.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;

use addr2line::gimli::{self, EndianSlice, LittleEndian};
use object::elf::{EF_RISCV_RVC, EM_RISCV, ET_EXEC, FileHeader32, PT_LOAD};
use object::read::elf::{ElfFile32, FileHeader, ProgramHeader};
use object::{Object, ObjectSection, ObjectSymbol};
use trace_sim::Error;

use crate::arch::Arch;

const LARGEST_FILE: u64 = 128 << 20;
const ENDIAN: object::LittleEndian = object::LittleEndian;
/// The machine numbers that older releases of the vendor's compiler write.
const VENDOR_MACHINES: [u16; 2] = [0x5151, 0x6151];

#[derive(Debug)]
pub struct Elf {
    data: Vec<u8>,
    pub entry: u32,
    pub segments: Vec<Segment>,
}

#[derive(Debug)]
pub struct Segment {
    pub address: u32,
    /// Where a loader puts it, if the program then copies it to `address` itself.
    pub load_address: u32,
    pub memory_bytes: u32,
    file_range: Range<usize>,
}

/// A source line as DWARF gives it.
#[derive(Clone, Debug)]
pub struct Line {
    pub file: String,
    pub line: u32,
    pub function: Option<String>,
}

pub type Section<'a> = EndianSlice<'a, LittleEndian>;
pub type Dwarf<'a> = gimli::Dwarf<Section<'a>>;

/// The parsed debug information of one file.
pub struct LineTable<'a>(addr2line::Context<Section<'a>>);

impl Elf {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let data = trace_sim::file::read(path, LARGEST_FILE);
        data.and_then(|data| Self::parse(data).map_err(Error::new))
            .map_err(|error| error.in_file(path))
    }

    fn parse(data: Vec<u8>) -> Result<Self, String> {
        check_machine(&data)?;
        let file = ElfFile32::parse(&*data)
            .map_err(|error| format!("the ELF file is damaged: {error}"))?;
        let header = file.elf_header();
        if header.e_type(ENDIAN) != ET_EXEC {
            return Err("the ELF file is not a linked executable".into());
        }
        if header.e_flags(ENDIAN) & EF_RISCV_RVC != 0 {
            return Err("the code uses compressed instructions, which Tensix cores lack; \
                        build it with -march=rv32im"
                .into());
        }
        let mut segments = Vec::new();
        for header in
            file.elf_program_headers().iter().filter(|header| header.p_type(ENDIAN) == PT_LOAD)
        {
            let start = header.p_offset(ENDIAN) as usize;
            let file_range = start..start + header.p_filesz(ENDIAN) as usize;
            if file_range.end > data.len() {
                return Err(format!("the file ends at byte {:#x}, inside a segment", data.len()));
            }
            let memory_bytes = header.p_memsz(ENDIAN).max(header.p_filesz(ENDIAN));
            let address = header.p_vaddr(ENDIAN);
            let load_address = header.p_paddr(ENDIAN);
            segments.push(Segment { address, load_address, memory_bytes, file_range });
        }
        let entry = header.e_entry(ENDIAN);
        Ok(Self { data, entry, segments })
    }

    pub fn contents(&self, segment: &Segment) -> &[u8] {
        &self.data[segment.file_range.clone()]
    }

    /// The file's bytes from `address` to the end of their segment.
    pub fn bytes_at(&self, address: u32) -> &[u8] {
        let rest =
            |segment| self.contents(segment).get(address.checked_sub(segment.address)? as usize..);
        self.segments.iter().filter_map(rest).find(|rest| !rest.is_empty()).unwrap_or_default()
    }

    /// Whether the file names the LLK headers or the instruction set of `chip`.
    fn is_marked(&self, chip: &str, short_name: &str) -> bool {
        let holds =
            |mark: String| self.data.windows(mark.len()).any(|window| window == mark.as_bytes());
        holds(format!("tt_llk_{chip}")) || holds(format!("xtttensix{short_name}"))
    }

    /// Refuses a file that shows it was built for another chip.
    pub fn check_arch(&self, arch: &Arch) -> Result<(), String> {
        let other = arch.other();
        if self.is_marked(arch.name, arch.short_name) {
            Ok(())
        } else if self.is_marked(other.name, other.short_name) {
            Err(format!(
                "it was built for {}, but the launch file says \"{}\"",
                other.name, arch.name
            ))
        } else if self.is_marked("quasar", "qsr") {
            Err(super::QUASAR.into())
        } else {
            Ok(())
        }
    }

    /// The address of a symbol. Link-time optimisation adds a suffix to local names.
    pub fn symbol(&self, name: &str) -> Option<u32> {
        let file = ElfFile32::<object::LittleEndian>::parse(&*self.data).ok()?;
        let is_it = |found: &str| found.split(".lto_priv").next() == Some(name);
        let mut defined = file.symbols().filter(|symbol| !symbol.is_undefined());
        defined.find(|symbol| symbol.name().is_ok_and(is_it)).map(|it| it.address() as u32)
    }

    pub fn line_table(&self) -> Option<LineTable<'_>> {
        addr2line::Context::from_dwarf(self.dwarf()?).ok().map(LineTable)
    }

    pub fn dwarf(&self) -> Option<Dwarf<'_>> {
        let file = ElfFile32::<object::LittleEndian>::parse(&*self.data).ok()?;
        let section = |name| file.section_by_name(name).and_then(|section| section.data().ok());
        let dwarf = Dwarf::load(|id| {
            Ok::<_, ()>(EndianSlice::new(section(id.name()).unwrap_or_default(), LittleEndian))
        });
        dwarf.ok()
    }
}

/// The address and bytes of the first segment of a file that starts with `head`, as far as that
/// holds it.
pub fn first_segment(head: &[u8]) -> Option<(u32, &[u8])> {
    let headers = FileHeader32::parse(head).ok()?.program_headers(ENDIAN, head).ok()?;
    let first = headers.iter().find(|header| header.p_type(ENDIAN) == PT_LOAD)?;
    let rest = head.get(first.p_offset(ENDIAN) as usize..)?;
    Some((first.p_vaddr(ENDIAN), &rest[..rest.len().min(first.p_filesz(ENDIAN) as usize)]))
}

fn check_machine(data: &[u8]) -> Result<(), String> {
    let Some(header) = data.first_chunk::<20>().filter(|header| header.starts_with(b"\x7fELF"))
    else {
        return Err("it is not an ELF file".into());
    };
    let name: Cow<str> = match (u16::from_le_bytes([header[18], header[19]]), header[4]) {
        (machine, 1) if machine == EM_RISCV || VENDOR_MACHINES.contains(&machine) => return Ok(()),
        (EM_RISCV, _) => "64-bit RISC-V".into(),
        (3, _) => "x86".into(),
        (40, _) => "Arm".into(),
        (62, _) => "x86-64".into(),
        (183, _) => "AArch64".into(),
        (190, _) => "an NVIDIA GPU".into(),
        (224, _) => "an AMD GPU".into(),
        (machine, _) => format!("machine {machine}").into(),
    };
    Err(format!("the ELF file is for {name}; Tensix cores run 32-bit RISC-V"))
}

impl LineTable<'_> {
    /// The lines at `address`: the outermost function first, then what was inlined into it.
    pub fn lines(&self, address: u32) -> Vec<Line> {
        let mut lines = Vec::new();
        let Ok(mut frames) = self.0.find_frames(address.into()).skip_all_loads() else {
            return lines;
        };
        while let Ok(Some(frame)) = frames.next() {
            let function =
                frame.function.and_then(|name| name.demangle().ok().map(|name| bare_name(&name)));
            if let Some(addr2line::Location { file: Some(file), line: Some(line), .. }) =
                frame.location
            {
                lines.push(Line { file: file.trim_start_matches("./").to_owned(), line, function });
            }
        }
        lines.reverse();
        lines
    }
}

/// A C++ function's name without its return type, template arguments and parameters.
fn bare_name(signature: &str) -> String {
    let mut depth = 0;
    let outside_brackets = |&character: &char| {
        depth += i32::from("<(".contains(character)) - i32::from(">)".contains(character));
        depth == 0 && !">)".contains(character)
    };
    let name: String = signature.chars().filter(outside_brackets).collect();
    let mut words = name.split_whitespace().take_while(|word| !word.starts_with('['));
    let last = words.by_ref().filter(|&word| word != "const").last();
    last.unwrap_or(signature).trim_start_matches("::").to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_their_types() {
        assert_eq!(
            bare_name("void lib::release<(lib::Mode)0, false>(unsigned long)"),
            "lib::release"
        );
        assert_eq!(bare_name("Buffer::front() const"), "Buffer::front");
        assert_eq!(bare_name("_start"), "_start");
    }
}
