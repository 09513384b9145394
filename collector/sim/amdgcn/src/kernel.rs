//! One kernel of a file, with the launch that a launch file describes.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use trace_device::{DeviceMemory, Variable};
use trace_sim::internal::{Convention, FileLaunch, KernelFile, LoadedKernel};
use trace_sim::{Error, LaunchFile};

use crate::arch::addresses::BUFFERS_END;
use crate::launch::{Descriptor, Entry, Loader, parse, signature};
use crate::program::{BranchRegions, Program};
use crate::text::{ArgumentMetadata, Assembly, KernelMetadata};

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
        let file = DecodedFile::new(&text, path)?;
        let loaded = file.load_with(launch.choose_kernel(&file.names())?, launch, adjust)?;
        Ok(Self { launch: FileLaunch::new(Arc::new(loaded), launch)? })
    }
}

/// Decodes a file, whose text has been through [`trace_formats::decode`], for any of its kernels.
/// It is no part of the stable API.
#[doc(hidden)]
pub fn parse_file<'t>(text: &'t str, path: &Path) -> Result<Box<dyn KernelFile + 't>, Error> {
    Ok(Box::new(DecodedFile::new(text, path)?))
}

/// What the kernels of a file share.
struct DecodedFile<'t> {
    assembly: Assembly<'t>,
    memory: DeviceMemory,
    variables: Vec<Variable>,
    /// For each size of wave that a kernel has.
    programs: FxHashMap<u32, (Arc<Program>, Arc<BranchRegions>)>,
}

impl<'t> DecodedFile<'t> {
    fn new(text: &'t str, path: &Path) -> Result<Self, Error> {
        let assembly = parse(text)?;
        let mut memory = DeviceMemory::default();
        let mut loader = Loader::new(&assembly, path, &mut memory)?;
        let mut programs = FxHashMap::default();
        let no_metadata = KernelMetadata::default();
        for block in &assembly.kernels {
            let metadata = assembly.metadata.get(block.name).unwrap_or(&no_metadata);
            // A fault in a descriptor is that kernel's alone, and shows when it is loaded.
            if let Ok(Descriptor { target, .. }) = Descriptor::read(&assembly, block, metadata) {
                programs.insert(target.lanes, loader.program(&target)?);
            }
        }
        let variables = loader.variables();
        Ok(Self { assembly, memory, variables, programs })
    }

    fn load_with(
        &self,
        index: usize,
        launch: &LaunchFile,
        adjust: impl FnOnce(&mut Entry),
    ) -> Result<LoadedKernel, Error> {
        let assembly = &self.assembly;
        let block = &assembly.kernels[index];
        let metadata = assembly.metadata.get(block.name).cloned();
        let metadata = metadata.unwrap_or_else(|| natural_layout(launch));
        let descriptor = Descriptor::read(assembly, block, &metadata)?;
        let (program, regions) = self.programs[&descriptor.target.lanes].clone();
        let code = program.reachable(descriptor.entry);
        let mut signature = signature::of(assembly, &descriptor, &metadata, &code);
        signature.variables = signature::variables(assembly, &self.variables, &code);
        // Triton compiles for exactly the number of threads that it gives as the most.
        if assembly.locations.are_python() && launch.block.is_none() {
            signature.block = signature.block.or(metadata.max_threads.map(|most| [most, 1, 1]));
        }
        let mut entry = Entry::new(descriptor, program, regions);
        adjust(&mut entry);
        let memory = self.memory.clone();
        Ok(LoadedKernel { signature, kernel: Arc::new(entry), memory, convention: CONVENTION })
    }
}

impl KernelFile for DecodedFile<'_> {
    fn names(&self) -> Vec<&str> {
        self.assembly.kernels.iter().map(|block| block.name).collect()
    }

    fn load(&self, index: usize, launch: &LaunchFile) -> Result<LoadedKernel, Error> {
        self.load_with(index, launch, |_| {})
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
    KernelMetadata { arguments: arguments.collect(), ..KernelMetadata::default() }
}
