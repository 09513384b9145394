//! The launches that a file of kernels stands for: those that its launch file states, and an
//! assumed one for each other kernel.
//!
//! The file is parsed once, and each launch is loaded when it is wanted, from any thread. This is
//! shared with the crates of this workspace, and is no part of the stable API.

use std::collections::HashMap;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use trace_sim::internal::{FileLaunch, KernelFile, LoadedKernel, short_names, template_text};

use crate::detect::{self, Kind};
use crate::file::InputFile;
use crate::launch::{self, Found};
use crate::{Error, Input, Kernel, LaunchFile, LaunchOptions};

/// How many of the kernels that are left out a report names.
const KERNELS_NAMED: usize = 64;

/// An opened input, which may stand for several.
#[expect(clippy::exhaustive_enums, reason = "it is no part of the stable API")]
#[expect(clippy::large_enum_variant, reason = "one is made for a file, and taken apart at once")]
pub enum Opened {
    /// Anything but GPU kernels.
    One(Input),
    /// PTX or AMDGCN assembly.
    Kernels(KernelText),
}

/// Opens a file as [`open`](crate::open) does, but chooses no kernel yet.
pub fn open_all(path: &Path, options: &LaunchOptions, threads: usize) -> Result<Opened, Error> {
    let open = || {
        let file = InputFile::new(path)?;
        match detect::kind(&file)? {
            kind @ (Kind::Amdgcn | Kind::Ptx) => KernelText::read(&file, kind).map(Opened::Kernels),
            _ => crate::open_file(&file, options, threads).map(Opened::One),
        }
    };
    open().map_err(|error| error.in_file(path))
}

/// The text of a file of kernels.
pub struct KernelText {
    kind: Kind,
    pub(crate) text: String,
    path: PathBuf,
}

impl KernelText {
    pub(crate) fn read(file: &InputFile, kind: Kind) -> Result<Self, Error> {
        Ok(Self { kind, text: file.text(kind)?, path: file.path.into() })
    }

    pub(crate) fn in_memory(text: &str, name: &Path) -> Result<Self, Error> {
        match detect::by_content(text.as_bytes()) {
            Some(kind @ (Kind::Amdgcn | Kind::Ptx)) => {
                Ok(Self { kind, text: trace_formats::decode(text.as_bytes()), path: name.into() })
            }
            _ => Err(Error::new("this is neither PTX nor AMDGCN assembly")),
        }
    }

    /// Its launches, from its launch file and `options`.
    pub fn launches(&self, options: &LaunchOptions) -> Result<Launches<'_>, Error> {
        self.launches_of(launch::find(&self.path, options)?)
    }

    /// The text of a launch file for all its kernels, with the values that a check would assume.
    /// The launch file beside it is not read, since that may be what the text is written to.
    pub fn template(&self, options: &LaunchOptions) -> Result<String, Error> {
        let launches = self.launches_of(launch::find_elsewhere(&self.path, options)?)?;
        let resolve = |index| {
            let fitted = launches.fit(index)?;
            fitted.loaded.resolve(&fitted.launch)
        };
        let all: Result<Vec<_>, _> = launches.chosen()?.into_iter().map(resolve).collect();
        Ok(template_text(&all?))
    }

    pub(crate) fn launches_of(&self, found: Found) -> Result<Launches<'_>, Error> {
        let file = match self.kind {
            Kind::Amdgcn => trace_sim_amdgcn::parse_file(&self.text, &self.path)?,
            _ => trace_sim_ptx::parse_file(&self.text, &self.path)?,
        };
        let symbols = file.names();
        let planned = plan(&symbols, &found)?;
        let names = short_names(&symbols);
        let mut uses = HashMap::new();
        planned.iter().for_each(|it| *uses.entry(names[it.kernel].clone()).or_default() += 1);
        Ok(Launches { file, found, planned, names, uses })
    }
}

/// One launch, before its kernel is decoded.
struct Planned {
    /// An index into the file's kernels.
    kernel: usize,
    /// An index into the launches that were found, unless none is for this kernel.
    launch: Option<usize>,
}

/// The stated launches in their order, then an assumed one for each kernel that is left.
fn plan(symbols: &[&str], found: &Found) -> Result<Vec<Planned>, Error> {
    let options = &found.options;
    let wanted = |launch: &LaunchFile| options.over(launch.clone()).choose_kernel(symbols);
    if let ([only], Some(_)) = (&found.launches[..], &options.kernel) {
        // The option replaces that launch's key.
        return Ok(vec![Planned { kernel: wanted(only)?, launch: Some(0) }]);
    }
    let mut planned = Vec::new();
    for (index, launch) in found.launches.iter().enumerate() {
        let is_for_all = launch.kernel.is_none() && !launch.has_arguments() && symbols.len() > 1;
        let kernels = if is_for_all {
            0..symbols.len()
        } else {
            launch.choose_kernel(symbols).map(|kernel| kernel..kernel + 1)?
        };
        planned.extend(kernels.map(|kernel| Planned { kernel, launch: Some(index) }));
    }
    let mut is_stated = vec![false; symbols.len()];
    planned.iter().for_each(|it| is_stated[it.kernel] = true);
    // Whoever names a launch file asks for its launches, and for no others.
    if options.file.is_none() || options.kernel.is_some() {
        let others = (0..symbols.len()).filter(|&kernel| !is_stated[kernel]);
        planned.extend(others.map(|kernel| Planned { kernel, launch: None }));
    }
    if options.kernel.is_some() {
        let kernel = wanted(&LaunchFile::default())?;
        planned.retain(|it| it.kernel == kernel);
    }
    Ok(planned)
}

/// The launches of one file. There is at least one, and they are indexed from 0.
pub struct Launches<'t> {
    file: Box<dyn KernelFile + 't>,
    found: Found,
    planned: Vec<Planned>,
    /// The short name of each kernel.
    names: Vec<String>,
    /// How many launches there are of kernels with each short name.
    uses: HashMap<String, usize>,
}

/// A decoded kernel, and its launch with the options that fit it.
struct Fitted {
    loaded: LoadedKernel,
    launch: LaunchFile,
    /// The other options, each with what is wrong with it.
    misfits: Vec<(LaunchOptions, Error)>,
}

impl Launches<'_> {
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
            (None, [only]) => only.choose_kernel(&self.file.names()).map(|_| 0),
            (None, _) => Err(Error::new(
                "the launch file holds several launches; \
                 choose one with `--kernel` or `--launch-number`",
            )),
        }
    }

    /// What tells a launch from the others, if there are any.
    pub fn name(&self, index: usize) -> Option<String> {
        let name = &self.names[self.planned[index].kernel];
        let number = if self.uses[name] > 1 { format!(" #{}", index + 1) } else { String::new() };
        (self.planned.len() > 1).then(|| format!("{name}{number}"))
    }

    /// Loads the launch that is meant where a command takes one.
    pub fn load_only(&self) -> Result<Kernel, Error> {
        let index = self.only()?;
        self.kernel(self.fit_alone(index)?, &self.planned[index..=index])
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
        let name = &self.names[planned.kernel];
        // `--kernel` would hand it the one launch of another kernel, or options that do not fit.
        let keeps_its_launch = planned.launch.is_some() || self.found.launches.len() > 1;
        let is_named_once = self.names.iter().filter(|it| *it == name).count() == 1;
        if is_named_once && self.uses[name] == 1 && keeps_its_launch && fitted.misfits.is_empty() {
            choice.kernel = Some(name.clone());
        } else {
            choice.launch_number = NonZero::new(index + 1);
        }
        Ok((self.kernel(fitted, &self.planned)?, choice))
    }

    /// The launch of [`load_only`](Self::load_only), with the options over it.
    pub(crate) fn only_launch_file(&self) -> Result<LaunchFile, Error> {
        let index = self.only()?;
        let mut launch = self.fit_alone(index)?.launch;
        launch.kernel = Some(self.file.names()[self.planned[index].kernel].into());
        Ok(launch)
    }

    /// `checked` are the launches that run with it.
    fn kernel(&self, fitted: Fitted, checked: &[Planned]) -> Result<Kernel, Error> {
        let simulator = FileLaunch::new(Arc::new(fitted.loaded), &fitted.launch)?;
        Ok(Kernel::launched(Box::new(simulator), fitted.launch, self.others(checked)))
    }

    /// The words for the kernels that none of these launches runs.
    fn others(&self, checked: &[Planned]) -> Option<String> {
        let mut names: Vec<_> = self.names.iter().map(|name| Some(&**name)).collect();
        checked.iter().for_each(|it| names[it.kernel] = None);
        let names: Vec<_> = names.into_iter().flatten().collect();
        let listed = names[..names.len().min(KERNELS_NAMED)].join(", ");
        Some(match names.len() {
            0 => return None,
            1 => format!("the file's other kernel, {listed}"),
            2..=KERNELS_NAMED => format!("the file's other kernels: {listed}"),
            all => format!("the file's other kernels: {listed} and {} more", all - KERNELS_NAMED),
        })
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
            stated.choose_kernel(&self.file.names()).is_ok_and(|kernel| kernel != planned.kernel)
        };
        options.kernel.is_some() && options.file.is_none() && names_another()
    }
}
