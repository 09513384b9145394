//! The names and the code of a file's kernels, which need no launch.

use std::sync::Arc;

use trace_sim::internal::KernelFile;

use crate::selection::Catalogue;
use crate::{Error, LaunchOptions};

/// Some kernels of a file, indexed from 0.
pub struct Listing<'t> {
    file: Arc<dyn KernelFile + 't>,
    catalogue: Catalogue,
    kernels: Vec<usize>,
}

impl<'t> Listing<'t> {
    pub(super) fn new(
        file: Arc<dyn KernelFile + 't>,
        options: &LaunchOptions,
    ) -> Result<Self, Error> {
        let catalogue = Catalogue::new(&*file, options)?;
        Ok(Self { kernels: catalogue.wanted(&*file, options)?, file, catalogue })
    }

    /// How many there are, which is at least one.
    #[expect(clippy::len_without_is_empty, reason = "it never is")]
    pub fn len(&self) -> usize {
        self.kernels.len()
    }

    /// A kernel's target if it names one, a name that `--kernel` takes, and its file in an archive.
    pub fn describe(&self, index: usize) -> Vec<String> {
        let kernel = self.kernels[index];
        let target = self.file.target(kernel);
        let member = self.file.place(kernel).filter(|place| Some(place) != target.as_ref());
        let symbol = &self.catalogue.symbols[self.catalogue.symbol_of[kernel]];
        target.into_iter().chain([symbol.clone()]).chain(member).collect()
    }

    /// Its instructions with their addresses.
    pub fn disassembly(&self, index: usize) -> Result<String, Error> {
        self.file.disassembly(self.kernels[index])
    }
}
