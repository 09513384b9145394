//! One opening of the device, and the files that are saved for it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::kernels::Cache;
use crate::arch::CoreId;
use crate::input::elf::Elf;
use crate::input::host_log::HostLog;
use crate::input::images::kernel_folder;
use crate::input::layout::Layout;
use crate::input::recording::{Misfit, Recording, fitting_layout};

pub struct Session<'c> {
    packed: PathBuf,
    cache: &'c Cache,
    /// The firmware's files in the cache, with the names of their copies.
    firmware: Vec<(&'c Path, String)>,
    derived: Option<Layout>,
    recording: Result<Recording, Misfit>,
}

impl<'c> Session<'c> {
    pub fn read(packed: PathBuf, cache: &'c Cache) -> Self {
        let log = match HostLog::read(&packed, None) {
            Ok(log) => log,
            Err(error) => {
                let recording = Err(Misfit { message: error.message, has_launch: true });
                return Self { packed, cache, firmware: Vec::new(), derived: None, recording };
            }
        };
        let firmware = cache.firmware(&log);
        let brisc = firmware.get(&CoreId::Brisc).and_then(|path| Elf::read(path).ok());
        let derived = brisc.as_ref().and_then(Layout::derive);
        let layouts = derived.map_or_else(|| Layout::table(log.arch).to_vec(), |own| vec![own]);
        let named = |(core, path)| (path, log.arch.firmware_file(core));
        let firmware = firmware.into_iter().map(named).collect();
        let recording = fitting_layout(&log, &layouts).map(|layout| Recording::new(log, layout));
        Self { packed, cache, firmware, derived, recording }
    }

    /// Whether no launch can be seen in it.
    pub fn is_idle(&self) -> bool {
        self.recording.as_ref().is_err_and(|misfit| !misfit.has_launch)
    }

    /// Why it cannot be checked.
    pub fn refusal(self) -> Option<String> {
        self.recording.err().map(|misfit| misfit.message)
    }

    /// Moves the recording to `path`, and writes beside it all that is known about it.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        fs::rename(&self.packed, path)?;
        let folder = kernel_folder(path);
        fs::create_dir_all(&folder)?;
        for (file, name) in &self.firmware {
            fs::copy(file, folder.join(name))?;
        }
        let layout_file = Layout::file_of(path);
        match &self.derived {
            Some(layout) => fs::write(layout_file, serde_json::to_string(layout)? + "\n")?,
            // It would belong to an earlier recording of this name.
            None if layout_file.exists() => fs::remove_file(layout_file)?,
            None => {}
        }
        self.recording.iter().try_for_each(|recording| self.cache.save_kernels(recording, path))
    }
}
