//! Where unknown bytes come from, so that a gap can say what would make them known.

use std::sync::Arc;

use super::DeviceMemory;
use crate::Taint;

/// Something of unknown contents, by the name that messages call it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A buffer of the host's.
    Buffer(Arc<str>),
    /// A variable of a module, which the host may have set.
    Variable(Arc<str>),
    /// A structure that is passed by value.
    Structure(Arc<str>),
    /// What the device's `malloc` hands out.
    DeviceHeap,
    /// What a launch of a program would have written, had it been computed.
    Launch(Arc<str>),
}

impl DeviceMemory {
    /// The taint of the unknown bytes of `origin`.
    pub fn add_origin(&mut self, origin: Origin) -> Taint {
        let taint = Taint::allocation(self.origins.len());
        // Taints run out, and later origins go unnamed.
        if taint.allocation_index().is_some() {
            Arc::make_mut(&mut self.origins).push(origin);
        }
        taint
    }

    /// The reason to record when `what`, such as "the address", has `taint`.
    #[cold]
    pub fn explain(&self, taint: Taint, what: &str) -> String {
        let cause = match taint.allocation_index().and_then(|index| self.origins.get(index)) {
            None => return taint.explain(what, None),
            Some(Origin::Buffer(name)) => return taint.explain(what, Some(name)),
            Some(Origin::Variable(name)) => format!(
                "the variable `{name}`, which the host may set; \
                 give it under `symbols` in the launch file"
            ),
            Some(Origin::Structure(name)) => {
                format!("unknown bytes of `{name}`; give its `fields` in the launch file")
            }
            Some(Origin::DeviceHeap) => "unknown memory from `malloc`".into(),
            Some(Origin::Launch(name)) => format!("the results of {name}, which was not computed"),
        };
        format!("{what} depends on {cause}")
    }
}
