//! A kernel of a binary module, which is decoded at its first launch.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use trace_device::{DeviceMemory, Dispatch, Kernel, LaunchConfig, Needs};
use trace_formats::Site;

use super::descriptor::Descriptor;
use super::dispatch::Entry;
use super::module::File;

pub struct LazyEntry {
    file: Arc<File>,
    index: usize,
    descriptor: Descriptor,
    parameters: Vec<Range<u32>>,
    entry: OnceLock<Result<Arc<Entry>, String>>,
}

impl LazyEntry {
    pub fn new(file: Arc<File>, index: usize, descriptor: Descriptor) -> Self {
        let parameters = descriptor.parameters();
        Self { file, index, descriptor, parameters, entry: OnceLock::new() }
    }
}

impl Kernel for LazyEntry {
    fn name(&self) -> &str {
        &self.descriptor.name
    }

    fn parameters(&self) -> &[Range<u32>] {
        &self.parameters
    }

    fn needs(&self) -> Needs {
        self.descriptor.needs
    }

    fn site(&self, instruction: u32) -> Option<Site> {
        self.entry.get()?.as_ref().ok()?.site(instruction)
    }

    fn dispatch(
        self: Arc<Self>,
        config: &LaunchConfig,
        memory: &mut DeviceMemory,
    ) -> Result<Box<dyn Dispatch>, String> {
        let decode = || self.file.entry(self.index, self.descriptor.clone());
        let entry = self.entry.get_or_init(|| decode().map(Arc::new).map_err(|it| it.message));
        entry.clone()?.dispatch(config, memory)
    }
}
