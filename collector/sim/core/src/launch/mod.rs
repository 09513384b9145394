//! How a GPU kernel is launched. A [`LaunchFile`] says what the user knows, a [`Signature`] what
//! the kernel says, and together they give a whole [`Launch`] that lists whatever had to be
//! assumed.

mod aliases;
mod argument;
mod bind;
mod file;
mod guess;
mod keys;
mod names;
mod place;
mod positions;
mod print;
mod resolve;
mod scalar;
mod signature;
mod stated;
mod structure;
#[cfg(test)]
mod tests;
mod variables;

pub use aliases::Within;
pub use argument::{Argument, Buffer, Contents, TensorMap, Value};
pub use file::LaunchFile;
pub use guess::{Fill, Guess};
pub use names::{plain_name, short_names};
pub use place::{Convention, device_contents, memory_of};
pub use print::{stated_text, template_text};
pub use scalar::ScalarType;
pub use signature::{Parameter, ParameterKind, Signature};
pub use structure::{Field, Structure, Symbol};
use trace_device::LaunchConfig;
use trace_device::timing::Clock;
use trace_formats::Header;
pub use variables::{Variable, VariableStart};

use crate::Schedule;

/// Each argument's buffer has this many addresses to itself, so a stray index meets no other.
pub(crate) const BUFFER_SPACING: u64 = 1 << 40;

/// A launch that fits its kernel.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Launch {
    /// The entry's name.
    pub kernel: String,
    /// Free text that tells this launch from others, such as an autotune config.
    pub label: Option<String>,
    /// Workgroups or CTAs in the grid. Each size is a multiple of the cluster's.
    pub grid: [u32; 3],
    /// Threads in each.
    pub block: [u32; 3],
    /// CTAs in a cluster.
    pub cluster: [u32; 3],
    /// Dynamic shared memory or LDS.
    pub shared_bytes: u32,
    /// Nobody stated `shared_bytes`, so it is the most that the target allows, or none.
    pub assumes_shared_bytes: bool,
    /// The driver starts all groups at once or none.
    pub cooperative: bool,
    /// How many workgroups or CTAs the device holds at once, if that was stated.
    pub resident: Option<u64>,
    /// How many times it is made, each time on the memory that the last has left.
    pub repeat: u32,
    /// One argument for each parameter.
    pub args: Vec<Argument>,
    /// The variables whose contents were stated.
    pub symbols: Vec<Symbol>,
    /// What was not given, in words for the report.
    pub assumptions: Vec<String>,
    /// The parts that a checker may try other values for.
    pub guesses: Vec<Guess>,
    /// Nothing that addresses are computed from was assumed, so their overlaps are real.
    pub(crate) has_stated_addresses: bool,
    /// Nor was the grid or the size of a buffer.
    pub(crate) has_stated_bounds: bool,
    /// What the kernel says, against which another launch of it is resolved.
    pub(crate) signature: Signature,
}

impl Launch {
    /// Threads in one workgroup or CTA.
    pub fn threads(&self) -> u32 {
        self.config().threads()
    }

    /// The thread ids of the thread with this linear index.
    pub fn thread_position(&self, thread: u32) -> [u32; 3] {
        self.config().thread_position(thread)
    }

    /// How many clusters there are along each axis.
    pub fn group_grid(&self) -> [u32; 3] {
        self.config().group_grid()
    }

    /// How many clusters, or without clusters workgroups, the grid has.
    pub fn group_count(&self) -> u64 {
        self.config().group_count()
    }

    /// Where group `index` lies in the [`group_grid`](Self::group_grid). x varies fastest.
    pub fn group_position(&self, index: u64) -> [u32; 3] {
        self.config().group_position(index)
    }

    /// The address in global memory of the buffer of argument `index`.
    pub fn address(&self, index: usize) -> u64 {
        (index as u64 + 1) * BUFFER_SPACING
    }

    fn address_within(&self, within: Within) -> u64 {
        self.address(within.arg) + within.offset
    }

    /// The argument whose buffer an address of global memory lies in, and the offset there.
    pub fn locate(&self, address: u64) -> Option<(&Argument, u64)> {
        let index = (address / BUFFER_SPACING).checked_sub(1)?;
        Some((self.args.get(index as usize)?, address % BUFFER_SPACING))
    }

    /// What is passed for argument `index`, little-endian. An empty buffer is a null pointer. A
    /// tensor map, whose encoding is the target's, has no bytes, nor has a [`Structure`].
    pub fn argument_bytes(&self, index: usize) -> Vec<u8> {
        match &self.args[index].value {
            Value::Pointer(Buffer { within: Some(within), .. }) => {
                self.address_within(*within).to_le_bytes().into()
            }
            Value::Scalar(bytes) => bytes.clone(),
            Value::Pointer(buffer) if buffer.bytes == 0 => vec![0; 8],
            Value::Pointer(buffer) => (self.address(index) + buffer.start).to_le_bytes().into(),
            Value::TensorMap(_) | Value::Structure(_) => Vec::new(),
        }
    }

    /// A header with everything that follows from the launch and the schedule.
    pub fn header(&self, producer: &str, schedule: &Schedule) -> Header {
        let mut header = Header::new(producer);
        header.kernel = Some(self.title());
        header.schedule = Some(schedule.to_string());
        header.launched_groups = Some(self.group_count());
        header.assumptions.clone_from(&self.assumptions);
        header.unchecked.push("global memory".into());
        header.time = schedule.is_fair().then(Clock::time_base);
        header
    }

    /// The kernel's name, with the label that tells this launch from others.
    pub(crate) fn title(&self) -> String {
        match &self.label {
            Some(label) => format!("{} [{label}]", self.kernel),
            None => self.kernel.clone(),
        }
    }

    /// Its sizes, with no parameters yet.
    pub(crate) fn config(&self) -> LaunchConfig {
        let mut config = LaunchConfig::new(self.grid, self.block);
        config.cluster = self.cluster;
        config.shared_bytes = self.shared_bytes;
        config.is_cooperative = self.cooperative;
        config.resident = self.resident;
        config.repeat = self.repeat;
        config.checks_bounds = self.has_stated_bounds;
        config
    }
}
