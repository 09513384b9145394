//! What an output may replace. Every command asks here before it writes anything.
//!
//! An output may replace an earlier one of its own sort, or a file that the tool does not read. It
//! never replaces an input of the run, another of its outputs, or a file of another sort.

use std::fs;
use std::path::{self, Path, PathBuf};

use anyhow::{Result, bail};
pub use trace_collector::sort::Sort;

use crate::output;

/// Refuses `outputs` unless all can be written with nothing lost. `inputs` are the files and
/// folders that the run reads. Standard output, devices and pipes always pass.
pub fn guard(
    outputs: &[(&Path, Sort)],
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    let inputs: Vec<_> = inputs.into_iter().map(|input| resolved(input.as_ref())).collect();
    let mut taken = Vec::new();
    for &(path, sort) in outputs.iter().filter(|(path, _)| is_replaced(path)) {
        let name = path.display();
        let target = resolved(path);
        let is_in_a_folder = inputs.iter().any(|it| target.starts_with(it) && it.is_dir());
        let is_input = inputs.contains(&target)
            || is_in_a_folder && target.is_file() && trace_collector::is_input(&target);
        if is_input {
            bail!("{name} is an input, so it cannot also be an output");
        }
        if taken.contains(&target) {
            bail!("two outputs cannot both go to {name}");
        }
        let present = Sort::of_file(&target);
        if !may_replace(sort, present) {
            let present = present.noun();
            let new = sort.noun();
            bail!("{name} is {present}, which {new} must not replace; remove it, or name another");
        }
        taken.push(target);
    }
    Ok(())
}

fn may_replace(new: Sort, present: Sort) -> bool {
    // `simulate`, `collect` and `record` share a default name, and a simulation can be repeated.
    let replaces_a_simulation = new == Sort::CollectedTrace && present == Sort::SimulatedTrace;
    present == Sort::Other || present == new || replaces_a_simulation
}

fn is_replaced(path: &Path) -> bool {
    !output::is_stdout(path) && (path.is_file() || !path.exists())
}

/// The one name of a file that need not exist yet.
pub fn resolved(path: &Path) -> PathBuf {
    let path = path::absolute(path).unwrap_or_default();
    let through = |ancestor: &Path| {
        let mut whole = fs::canonicalize(ancestor).ok()?;
        for part in path.strip_prefix(ancestor).ok()?.components() {
            match part {
                path::Component::ParentDir => _ = whole.pop(),
                _ => whole.push(part),
            }
        }
        Some(whole)
    };
    path.ancestors().find_map(through).unwrap_or_default()
}
