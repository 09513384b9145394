//! One code object: its target, its kernels and its data.

use std::path::{Path, PathBuf};

use object::read::elf::{ElfSymbol64, FileHeader, SectionHeader};
use object::{LittleEndian, Object, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashMap;
use trace_device::{DeviceMemory, Purpose, Taint, Variable};
use trace_sim::Error;

use super::bundle::Packed;
use super::debug::Debug;
use super::functions::{Function, Sweep};
use super::image::{Elf, Image, Kind};
use super::{descriptor, fault};
use crate::arch::processors;
use crate::arch::target::Target;
use crate::code::{FileData, FileVariable, KernelMetadata, Listing, Locations, Start};
use crate::code::{metadata, place_code};

/// The type of the note that holds the metadata.
const METADATA_NOTE: u32 = 32;
/// The one operating system's ABI that has kernel descriptors.
const HSA: u8 = 64;

type Symbol<'d, 'f> = ElfSymbol64<'d, 'f, LittleEndian>;

/// What a code object holds, which is quick to find.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Contents {
    /// Its processor, such as `gfx942`.
    pub target: String,
    /// The symbols of its kernels, in the order of their descriptors.
    pub kernels: Vec<String>,
    /// Whether its code can be simulated.
    pub is_supported: bool,
}

pub struct KernelSymbol {
    pub name: String,
    descriptor: [u8; descriptor::BYTES],
    /// The address of its first instruction.
    pub entry: u64,
}

/// A code object that lies in device memory.
pub struct CodeObject {
    pub target: Target,
    pub kernels: Vec<KernelSymbol>,
    /// By the kernel's name.
    pub metadata: FxHashMap<String, KernelMetadata>,
    pub data: FileData,
    /// Where it lies in its file.
    offset: u64,
    path: PathBuf,
    image: Image,
    functions: Vec<Function>,
    debug: Option<Debug>,
}

fn parse(object: &Packed) -> Result<Elf<'_>, Error> {
    Elf::parse(&object.bytes[..])
        .map_err(|error| fault(object.offset, format!("this code object is damaged: {error}")))
}

/// The symbols that the object defines. A stripped one has only those that it exports.
fn symbols<'d, 'f>(file: &'f Elf<'d>) -> impl Iterator<Item = Symbol<'d, 'f>> {
    let all = if file.symbols().next().is_some() { file.symbols() } else { file.dynamic_symbols() };
    all.filter(|symbol| symbol.section_index().is_some())
}

/// Each kernel's name, and the symbol of its descriptor.
fn descriptors<'d, 'f>(file: &'f Elf<'d>) -> Vec<(&'d str, Symbol<'d, 'f>)> {
    let named = symbols(file).filter_map(|it| Some((it.name().ok()?.strip_suffix(".kd")?, it)));
    let mut all: Vec<_> = named.collect();
    all.sort_by_key(|(name, it)| (it.section_index().map(|it| it.0), it.address(), *name));
    all
}

impl Contents {
    /// Lists one of the code objects that [`unpack`](super::unpack) gives.
    pub fn of(object: &Packed) -> Result<Self, Error> {
        if !object.bytes.starts_with(b"\x7fELF") {
            let target = "a compiler, such as bitcode".into();
            return Ok(Self { target, kernels: Vec::new(), is_supported: false });
        }
        let file = parse(object)?;
        let ident = file.elf_header().e_ident();
        let mut target = processors::name_of(file.elf_header().e_flags(LittleEndian) as u8);
        let has_descriptors = ident.os_abi == HSA && ident.abi_version > 0;
        let is_supported = has_descriptors && Target::parse(&target).is_ok();
        if !has_descriptors {
            target += " in a format other than HSA code object 3 to 6";
        }
        let kernels = descriptors(&file).into_iter().map(|(name, _)| name.into()).collect();
        Ok(Self { target, kernels, is_supported })
    }
}

impl CodeObject {
    /// Places its sections in `memory`. `path` is its name in reports.
    pub fn load(object: &Packed, path: &Path, memory: &mut DeviceMemory) -> Result<Self, Error> {
        let offset = object.offset;
        let file = parse(object)?;
        let flags = file.elf_header().e_flags(LittleEndian);
        let ecc = ["", "", ":sramecc-", ":sramecc+"][(flags >> 10 & 3) as usize];
        let target = Target::parse(&(processors::name_of(flags as u8) + ecc))
            .map_err(|problem| fault(offset + 48, problem))?;
        let mut image = Image::new(&file, offset)?;
        let base = place_code(memory, image.size())?;
        image.relocate(&file, base);
        let kernel = |(name, symbol): (&str, _)| {
            let address = image.address_of(&symbol)?;
            let descriptor: [u8; _] = *image.bytes_at(address).first_chunk()?;
            let distance =
                u64::from_le_bytes(*descriptor[descriptor::ENTRY_OFFSET..].first_chunk()?);
            Some(KernelSymbol {
                name: name.into(),
                descriptor,
                entry: (base + address).wrapping_add(distance),
            })
        };
        let kernels = descriptors(&file).into_iter().map(kernel).collect::<Option<Vec<_>>>();
        let kernels =
            kernels.ok_or_else(|| fault(offset, "a kernel's descriptor lies in no section"))?;
        Ok(Self {
            metadata: read_metadata(&file, object)?,
            data: place_data(&file, &image, memory),
            functions: functions(&file, &image, &kernels),
            debug: Debug::new(&file, &image),
            path: path.into(),
            target,
            kernels,
            offset,
            image,
        })
    }

    /// A field of a kernel's descriptor, named as its directive is without `.amdhsa_`.
    pub fn field(&self, kernel: &KernelSymbol, name: &str) -> Option<u32> {
        descriptor::field(&kernel.descriptor, name, &self.target)
    }

    /// A fault of the object as a whole.
    pub fn fault(&self, problem: String) -> Error {
        fault(self.offset, problem)
    }

    /// The code that a kernel can come to, as `target` runs it.
    pub fn listing(&self, kernel: &KernelSymbol, target: &Target) -> Result<Listing, Error> {
        let sweep = Sweep {
            image: &self.image,
            functions: &self.functions,
            in_data: &self.data.functions,
            target,
        };
        let (mut statements, functions) = sweep.from(kernel.entry, self.offset)?;
        let locate = |debug: &Debug| debug.locate(&mut statements, self.image.base);
        let locations = self.debug.as_ref().map_or_else(Locations::default, locate);
        let mut listing = Listing::new(statements, locations, &self.path);
        listing.functions = functions;
        Ok(listing)
    }
}

fn read_metadata(file: &Elf, object: &Packed) -> Result<FxHashMap<String, KernelMetadata>, Error> {
    let mut kernels = FxHashMap::default();
    for section in file.elf_section_table().iter() {
        let at = object.offset.saturating_add(section.sh_offset(LittleEndian));
        let damaged =
            |error: &dyn std::fmt::Display| fault(at, format!("in the metadata: {error}"));
        let notes = section.notes(LittleEndian, &object.bytes[..]).map_err(|it| damaged(&it))?;
        for note in notes.into_iter().flatten() {
            let note = note.map_err(|it| damaged(&it))?;
            if note.n_type(LittleEndian) == METADATA_NOTE && note.name() == b"AMDGPU" {
                let found = metadata::from_message_pack(note.desc()).map_err(|it| damaged(&it))?;
                kernels.extend(found.into_iter().map(|kernel| (kernel.code_name().into(), kernel)));
            }
        }
    }
    Ok(kernels)
}

fn functions(file: &Elf, image: &Image, kernels: &[KernelSymbol]) -> Vec<Function> {
    let function = |symbol: Symbol| {
        let start = image.address_of(&symbol)?;
        let is_function = symbol.kind() == SymbolKind::Text;
        is_function
            .then_some((start..start.saturating_add(symbol.size()), symbol.name().ok()?.into()))
    };
    let entries = kernels.iter().map(|it| (it.entry.wrapping_sub(image.base), it.name.clone()));
    let mut all: Vec<Function> = symbols(file).filter_map(function).collect();
    all.extend(entries.map(|(start, name)| (start..start, name)));
    all.sort_by_key(|(range, _)| range.start);
    all.dedup_by_key(|(range, _)| range.start);
    all
}

fn place_data(file: &Elf, image: &Image, memory: &mut DeviceMemory) -> FileData {
    let base = image.base;
    let mut data = FileData::default();
    for section in &image.sections {
        let addresses = base + section.addresses.start..base + section.addresses.end;
        let known = || trace_device::Contents::new(&section.bytes[..], []);
        let (name, contents) = match section.kind {
            Kind::Code => ("the file's code", known()),
            Kind::Constants | Kind::Data => ("the file's data", known()),
            // In a program, whatever the host sets is seen.
            Kind::Variables if memory.is_lasting() => {
                ("the file's variables", trace_device::Contents::zero())
            }
            Kind::Variables => ("the file's variables", trace_device::Contents::unknown()),
        };
        let bytes = addresses.end - addresses.start;
        let start = memory.allocate_at(addresses, name, bytes, contents, Purpose::Module);
        data.writable
            .extend(start.filter(|_| matches!(section.kind, Kind::Data | Kind::Variables)));
    }
    let is_code = |address: u64| image.section_at(address).is_some_and(|it| it.kind == Kind::Code);
    for (&at, &pointer) in image.pointers.iter().filter(|it| !is_code(*it.0)) {
        match pointer {
            Some(address) if is_code(address.wrapping_sub(base)) => data.functions.push(address),
            Some(_) => {}
            None => _ = memory.write(base.wrapping_add(at), &[0; 8], Taint::OUTSIDE),
        }
    }
    let variable = |symbol: Symbol| {
        let start = image.address_of(&symbol)?;
        let section = image.section_at(start).filter(|it| it.kind != Kind::Code)?;
        let name = symbol.name().ok().filter(|it| !it.ends_with(".kd"))?;
        let end = start.saturating_add(symbol.size()).min(section.addresses.end);
        let is_zero =
            || image.bytes_at(start).iter().take((end - start) as usize).all(|&it| it == 0);
        let contents = match section.kind {
            Kind::Variables => Start::Unknown,
            _ if is_zero() => Start::Zeros,
            _ => Start::Initialised,
        };
        let variable = Variable { name: name.into(), addresses: base + start..base + end };
        (symbol.kind() == SymbolKind::Data).then_some(FileVariable { variable, start: contents })
    };
    data.variables = symbols(file).filter_map(variable).collect();
    data.allocator = FileData::ALLOCATOR.map(|name| {
        let function = symbols(file).find(|symbol| symbol.name() == Ok(name))?;
        Some(base + image.address_of(&function)?)
    });
    data.variables.sort_by_key(|it| it.variable.addresses.start);
    data
}
