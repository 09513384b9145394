//! Opens a file of kernels, and hands it to the parser of its target.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use trace_sim::internal::{KernelFile, template_text};

use super::{Fitted, Launches, Listing, Stated, kernel};
use crate::detect::{self, Kind};
use crate::file::InputFile;
use crate::launch::{self, Found};
use crate::library::Library;
use crate::{Error, Input, Kernel, LaunchOptions};

/// An opened input, which may stand for several.
#[expect(clippy::exhaustive_enums, reason = "it is no part of the stable API")]
#[expect(clippy::large_enum_variant, reason = "one is made for a file, and taken apart at once")]
pub enum Opened {
    /// Anything but GPU kernels.
    One(Input),
    /// PTX, AMDGCN assembly or an AMD binary.
    Kernels(KernelText),
}

/// Opens a file as [`open`](crate::open) does, but chooses no kernel yet.
pub fn open_all(path: &Path, options: &LaunchOptions, threads: usize) -> Result<Opened, Error> {
    let open = || {
        let file = InputFile::new(path)?;
        match detect::kind(&file)? {
            kind @ (Kind::Amdgcn | Kind::Ptx | Kind::Binary) => {
                KernelText::read(&file, kind).map(Opened::Kernels)
            }
            _ => crate::open_file(&file, options, threads).map(Opened::One),
        }
    };
    open().map_err(|error| error.in_file(path))
}

/// What a file of kernels is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Language {
    Ptx,
    Amdgcn,
}

/// A file of kernels.
pub struct KernelText {
    kind: Kind,
    /// Empty for a binary.
    pub(crate) text: String,
    library: Option<Arc<Library>>,
    path: PathBuf,
}

impl KernelText {
    pub(crate) fn read(file: &InputFile, kind: Kind) -> Result<Self, Error> {
        let path = file.path.into();
        if kind != Kind::Binary {
            return Ok(Self { kind, text: file.text(kind)?, library: None, path });
        }
        let library = Library::open(file.content(), file.path)?;
        if !library.has_kernels() {
            let other =
                || detect::refusal(&file.head).unwrap_or("byte 0x0: this is no AMD binary").into();
            return Err(Error::new(library.refusal().unwrap_or_else(other)));
        }
        Ok(Self { kind, text: String::new(), library: Some(Arc::new(library)), path })
    }

    pub(crate) fn in_memory(text: &str, name: &Path) -> Result<Self, Error> {
        match detect::by_content(text.as_bytes()) {
            Some(kind @ (Kind::Amdgcn | Kind::Ptx)) => {
                let text = trace_formats::decode(text.as_bytes());
                Ok(Self { kind, text, library: None, path: name.into() })
            }
            _ => Err(Error::new("this is neither PTX nor AMDGCN assembly")),
        }
    }

    /// Its text, unless it is a binary.
    pub fn source(&self) -> Option<(&str, Language)> {
        match self.kind {
            Kind::Ptx => Some((&self.text, Language::Ptx)),
            Kind::Amdgcn => Some((&self.text, Language::Amdgcn)),
            _ => None,
        }
    }

    /// Loads some of its launches from `text`, which has the same kernels with other instructions.
    pub fn load_edited<'s>(
        &self,
        text: &str,
        launches: impl Iterator<Item = &'s Stated>,
        options: &LaunchOptions,
    ) -> Result<Vec<Kernel>, Error> {
        let edited =
            Self { kind: self.kind, text: text.into(), library: None, path: self.path.clone() };
        let file = edited.parse(options)?;
        let load = |stated: &Stated| {
            let loaded = file.load(stated.kernel, &stated.launch)?;
            kernel(Fitted { loaded, launch: stated.launch.clone(), misfits: Vec::new() }, None)
        };
        launches.map(load).collect()
    }

    fn parse(&self, options: &LaunchOptions) -> Result<Arc<dyn KernelFile + '_>, Error> {
        Ok(match (&self.library, self.kind) {
            (Some(library), _) => library.clone(),
            (_, Kind::Amdgcn) => {
                trace_sim_amdgcn::parse_file(&self.text, &self.path, &options.source_roots)?.into()
            }
            _ => trace_sim_ptx::parse_file(&self.text, &self.path)?.into(),
        })
    }

    /// The kernels that `options` choose.
    pub fn list(&self, options: &LaunchOptions) -> Result<Listing<'_>, Error> {
        Listing::new(self.parse(options)?, options)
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
        Launches::new(self.parse(&found.options)?, found)
    }
}
