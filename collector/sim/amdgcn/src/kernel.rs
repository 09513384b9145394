//! One kernel of a file, with the launch that a launch file describes.

use std::path::Path;
use std::sync::Arc;

use trace_sim::internal::{FileLaunch, memory_of};
use trace_sim::{Error, LaunchFile, Parameter, ParameterKind, Signature, Value};

use crate::launch::{Descriptor, Entry, Loader, parse};
use crate::text::{ArgumentMetadata, Assembly, KernelMetadata};

/// An AMDGCN kernel and its launch.
pub struct Kernel {
    launch: FileLaunch,
}

trace_sim::delegate_simulator!(Kernel, launch);

impl Kernel {
    /// Reads the kernel that `launch` names from `text`. `path` is the file's name in reports, and
    /// source files are looked for beside it.
    pub fn load(text: &str, path: &Path, launch: &LaunchFile) -> Result<Self, Error> {
        Self::load_with(text, path, launch, |_| {}).map_err(|error| error.in_file(path))
    }

    /// Likewise, but `adjust` may change the kernel's settings.
    pub(crate) fn load_with(
        text: &str,
        path: &Path,
        file: &LaunchFile,
        adjust: impl FnOnce(&mut Entry),
    ) -> Result<Self, Error> {
        let text = trace_formats::decode(text.as_bytes());
        let assembly = parse(&text)?;
        let names: Vec<_> = assembly.kernels.iter().map(|block| block.name).collect();
        let block = &assembly.kernels[file.choose_kernel(&names)?];
        let metadata = assembly.metadata.get(block.name).cloned();
        let metadata = metadata.unwrap_or_else(|| natural_layout(file));
        let descriptor = Descriptor::read(&assembly, block, &metadata)?;
        let described = file.resolve(&signature(&assembly, &descriptor, &metadata, file))?;
        if described.shared_bytes > Entry::MAX_DYNAMIC_LDS_BYTES {
            let problem = format!("`shared_bytes` may be {} at most", Entry::MAX_DYNAMIC_LDS_BYTES);
            return Err(file.error("shared_bytes", problem));
        }
        let mut memory = memory_of(&described);
        let mut entry = Loader::new(&assembly, path, &mut memory)?.entry(descriptor)?;
        adjust(&mut entry);
        // No AMD target takes a tensor map as a parameter.
        let launch = FileLaunch::new(described, Arc::new(entry), memory, |_, _| Vec::new())?;
        Ok(Self { launch })
    }
}

/// Stands in for missing metadata: the launch file's arguments, each aligned to its size.
fn natural_layout(file: &LaunchFile) -> KernelMetadata {
    let mut end = 0u32;
    let arguments = file.args.iter().flatten().map(|argument| {
        let bytes = if let Value::Scalar(bytes) = &argument.value { bytes.len() as u32 } else { 8 };
        let offset = end.next_multiple_of(bytes.clamp(1, 8));
        end = offset + bytes;
        ArgumentMetadata { offset, bytes, ..ArgumentMetadata::default() }
    });
    KernelMetadata { arguments: arguments.collect(), ..KernelMetadata::default() }
}

fn signature(
    assembly: &Assembly,
    descriptor: &Descriptor,
    metadata: &KernelMetadata,
    file: &LaunchFile,
) -> Signature {
    let mut signature = Signature::new(&descriptor.name);
    for argument in metadata.arguments.iter().filter(|argument| !argument.is_hidden()) {
        let kind = match (argument.kind.as_str(), argument.bytes) {
            ("global_buffer", _) => ParameterKind::Pointer,
            ("by_value", 1 | 2 | 4 | 8) => ParameterKind::Integer,
            _ => ParameterKind::Opaque,
        };
        signature.parameters.push(Parameter::new(&argument.name, kind, argument.bytes));
    }
    signature.block = metadata.required_block[..].try_into().ok();
    signature.max_threads = metadata.max_threads;
    signature.cluster = Some([1; 3]);
    // Triton compiles for exactly the number of threads that it gives as the most.
    if assembly.locations.are_python() && file.block.is_none() {
        signature.block = signature.block.or(metadata.max_threads.map(|threads| [threads, 1, 1]));
    }
    let reaches_lds = |text: &str| {
        text.starts_with("ds_") || text.contains("lds") || text.contains("shared_base")
    };
    if assembly.statements.iter().any(|statement| reaches_lds(statement.text)) {
        signature.assumed_shared_bytes =
            descriptor.target.max_lds_bytes() - descriptor.static_lds_bytes;
    }
    signature
}
