//! Finds the text of the source lines that a kernel's debug information names.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;
use trace_formats::Frame;

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_LINE_CHARACTERS: usize = 400;
/// A kernel names its sources itself, so only files of these kinds are ever quoted.
const EXTENSIONS: [&str; 13] =
    ["py", "cu", "cuh", "hip", "cl", "c", "cc", "cpp", "cxx", "h", "hpp", "inl", "rs"];

/// The source files of one kernel, each read at most once.
#[derive(Debug, Default)]
pub struct Sources {
    folder: Option<PathBuf>,
    files: Mutex<FxHashMap<String, Vec<String>>>,
}

impl Sources {
    /// Looks where the compiler said, from the kernel's folder, and then beside the kernel.
    /// The [default](Self::default) reads no files.
    pub fn beside(kernel: &Path) -> Self {
        Self { folder: kernel.parent().map(Path::to_owned), files: Mutex::default() }
    }

    /// Line `line` of `file`, with its text if the file can be found.
    pub fn frame(&self, file: &str, line: u32) -> Frame {
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        let lines = files
            .entry(file.to_owned())
            .or_insert_with(|| self.read(Path::new(file)).unwrap_or_default());
        let mut frame = Frame::new(file, line);
        frame.text = line.checked_sub(1).and_then(|index| lines.get(index as usize)).cloned();
        frame
    }

    fn read(&self, file: &Path) -> Option<Vec<String>> {
        let folder = self.folder.as_ref()?;
        EXTENSIONS.contains(&file.extension()?.to_str()?).then_some(())?;
        let usable = |path: &PathBuf| {
            path.metadata().is_ok_and(|m| m.is_file() && m.len() <= MAX_FILE_BYTES)
        };
        let bytes =
            fs::read([folder.join(file), folder.join(file.file_name()?)].into_iter().find(usable)?)
                .ok()?;
        Some(
            crate::file::decode(bytes)
                .lines()
                .map(|line| line.trim_end().chars().take(MAX_LINE_CHARACTERS).collect())
                .collect(),
        )
    }
}
