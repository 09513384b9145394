//! What differs between processors.

/// A processor and the wave size that the kernel was compiled for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// Such as `gfx942`.
    pub name: String,
    /// 9 for gfx9, and so on.
    pub generation: u32,
    pub lanes: u32,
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
        match generation.and_then(|generation| generation.parse().ok()) {
            Some(generation @ 9..=12) => Ok(Self {
                name: name.into(),
                generation,
                lanes: if generation == 9 { 64 } else { 32 },
            }),
            _ => Err(format!("the target `{name}` is not supported; gfx9 to gfx12 are")),
        }
    }

    pub fn all_lanes(&self) -> u64 {
        u64::MAX >> (64 - self.lanes)
    }

    /// Whether `v0` holds all three work-item ids.
    pub fn packs_thread_ids(&self) -> bool {
        self.generation >= 11
            || ["gfx90a", "gfx94", "gfx95", "gfx9-4"].iter().any(|p| self.name.starts_with(p))
    }

    pub fn lds_banks(&self) -> u32 {
        if self.name.starts_with("gfx95") { 64 } else { 32 }
    }

    pub fn max_lds_bytes(&self) -> u32 {
        match self.name.as_str() {
            name if name.starts_with("gfx95") => 160 << 10,
            name if name.starts_with("gfx125") => 320 << 10,
            _ => 64 << 10,
        }
    }
}
