//! Checks a launch file against its kernel, and fills in what it leaves out.
//!
//! Invariant: every value that neither the user nor the kernel gave is listed as an assumption.

use super::{Argument, Buffer, Contents, Guess, Launch, LaunchFile, ScalarType, TensorMap, Value};
use crate::Error;
use crate::wording::nearest;

const MAX_THREADS: u64 = 1024;
const MAX_CLUSTER: u64 = 16;
const ASSUMED_THREADS: u32 = 256;
/// It is a multiple of 16, as Triton's hints promise, and takes a loop over tiles round a few
/// times.
const ASSUMED_INTEGER: u64 = 256;
const ASSUMED_BUFFER_BYTES: u64 = 1 << 31;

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
    /// The code does not show whether it uses dynamic shared memory, and it has some that is static.
    pub may_lack_dynamic_shared: bool,
    /// Whether it reads its thread's position along x, y and z.
    pub reads_thread_axes: [bool; 3],
    /// Whether it reads its place in a cluster, or reaches into another CTA.
    pub uses_clusters: bool,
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
}

impl Parameter {
    /// A parameter of `bytes` bytes.
    pub fn new(name: impl Into<String>, kind: ParameterKind, bytes: u32) -> Self {
        Self { name: name.into(), kind, bytes }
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
    /// A structure or a tensor map, for which nothing can be assumed.
    Opaque,
}

fn volume(sizes: [u32; 3]) -> u64 {
    sizes.iter().fold(1, |volume: u64, &size| volume.saturating_mul(size.into()))
}

impl LaunchFile {
    /// The whole launch of the kernel with this signature.
    pub fn resolve(&self, kernel: &Signature) -> Result<Launch, Error> {
        let mut assumptions = self.assumptions.clone();
        let cluster =
            self.sizes("cluster", self.cluster, kernel.cluster, MAX_CLUSTER)?.unwrap_or([1; 3]);
        let max_threads = kernel.max_threads.map_or(MAX_THREADS, u64::from).min(MAX_THREADS);
        let block =
            self.sizes("block", self.block, kernel.block, max_threads)?.unwrap_or_else(|| {
                let threads = kernel
                    .max_threads
                    .filter(|most| (1..1024).contains(most))
                    .unwrap_or(ASSUMED_THREADS);
                assumptions.push(format!("a block of {threads} threads"));
                [threads, 1, 1]
            });
        let grid = self.sizes("grid", self.grid, None, u64::MAX)?.unwrap_or_else(|| {
            assumptions.push("a grid of one group".into());
            cluster
        });
        if (0..3).any(|axis| !grid[axis].is_multiple_of(cluster[axis])) {
            return Err(self.error(
                "grid",
                format!("the grid {grid:?} is not a multiple of the cluster {cluster:?}"),
            ));
        }
        let shared_bytes = self.shared_bytes.unwrap_or(kernel.assumed_shared_bytes);
        if self.shared_bytes.is_none() && shared_bytes > 0 {
            assumptions.push(format!(
                "{shared_bytes} bytes of dynamic shared memory, the most that there can be"
            ));
        }
        let mut args = self.arguments(kernel, &mut assumptions)?;
        if let Some(fill) = self.fill {
            unknown_buffers(&mut args).for_each(|buffer| buffer.contents = fill.contents());
            assumptions.push(format!("the buffers with no stated contents are filled: {fill}"));
        }
        let mut guesses = self.guessed_sizes(kernel);
        guesses.extend(self.guessed_integers(kernel, &args)?);
        guesses.extend(unknown_buffers(&mut args).next().map(|_| Guess::Contents));
        Ok(Launch {
            kernel: kernel.name.clone(),
            label: self.label.clone(),
            grid,
            block,
            cluster,
            shared_bytes,
            args,
            assumptions,
            guesses,
            signature: kernel.clone(),
        })
    }

    fn guessed_sizes(&self, kernel: &Signature) -> Vec<Guess> {
        let mut guesses = Vec::new();
        if self.block.or(kernel.block).is_none() {
            let axes = kernel.reads_thread_axes.iter().rposition(|&reads| reads).unwrap_or(0) + 1;
            let max_threads = kernel.max_threads.filter(|most| (1..1024).contains(most));
            guesses.push(Guess::Block { axes, max_threads });
        }
        if kernel.uses_clusters && self.cluster.or(kernel.cluster).is_none() {
            guesses.push(Guess::Cluster);
        }
        if kernel.may_lack_dynamic_shared && self.shared_bytes.is_none() {
            guesses.push(Guess::DynamicShared);
        }
        guesses
    }

    fn guessed_integers(&self, kernel: &Signature, args: &[Argument]) -> Result<Vec<Guess>, Error> {
        /// A longer name is a mangled one, and the position is easier to type.
        const LONGEST_KEY: usize = 24;
        let names: Vec<_> = args.iter().map(|argument| argument.name.clone()).collect();
        let overrides = self.overrides_by_position(&names)?;
        let mut guesses = Vec::new();
        for (index, (argument, parameter)) in args.iter().zip(&kernel.parameters).enumerate() {
            let is_from_triton = self.assumed_args.contains(&index);
            let is_assumed = overrides[index].is_none() && (self.args.is_none() || is_from_triton);
            let Value::Scalar(bytes) = &argument.value else { continue };
            if is_assumed && parameter.kind == ParameterKind::Integer {
                let name = &argument.name;
                let is_typable = name.len() <= LONGEST_KEY && !name.contains(' ');
                guesses.push(Guess::Integer {
                    key: if is_typable { name.clone() } else { index.to_string() },
                    value: bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)),
                    // Triton specialises a kernel for arguments that are multiples of 16.
                    multiple_of: if is_from_triton { 16 } else { 1 },
                });
            }
        }
        Ok(guesses)
    }

    fn sizes(
        &self,
        key: &str,
        stated: Option<[u32; 3]>,
        required: Option<[u32; 3]>,
        most: u64,
    ) -> Result<Option<[u32; 3]>, Error> {
        let Some(sizes) = stated.or(required) else { return Ok(None) };
        let problem = match required {
            Some(required) if required != sizes => format!("the kernel requires {required:?}"),
            _ if volume(sizes) == 0 => "no size may be 0".into(),
            _ if volume(sizes) > most => format!("it may hold {most} at most"),
            _ => return Ok(Some(sizes)),
        };
        Err(self.error(key, format!("the {key} is {sizes:?}, but {problem}")))
    }

    fn arguments(
        &self,
        kernel: &Signature,
        assumptions: &mut Vec<String>,
    ) -> Result<Vec<Argument>, Error> {
        let wanted = kernel.parameters.len();
        if let Some(given) = self.args.as_ref().map(Vec::len).filter(|&given| given != wanted) {
            let problem =
                format!("`args` has {given} entries, but `{}` takes {wanted}", kernel.name);
            return Err(self.error("args", problem));
        }
        let names: Vec<_> =
            (0..wanted).map(|index| self.argument_name(index, &kernel.parameters[index])).collect();
        let overrides = self.overrides_by_position(&names)?;
        let mut args = Vec::new();
        let mut scalars = Vec::new();
        let mut buffers = false;
        for (index, (parameter, name)) in kernel.parameters.iter().zip(names).enumerate() {
            let value = match (overrides[index], &self.args) {
                (Some(text), _) => {
                    scalar(parameter, text).map_err(|p| Error::new(format!("`{name}`: {p}")))?
                }
                (None, Some(args)) => self.fitted(index, &name, &args[index].value, parameter)?,
                (None, None) if parameter.kind == ParameterKind::Pointer => {
                    buffers = true;
                    Value::Pointer(Buffer::new(ASSUMED_BUFFER_BYTES, Contents::Unknown))
                }
                (None, None) => {
                    let text = assumed_scalar(parameter);
                    scalars.push(format!("{name} = {text}"));
                    let unassumable = |_| {
                        Error::new(format!(
                            "nothing can be assumed for `{name}`; write a launch file"
                        ))
                    };
                    scalar(parameter, &text).map_err(unassumable)?
                }
            };
            args.push(Argument { name, value });
        }
        assumptions
            .extend(buffers.then(|| "each pointer has its own buffer of unknown contents".into()));
        assumptions.extend((!scalars.is_empty()).then(|| scalars.join(", ")));
        Ok(args)
    }

    fn argument_name(&self, index: usize, parameter: &Parameter) -> String {
        let stated = self.args.as_ref().map(|args| &args[index].name);
        let name = stated.into_iter().chain([&parameter.name]).find(|name| !name.is_empty());
        name.cloned().unwrap_or_else(|| format!("argument {index}"))
    }

    fn overrides_by_position(&self, names: &[String]) -> Result<Vec<Option<&str>>, Error> {
        let mut values = vec![None; names.len()];
        for (key, value) in &self.overrides {
            let index = names.iter().position(|name| name == key).or_else(|| key.parse().ok());
            *index.and_then(|index| values.get_mut(index)).ok_or_else(|| {
                let nearest = nearest(key, names.iter().map(String::as_str));
                let hint =
                    nearest.map(|name| format!("; the nearest is `{name}`")).unwrap_or_default();
                Error::new(format!("the kernel has no argument `{key}`{hint}"))
            })? = Some(value.as_str());
        }
        Ok(values)
    }

    fn fitted(
        &self,
        index: usize,
        name: &str,
        value: &Value,
        parameter: &Parameter,
    ) -> Result<Value, Error> {
        let given = size(value);
        let wanted = parameter.bytes as usize;
        match value {
            _ if given == wanted => Ok(value.clone()),
            // Compilers widen a truth value as they please.
            Value::Scalar(bytes) if matches!(bytes[..], [0 | 1]) && wanted == 4 => {
                Ok(Value::Scalar(vec![bytes[0], 0, 0, 0]))
            }
            _ => {
                let problem = format!(
                    "`{name}` has {given} bytes, but parameter {index} of the kernel has {wanted}"
                );
                Err(self.error_at(self.positions.argument(index), problem))
            }
        }
    }
}

fn unknown_buffers(args: &mut [Argument]) -> impl Iterator<Item = &mut Buffer> {
    let buffers = args.iter_mut().filter_map(|argument| match &mut argument.value {
        Value::Pointer(buffer) | Value::TensorMap(TensorMap { buffer, .. }) => Some(buffer),
        Value::Scalar(_) => None,
    });
    buffers.filter(|buffer| buffer.bytes > 0 && buffer.contents == Contents::Unknown)
}

fn size(value: &Value) -> usize {
    match value {
        Value::Scalar(bytes) => bytes.len(),
        Value::Pointer(_) => 8,
        Value::TensorMap(_) => 128,
    }
}

fn assumed_scalar(parameter: &Parameter) -> String {
    let large = parameter.kind == ParameterKind::Integer && parameter.bytes > 1;
    if large { ASSUMED_INTEGER.to_string() } else { "1".into() }
}

/// `text` as a value of `parameter`. A decimal point makes it a float, since assembly may not show
/// the type.
fn scalar(parameter: &Parameter, text: &str) -> Result<Value, String> {
    let prefix = match parameter.kind {
        ParameterKind::Integer if !text.contains('.') => "i",
        ParameterKind::Integer | ParameterKind::Float => "fp",
        _ => "none",
    };
    let kind = ScalarType::named(&format!("{prefix}{}", u64::from(parameter.bytes) * 8))
        .ok_or("it is not a scalar")?;
    let mut bytes = Vec::new();
    kind.encode(&serde_json::from_str(text).unwrap_or_else(|_| text.into()), &mut bytes)?;
    Ok(Value::Scalar(bytes))
}
