//! What the `__device__` and `__constant__` variables of a kernel's file hold when it starts.
//!
//! The host can set a variable without a trace in the code, so one that has no initialiser is
//! unknown. Wherever a value is taken for granted that may steer the kernel, the launch says so.

use super::names::{Ambiguous, find_name, plain_name};
use super::{LaunchFile, Signature, Symbol};
use crate::Error;
use crate::wording::nearest_hint;

/// A variable of up to this size is a flag or a count, and a larger one a table.
const SCALAR_BYTES: u64 = 8;

/// A variable in device memory.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::exhaustive_structs, reason = "it is no part of the stable API")]
pub struct Variable {
    /// Its symbol.
    pub name: String,
    /// Its size.
    pub bytes: u64,
    /// Where it lies, unless the kernel cannot reach it.
    pub address: Option<u64>,
    /// Whether the kernel's code names it.
    pub is_named: bool,
    /// What it holds unless a launch file says otherwise.
    pub start: VariableStart,
}

/// What a variable holds when a kernel starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::exhaustive_enums, reason = "it is no part of the stable API")]
pub enum VariableStart {
    /// What its initialiser says.
    Initialised,
    /// Zero, as at the first launch: it is state that kernels keep.
    Zero,
    /// Whatever the host has put there.
    Unknown,
}

impl Variable {
    /// Whether it is a flag or a count.
    pub fn is_scalar(&self) -> bool {
        self.bytes <= SCALAR_BYTES
    }

    /// Whether the kernel uses it and a person declared it, unlike a string or a compiler's table.
    pub(super) fn concerns_the_user(&self) -> bool {
        let is_compilers = self.name.starts_with(['$', '.']) || self.name.starts_with("__");
        self.is_named && !(is_compilers && self.start == VariableStart::Initialised)
    }
}

impl LaunchFile {
    /// The stated symbols under their mangled names. Adds what is assumed of the other variables.
    pub(super) fn fitted_symbols(
        &self,
        kernel: &Signature,
        assumptions: &mut Vec<String>,
    ) -> Result<Vec<Symbol>, Error> {
        let names: Vec<_> = kernel.variables.iter().map(|variable| &*variable.name).collect();
        let mut is_stated = vec![false; names.len()];
        let mut symbols = Vec::new();
        for symbol in &self.symbols {
            let name = &symbol.name;
            let fault = |problem| self.error_at(self.positions.symbol(name), problem);
            let index = find_name(name, &names)
                .map_err(|Ambiguous(all)| fault(format!("`{name}` may be any of {all}")))?
                .ok_or_else(|| {
                    let hint = nearest_hint(name, names.iter().copied());
                    fault(format!("the kernel's file has no variable `{name}`{hint}"))
                })?;
            let variable = &kernel.variables[index];
            if symbol.extent() > variable.bytes {
                let problem = format!(
                    "`{name}` is given {} bytes, but the variable has {}",
                    symbol.extent(),
                    variable.bytes
                );
                return Err(fault(problem));
            }
            if std::mem::replace(&mut is_stated[index], true) {
                return Err(fault(format!("`{}` is given twice", variable.name)));
            }
            symbols.push(Symbol { name: variable.name.clone(), ..symbol.clone() });
        }
        let unstated = kernel.variables.iter().zip(is_stated).filter(|(_, is_stated)| !is_stated);
        let assumed = unstated.map(|(variable, _)| variable).filter(|it| it.concerns_the_user());
        assumptions.extend(assumed.filter_map(assumption));
        Ok(symbols)
    }
}

fn assumption(variable: &Variable) -> Option<String> {
    let holds = match variable.start {
        VariableStart::Zero => "starts as zero",
        // A table is seldom initialised only to be replaced.
        VariableStart::Initialised if variable.is_scalar() => "has its initial value",
        _ => return None,
    };
    Some(format!("the variable `{}` {holds}", plain_name(&variable.name)))
}
