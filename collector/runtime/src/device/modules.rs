//! The modules of a process, with their kernels and variables.
//!
//! A program registers every module before `main`, so each is read only when it is first used.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use trace_device::{DeviceMemory, Kernel, Module};

use super::{Device, Handles, State};
use crate::code::{self, Image};
use crate::host::Host;
use crate::status::{Answer, Status};
use crate::{KernelCode, Lack, Target};

/// So many of a program's own modules have a say in which device it is told of.
const CONSULTED_MODULES: usize = 4;

#[derive(Clone)]
enum Source {
    /// The address of its image, which stays there.
    Registered(u64),
    Copied(Arc<Image>),
}

#[derive(Clone)]
struct Entry {
    source: Source,
    is_amd: bool,
    loaded: Option<Answer<Arc<Loaded>>>,
}

pub(crate) struct Loaded {
    pub module: Module,
    /// In the order of the kernels.
    codes: Vec<Arc<KernelCode>>,
    /// The compute capability of its PTX.
    capability: u32,
}

/// A kernel or a variable, by the handle of its module and its symbol.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Registered {
    pub module: u64,
    pub symbol: String,
}

/// A kernel that is ready to be launched.
#[derive(Clone)]
pub(crate) struct Function {
    pub name: Registered,
    pub kernel: Arc<dyn Kernel>,
    pub code: Arc<KernelCode>,
    pub capability: u32,
}

#[derive(Clone, Default)]
pub(crate) struct Modules {
    /// By their handles, which rise.
    entries: BTreeMap<u64, Entry>,
    /// By the address of the host's stub, or by a handle.
    pub functions: FxHashMap<u64, Registered>,
    /// By the address of the host's shadow.
    pub variables: FxHashMap<u64, Registered>,
    /// The managed variables that have no memory yet, each with the host's pointer to it.
    pub managed: Vec<(u64, Registered)>,
    /// HIP's variables that have yet to point to their managed memory, each with its address.
    pub managed_pointers: Vec<(u64, Registered)>,
    /// The attributes that the host has set on each kernel, each with its number.
    pub attributes: FxHashMap<Registered, Vec<(u32, u32)>>,
    /// What each of the driver's linkers has been given.
    pub linkers: FxHashMap<u64, Image>,
    /// Those that had been handed out when a fork copied it.
    pub(super) handles: Handles,
}

impl Modules {
    pub fn register(&mut self, handle: u64, address: u64, is_amd: bool) {
        self.entries
            .insert(handle, Entry { source: Source::Registered(address), is_amd, loaded: None });
    }

    pub fn add(&mut self, handle: u64, image: Image, is_amd: bool) {
        self.entries
            .insert(handle, Entry { source: Source::Copied(image.into()), is_amd, loaded: None });
    }

    pub fn remove(&mut self, handle: u64) -> Answer {
        self.functions.retain(|_, function| function.module != handle);
        self.variables.retain(|_, variable| variable.module != handle);
        self.entries.remove(&handle).map(drop).ok_or(Status::INVALID_HANDLE)
    }

    /// The same registrations, with no module loaded.
    pub fn unloaded(&self, handles: Handles) -> Self {
        let mut modules = Self { handles, ..self.clone() };
        modules.entries.values_mut().for_each(|entry| entry.loaded = None);
        modules
    }

    /// The newest architecture that the program's own code is for.
    pub(super) fn own_target(&self, host: &Host, is_amd: bool) -> Option<Target> {
        let own = self.entries.values().filter(|entry| entry.is_amd == is_amd);
        let mut images = own.take(CONSULTED_MODULES).filter_map(|entry| entry.image(host).ok());
        if is_amd {
            return images.find_map(|image| code::amd::choose_target(&image));
        }
        let chosen = images.filter_map(|image| code::choose_ptx(&image, None, false).ok());
        chosen.map(|ptx| ptx.capability).max().map(Target::Nvidia)
    }
}

impl Entry {
    fn image(&self, host: &Host) -> Answer<Arc<Image>> {
        match &self.source {
            Source::Registered(address) => code::read_image(host, *address).map(Arc::new),
            Source::Copied(image) => Ok(image.clone()),
        }
    }
}

impl Device {
    /// Loads a module, unless that has been tried.
    pub fn module(&self, state: &mut State, handle: u64) -> Answer<Arc<Loaded>> {
        let entry = state.modules.entries.get(&handle).ok_or(Status::INVALID_HANDLE)?.clone();
        if let Some(loaded) = entry.loaded {
            return loaded;
        }
        let target = self.target(state, entry.is_amd);
        let image =
            entry.image(&self.host).map_err(|_| "a module's image cannot be read".to_owned());
        let loaded =
            image.and_then(|image| self.load(&image, &target, &mut state.allocations.memory));
        let loaded = loaded.map(Arc::new).map_err(|reason| {
            state.announce(&reason);
            self.lacks(Lack::NoCode(reason));
            Status::NO_CODE
        });
        state.modules.entries.entry(handle).and_modify(|entry| entry.loaded = Some(loaded.clone()));
        loaded
    }

    fn load(
        &self,
        image: &Image,
        target: &Target,
        memory: &mut DeviceMemory,
    ) -> Result<Loaded, String> {
        let is_stated = self.stated_target(target.is_amd()).is_some();
        let name = |hash: u64, ending| {
            self.program.with_added_extension(format!("{:08x}.{ending}", hash as u32))
        };
        let (module, file, text, capability) = match target {
            Target::Nvidia(device) => {
                let ptx = code::choose_ptx(image, Some(*device), is_stated)?;
                let file = name(FxBuildHasher.hash_one(&ptx.text), "ptx");
                let module = trace_sim_ptx::load_module(&ptx.text, &file, memory);
                (
                    module.map_err(|error| error.to_string())?,
                    file,
                    Some(ptx.text.into()),
                    ptx.capability,
                )
            }
            Target::Amd(_) => {
                let file = name(FxBuildHasher.hash_one(&image.parts), "hsaco");
                (code::amd::load(image, target, &file, memory)?, file, None, 0)
            }
        };
        module
            .variables
            .iter()
            .for_each(|variable| memory.adopt_variable(variable.addresses.start));
        memory.settle(|_| {});
        let symbols: Vec<_> = module.kernels.iter().map(|kernel| kernel.name()).collect();
        let code = |(symbol, name): (&&str, String)| {
            let (program, file, text) = (self.program.clone(), file.clone(), text.clone());
            // Numba spells a kernel's options as tags.
            let name = name.split("[abi:").next().unwrap_or_default().into();
            let symbol = (*symbol).into();
            Arc::new(KernelCode { program, file, text, symbol, name, config: None, origin: None })
        };
        let codes =
            symbols.iter().zip(trace_sim::internal::short_names(&symbols)).map(code).collect();
        Ok(Loaded { module, codes, capability })
    }

    /// The kernel that a stub's address or a handle stands for.
    pub fn function(&self, state: &mut State, handle: u64) -> Answer<Function> {
        let name = state.modules.functions.get(&handle).ok_or(Status::INVALID_FUNCTION)?.clone();
        let loaded = self.module(state, name.module)?;
        let mut kernels = loaded.module.kernels.iter().zip(&loaded.codes);
        let Some((kernel, code)) = kernels.find(|(kernel, _)| kernel.name() == name.symbol) else {
            let reason = "its module has no code of that name that can be simulated";
            self.lacks(Lack::Refused(name.symbol, reason.into()));
            return Err(Status::INVALID_FUNCTION);
        };
        Ok(Function {
            name,
            kernel: kernel.clone(),
            code: code.clone(),
            capability: loaded.capability,
        })
    }

    pub fn variable(&self, state: &mut State, name: &Registered) -> Answer<Range<u64>> {
        let loaded = self.module(state, name.module)?;
        Ok(loaded.module.variable(&name.symbol).ok_or(Status::INVALID_SYMBOL)?.addresses.clone())
    }
}
