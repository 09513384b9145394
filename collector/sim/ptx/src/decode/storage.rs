//! What each launch of an entry has to itself: its parameters, and its shared and local variables.
//! Only the variables that it names take space.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashMap;
use trace_sim::{Parameter, ParameterKind};

use super::signature::parameters;
use super::{Decoded, Fault};
use crate::layout::address::{CONSTANT_BANK_BYTES, LOCAL};
use crate::program::SharedVariable;
use crate::syntax::{Ast, Function, StateSpace, SyntaxError, Variable};

/// The most bytes of parameters, or of static shared, constant or local memory. Devices allow far
/// less of all but the last.
const SPACE_BYTES: u64 = CONSTANT_BANK_BYTES;

#[derive(Default)]
pub(super) struct Storage {
    pub parameters: Vec<Range<u32>>,
    /// For each parameter, whether it is taken for a pointer.
    pub is_pointer: Vec<bool>,
    pub shared_bytes: u32,
    pub local_bytes: u32,
    pub reserved_shared: Range<u64>,
    pub dynamic_alignment: u32,
    pub unchecked: BTreeSet<&'static str>,
    /// With the positions of their declarations.
    shared_variables: Vec<(usize, SharedVariable)>,
    /// By the position of the declaration and the depth of its frame.
    addresses: FxHashMap<(usize, u32), u64>,
}

/// Takes `bytes` bytes of a state space of which `used` are taken, and returns their offset.
pub(super) fn reserve(used: &mut u32, bytes: u64, align: u32) -> Decoded<u64> {
    let start = u64::from(*used).next_multiple_of(align.into());
    let end = start.saturating_add(bytes);
    if end > SPACE_BYTES {
        return Err(Fault::Invalid(format!(
            "the variables of one state space take over {SPACE_BYTES} bytes, which is the limit"
        )));
    }
    *used = end as u32;
    Ok(start)
}

impl Storage {
    pub fn new(entry: &Function) -> Result<Self, SyntaxError> {
        let mut storage = Self::default();
        let mut end = 0;
        for variable in &entry.parameters {
            let start = reserve(&mut end, variable.bytes(), variable.align.min(256));
            let start = start.map_err(|fault| fault.at(variable.span.start))?;
            storage.parameters.push(start as u32..end);
        }
        let is_pointer = |parameter: &Parameter| parameter.kind == ParameterKind::Pointer;
        storage.is_pointer = parameters(entry).iter().map(is_pointer).collect();
        Ok(storage)
    }

    /// Takes the one stretch of shared memory that the driver keeps for libraries, and returns its
    /// offset.
    pub fn reserve_for_libraries(&mut self, bytes: u64) -> Decoded<u64> {
        if self.reserved_shared.is_empty() {
            let start = reserve(&mut self.shared_bytes, bytes, 16)?;
            self.reserved_shared = start..start + bytes;
        }
        Ok(self.reserved_shared.start)
    }

    /// Takes bytes of local memory, and returns their offset.
    pub fn reserve_local(&mut self, bytes: u64, align: u32) -> Decoded<u64> {
        reserve(&mut self.local_bytes, bytes, align)
    }

    /// The offset of a static shared variable, and its number.
    pub fn shared_variable(&mut self, variable: &Variable, ast: &Ast) -> Decoded<(u32, u32)> {
        let start = self.address(variable, 0)? as u32;
        let all = &mut self.shared_variables;
        let number = all.iter().position(|it| it.0 == variable.span.start).unwrap_or(all.len());
        if number == all.len() {
            let dimensions = ast.debug_info().dimensions.get(variable.name);
            let described = SharedVariable {
                name: trace_sim::internal::plain_name(variable.name).into(),
                bytes: start..start + variable.bytes() as u32,
                alignment: variable.align.max(1),
                start_on_device: 0,
                dimensions: dimensions.cloned().unwrap_or_default(),
            };
            all.push((variable.span.start, described));
        }
        Ok((start, number as u32))
    }

    /// The shared variables by their numbers, once all have been named.
    pub fn take_shared_variables(&mut self) -> Vec<SharedVariable> {
        let mut declared: Vec<_> = self.shared_variables.iter_mut().collect();
        declared.sort_by_key(|it| it.0);
        let mut end = 0u32;
        for (_, variable) in declared {
            variable.start_on_device = end.next_multiple_of(variable.alignment);
            end = variable.start_on_device + variable.bytes.len() as u32;
        }
        self.shared_variables.drain(..).map(|(_, variable)| variable).collect()
    }

    /// The address of a shared or local variable, in the frame at `depth` of a recursion.
    pub fn address(&mut self, variable: &Variable, depth: u32) -> Decoded<u64> {
        let key = (variable.span.start, depth);
        if let Some(&address) = self.addresses.get(&key) {
            return Ok(address);
        }
        if !variable.initial.is_empty() {
            let name = variable.name;
            return Err(Fault::Invalid(format!("`{name}` cannot have an initial value")));
        }
        let address = if variable.space == StateSpace::Shared {
            reserve(&mut self.shared_bytes, variable.bytes(), variable.align)?
        } else {
            LOCAL + self.reserve_local(variable.bytes(), variable.align)?
        };
        self.addresses.insert(key, address);
        Ok(address)
    }
}
