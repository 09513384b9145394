//! The device that a program is told of.

use std::fmt;
use std::str::FromStr;

/// Libraries size their grids by this, so few keep a run short. A cluster of 8 still fits.
pub(crate) const MULTIPROCESSORS: u32 = 8;
pub(crate) const MEMORY_BYTES: u64 = 16 << 30;
pub(crate) const MOST_THREADS: u32 = 1024;

/// An architecture. It parses from a name such as `sm_90a` or `gfx942`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// With its compute capability, such as 90.
    Nvidia(u32),
    /// With its whole name.
    Amd(String),
}

/// What one multiprocessor holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub blocks: u32,
    pub threads: u32,
    pub shared_bytes: u32,
    /// The part of that which the driver keeps for each block.
    pub reserved_bytes: u32,
    /// What a block may have without asking.
    pub usual_block_bytes: u32,
}

impl Limits {
    /// The most shared memory that a block can have.
    pub fn block_bytes(self) -> u32 {
        self.shared_bytes - self.reserved_bytes
    }
}

impl Target {
    pub(crate) const USUAL_NVIDIA: Self = Self::Nvidia(90);

    pub(crate) fn usual_amd() -> Self {
        Self::Amd("gfx942".into())
    }

    pub(crate) fn is_amd(&self) -> bool {
        matches!(self, Self::Amd(_))
    }

    /// Its major and minor version.
    pub(crate) fn version(&self) -> [u32; 2] {
        let number = match self {
            Self::Nvidia(number) => *number,
            Self::Amd(name) => {
                name.get(3..name.len() - 1).and_then(|it| it.parse().ok()).unwrap_or(0)
            }
        };
        [number / 10, number % 10]
    }

    pub(crate) fn warp_size(&self) -> u32 {
        if self.is_amd() && self.version()[0] < 10 { 64 } else { 32 }
    }

    /// NVIDIA's are those of the programming guide's table of compute capabilities.
    pub(crate) fn limits(&self) -> Limits {
        let [blocks, threads, kibibytes] = match self {
            Self::Amd(name) if name == "gfx950" => [32, 2048, 160],
            Self::Amd(_) => [32, 2048, 64],
            Self::Nvidia(..=72) => [32, 2048, 96],
            Self::Nvidia(73..80) => [16, 1024, 64],
            Self::Nvidia(80) => [32, 2048, 164],
            Self::Nvidia(87) => [16, 1536, 164],
            Self::Nvidia(81..89) => [16, 1536, 100],
            Self::Nvidia(89 | 120..) => [24, 1536, 100],
            Self::Nvidia(_) => [32, 2048, 228],
        };
        let reserved_bytes = if matches!(self, Self::Nvidia(80..)) { 1 << 10 } else { 0 };
        let usual_block_bytes = if self.is_amd() { kibibytes << 10 } else { 48 << 10 };
        Limits { blocks, threads, shared_bytes: kibibytes << 10, reserved_bytes, usual_block_bytes }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Nvidia(number) => write!(f, "sm_{number}"),
            Self::Amd(name) => f.write_str(name),
        }
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let nvidia = || text.strip_prefix("sm_")?.trim_end_matches(['a', 'f']).parse().ok();
        let is_amd = |number: &str| {
            (3..=4).contains(&number.len()) && number.bytes().all(|it| it.is_ascii_hexdigit())
        };
        match nvidia() {
            Some(number @ 50..200) => Ok(Self::Nvidia(number)),
            _ if text.strip_prefix("gfx").is_some_and(is_amd) => Ok(Self::Amd(text.into())),
            _ => Err(format!("`{text}` is no architecture; name one such as sm_90 or gfx942")),
        }
    }
}
