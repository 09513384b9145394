//! Loads a file of text or a code object into device memory, and decodes its kernels.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use trace_device::{DeviceMemory, Module};
use trace_sim::Error;

use super::descriptor::Descriptor;
use super::dispatch::Entry;
use super::lazy::LazyEntry;
use crate::arch::target::Target;
use crate::binary::{self, CodeObject, Contents, Packed};
use crate::code::{FileData, KernelMetadata, Listing};
use crate::program::{BranchRegions, Program, link};
use crate::text::{Assembly, Placed};

type Decoded = Result<(Arc<Program>, Arc<BranchRegions>), Error>;

/// A file whose data has been placed.
pub enum File {
    /// Its code is decoded as a whole, for waves of 32 lanes and for those of 64.
    Text { placed: Box<Placed>, path: PathBuf, programs: [OnceLock<Decoded>; 2] },
    /// Each kernel is decoded by itself.
    Binary(Box<CodeObject>),
}

impl File {
    /// `text` has been through [`trace_formats::decode`]. It may include the files below `roots`.
    pub fn assemble(
        text: &str,
        path: &Path,
        roots: &[PathBuf],
        memory: &mut DeviceMemory,
    ) -> Result<Self, Error> {
        let placed = Box::new(Placed::new(Assembly::parse(text, path, roots)?, memory)?);
        Ok(Self::Text { placed, path: path.into(), programs: Default::default() })
    }

    pub fn read(object: &Packed, path: &Path, memory: &mut DeviceMemory) -> Result<Self, Error> {
        CodeObject::load(object, path, memory).map(Box::new).map(Self::Binary)
    }

    /// The symbols of its kernels.
    pub fn names(&self) -> Vec<&str> {
        match self {
            Self::Text { placed, .. } => {
                placed.assembly.kernels.iter().map(|it| &*it.name).collect()
            }
            Self::Binary(object) => object.kernels.iter().map(|it| &*it.name).collect(),
        }
    }

    pub fn data(&self) -> &FileData {
        match self {
            Self::Text { placed, .. } => &placed.data,
            Self::Binary(object) => &object.data,
        }
    }

    pub fn metadata(&self, index: usize) -> Option<&KernelMetadata> {
        match self {
            Self::Text { placed, .. } => {
                placed.assembly.metadata.get(&placed.assembly.kernels[index].name)
            }
            Self::Binary(object) => object.metadata.get(&object.kernels[index].name),
        }
    }

    pub fn descriptor(&self, index: usize, metadata: &KernelMetadata) -> Result<Descriptor, Error> {
        match self {
            Self::Text { placed, .. } => {
                let block = &placed.assembly.kernels[index];
                let fault = |problem| Error::at(block.line, 1, problem);
                let unlabelled =
                    || fault(format!("the kernel `{}` has no label in the code", block.name));
                let address = placed.label(&block.name).ok_or_else(unlabelled)?;
                let field = |name: &str| placed.assembly.field(block, name);
                Descriptor::read(&block.name, address, placed.assembly.target()?, &field, metadata)
                    .map_err(fault)
            }
            Self::Binary(object) => {
                let kernel = &object.kernels[index];
                let field = |name: &str| object.field(kernel, name);
                Descriptor::read(
                    &kernel.name,
                    kernel.entry,
                    object.target.clone(),
                    &field,
                    metadata,
                )
                .map_err(|problem| object.fault(problem))
            }
        }
    }

    /// The instructions of a kernel, which in text are those of the whole file.
    pub fn listing(&self, index: usize, target: &Target) -> Result<Listing, Error> {
        match self {
            Self::Text { placed, path, .. } => placed.listing(target, path),
            Self::Binary(object) => object.listing(&object.kernels[index], target),
        }
    }

    pub fn entry(&self, index: usize, descriptor: Descriptor) -> Result<Entry, Error> {
        let target = &descriptor.target;
        let decode = || {
            Ok((Arc::new(link(self.listing(index, target)?, self.data(), target)?), Arc::default()))
        };
        let (program, regions) = match self {
            Self::Text { programs, .. } => {
                programs[usize::from(target.lanes == 64)].get_or_init(decode).clone()?
            }
            Self::Binary(object) => decode().map_err(|error: Error| object.fault(error.message))?,
        };
        Entry::new(descriptor, program, regions).map_err(|problem| match self {
            Self::Text { .. } => Error::new(problem),
            Self::Binary(object) => object.fault(problem),
        })
    }

    /// Adds its variables and kernels to `module`. A kernel with no metadata lists no parameters,
    /// and takes whatever bytes its launch has.
    fn add_to(self, module: &mut Module) -> Result<(), Error> {
        let file = Arc::new(self);
        module.variables.extend(file.data().variables.iter().map(|it| it.variable.clone()));
        let no_metadata = KernelMetadata::default();
        for index in 0..file.names().len() {
            let descriptor =
                file.descriptor(index, file.metadata(index).unwrap_or(&no_metadata))?;
            module.kernels.push(match *file {
                Self::Text { .. } => Arc::new(file.entry(index, descriptor)?),
                Self::Binary(_) => Arc::new(LazyEntry::new(file.clone(), index, descriptor)),
            });
        }
        Ok(())
    }
}

/// Decodes every kernel of `text`, and places the variables that they share in `memory`. `path` is
/// the file's name in reports, and source files are looked for beside it.
///
/// It is for this workspace, and no part of the stable API.
pub fn load_module(text: &str, path: &Path, memory: &mut DeviceMemory) -> Result<Module, Error> {
    let mut module = Module { kernels: Vec::new(), variables: Vec::new() };
    File::assemble(&trace_formats::decode(text.as_bytes()), path, &[], memory)
        .and_then(|file| file.add_to(&mut module))
        .map_err(|error| error.in_file(path))?;
    Ok(module)
}

/// The processors that a code object, a bundle or a host program has code for.
///
/// It is for this workspace, and no part of the stable API.
pub fn binary_targets(binary: Bytes) -> Result<Vec<String>, Error> {
    let mut targets = Vec::new();
    for part in binary::parts(binary)? {
        for object in binary::unpack(&part)? {
            let target = Contents::of(&object)?.target;
            targets.extend((!targets.contains(&target)).then_some(target));
        }
    }
    Ok(targets)
}

/// Like [`load_module`], for the code that such a binary has for `processor`. A kernel is decoded
/// at its first launch.
///
/// It is for this workspace, and no part of the stable API.
pub fn load_binary(
    binary: Bytes,
    processor: &str,
    path: &Path,
    memory: &mut DeviceMemory,
) -> Result<Module, Error> {
    let mut module = Module { kernels: Vec::new(), variables: Vec::new() };
    let load = || {
        for part in binary::parts(binary)? {
            // A bundle may have one object for each setting of XNACK, and any of them serves.
            let is_wanted = |it: &Packed| Contents::of(it).is_ok_and(|it| it.target == processor);
            if let Some(object) = binary::unpack(&part)?.into_iter().find(is_wanted) {
                File::read(&object, path, memory)?.add_to(&mut module)?;
            }
        }
        Ok(())
    };
    load().map_err(|error: Error| error.in_file(path))?;
    Ok(module)
}
