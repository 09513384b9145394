//! Loads a file into device memory.

use std::collections::hash_map::Entry as MapEntry;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use trace_device::{DeviceMemory, Module, Variable};
use trace_sim::Error;

use super::descriptor::Descriptor;
use super::dispatch::Entry;
use crate::arch::target::Target;
use crate::program::{BranchRegions, Linker, Program};
use crate::text::{Assembly, KernelMetadata, Listing};

/// Decodes every kernel of `text`, and places the variables that they share in `memory`. `path` is
/// the file's name in reports, and source files are looked for beside it.
///
/// It is for this workspace, and no part of the stable API. A kernel with no metadata lists no
/// parameters, and takes whatever bytes its launch has.
pub fn load_module(text: &str, path: &Path, memory: &mut DeviceMemory) -> Result<Module, Error> {
    let mut load = || {
        let text = trace_formats::decode(text.as_bytes());
        let assembly = parse(&text)?;
        let mut loader = Loader::new(&assembly, path, memory)?;
        let mut module = Module { kernels: Vec::new(), variables: loader.variables() };
        let no_metadata = KernelMetadata::default();
        for block in &assembly.kernels {
            let metadata = assembly.metadata.get(block.name).unwrap_or(&no_metadata);
            let descriptor = Descriptor::read(&assembly, block, metadata)?;
            let (program, regions) = loader.program(&descriptor.target)?;
            module.kernels.push(Arc::new(Entry::new(descriptor, program, regions)));
        }
        Ok(module)
    };
    load().map_err(|error: Error| error.in_file(path))
}

/// Reads a file that has at least one kernel.
pub fn parse(text: &str) -> Result<Assembly<'_>, Error> {
    let assembly = Assembly::parse(text)?;
    if assembly.kernels.is_empty() {
        let problem = "the file has no `.amdhsa_kernel` block; give the compiler's whole assembly";
        return Err(Error::new(problem));
    }
    Ok(assembly)
}

/// A file whose data has been placed.
pub struct Loader<'a, 't> {
    linker: Linker<'a, 't>,
    listing: Arc<Listing>,
    /// By the size of wave, which each kernel chooses and which changes what instructions mean.
    programs: FxHashMap<u32, (Arc<Program>, Arc<BranchRegions>)>,
}

impl<'a, 't> Loader<'a, 't> {
    pub fn new(
        assembly: &'a Assembly<'t>,
        path: &Path,
        memory: &mut DeviceMemory,
    ) -> Result<Self, Error> {
        let linker = Linker::new(assembly, memory)?;
        let listing = Arc::new(Listing::new(assembly, path));
        Ok(Self { linker, listing, programs: FxHashMap::default() })
    }

    pub fn variables(&self) -> Vec<Variable> {
        self.linker.variables()
    }

    /// The file's code as `target` runs it.
    pub fn program(
        &mut self,
        target: &Target,
    ) -> Result<(Arc<Program>, Arc<BranchRegions>), Error> {
        Ok(match self.programs.entry(target.lanes) {
            MapEntry::Occupied(decoded) => decoded.get().clone(),
            MapEntry::Vacant(place) => {
                let program = self.linker.program(target, self.listing.clone())?;
                place.insert((Arc::new(program), Arc::default())).clone()
            }
        })
    }
}
