//! A kernel with the launch that a launch file describes.

use std::path::Path;
use std::sync::Arc;

use trace_device::DeviceMemory;
use trace_device::run::{RunOptions, Stores};
use trace_sim::internal::{Convention, FileLaunch, KernelFile, LoadedKernel};
use trace_sim::{Error, Launch, LaunchFile};

use crate::analysis::LaunchPlan;
use crate::decode::{Variables, signature};
use crate::layout::address::SHARED_WINDOW;
use crate::layout::tensor_map;
use crate::module::{Entry, MOST_DYNAMIC_SHARED_BYTES, ParsedFile};
use crate::program::Program;

const CONVENTION: Convention = Convention {
    most_shared_bytes: MOST_DYNAMIC_SHARED_BYTES,
    buffers_end: SHARED_WINDOW / 2,
    encode_map: tensor_map::encode,
};

/// Parses a file for any of its entries. It is no part of the stable API.
#[doc(hidden)]
pub fn parse_file<'t>(text: &'t str, path: &Path) -> Result<Box<dyn KernelFile + 't>, Error> {
    Ok(Box::new(ParsedFile::new(text, path)?))
}

impl KernelFile for ParsedFile<'_> {
    fn names(&self) -> Vec<&str> {
        self.ast.entries().map(|function| function.name).collect()
    }

    fn load(&self, index: usize, _: &LaunchFile) -> Result<LoadedKernel, Error> {
        load_entry(self, index).map(|(_, loaded)| loaded)
    }
}

fn load_entry(file: &ParsedFile, index: usize) -> Result<(Arc<Entry>, LoadedKernel), Error> {
    let function = file.ast.entries().nth(index).expect("it is an index into the names");
    let mut memory = DeviceMemory::default();
    let (entry, variables) = file.decode(function, Variables::new(&file.ast, &mut memory))?;
    let signature = signature(function, &entry.program, &variables);
    let entry = Arc::new(entry);
    Ok((entry.clone(), LoadedKernel { signature, kernel: entry, memory, convention: CONVENTION }))
}

/// One entry of a PTX file, with one launch of it.
pub struct Kernel {
    entry: Arc<Entry>,
    pub(crate) file_launch: FileLaunch,
}

trace_sim::delegate_simulator!(Kernel, file_launch);

impl Kernel {
    /// Decodes the entry of `text` that `launch` names. `path` is where the text came from: errors
    /// and traces name it, and source files are looked for beside it.
    pub fn load(text: &str, path: &Path, launch: &LaunchFile) -> Result<Self, Error> {
        Self::decode(text, path, launch).map_err(|error| error.in_file(path))
    }

    fn decode(text: &str, path: &Path, launch: &LaunchFile) -> Result<Self, Error> {
        let file = ParsedFile::new(text, path)?;
        let (entry, loaded) = load_entry(&file, launch.choose_kernel(&file.names())?)?;
        Ok(Self { entry, file_launch: FileLaunch::new(Arc::new(loaded), launch)? })
    }

    /// The launch, with everything that the launch file left out filled in.
    pub fn launch(&self) -> &Launch {
        self.file_launch.described()
    }

    /// The whole file.
    pub(crate) fn text(&self) -> &str {
        &self.program().listing.file.text
    }

    pub(crate) fn program(&self) -> &Program {
        &self.entry.program
    }

    /// Analyses the program as a run of this launch does.
    pub(crate) fn plan(&self) -> LaunchPlan {
        let launch = &self.file_launch;
        let options = RunOptions { stores: Stores::ReadBack, ..RunOptions::default() };
        LaunchPlan::new(self.program(), launch.config(), launch.memory(), None, &options)
    }
}
