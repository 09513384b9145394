//! The launches that a file of kernels stands for: those that its launch file states, and an
//! assumed one for each other kernel.
//!
//! The file is parsed once, and each launch is loaded when it is wanted, from any thread. This is
//! shared with the crates of this workspace, and is no part of the stable API.

mod listing;
mod text;

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::Arc;

use trace_sim::internal::{FileLaunch, KernelFile, LoadedKernel};

pub use self::listing::Listing;
pub use self::text::{KernelText, Language, Opened, open_all};
use crate::launch::Found;
use crate::selection::{Catalogue, Planned};
use crate::{Error, Kernel, LaunchFile, LaunchOptions};

/// How many of the kernels that are left out a report names.
const KERNELS_NAMED: usize = 64;
/// Likewise where each needs its target or its file too.
const PLACED_KERNELS_NAMED: usize = 4;

/// A kernel of a file, and its launch with the options over it.
pub struct Stated {
    kernel: usize,
    launch: LaunchFile,
}

/// The launches of one file. There is at least one, and they are indexed from 0.
pub struct Launches<'t> {
    file: Arc<dyn KernelFile + 't>,
    found: Found,
    planned: Vec<Planned>,
    catalogue: Catalogue,
    /// How many launches there are with each [placed name](Self::placed_name).
    uses: HashMap<String, usize>,
    /// The words for the kernels that none of them runs.
    others: Option<String>,
}

/// A decoded kernel, and its launch with the options that fit it.
struct Fitted {
    loaded: LoadedKernel,
    launch: LaunchFile,
    /// The other options, each with what is wrong with it.
    misfits: Vec<(LaunchOptions, Error)>,
}

fn kernel(fitted: Fitted, others: Option<String>) -> Result<Kernel, Error> {
    let simulator = FileLaunch::new(Arc::new(fitted.loaded), &fitted.launch)?;
    Ok(Kernel::launched(Box::new(simulator), fitted.launch, others))
}

impl<'t> Launches<'t> {
    fn new(file: Arc<dyn KernelFile + 't>, found: Found) -> Result<Self, Error> {
        let catalogue = Catalogue::new(&*file, &found.options)?;
        let planned = catalogue.plan(&*file, &found)?;
        let mut launches =
            Self { file, found, planned, catalogue, uses: HashMap::new(), others: None };
        for index in 0..launches.planned.len() {
            *launches.uses.entry(launches.placed_name(index)).or_default() += 1;
        }
        launches.others = launches.others(&launches.planned);
        Ok(launches)
    }

    /// The launches that the options ask for. It fails if an option fits none of them.
    pub fn chosen(&self) -> Result<Vec<usize>, Error> {
        if self.found.options.launch_number.is_some() || self.planned.len() == 1 {
            return Ok(vec![self.only()?]);
        }
        let mut unused = self.found.options.one_by_one();
        let mut complaints = Vec::new();
        for index in 0..self.planned.len() {
            if unused.is_empty() {
                break;
            }
            // A launch that cannot be loaded says so itself.
            let Ok(Fitted { misfits, .. }) = self.fit(index) else { continue };
            unused.retain(|option| misfits.iter().any(|(misfit, _)| misfit == option));
            complaints.extend(misfits);
        }
        match complaints.into_iter().find(|(option, _)| unused.contains(option)) {
            Some((option, error)) => Err(Error::new(format!(
                "`{}` fits none of the kernels; for the first, {}",
                option.flags(),
                error.message
            ))),
            None => Ok(Vec::from_iter(0..self.planned.len())),
        }
    }

    /// The launch that is meant where a command takes one.
    pub fn only(&self) -> Result<usize, Error> {
        let count = self.planned.len();
        match (self.found.options.launch_number, &self.found.launches[..]) {
            (Some(number), _) if number.get() <= count => Ok(number.get() - 1),
            (Some(number), _) => {
                Err(Error::new(format!("there is no launch {number}; the last is {count}")))
            }
            (None, _) if count == 1 => Ok(0),
            // If it names a kernel, its launch is the first.
            (None, [only]) => {
                only.choose_kernel(&self.catalogue.symbol_names())?;
                let symbol = |it: &Planned| self.catalogue.symbol_of[it.kernel];
                match symbol(&self.planned[0]) == symbol(&self.planned[1])
                    || self.found.options.kernel.is_some()
                {
                    true => Err(Error::new(
                        "several kernels are meant; choose one with `--arch` or `--launch-number`",
                    )),
                    false => Ok(0),
                }
            }
            (None, _) => Err(Error::new(
                "the launch file holds several launches; \
                 choose one with `--kernel` or `--launch-number`",
            )),
        }
    }

    /// What tells a launch from the others, if there are any.
    pub fn name(&self, index: usize) -> Option<String> {
        let name = self.placed_name(index);
        let number = if self.uses[&name] > 1 { format!(" #{}", index + 1) } else { String::new() };
        (self.planned.len() > 1).then(|| format!("{name}{number}"))
    }

    /// Its kernel's short name, and what tells that from the file's others of the name.
    fn placed_name(&self, index: usize) -> String {
        let kernel = self.planned[index].kernel;
        let place = self.file.place(kernel).map(|place| format!(" ({place})"));
        format!("{}{}", self.catalogue.name(kernel), place.unwrap_or_default())
    }

    /// Loads the launch that is meant where a command takes one.
    pub fn load_only(&self) -> Result<Kernel, Error> {
        let index = self.only()?;
        kernel(self.fit_alone(index)?, self.others(&self.planned[index..=index]))
    }

    /// Loads one of the [chosen](Self::chosen) launches. Also returns the options that, added to
    /// the present ones, choose it alone.
    pub fn load(&self, index: usize) -> Result<(Kernel, LaunchOptions), Error> {
        let mut choice = LaunchOptions::default();
        if self.found.options.launch_number.is_some() || self.planned.len() == 1 {
            return Ok((self.load_only()?, choice));
        }
        let fitted = self.fit(index)?;
        let planned = &self.planned[index];
        let name = self.catalogue.name(planned.kernel);
        // `--kernel` would hand it the one launch of another kernel, or options that do not fit.
        let keeps_its_launch = planned.launch.is_some() || self.found.launches.len() > 1;
        let is_named_once = || self.catalogue.names.iter().filter(|it| *it == name).count() == 1;
        if self.uses.get(name) == Some(&1)
            && keeps_its_launch
            && fitted.misfits.is_empty()
            && is_named_once()
        {
            choice.kernel = Some(name.into());
        } else {
            choice.launch_number = NonZero::new(index + 1);
        }
        Ok((kernel(fitted, self.others.clone())?, choice))
    }

    /// One of the [chosen](Self::chosen) launches, for [`KernelText::load_edited`].
    pub fn stated(&self, index: usize) -> Result<Stated, Error> {
        Ok(Stated { kernel: self.planned[index].kernel, launch: self.fit(index)?.launch })
    }

    /// The launch of [`load_only`](Self::load_only), with the options over it.
    pub(crate) fn only_launch_file(&self) -> Result<LaunchFile, Error> {
        let index = self.only()?;
        let mut launch = self.fit_alone(index)?.launch;
        launch.kernel = Some(self.file.names()[self.planned[index].kernel].into());
        Ok(launch)
    }

    /// The words for the kernels that none of these launches runs.
    fn others(&self, checked: &[Planned]) -> Option<String> {
        let mut is_checked = vec![false; self.catalogue.symbol_of.len()];
        checked.iter().for_each(|it| is_checked[it.kernel] = true);
        let others = Vec::from_iter((0..is_checked.len()).filter(|&kernel| !is_checked[kernel]));
        let name = |&kernel: &usize| match self.file.place(kernel) {
            Some(place) => format!("{} ({place})", self.catalogue.name(kernel)),
            None => self.catalogue.name(kernel).into(),
        };
        let shown = if self.file.place(0).is_some() { PLACED_KERNELS_NAMED } else { KERNELS_NAMED };
        let listed = Vec::from_iter(others.iter().take(shown).map(name)).join(", ");
        let kernels = match others.len() {
            0 => None,
            1 => Some(format!("the file's other kernel, {listed}")),
            all if all <= shown => Some(format!("the file's other kernels: {listed}")),
            all => Some(format!("the file's other kernels: {listed} and {} more", all - shown)),
        };
        let unsupported = self.file.unsupported().join(", ");
        let code = (!unsupported.is_empty()).then(|| format!("the file's code for {unsupported}"));
        kernels.into_iter().chain(code).reduce(|kernels, code| format!("{kernels}; {code}"))
    }

    /// Every option must fit a launch that runs alone, unless it repeats one of a whole check.
    fn fit_alone(&self, index: usize) -> Result<Fitted, Error> {
        let fitted = self.fit(index)?;
        match fitted.misfits.first() {
            Some((_, error)) if self.found.options.launch_number.is_none() => Err(error.clone()),
            _ => Ok(fitted),
        }
    }

    fn fit(&self, index: usize) -> Result<Fitted, Error> {
        let Found { launches, options } = &self.found;
        let planned = &self.planned[index];
        let mut stated = planned.launch.map(|it| launches[it].clone()).unwrap_or_default();
        let loaded = self.file.load(planned.kernel, &options.over(stated.clone()))?;
        let fits = |launch: &LaunchFile| loaded.resolve(launch).map(drop);
        if self.is_for_another(&stated, planned) && fits(&options.over(stated.clone())).is_err() {
            stated = LaunchFile::default();
        }
        let mut launch = options.over(stated.clone());
        let mut misfits = Vec::new();
        // Where there are several launches, an option may be meant for only some of them.
        if self.planned.len() > 1 && fits(&launch).is_err() {
            launch = stated;
            fits(&launch)?;
            for option in options.one_by_one() {
                let with_it = option.over(launch.clone());
                match fits(&with_it) {
                    Ok(()) => launch = with_it,
                    Err(error) => {
                        let flags = option.flags();
                        launch.assumptions.push(format!("`{flags}` is not meant for this kernel"));
                        misfits.push((option, error));
                    }
                }
            }
        }
        Ok(Fitted { loaded, launch, misfits })
    }

    /// Whether `--kernel` has taken the launch beside the file from the kernel that it names.
    fn is_for_another(&self, stated: &LaunchFile, planned: &Planned) -> bool {
        let options = &self.found.options;
        let names_another = || {
            let named = stated.choose_kernel(&self.catalogue.symbol_names());
            named.is_ok_and(|symbol| symbol != self.catalogue.symbol_of[planned.kernel])
        };
        options.kernel.is_some() && options.file.is_none() && names_another()
    }
}
