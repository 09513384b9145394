//! Finds the text of the source lines that a kernel's debug information names.
//!
//! An input names its sources itself, and may come from a stranger. So a file is quoted only if it
//! is source code and, with every link resolved, lies below a root.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::{env, fs, path};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use trace_formats::Frame;

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_LINE_CHARACTERS: usize = 400;
const EXTENSIONS: [&str; 13] =
    ["py", "cu", "cuh", "hip", "cl", "c", "cc", "cpp", "cxx", "h", "hpp", "inl", "rs"];
/// What marks the top folder of a checkout.
const CHECKOUT_MARKS: [&str; 3] = [".git", ".hg", ".jj"];

/// Whether `path` has the extension of source code that reports quote.
#[doc(hidden)]
pub fn is_source_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension == *known))
}

/// What became of the search for one file.
#[derive(Debug)]
enum Lookup {
    Lines(Vec<String>),
    /// It exists, but below no root.
    Withheld,
    Absent,
}

/// A folder whose files may be quoted, with its links resolved.
#[derive(Debug)]
enum Root {
    Tree(PathBuf),
    /// Its subfolders do not count.
    Flat(PathBuf),
}

impl Root {
    /// The roots that `folder` has by default: itself, and the checkout that it lies in.
    fn around(folder: &Path) -> Vec<Self> {
        let Ok(folder) = fs::canonicalize(folder) else { return Vec::new() };
        let shared = [env::home_dir(), Some(env::temp_dir())];
        let shared = Vec::from_iter(shared.iter().flatten().flat_map(fs::canonicalize));
        // The home folder, the temporary one and those above them hold far more than one project.
        let is_wide = |it: &Path| it.parent().is_none() || shared.iter().any(|s| s.starts_with(it));
        if is_wide(&folder) {
            return vec![Self::Flat(folder)];
        }
        let is_checkout = |it: &&Path| CHECKOUT_MARKS.iter().any(|mark| it.join(mark).exists());
        let checkout = folder.ancestors().take_while(|it| !is_wide(it)).find(is_checkout);
        vec![Self::Tree(checkout.unwrap_or(&folder).into())]
    }

    fn holds(&self, file: &Path) -> bool {
        match self {
            Self::Tree(root) => file.starts_with(root),
            Self::Flat(root) => file.parent() == Some(root),
        }
    }
}

/// The source files of one kernel, each read at most once.
#[derive(Debug, Default)]
pub struct Sources {
    /// Where a name is looked up from, in order.
    folders: Vec<PathBuf>,
    /// Roots that the user added. A name's last parts are also looked up from these.
    added: Vec<PathBuf>,
    roots: Vec<Root>,
    files: Mutex<FxHashMap<String, Arc<Lookup>>>,
}

// The lock guards a cache, which a panic cannot leave half written.
impl std::panic::RefUnwindSafe for Sources {}

impl Sources {
    /// Looks where the compiler said, from the kernel's folder, and then beside the kernel. The
    /// roots are that folder and the working directory, each with the checkout that it lies in.
    /// The [default](Self::default) reads no files.
    pub fn beside(kernel: &Path) -> Self {
        let Some(folder) = kernel.parent().map(|folder| Path::new(".").join(folder)) else {
            return Self::default();
        };
        let roots = [&folder, Path::new(".")].into_iter().flat_map(Root::around).collect();
        Self { folders: vec![folder], roots, ..Self::default() }
    }

    /// Also looks from the folder above the kernel's, which does not become a root.
    pub fn and_above(mut self) -> Self {
        let own = self.folders.first().and_then(|folder| path::absolute(folder).ok());
        self.folders.extend(own.as_deref().and_then(Path::parent).map(Path::to_owned));
        self
    }

    /// Adds roots. A file that was compiled elsewhere is found below one by the end of its path.
    pub fn with_roots(mut self, roots: &[PathBuf]) -> Self {
        for root in roots.iter().flat_map(fs::canonicalize) {
            self.added.push(root.clone());
            self.roots.push(Root::Tree(root));
        }
        self
    }

    /// Line `line` of `file`, with its text if the file can be found below a root.
    pub fn frame(&self, file: &str, line: u32) -> Frame {
        let mut frame = Frame::new(file, line);
        if let Lookup::Lines(lines) = &*self.lookup(file) {
            frame.text = line.checked_sub(1).and_then(|index| lines.get(index as usize)).cloned();
        }
        frame
    }

    /// Whether `path`, with every link resolved, lies below a root.
    #[doc(hidden)]
    pub fn lies_below_a_root(&self, path: &Path) -> bool {
        fs::canonicalize(path).is_ok_and(|path| self.roots.iter().any(|root| root.holds(&path)))
    }

    /// Whether `file` would be quoted if it lay below a root.
    pub fn withholds(&self, file: &str) -> bool {
        matches!(*self.lookup(file), Lookup::Withheld)
    }

    fn lookup(&self, file: &str) -> Arc<Lookup> {
        let mut files = self.files.lock();
        files.entry(file.into()).or_insert_with(|| self.read(Path::new(file)).into()).clone()
    }

    fn read(&self, file: &Path) -> Lookup {
        let is_quotable = |path: &PathBuf| {
            is_source_file(path)
                && path.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_FILE_BYTES)
        };
        let mut lookup = Lookup::Absent;
        for path in self.candidates(file).into_iter().flat_map(fs::canonicalize).filter(is_quotable)
        {
            if !self.roots.iter().any(|root| root.holds(&path)) {
                lookup = Lookup::Withheld;
            } else if let Ok(text) = crate::file::read_text(&path, MAX_FILE_BYTES) {
                let cut = |line: &str| line.trim_end().chars().take(MAX_LINE_CHARACTERS).collect();
                return Lookup::Lines(text.lines().map(cut).collect());
            }
        }
        lookup
    }

    /// Where `file` may be, the closest match first.
    fn candidates(&self, file: &Path) -> Vec<PathBuf> {
        const LONGEST_SUFFIX: usize = 32;
        let Some(name) = file.file_name().filter(|_| is_source_file(file)) else {
            return Vec::new();
        };
        let mut paths = Vec::new();
        for folder in &self.folders {
            paths.extend([folder.join(file), folder.join(name)]);
        }
        let is_name = |part: &Component| matches!(part, Component::Normal(_));
        let mut parts =
            Vec::from_iter(file.components().rev().take_while(is_name).take(LONGEST_SUFFIX));
        parts.reverse();
        for start in 0..parts.len() {
            let suffix = PathBuf::from_iter(&parts[start..]);
            paths.extend(self.added.iter().map(|root| root.join(&suffix)));
        }
        paths
    }
}
