//! Code that has been decoded once, for any launch.

use std::ops::Range;
use std::sync::Arc;

use trace_formats::Site;

use crate::{DeviceMemory, Dispatch, LaunchConfig};

/// The kernels of one file, with the variables that they share.
///
/// A simulator loads it into a [`DeviceMemory`], which gives the variables their addresses. Launch
/// it on that memory, or on a clone of it.
#[derive(Clone, Default)]
pub struct Module {
    /// The entries, in the order of the file.
    pub kernels: Vec<Arc<dyn Kernel>>,
    /// The variables that lie in device memory.
    pub variables: Vec<Variable>,
}

impl Module {
    /// The entry with exactly this name.
    pub fn kernel(&self, name: &str) -> Option<Arc<dyn Kernel>> {
        self.kernels.iter().find(|kernel| kernel.name() == name).cloned()
    }

    /// The variable with exactly this name.
    pub fn variable(&self, name: &str) -> Option<&Variable> {
        self.variables.iter().find(|variable| variable.name == name)
    }
}

/// A variable of a module, which the host may read and write between launches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Its symbol.
    pub name: String,
    /// Its addresses in device memory.
    pub addresses: Range<u64>,
}

/// What a kernel's code says about any launch of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    /// Its static shared memory or LDS.
    pub shared_bytes: u32,
    /// The private memory of one thread.
    pub local_bytes: u32,
    /// The most threads that a block may have.
    pub most_threads: Option<u32>,
    /// The only size that a cluster may have.
    pub cluster: Option<[u32; 3]>,
}

/// One entry of a module. Each simulator implements it.
pub trait Kernel: Send + Sync {
    /// Its symbol.
    fn name(&self) -> &str;

    /// Where each parameter that the host passes lies among the parameter bytes.
    fn parameters(&self) -> &[Range<u32>];

    /// What a host may ask about it.
    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// The site of an [instruction](crate::global::GlobalAccess::instruction) that it has reported.
    fn site(&self, _instruction: u32) -> Option<Site> {
        None
    }

    /// Works out what all groups of a launch share, and places in `memory` whatever the calling
    /// convention passes there. It decodes nothing. An error says why the target cannot run it.
    fn dispatch(
        self: Arc<Self>,
        config: &LaunchConfig,
        memory: &mut DeviceMemory,
    ) -> Result<Box<dyn Dispatch>, String>;
}
