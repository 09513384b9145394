//! Structures that are passed by value, and the variables of a module: bytes that are stated only
//! in part.

use super::{Buffer, Contents, TensorMap, Value};

/// A structure that is passed by value. The bytes that no field covers are unknown.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Structure {
    /// Its size. A launch file may leave that to the kernel.
    pub bytes: Option<u32>,
    /// By their offsets. None overlaps another, and those of inner structures are listed here.
    pub fields: Vec<Field>,
}

/// A part of a structure or a variable.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Field {
    /// Where it starts, in bytes.
    pub offset: u32,
    /// What messages call it, or an empty string.
    pub name: String,
    /// What lies there. It is no structure.
    pub value: Value,
}

impl Field {
    pub(super) fn end(&self) -> u64 {
        u64::from(self.offset) + self.value.size()
    }

    /// What messages call it, as a part of `whole`.
    pub(crate) fn name_in(&self, whole: &str) -> String {
        match &*self.name {
            "" => format!("{whole}+{}", self.offset),
            name => format!("{whole}.{name}"),
        }
    }
}

/// The size of something that ends with the last of these fields.
pub(super) fn extent(fields: &[Field]) -> u64 {
    fields.last().map_or(0, Field::end)
}

/// What a `__device__` or `__constant__` variable holds when the kernel starts.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Symbol {
    /// The variable's name. In a [`Launch`](super::Launch) it is the mangled one.
    pub name: String,
    /// How many of its bytes `contents` is about, if not all. The rest are unknown.
    pub bytes: Option<u64>,
    /// What it holds.
    pub contents: Contents,
    /// What lies over that, as in a [`Structure`].
    pub fields: Vec<Field>,
}

impl Symbol {
    /// The least size of a variable that it can describe.
    pub(super) fn extent(&self) -> u64 {
        let listed = match &self.contents {
            Contents::Known { start, .. } => start.len() as u64,
            Contents::Unknown => 0,
        };
        self.bytes.unwrap_or(listed).max(extent(&self.fields))
    }
}

impl Value {
    /// The bytes that it takes as a parameter or a field.
    #[doc(hidden)]
    pub fn size(&self) -> u64 {
        match self {
            Self::Scalar(bytes) => bytes.len() as u64,
            Self::Pointer(_) => 8,
            Self::TensorMap(_) => 128,
            Self::Structure(it) => it.bytes.map_or(extent(&it.fields), u64::from),
        }
    }

    /// The buffer that it points to itself.
    pub(crate) fn buffer(&self) -> Option<&Buffer> {
        match self {
            Self::Pointer(buffer) | Self::TensorMap(TensorMap { buffer, .. }) => Some(buffer),
            Self::Scalar(_) | Self::Structure(_) => None,
        }
    }

    /// The buffers that it or its fields point to.
    pub(super) fn buffers_mut(&mut self) -> Vec<&mut Buffer> {
        match self {
            Self::Pointer(buffer) | Self::TensorMap(TensorMap { buffer, .. }) => vec![buffer],
            Self::Scalar(_) => Vec::new(),
            Self::Structure(it) => {
                it.fields.iter_mut().flat_map(|field| field.value.buffers_mut()).collect()
            }
        }
    }
}
