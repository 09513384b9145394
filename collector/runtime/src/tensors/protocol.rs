//! What the Python package sends and is sent. `_device.py` is the other end.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Request {
    Launch(Box<LaunchRequest>),
    /// Something lies outside the check of the kernel in `file`.
    Unchecked {
        file: PathBuf,
        what: String,
    },
    UnknownResults(String),
    ScriptFailed(String),
    NoLaunch(String),
    Refused {
        kernel: String,
        reason: String,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LaunchRequest {
    /// PTX, or with the extension `amdgcn` AMD's assembly.
    pub file: PathBuf,
    pub symbol: String,
    pub config: String,
    pub origin: Option<String>,
    pub grid: [u32; 3],
    pub threads: u32,
    pub cluster: u32,
    pub shared_bytes: u32,
    pub is_cooperative: bool,
    pub multiprocessors: u32,
    pub parameters: Vec<Parameter>,
    pub buffers: Vec<Buffer>,
    /// An estimate of the work of its matrix products.
    pub multiply_adds: f64,
    /// What to check in its place, if it is too long to compute.
    pub lowered: Vec<Lowered>,
    /// It tries an autotune config, so its results are dropped.
    pub is_trial: bool,
    /// Work in another stream may write what it polls.
    pub has_neighbours: bool,
    pub follows_invented_data: bool,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Parameter {
    Bytes(Vec<u8>),
    /// Each field by the name, the ordinal and the value that `tensormap.replace` takes for it.
    TensorMap(Vec<(String, usize, u64)>),
}

/// A parameter with a value that ends a loop sooner.
#[derive(Deserialize)]
pub(super) struct Lowered {
    pub index: usize,
    pub parameter: Parameter,
    pub sentence: String,
}

/// The storage of a tensor.
#[derive(Deserialize)]
pub(super) struct Buffer {
    pub name: String,
    /// Where the kernel finds it.
    pub address: u64,
    pub bytes: u64,
    /// The addresses from `address` on that no other buffer has.
    pub reserved_bytes: u64,
    pub element_bytes: u16,
    /// Where it lies in the process. With none it holds zeros, and what is written is dropped.
    pub host_address: Option<u64>,
    /// If its contents are unknown, what should have computed them.
    pub unknown: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Greeting {
    pub wants_launch_files: bool,
}

/// It is empty for a request that is no launch.
#[derive(Default, Serialize)]
pub(super) struct Reply {
    /// The launch's number in the whole run.
    pub number: u64,
    /// It ran to its end. If not, no buffer has been changed.
    pub is_computed: bool,
    /// For each buffer, whether all its bytes are now known.
    pub known: Vec<bool>,
    pub printed: String,
    /// Why a GPU would fail it.
    pub error: Option<String>,
}
