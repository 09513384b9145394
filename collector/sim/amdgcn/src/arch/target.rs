//! The processor that a kernel is for.

use trace_device::float::{self, Format};

use super::processors::{self, Features, MatrixCores};

/// A processor and the wave size that the kernel was compiled for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// Such as `gfx942`.
    pub name: String,
    /// 9 for gfx9, and so on.
    pub generation: u32,
    pub lanes: u32,
    pub features: &'static Features,
    /// See [`Features::has_ecc`]. A target id can turn it on or off.
    pub has_ecc: bool,
}

impl Target {
    /// Finds the processor in a target id such as `amdgcn-amd-amdhsa--gfx90a:xnack-`.
    pub fn parse(id: &str) -> Result<Self, String> {
        let name = id.find("gfx").and_then(|at| id[at..].split([':', '+']).next()).unwrap_or(id);
        let digits = name.strip_prefix("gfx").unwrap_or_default();
        // `gfx11-generic` names its generation outright; otherwise two characters follow it.
        let generation = match digits.split_once('-') {
            Some((generation, _)) => Some(generation),
            None => digits.get(..digits.len().saturating_sub(2)),
        };
        let features = generation
            .and_then(|generation| processors::features(name, generation.parse().ok()?))
            .ok_or_else(|| format!("the target `{name}` is not supported; gfx9 to gfx12 are"))?;
        let generation = features.generation;
        let lanes = if generation == 9 { 64 } else { 32 };
        let has_ecc = id.contains("sramecc+") || features.has_ecc && !id.contains("sramecc-");
        Ok(Self { name: name.into(), generation, lanes, features, has_ecc })
    }

    /// The format that mnemonics call `name`. CDNA3 has 8-bit ones of its own.
    pub fn float_format(&self, name: &str) -> Option<&'static Format> {
        let is_own = self.features.matrix_cores == MatrixCores::Cdna3;
        float::named(match name {
            "fp8" if is_own => "e4m3fnuz",
            "bf8" if is_own => "e5m2fnuz",
            "fp8" => "e4m3",
            "bf8" => "e5m2",
            "fp4" => "e2m1",
            _ => name,
        })
    }

    pub fn all_lanes(&self) -> u64 {
        u64::MAX >> (64 - self.lanes)
    }

    /// How many vector registers a wave can name, with the accumulation registers.
    pub fn vector_registers(&self) -> usize {
        if self.features.is_cdna5 { 1024 } else { 512 }
    }
}
