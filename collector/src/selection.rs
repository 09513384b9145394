//! Which launches a file of kernels stands for, given its launch file and the options.

use std::collections::HashMap;

use trace_sim::internal::{KernelFile, short_names};

use crate::launch::Found;
use crate::{Error, LaunchFile, LaunchOptions};

/// One launch, before its kernel is decoded.
pub(crate) struct Planned {
    /// An index into the file's kernels.
    pub kernel: usize,
    /// An index into the launches that were found, unless none is for this kernel.
    pub launch: Option<usize>,
}

/// A file's kernels by their symbols. A binary may have one symbol for several targets.
pub(crate) struct Catalogue {
    /// Each once, in the order of the file.
    pub symbols: Vec<String>,
    /// The short name of each symbol.
    pub names: Vec<String>,
    /// For each symbol, its kernels for the chosen target.
    kernels: Vec<Vec<usize>>,
    /// The symbol of each kernel.
    pub symbol_of: Vec<usize>,
}

impl Catalogue {
    pub fn new(file: &dyn KernelFile, options: &LaunchOptions) -> Result<Self, Error> {
        let mut catalogue = Self {
            symbols: Vec::new(),
            names: Vec::new(),
            kernels: Vec::new(),
            symbol_of: Vec::new(),
        };
        let mut indices = HashMap::new();
        let mut other_targets = Vec::new();
        for (kernel, symbol) in file.names().into_iter().enumerate() {
            let index = *indices.entry(symbol).or_insert_with(|| {
                catalogue.symbols.push(symbol.into());
                catalogue.kernels.push(Vec::new());
                catalogue.symbols.len() - 1
            });
            catalogue.symbol_of.push(index);
            match options
                .arch
                .as_ref()
                .and_then(|wanted| file.target(kernel).filter(|it| it != wanted))
            {
                Some(other) => {
                    other_targets.extend((!other_targets.contains(&other)).then_some(other))
                }
                None => catalogue.kernels[index].push(kernel),
            }
        }
        if let Some(wanted) =
            options.arch.as_ref().filter(|_| catalogue.kernels.iter().all(Vec::is_empty))
        {
            return Err(Error::new(format!(
                "the file has no kernel for {wanted}, only for {}",
                other_targets.join(", ")
            )));
        }
        catalogue.names = short_names(&catalogue.symbol_names());
        Ok(catalogue)
    }

    pub fn symbol_names(&self) -> Vec<&str> {
        self.symbols.iter().map(String::as_str).collect()
    }

    pub fn name(&self, kernel: usize) -> &str {
        &self.names[self.symbol_of[kernel]]
    }

    /// The kernels for the chosen target, rising.
    fn all(&self) -> Vec<usize> {
        let mut all = self.kernels.concat();
        all.sort_unstable();
        all
    }

    /// The kernels that `--kernel` asks for, or all.
    pub fn wanted(
        &self,
        file: &dyn KernelFile,
        options: &LaunchOptions,
    ) -> Result<Vec<usize>, Error> {
        let Some(wanted) = &options.kernel else { return Ok(self.all()) };
        let symbol = options.over(LaunchFile::default()).choose_kernel(&self.symbol_names());
        let found = match (symbol, pattern(wanted)) {
            (Ok(symbol), _) => self.kernels[symbol].clone(),
            (Err(error), None) => return Err(error),
            (Err(_), Some(pattern)) => {
                let matches = |&kernel: &usize| {
                    let own = [&self.symbols[self.symbol_of[kernel]], self.name(kernel)];
                    own.into_iter()
                        .chain(file.place(kernel).as_deref())
                        .any(|it| pattern.matches(it))
                };
                self.all().into_iter().filter(matches).collect()
            }
        };
        if found.is_empty() {
            return Err(Error::new(format!(
                "no kernel matches `{wanted}`; `trace-analyze kernels` lists them"
            )));
        }
        Ok(found)
    }

    /// The stated launches in their order, then an assumed one for each kernel that is left.
    pub fn plan(&self, file: &dyn KernelFile, found: &Found) -> Result<Vec<Planned>, Error> {
        let options = &found.options;
        let symbols = self.symbol_names();
        let names_one = options.kernel.as_deref().is_some_and(|it| pattern(it).is_none());
        if let ([only], true) = (&found.launches[..], names_one) {
            // The option replaces that launch's key.
            options.over(only.clone()).choose_kernel(&symbols)?;
            let wanted = self.wanted(file, options)?.into_iter();
            return Ok(wanted.map(|kernel| Planned { kernel, launch: Some(0) }).collect());
        }
        let mut planned = Vec::new();
        for (index, launch) in found.launches.iter().enumerate() {
            let is_for_all =
                launch.kernel.is_none() && !launch.has_arguments() && symbols.len() > 1;
            let kernels = if is_for_all {
                self.all()
            } else {
                self.kernels[launch.choose_kernel(&symbols)?].clone()
            };
            planned
                .extend(kernels.into_iter().map(|kernel| Planned { kernel, launch: Some(index) }));
        }
        let mut is_stated = vec![false; self.symbol_of.len()];
        planned.iter().for_each(|it| is_stated[it.kernel] = true);
        let wanted = self.wanted(file, options)?;
        // Whoever names a launch file asks for its launches, and for no others.
        if options.file.is_none() || options.kernel.is_some() || planned.is_empty() {
            let others = wanted.iter().filter(|&&kernel| !is_stated[kernel]);
            planned.extend(others.map(|&kernel| Planned { kernel, launch: None }));
        }
        planned.retain(|it| wanted.binary_search(&it.kernel).is_ok());
        Ok(planned)
    }
}

/// `--kernel` as a pattern, if it has a `*` or a `?` outside the arguments of a template.
fn pattern(wanted: &str) -> Option<glob::Pattern> {
    let outside =
        wanted.split('<').next().unwrap_or_default().contains(['*', '?']) || wanted.ends_with('*');
    glob::Pattern::new(wanted).ok().filter(|_| outside)
}
