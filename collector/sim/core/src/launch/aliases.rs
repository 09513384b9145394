//! Pointers into the buffer of another argument, as an in-place call has them.

use serde::Deserialize;

use super::{Argument, Buffer};

/// Where a pointer points, if it has no buffer of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object such as {\"arg\": 0, \"offset\": 0}")]
#[non_exhaustive]
pub struct Within {
    /// The position of the argument that has the buffer, from 0.
    pub arg: usize,
    /// The byte of that buffer.
    #[serde(default)]
    pub offset: u64,
}

/// Checks that `alias` fits in the buffer that it points into. With no size, it takes the rest.
pub(super) fn fit(alias: &mut Buffer, args: &[Argument]) -> Result<(), String> {
    let Some(Within { arg, offset }) = alias.within else { return Ok(()) };
    let owner = args.get(arg).ok_or_else(|| format!("`within`: there is no argument {arg}"))?;
    let name = &owner.name;
    let buffer = owner.value.buffer().filter(|it| it.within.is_none() && it.bytes > 0);
    let buffer = buffer.ok_or_else(|| format!("`within`: `{name}` has no buffer of its own"))?;
    if offset.saturating_add(alias.bytes) > buffer.bytes {
        return Err(format!("`within`: it ends past the {} bytes of `{name}`", buffer.bytes));
    }
    if alias.bytes == 0 {
        alias.bytes = buffer.bytes - offset;
    }
    Ok(())
}
