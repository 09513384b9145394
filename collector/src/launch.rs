//! Finds out how a GPU kernel is launched: from options, else its launch file, else Triton's
//! metadata.
//!
//! What none of them says, the simulator assumes and lists in the trace's header.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use trace_sim::{Fill, LaunchFile};

use crate::file::in_any_case;
use crate::{Error, triton};

/// What the user says about a launch. Each part replaces that part of the launch file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LaunchOptions {
    /// The launch file, in place of the one beside the kernel.
    pub file: Option<PathBuf>,
    /// The entry's name, or a pattern with `*` for several.
    pub kernel: Option<String>,
    /// Which of the launches that a check of the file runs, from 1.
    pub launch_number: Option<NonZeroUsize>,
    /// Workgroups or CTAs in the grid.
    pub grid: Option<[u32; 3]>,
    /// Threads in each.
    pub block: Option<[u32; 3]>,
    /// CTAs in a cluster.
    pub cluster: Option<[u32; 3]>,
    /// Dynamic shared memory or LDS.
    pub shared_bytes: Option<u32>,
    /// Values of scalar arguments, each with its name or its position from 0.
    pub arguments: Vec<(String, String)>,
    /// What the buffers hold whose contents the launch does not state.
    pub fill: Option<Fill>,
    /// The step limit of the runs to come, if not the default. Opening a Tensix program runs it
    /// once.
    pub step_limit: Option<u64>,
    /// The AMD processor whose kernels are taken, such as `gfx942`, where a binary has several.
    pub arch: Option<String>,
    /// Further folders below which assembly may `.include` files.
    pub source_roots: Vec<PathBuf>,
}

impl LaunchOptions {
    /// These options, with the choice of launch, the sizes, the arguments and the fill that `other`
    /// gives in place of their own.
    pub fn with(&self, other: &Self) -> Self {
        Self {
            kernel: other.kernel.clone().or_else(|| self.kernel.clone()),
            arch: other.arch.clone().or_else(|| self.arch.clone()),
            launch_number: other.launch_number.or(self.launch_number),
            grid: other.grid.or(self.grid),
            block: other.block.or(self.block),
            cluster: other.cluster.or(self.cluster),
            shared_bytes: other.shared_bytes.or(self.shared_bytes),
            arguments: [&self.arguments[..], &other.arguments].concat(),
            fill: other.fill.or(self.fill),
            ..self.clone()
        }
    }

    /// The choice of launch, the sizes, the arguments and the fill, as the command takes them.
    pub fn flags(&self) -> String {
        let mut flags = Vec::new();
        flags.extend(self.kernel.as_ref().map(|name| {
            let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "_:.".contains(it));
            let quoted = format!("'{}'", name.replace('\'', r"'\''"));
            format!("--kernel {}", if is_plain { name } else { &quoted })
        }));
        flags.extend(self.arch.as_ref().map(|arch| format!("--arch {arch}")));
        flags.extend(self.launch_number.map(|number| format!("--launch-number {number}")));
        for (name, sizes) in [("grid", self.grid), ("block", self.block), ("cluster", self.cluster)]
        {
            flags.extend(sizes.map(|sizes| match sizes {
                [x, 1, 1] => format!("--{name} {x}"),
                [x, y, 1] => format!("--{name} {x},{y}"),
                [x, y, z] => format!("--{name} {x},{y},{z}"),
            }));
        }
        flags.extend(self.shared_bytes.map(|bytes| format!("--shared-bytes {bytes}")));
        flags.extend(self.arguments.iter().map(|(key, value)| format!("--arg {key}={value}")));
        flags.extend(self.fill.map(|fill| format!("--fill {fill}")));
        flags.join(" ")
    }

    /// Each size, argument and fill alone. A cluster comes before the grid that it must divide.
    pub(crate) fn one_by_one(&self) -> Vec<Self> {
        let none = Self::default;
        let mut all = vec![
            Self { cluster: self.cluster, ..none() },
            Self { grid: self.grid, ..none() },
            Self { block: self.block, ..none() },
            Self { shared_bytes: self.shared_bytes, ..none() },
            Self { fill: self.fill, ..none() },
        ];
        all.extend(self.arguments.iter().map(|it| Self { arguments: vec![it.clone()], ..none() }));
        all.retain(|option| *option != none());
        all
    }

    /// `launch`, with the parts that these options replace.
    pub(crate) fn over(&self, mut launch: LaunchFile) -> LaunchFile {
        launch.overrides.extend(self.arguments.iter().cloned());
        launch.kernel = self.kernel.clone().or(launch.kernel);
        launch.grid = self.grid.or(launch.grid);
        launch.block = self.block.or(launch.block);
        launch.cluster = self.cluster.or(launch.cluster);
        launch.fill = self.fill.or(launch.fill);
        launch.shared_bytes = self.shared_bytes.or(launch.shared_bytes);
        launch
    }
}

/// What is known about the launches of a file's kernels.
pub(crate) struct Found {
    /// There is at least one, which may state nothing.
    pub launches: Vec<LaunchFile>,
    /// What is still to be laid over them.
    pub options: LaunchOptions,
}

pub(crate) fn find(kernel: &Path, options: &LaunchOptions) -> Result<Found, Error> {
    match options.file.is_none().then(|| file_beside(kernel)).flatten() {
        Some(path) => {
            Ok(Found { launches: LaunchFile::read_all(&path)?, options: options.clone() })
        }
        None => find_elsewhere(kernel, options),
    }
}

/// Like [`find`], as if no launch file lay beside the kernel.
pub(crate) fn find_elsewhere(kernel: &Path, options: &LaunchOptions) -> Result<Found, Error> {
    let mut options = options.clone();
    let launches = if let Some(path) = &options.file {
        LaunchFile::read_all(path)?
    } else if let Some(launch) = triton::launch(kernel, &options.arguments)? {
        // It has taken in the arguments already.
        options.arguments.clear();
        vec![launch]
    } else {
        vec![LaunchFile::default()]
    };
    Ok(Found { launches, options })
}

/// `NAME.launch.json` in any letter case, where `NAME` is the kernel's name less its extension.
fn file_beside(kernel: &Path) -> Option<PathBuf> {
    // A browser or an editor may have added `.txt` to the real extension.
    let inner = kernel.with_extension("");
    let has_two = inner
        .extension()
        .is_some_and(|it| ["ptx", "amdgcn", "s"].iter().any(|own| it.eq_ignore_ascii_case(own)));
    let as_named = || in_any_case(&kernel.with_extension("launch.json"));
    as_named().or_else(|| has_two.then(|| in_any_case(&inner.with_extension("launch.json")))?)
}
