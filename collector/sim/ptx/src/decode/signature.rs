//! What an entry says about its launch.

use std::cell::LazyCell;

use trace_sim::{Parameter, ParameterKind, Signature};

use super::Variables;
use super::parameter_uses::ParameterUses;
use crate::program::{Initial, LaunchValue, Program, Special};
use crate::syntax::{Function, StateSpace, Variable};

/// What only an instruction that looks beyond its own CTA has in its text.
const CLUSTER_WORDS: [&str; 6] =
    ["%cluster_", "barrier.cluster", "mapa.", "getctarank", "multicast::cluster", "cta_group::2"];

/// `program` has been decoded from `entry`, with `variables`.
pub(crate) fn signature(entry: &Function, program: &Program, variables: &Variables) -> Signature {
    let sizes = |name| {
        let sizes = entry.directive(name)?;
        Some(
            [0, 1, 2]
                .map(|axis| sizes.get(axis).map_or(1, |&size| size.min(u32::MAX.into()) as u32)),
        )
    };
    let mut signature = Signature::new(entry.name);
    signature.parameters = parameters(entry);
    signature.block = sizes("reqntid");
    signature.cluster = sizes("reqnctapercluster");
    signature.max_threads =
        sizes("maxntid").map(|sizes| sizes.into_iter().fold(1, u32::saturating_mul));
    let starts_as = |wanted: &dyn Fn(Initial) -> bool| {
        program.registers.iter().any(|register| wanted(register.initial))
    };
    signature.reads_thread_axes =
        [0, 1, 2].map(|axis| starts_as(&|it| it == Initial::Special(Special::Thread(axis))));
    signature.uses_clusters =
        entry.directive("explicitcluster").is_some() || uses_clusters(program);
    signature.variables = variables.describe(program);

    let ast = variables.ast;
    let names = ast.debug_info().parameters.get(entry.name);
    let names = names.filter(|names| names.len() == entry.parameters.len());
    for (parameter, name) in signature.parameters.iter_mut().zip(names.into_iter().flatten()) {
        parameter.source_name.clone_from(name);
    }
    let names_dynamic = starts_as(&|it| {
        matches!(it, Initial::DynamicShared(_) | Initial::OfLaunch(LaunchValue::DynamicSharedBytes))
    });
    // With no static part, code can count its addresses from 0 and never name the array.
    let may_imply_dynamic = program.static_shared_bytes == 0
        && ast.variables.iter().any(|it| it.space == StateSpace::Shared && it.is_extern);
    if names_dynamic || may_imply_dynamic {
        signature.assumed_shared_bytes =
            1024 * most_shared_kibibytes(ast.compute_capability().unwrap_or(90));
    }
    signature
}

fn uses_clusters(program: &Program) -> bool {
    let listing = &program.listing;
    let mut texts = listing.instructions.iter().map(|it| &listing.file.text[it.span.clone()]);
    texts.any(|text| CLUSTER_WORDS.iter().any(|word| text.contains(word)))
}

pub(super) fn parameters(entry: &Function) -> Vec<Parameter> {
    // Triton marks every pointer. NVRTC marks none, and there the code must tell.
    let marks_pointers = entry.parameters.iter().any(|parameter| parameter.is_pointer);
    let uses = LazyCell::new(|| ParameterUses::of(entry));
    let parameter = |variable: &Variable| {
        let kind = match variable.element {
            _ if variable.elements != 1 => ParameterKind::Opaque,
            "f16" | "f32" | "f64" => ParameterKind::Float,
            "u64" | "b64" if variable.is_pointer => ParameterKind::Pointer,
            "u64" | "b64" if !marks_pointers && !uses.is_number(variable.name) => {
                ParameterKind::Pointer
            }
            _ => ParameterKind::Integer,
        };
        Parameter::new(variable.name, kind, variable.bytes().min(u32::MAX.into()) as u32)
    };
    entry.parameters.iter().map(parameter).collect()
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
