//! What a kernel's descriptor, metadata and code say about its launch.

use rustc_hash::FxHashMap;
use trace_device::flow::Pc;
use trace_sim::internal::{Variable, VariableStart};
use trace_sim::{LaunchFile, Parameter, ParameterKind, Signature};

use super::argument_uses::ArgumentUses;
use super::dispatch::Entry;
use crate::code::{ArgumentMetadata, FileData, FileVariable, KernelMetadata, Start};
use crate::isa::Op;
use crate::program::Program;

pub fn of(
    entry: &mut Entry,
    metadata: &KernelMetadata,
    data: &FileData,
    launch: &LaunchFile,
) -> Signature {
    let code = entry.program.reachable(entry.first);
    let uses = ArgumentUses::find(&entry.program, &entry.descriptor, &code);
    let stated = launch.args.as_ref().map(Vec::len);
    let arguments = mend(&metadata.arguments, &uses, stated);
    entry.set_arguments(arguments.clone());
    let Entry { descriptor, program, .. } = &*entry;
    let mut signature = Signature::new(&descriptor.name);
    let mut namesakes = FxHashMap::<&str, usize>::default();
    arguments.iter().for_each(|it| *namesakes.entry(&it.name).or_default() += 1);
    let is_padding = |it: &ArgumentMetadata| {
        !it.name.is_empty() && namesakes[&*it.name] > 1 && !uses.is_loaded(it.offset)
    };
    for argument in arguments.iter().filter(|argument| !argument.is_hidden()) {
        let kind = match (argument.kind.as_str(), argument.bytes) {
            // Hand-written metadata has an entry for each word of padding. None needs a guess.
            ("by_value", _) if is_padding(argument) => ParameterKind::Opaque,
            ("global_buffer", _) => ParameterKind::Pointer,
            ("by_value", bytes) if uses.is_float(argument.offset, bytes) => ParameterKind::Float,
            ("by_value", 1 | 2 | 4 | 8) => ParameterKind::Integer,
            _ => ParameterKind::Opaque,
        };
        signature.parameters.push(Parameter::new(&argument.name, kind, argument.bytes));
    }
    let is_python = program.listing.locations.are_python();
    signature.block = metadata.required_block[..].try_into().ok();
    // Triton compiles for exactly the number of threads that it gives as the most.
    if is_python && launch.block.is_none() {
        signature.block = signature.block.or(metadata.max_threads.map(|most| [most, 1, 1]));
    }
    signature.max_threads = metadata.max_threads;
    signature.uses_clusters = code.iter().any(
        |&pc| matches!(program.instructions[pc].op, Op::NamedBarrier(op) if op.is_of_cluster()),
    );
    signature.cluster =
        if descriptor.target.features.is_cdna5 { descriptor.needs.cluster } else { Some([1; 3]) };
    signature.reads_thread_axes = [0, 1, 2].map(|axis| axis <= descriptor.last_thread_axis);
    if reaches_lds(program, &code) {
        let static_bytes = descriptor.static_lds_bytes;
        signature.assumed_shared_bytes = descriptor.target.features.lds_bytes - static_bytes;
        let shows_dynamic =
            is_python || arguments.iter().any(ArgumentMetadata::concerns_dynamic_lds);
        signature.may_lack_dynamic_shared = static_bytes > 0 && !shows_dynamic;
    }
    signature.variables = variables(program, data, &code);
    signature
}

/// Hand-written metadata may declare a pointer as two words. They become one, unless the launch
/// file has `stated` as many arguments as the metadata.
fn mend(
    declared: &[ArgumentMetadata],
    uses: &ArgumentUses,
    stated: Option<usize>,
) -> Vec<ArgumentMetadata> {
    if stated == Some(declared.iter().filter(|it| !it.is_hidden()).count()) {
        return declared.to_vec();
    }
    let mut mended = Vec::<ArgumentMetadata>::new();
    for argument in declared {
        let is_word = |it: &ArgumentMetadata| it.kind == "by_value" && it.bytes == 4;
        match mended.last_mut() {
            Some(low)
                if is_word(low)
                    && is_word(argument)
                    && low.offset + 4 == argument.offset
                    && uses.is_pointer(low.offset) =>
            {
                *low = ArgumentMetadata { bytes: 8, kind: "global_buffer".into(), ..low.clone() }
            }
            _ => mended.push(argument.clone()),
        }
    }
    mended
}

fn reaches_lds(program: &Program, code: &[Pc]) -> bool {
    let reaches = |pc: Pc| {
        let instruction = &program.instructions[pc];
        let copies = matches!(&instruction.op, Op::Memory(op) if op.touches_lds());
        matches!(instruction.opcode.unit, "ds" | "tensor")
            || copies
            || program.takes_lds_address(pc)
    };
    // A function that is called through a pointer may not be among `code`.
    let calls = code.iter().any(|&pc| program.instructions[pc].op.calls());
    code.iter().copied().any(reaches) || calls && (0..program.instructions.len()).any(reaches)
}

/// What a launch needs to know of the file's variables.
fn variables(program: &Program, data: &FileData, code: &[Pc]) -> Vec<Variable> {
    let mut named: Vec<_> = code.iter().flat_map(|&pc| program.data_named_by(pc)).collect();
    named.sort_unstable();
    let describe = |FileVariable { variable, start }: &FileVariable| {
        let addresses = &variable.addresses;
        let first = named.get(named.partition_point(|&address| address < addresses.start));
        let is_named = first.is_some_and(|&it| it == addresses.start || addresses.contains(&it));
        let start = match start {
            // A compiler would have folded a real table of zeros away.
            Start::Zeros if is_named => VariableStart::Unknown,
            Start::Zeros | Start::Initialised => VariableStart::Initialised,
            Start::Unknown => VariableStart::Unknown,
        };
        let bytes = addresses.end - addresses.start;
        Variable {
            name: variable.name.clone(),
            bytes,
            address: Some(addresses.start),
            is_named,
            start,
        }
    };
    data.variables.iter().map(describe).collect()
}
