//! A kernel with the launch that a launch file describes.

use std::path::Path;
use std::sync::Arc;

use trace_sim::internal::{FileLaunch, memory_of};
use trace_sim::{Error, Launch, LaunchFile};

use crate::analysis::LaunchPlan;
use crate::decode::{Variables, signature};
use crate::layout::tensor_map;
use crate::module::{Entry, MOST_DYNAMIC_SHARED_BYTES, ParsedFile};
use crate::program::Program;

/// One entry of a PTX file, with one launch of it.
pub struct Kernel {
    entry: Arc<Entry>,
    pub(crate) file_launch: FileLaunch,
}

trace_sim::delegate_simulator!(Kernel, file_launch);

impl Kernel {
    /// Decodes the entry of `text` that `launch` names. `path` is where the text came from: errors
    /// and traces name it, and source files are looked for beside it.
    pub fn load(text: &str, path: &Path, launch: &LaunchFile) -> Result<Self, Error> {
        Self::decode(text, path, launch).map_err(|error| error.in_file(path))
    }

    fn decode(text: &str, path: &Path, file: &LaunchFile) -> Result<Self, Error> {
        let parsed = ParsedFile::new(text, path)?;
        let functions: Vec<_> = parsed.ast.entries().collect();
        let names: Vec<_> = functions.iter().map(|function| function.name).collect();
        let function = functions[file.choose_kernel(&names)?];
        let launch = file.resolve(&signature(&parsed.ast, function))?;
        if launch.shared_bytes > MOST_DYNAMIC_SHARED_BYTES {
            let problem = format!("`shared_bytes` may be {MOST_DYNAMIC_SHARED_BYTES} at most");
            return Err(file.error("shared_bytes", problem));
        }
        let mut memory = memory_of(&launch);
        let (entry, _) = parsed.decode(function, Variables::new(&parsed.ast, &mut memory))?;
        let entry = Arc::new(entry);
        let file_launch = FileLaunch::new(launch, entry.clone(), memory, tensor_map::encode)?;
        Ok(Self { entry, file_launch })
    }

    /// The launch, with everything that the launch file left out filled in.
    pub fn launch(&self) -> &Launch {
        self.file_launch.described()
    }

    /// The whole file.
    pub(crate) fn text(&self) -> &str {
        &self.program().listing.file.text
    }

    pub(crate) fn program(&self) -> &Program {
        &self.entry.program
    }

    /// Analyses the program as a run of this launch does.
    pub(crate) fn plan(&self) -> LaunchPlan {
        LaunchPlan::new(self.program(), self.file_launch.config(), self.file_launch.memory())
    }
}
