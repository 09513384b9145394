//! What a kernel's descriptor, metadata and code say about its launch.

use rustc_hash::FxHashSet;
use trace_device::flow::Pc;
use trace_sim::internal::{Variable, VariableStart};
use trace_sim::{Parameter, ParameterKind, Signature};

use super::descriptor::Descriptor;
use super::float_arguments::float_words;
use crate::text::{ArgumentMetadata, Assembly, KernelMetadata, Statement, Symbol};

/// `code` is all that the kernel can come to.
pub fn of(
    assembly: &Assembly,
    descriptor: &Descriptor,
    metadata: &KernelMetadata,
    code: &[Pc],
) -> Signature {
    let mut signature = Signature::new(&descriptor.name);
    let floats = float_words(assembly, descriptor, code);
    for argument in metadata.arguments.iter().filter(|argument| !argument.is_hidden()) {
        let kind = match (argument.kind.as_str(), argument.bytes) {
            ("global_buffer", _) => ParameterKind::Pointer,
            ("by_value", bytes) if floats.get(&argument.offset) == Some(&bytes) => {
                ParameterKind::Float
            }
            ("by_value", 1 | 2 | 4 | 8) => ParameterKind::Integer,
            _ => ParameterKind::Opaque,
        };
        signature.parameters.push(Parameter::new(&argument.name, kind, argument.bytes));
    }
    signature.block = metadata.required_block[..].try_into().ok();
    signature.max_threads = metadata.max_threads;
    signature.cluster = Some([1; 3]);
    signature.reads_thread_axes = [0, 1, 2].map(|axis| axis <= descriptor.last_thread_axis);
    let reaches_lds = |&Statement { text, .. }: &Statement| {
        text.starts_with("ds_") || text.contains("lds") || text.contains("shared_base")
    };
    let own = || code.iter().map(|&pc| &assembly.statements[pc]);
    // A function that is called through a pointer may not be among `code`.
    let calls = own().any(|statement| statement.text.starts_with("s_swap"));
    if own().any(reaches_lds) || calls && assembly.statements.iter().any(reaches_lds) {
        let static_bytes = descriptor.static_lds_bytes;
        signature.assumed_shared_bytes = descriptor.target.max_lds_bytes() - static_bytes;
        let shows_dynamic = assembly.locations.are_python()
            || metadata.arguments.iter().any(ArgumentMetadata::concerns_dynamic_lds);
        signature.may_lack_dynamic_shared = static_bytes > 0 && !shows_dynamic;
    }
    signature
}

/// What a launch needs to know of the variables that were `placed` in memory.
pub fn variables(
    assembly: &Assembly,
    placed: &[trace_device::Variable],
    code: &[Pc],
) -> Vec<Variable> {
    let named = code.iter().filter_map(|&pc| assembly.statements[pc].relocated_symbol("@"));
    let named: FxHashSet<_> = named.collect();
    let describe = |trace_device::Variable { name, addresses }: &trace_device::Variable| {
        let bytes = addresses.end - addresses.start;
        let is_named = named.contains(&**name);
        let start = match assembly.symbols[&**name] {
            // A `__constant__` with no initialiser may be emitted as zeros among the constants. A
            // compiler would have folded a real table of zeros away.
            Symbol::Data(offset) if !is_named || !assembly.data.is_zero(offset..offset + bytes) => {
                VariableStart::Initialised
            }
            _ => VariableStart::Unknown,
        };
        Variable { name: name.clone(), bytes, address: Some(addresses.start), is_named, start }
    };
    placed.iter().map(describe).collect()
}
