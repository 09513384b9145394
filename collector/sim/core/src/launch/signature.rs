//! What a kernel says about its launch.

use super::Variable;

/// What a kernel says about its launch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Signature {
    /// The entry's name.
    pub name: String,
    /// The parameters that the user passes.
    pub parameters: Vec<Parameter>,
    /// The block that the kernel requires.
    pub block: Option<[u32; 3]>,
    /// The most threads that it allows.
    pub max_threads: Option<u32>,
    /// The cluster that it requires.
    pub cluster: Option<[u32; 3]>,
    /// The dynamic shared memory to assume: all that the target has left, or 0 if the kernel uses
    /// none.
    pub assumed_shared_bytes: u32,
    /// It has static shared memory, and its code does not show whether it uses dynamic too.
    pub may_lack_dynamic_shared: bool,
    /// Whether it reads its thread's position along x, y and z.
    pub reads_thread_axes: [bool; 3],
    /// Whether it reads its place in a cluster, or reaches into another CTA.
    pub uses_clusters: bool,
    /// The variables of its file.
    #[doc(hidden)]
    pub variables: Vec<Variable>,
}

impl Signature {
    /// A kernel with no parameters and no requirements.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

/// One parameter of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// Its name, or an empty string.
    pub name: String,
    /// What it takes.
    pub kind: ParameterKind,
    /// Its size.
    pub bytes: u32,
    /// What the source calls it, where that is another name. Otherwise an empty string.
    #[doc(hidden)]
    pub source_name: String,
}

impl Parameter {
    /// A parameter of `bytes` bytes.
    pub fn new(name: impl Into<String>, kind: ParameterKind, bytes: u32) -> Self {
        Self { name: name.into(), kind, bytes, source_name: String::new() }
    }
}

/// What a parameter takes, as far as the kernel shows. It decides what is assumed; only sizes must
/// fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ParameterKind {
    /// An address in global memory.
    Pointer,
    /// An integer, or a scalar of no known type.
    Integer,
    /// A floating-point number.
    Float,
    /// A structure or a tensor map, whose bytes are unknown unless they are stated.
    Opaque,
}
