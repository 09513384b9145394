//! A file that appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

const UNFINISHED: &str = ".partial";

/// A file that is written under a hidden name and renamed by [`commit`](Self::commit). If it is
/// dropped first, it is removed and whatever stood at its path stays.
///
/// A path that names a device or a pipe is written directly, and a symbolic link is followed.
#[derive(Debug)]
pub struct AtomicFile {
    file: File,
    rename: Option<(TempPath, PathBuf)>,
}

impl AtomicFile {
    /// Starts a file that will replace `path`.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return Ok(Self { file: File::options().write(true).open(path)?, rename: None });
        }
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
        // Opening it ourselves gives the usual permissions, and errors that name no temporary path.
        let temporary = tempfile::Builder::new()
            .prefix(".")
            .suffix(UNFINISHED)
            .make_in(folder, |path| File::create_new(path))?;
        let (file, temporary) = temporary.into_parts();
        existing.map_or(Ok(()), |existing| file.set_permissions(existing.permissions()))?;
        Ok(Self { file, rename: Some((temporary, path)) })
    }

    /// Whether `path` is such a hidden name: its writer is still at work, or was killed.
    pub fn is_unfinished(path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        name.starts_with(b".") && name.ends_with(UNFINISHED.as_bytes())
    }

    /// The hidden name that it is written under. A device or a pipe has none.
    pub fn unfinished_path(&self) -> Option<&Path> {
        self.rename.as_ref().map(|(temporary, _)| &**temporary)
    }

    /// Makes sure that the bytes are on the disk, and renames the file into place.
    pub fn commit(self) -> io::Result<()> {
        let Some((temporary, path)) = self.rename else { return Ok(()) };
        self.file.sync_data()?;
        drop(self.file);
        temporary.persist(path).map_err(|refusal| refusal.error)
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
