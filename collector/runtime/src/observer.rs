//! What the runtime tells whoever checks the program.

use std::fmt::{self, Display, Formatter};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use trace_device::compute::End;
use trace_formats::MemoryTrace;

/// Hears of everything that a program does on the device. It is called from many threads.
/// `program` is the executable of the process concerned.
pub trait Observer: Send + Sync {
    /// A launch has been made, and may never run. Returns its number in the whole run, from 1.
    fn submitted(&self, code: &Arc<KernelCode>) -> u64;

    /// A launch has been computed, as far as it can be. The program waits until this returns.
    fn launched(&self, launch: Launched);

    /// Launches or copies have done something that no one launch's trace shows.
    fn fault(&self, program: &Path, fault: Fault);

    /// Evidence is missing.
    fn lacks(&self, program: &Path, lack: Lack);

    /// Something lies outside the check.
    fn unchecked(&self, program: &Path, what: String);
}

/// One kernel of a program.
#[derive(Debug)]
pub struct KernelCode {
    /// The executable.
    pub program: PathBuf,
    /// What the text of its module is called. No such file exists. The same text has the same name.
    pub file: PathBuf,
    /// That text, if the module is text.
    pub text: Option<Arc<str>>,
    /// Its symbol.
    pub symbol: String,
    /// The shortest name that tells it from the others of its module.
    pub name: String,
    /// Which variant of a compiled kernel it is, such as a Triton autotune config.
    pub config: Option<String>,
    /// If a compiler has generated its source, a sentence that says from what.
    pub origin: Option<String>,
}

/// A launch that is ready to be checked.
pub struct Launched {
    /// As [`Observer::submitted`] gave it.
    pub number: u64,
    /// Its kernel.
    pub code: Arc<KernelCode>,
    /// The launch, on the memory that it found.
    pub kernel: trace_collector::Kernel,
    /// Its sizes, and the allocations that it was passed.
    pub description: String,
    /// A hash of its sizes and parameters, and of how long it ran.
    pub signature: u64,
    /// How computing it ended.
    pub end: End,
    /// The groups of its grid.
    pub groups: u64,
    /// The instructions that one took, on average.
    pub group_steps: u64,
    /// The groups whose footprints were compared with each other.
    pub compared_groups: u64,
    /// Those that a check must not leave out, the most telling first.
    pub telling_groups: Vec<u64>,
    /// The host or another launch ended a wait of its, or might yet have.
    pub depends_on_others: bool,
    /// The program had been handed bytes that were never computed.
    pub follows_invented_data: bool,
    /// Its accesses just outside an allocation, in case the check does not come upon them.
    pub overruns: Vec<Fault>,
    /// It was given only a small part of the step limit, so its end says nothing about one group.
    pub is_glimpsed: bool,
    /// A sentence for each argument of `kernel` that was lowered, since the launch was too long.
    /// With any, its addresses in global memory are not the real ones.
    pub lowered: Vec<String>,
}

/// A flaw, as a trace whose agents are whole launches and copies.
pub struct Fault {
    /// The launch that it is blamed on, if any: its kernel and its number.
    pub launch: Option<(Arc<KernelCode>, u64)>,
    /// The accesses that show it.
    pub trace: MemoryTrace,
}

/// One reason why the check of a program is incomplete. Its `Display` is a sentence for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lack {
    /// It called this function, or this form of one.
    Unsupported(String),
    /// It has the vendor's runtime linked in.
    StaticRuntime,
    /// A module of its cannot be used, for this reason.
    NoCode(String),
    /// A launch of this kernel was refused, for this reason.
    Refused(String, String),
    /// A kernel's assertion failed, with this message.
    Assertion(String),
    /// The host was handed unknown bytes. It holds a clause that says where they came from.
    UnknownResults(String),
    /// A process used the device after its parent had, with no `exec`.
    Forked,
    /// A process still used the device when the command ended.
    LeftRunning,
    /// The runtime itself failed.
    Internal,
    /// A script did not make all its launches, for this reason.
    ScriptFailed(String),
    /// A target got no launch. It holds the target's name.
    NoLaunch(String),
}

impl Lack {
    /// The name that reports use for its sort.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Unsupported(_) => "unsupported-call",
            Self::StaticRuntime => "static-runtime",
            Self::NoCode(_) => "no-code",
            Self::Refused(..) => "launch-refused",
            Self::Assertion(_) => "assertion-failed",
            Self::UnknownResults(_) => "unknown-results",
            Self::Forked => "forked",
            Self::LeftRunning => "left-running",
            Self::Internal => "internal",
            Self::ScriptFailed(_) => "program-failed",
            Self::NoLaunch(_) => "no-launch",
        }
    }
}

impl Display for Lack {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Unsupported(call) => write!(f, "{call} is not implemented, so the call failed"),
            Self::StaticRuntime => f.write_str(
                "NVIDIA's own CUDA runtime is linked into the program or one of its libraries, and \
                 works only with a real driver; rebuild with `nvcc -cudart shared -lineinfo`, or \
                 in CMake with `-DCMAKE_CUDA_RUNTIME_LIBRARY=Shared`. The wheels of CuPy, the \
                 CuTe DSL and Warp, and libraries such as cuBLAS, have it built in",
            ),
            Self::NoCode(reason) => f.write_str(reason),
            Self::Refused(kernel, reason) => {
                write!(f, "a launch of `{kernel}` was refused: {reason}")
            }
            Self::Assertion(message) | Self::ScriptFailed(message) => f.write_str(message),
            Self::NoLaunch(target) => write!(f, "no Triton kernel was launched for {target}"),
            Self::UnknownResults(cause) => {
                write!(f, "{cause}, so the program's own checks prove nothing from there on")
            }
            Self::Forked => f.write_str(
                "a process that was forked after its parent had used the device cannot use it, as \
                 on a GPU",
            ),
            Self::LeftRunning => {
                f.write_str("the process was still running when the command ended")
            }
            Self::Internal => f.write_str("trace-analyze itself failed here; please report this"),
        }
    }
}
