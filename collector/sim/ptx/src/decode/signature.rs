//! What an entry says about its launch.

use trace_sim::{Parameter, ParameterKind, Signature};

use crate::syntax::{Ast, Function, StateSpace, Variable};

pub(crate) fn signature(ast: &Ast, entry: &Function) -> Signature {
    let sizes = |name| {
        let sizes = entry.directive(name)?;
        Some(
            [0, 1, 2]
                .map(|axis| sizes.get(axis).map_or(1, |&size| size.min(u32::MAX.into()) as u32)),
        )
    };
    let mut signature = Signature::new(entry.name);
    signature.parameters =
        entry.parameters.iter().map(|variable| parameter(entry, variable)).collect();
    signature.block = sizes("reqntid");
    signature.cluster = sizes("reqnctapercluster");
    signature.max_threads =
        sizes("maxntid").map(|sizes| sizes.into_iter().fold(1, u32::saturating_mul));
    if ast
        .variables
        .iter()
        .any(|variable| variable.space == StateSpace::Shared && variable.is_extern)
    {
        signature.assumed_shared_bytes =
            1024 * most_shared_kibibytes(ast.compute_capability().unwrap_or(90));
    }
    signature
}

pub(super) fn parameter(entry: &Function, variable: &Variable) -> Parameter {
    // Triton marks every pointer. NVRTC marks none, and there 64 bits are most often a pointer.
    let marks_pointers = entry.parameters.iter().any(|parameter| parameter.is_pointer);
    let kind = match variable.element {
        _ if variable.elements != 1 => ParameterKind::Opaque,
        "f16" | "f32" | "f64" => ParameterKind::Float,
        "u64" | "b64" if variable.is_pointer || !marks_pointers => ParameterKind::Pointer,
        _ => ParameterKind::Integer,
    };
    Parameter::new(variable.name, kind, variable.bytes().min(u32::MAX.into()) as u32)
}

/// The shared memory that one CTA can have.
fn most_shared_kibibytes(compute_capability: u32) -> u32 {
    match compute_capability {
        ..70 => 48,
        70..75 => 96,
        75 => 64,
        80 | 87 => 163,
        81..90 | 120.. => 99,
        _ => 227,
    }
}
