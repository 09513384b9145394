//! One kernel of a file, with the launch that a launch file describes.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use trace_device::DeviceMemory;
use trace_formats::Site;
use trace_sim::internal::{Convention, FileLaunch, KernelFile, LoadedKernel};
use trace_sim::{Error, LaunchFile};

use crate::arch::addresses::BUFFERS_END;
use crate::binary::Packed;
use crate::code::{ArgumentMetadata, KernelMetadata};
use crate::launch::{Entry, File, signature};

const CONVENTION: Convention = Convention {
    most_shared_bytes: Entry::MAX_DYNAMIC_LDS_BYTES,
    buffers_end: BUFFERS_END,
    // No AMD target takes a tensor map as a parameter.
    encode_map: |_, _| Vec::new(),
};

/// An AMDGCN kernel and its launch.
pub struct Kernel {
    launch: FileLaunch,
}

trace_sim::delegate_simulator!(Kernel, launch);

impl Kernel {
    /// Reads the kernel that `launch` names from `text`. `path` is the file's name in reports, and
    /// source files are looked for beside it.
    pub fn load(text: &str, path: &Path, launch: &LaunchFile) -> Result<Self, Error> {
        Self::load_with(text, path, launch, |_| {}).map_err(|error| error.in_file(path))
    }

    /// Likewise, but `adjust` may change the kernel's settings.
    pub(crate) fn load_with(
        text: &str,
        path: &Path,
        launch: &LaunchFile,
        adjust: impl FnOnce(&mut Entry),
    ) -> Result<Self, Error> {
        let text = trace_formats::decode(text.as_bytes());
        let file = PlacedFile::new(|memory| File::assemble(&text, path, &[], memory))?;
        let loaded = file.load_with(launch.choose_kernel(&file.names())?, launch, adjust)?;
        Ok(Self { launch: FileLaunch::new(Arc::new(loaded), launch)? })
    }
}

/// Decodes a file, whose text has been through [`trace_formats::decode`], for any of its kernels.
/// It may include the files below `roots`. It is no part of the stable API.
#[doc(hidden)]
pub fn parse_file(
    text: &str,
    path: &Path,
    roots: &[PathBuf],
) -> Result<Box<dyn KernelFile>, Error> {
    let placed = PlacedFile::new(|memory| File::assemble(text, path, roots, memory))?;
    // A fault in the code is the file's. One in a descriptor is that kernel's alone, and shows when
    // it is loaded.
    for index in 0..placed.names().len() {
        let metadata = placed.file.metadata(index).cloned().unwrap_or_default();
        if let Ok(descriptor) = placed.file.descriptor(index, &metadata) {
            placed.file.entry(index, descriptor)?;
        }
    }
    Ok(Box::new(placed))
}

/// Likewise for a code object, whose kernels are decoded as they are loaded.
#[doc(hidden)]
pub fn parse_object(object: &Packed, path: &Path) -> Result<Box<dyn KernelFile>, Error> {
    Ok(Box::new(PlacedFile::new(|memory| File::read(object, path, memory))?))
}

/// What the kernels of a file share.
struct PlacedFile {
    file: File,
    memory: DeviceMemory,
}

impl PlacedFile {
    fn new(place: impl FnOnce(&mut DeviceMemory) -> Result<File, Error>) -> Result<Self, Error> {
        let mut memory = DeviceMemory::default();
        Ok(Self { file: place(&mut memory)?, memory })
    }

    fn load_with(
        &self,
        index: usize,
        launch: &LaunchFile,
        adjust: impl FnOnce(&mut Entry),
    ) -> Result<LoadedKernel, Error> {
        let metadata = self.file.metadata(index).cloned().unwrap_or_else(|| natural_layout(launch));
        let mut entry = self.file.entry(index, self.file.descriptor(index, &metadata)?)?;
        let signature = signature::of(&mut entry, &metadata, self.file.data(), launch);
        adjust(&mut entry);
        let memory = self.memory.clone();
        Ok(LoadedKernel { signature, kernel: Arc::new(entry), memory, convention: CONVENTION })
    }
}

impl KernelFile for PlacedFile {
    fn names(&self) -> Vec<&str> {
        self.file.names()
    }

    fn load(&self, index: usize, launch: &LaunchFile) -> Result<LoadedKernel, Error> {
        self.load_with(index, launch, |_| {})
    }

    fn target(&self, index: usize) -> Option<String> {
        Some(self.file.descriptor(index, &KernelMetadata::default()).ok()?.target.name)
    }

    fn disassembly(&self, index: usize) -> Result<String, Error> {
        let metadata = self.file.metadata(index).cloned().unwrap_or_default();
        let listing = self.file.listing(index, &self.file.descriptor(index, &metadata)?.target)?;
        let mut text = String::new();
        let first = listing.instructions.first().map_or(0, |it| it.address);
        let mut start = first;
        for statement in &listing.instructions {
            let function = listing.functions.binary_search_by_key(&statement.address, |it| it.0);
            if let Ok(found) = function {
                start = statement.address;
                _ = writeln!(text, "{}:", listing.functions[found].1);
            }
            let in_file = Site::address_of(statement.line);
            let address = in_file.map_or(statement.address - first, u64::from);
            let offset = statement.address - start;
            _ = writeln!(text, "{address:#8x}  +{offset:#06x}  {}", statement.text);
        }
        Ok(text)
    }
}

/// Stands in for missing metadata: the launch file's arguments, each aligned to its size.
fn natural_layout(launch: &LaunchFile) -> KernelMetadata {
    let mut end = 0u32;
    let arguments = launch.args.iter().flatten().map(|argument| {
        let bytes = argument.value.size() as u32;
        let offset = end.checked_next_multiple_of(bytes.clamp(1, 8)).unwrap_or(u32::MAX);
        end = offset.saturating_add(bytes);
        ArgumentMetadata { offset, bytes, ..ArgumentMetadata::default() }
    });
    KernelMetadata::with_arguments(arguments.collect())
}
