//! What running an instruction can lead to.

use trace_device::{DeviceMemory, Taint};

/// What a wave does after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Continue,
    /// Others may run.
    Yield,
    /// Others should run, because this wave is getting nowhere.
    Demote,
    /// It is at a branch whose condition is unknown, and the machine must choose its way.
    ChooseBranch,
}

/// Why a wave cannot be followed past an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Something that decides what is recorded, such as "the address", is unknown.
    Unknown(&'static str, Taint),
    Because(&'static str),
}

impl Stop {
    /// The reason to record.
    pub fn reason(self, memory: &DeviceMemory) -> String {
        match self {
            Self::Unknown(what, taint) => memory.explain(taint, what),
            Self::Because(reason) => reason.into(),
        }
    }
}

pub type Executed = Result<Next, Stop>;
