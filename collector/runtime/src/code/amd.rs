//! HIP's bundles and code objects.

use std::path::Path;

use trace_device::{DeviceMemory, Module};
use trace_sim_amdgcn::{binary_targets, load_binary};

use super::Image;
use crate::Target;

/// The processors that it has code for.
fn targets(image: &Image) -> Result<Vec<String>, String> {
    let of_part = |part: &Vec<u8>| binary_targets(part.clone().into());
    let all: Result<Vec<_>, _> = image.parts.iter().map(of_part).collect();
    Ok(all.map_err(|error| format!("a module cannot be read: {error}"))?.concat())
}

/// The target of `image` that the program is best told of: the usual one, or else its first.
pub(crate) fn choose_target(image: &Image) -> Option<Target> {
    let all = Vec::from_iter(targets(image).ok()?.iter().filter_map(|name| name.parse().ok()));
    all.iter().find(|it| **it == Target::usual_amd()).or(all.first()).cloned()
}

pub(crate) fn load(
    image: &Image,
    target: &Target,
    file: &Path,
    memory: &mut DeviceMemory,
) -> Result<Module, String> {
    let (all, name) = (targets(image)?, target.to_string());
    let Some(part) = image.parts.first().filter(|_| all.contains(&name)) else {
        let other = all.first().map(|other| format!("give `--arch {other}`, or "));
        let other = other.unwrap_or_default();
        return Err(format!(
            "a module has no code for {name}; {other}rebuild it with `--offload-arch={name}`"
        ));
    };
    load_binary(part.clone().into(), &name, file, memory).map_err(|error| error.to_string())
}
