//! What is passed for a parameter.

use std::sync::Arc;

use serde::Deserialize;

use super::keys::Keys;
use super::{Structure, Within};

/// A kernel argument.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Keys")]
#[non_exhaustive]
pub struct Argument {
    /// What messages call it.
    pub name: String,
    /// What is passed.
    pub value: Value,
}

impl Argument {
    /// An argument with this name and value.
    pub fn new(name: impl Into<String>, value: Value) -> Self {
        Self { name: name.into(), value }
    }
}

/// What is passed for a parameter.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A number or a structure, as its little-endian bytes.
    Scalar(Vec<u8>),
    /// The address of a buffer in global memory.
    Pointer(Buffer),
    /// A descriptor that the host made for tensor copies.
    TensorMap(TensorMap),
    /// A structure that holds pointers or tensor maps, or is stated only in part.
    Structure(Structure),
}

/// A buffer in global memory.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Buffer {
    /// Its size.
    pub bytes: u64,
    /// What it holds when the kernel starts.
    pub contents: Contents,
    /// The size of its elements, for messages, or 0 if they are bytes or unknown.
    pub element_bytes: u16,
    /// It is a workspace that holds nothing yet, so a kernel must write a byte before it uses that.
    pub is_unwritten: bool,
    /// It is a part of another argument's buffer, which gives it its contents.
    pub within: Option<Within>,
    /// The byte that its argument points to, as a view of a tensor points into its storage.
    pub start: u64,
}

impl Buffer {
    /// A buffer of this size and contents.
    pub fn new(bytes: u64, contents: Contents) -> Self {
        Self { bytes, contents, element_bytes: 0, is_unwritten: false, within: None, start: 0 }
    }
}

/// What a buffer holds when the kernel starts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Contents {
    /// Anything.
    Unknown,
    /// Stated bytes.
    Known {
        /// The first bytes.
        start: Arc<[u8]>,
        /// The element that fills the rest, which is otherwise unknown.
        fill: Option<Arc<[u8]>>,
    },
}

impl Contents {
    /// `start`, then `fill` over and over.
    pub fn known(start: Vec<u8>, fill: Option<Vec<u8>>) -> Self {
        Self::Known {
            start: start.into(),
            fill: fill.filter(|fill| !fill.is_empty()).map(Arc::from),
        }
    }

    /// Zero everywhere.
    pub fn zero() -> Self {
        Self::known(Vec::new(), Some(vec![0]))
    }
}

/// A tiled view of a buffer. Dimensions are listed outermost first.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TensorMap {
    /// The tensor's memory.
    pub buffer: Buffer,
    /// Elements along each dimension.
    pub shape: Vec<u64>,
    /// Elements between neighbours along each dimension.
    pub strides: Vec<u64>,
    /// The elements that one copy moves along each dimension: the file's `box`.
    pub tile: Vec<u32>,
    /// The size of an element.
    pub element_bytes: u32,
    /// The width of the swizzle in shared memory: 0, 32, 64 or 128.
    pub swizzle_bytes: u32,
    /// For an `im2col` map, the lower and the upper corner of its bounding box. Each has an offset
    /// for every dimension but the first and the last.
    pub corners: Option<[Vec<i16>; 2]>,
}
