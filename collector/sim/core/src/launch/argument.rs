//! One entry of a launch file's `args`.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value as Json;

use super::{BUFFER_SPACING, ScalarType};
use crate::wording::nearest;

/// A kernel argument.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Fields")]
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
}

/// A buffer in global memory.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Buffer {
    /// Its size.
    pub bytes: u64,
    /// What it holds when the kernel starts.
    pub contents: Contents,
}

impl Buffer {
    /// A buffer of this size and contents.
    pub fn new(bytes: u64, contents: Contents) -> Self {
        Self { bytes, contents }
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
}

/// An argument as the file spells it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an argument such as {\"type\": \"i32\", \"value\": 1}")]
struct Fields {
    #[serde(default)]
    name: String,
    #[serde(rename = "type")]
    kind: String,
    value: Option<Json>,
    bytes: Option<u64>,
    element: Option<ScalarType>,
    fill: Option<Json>,
    values: Option<Vec<Json>>,
    shape: Option<Vec<u64>>,
    strides: Option<Vec<u64>>,
    #[serde(rename = "box")]
    tile: Option<Vec<u32>>,
    element_bytes: Option<u32>,
    swizzle_bytes: Option<u32>,
}

impl TryFrom<Fields> for Argument {
    type Error = String;

    fn try_from(mut fields: Fields) -> Result<Self, String> {
        let value = fields.take_value().and_then(|value| match fields.unused_key() {
            Some(key) => Err(format!("`{key}` does not apply to the type `{}`", fields.kind)),
            None => Ok(value),
        });
        match value {
            Ok(value) => Ok(Self { name: fields.name, value }),
            Err(problem) if fields.name.is_empty() => {
                Err(format!("argument with no name: {problem}"))
            }
            Err(problem) => Err(format!("argument `{}`: {problem}", fields.name)),
        }
    }
}

fn needed<T>(field: Option<T>, key: &str) -> Result<T, String> {
    field.ok_or_else(|| format!("`{key}` is missing"))
}

impl Fields {
    fn take_value(&mut self) -> Result<Value, String> {
        match (self.kind.as_str(), ScalarType::named(&self.kind)) {
            ("ptr", _) => self.take_buffer().map(Value::Pointer),
            ("tensormap", _) => self.take_tensor_map().map(Value::TensorMap),
            ("struct", _) => {
                let values = needed(self.values.take(), "values")?;
                encode(self.element.take(), &values, "values").map(Value::Scalar)
            }
            (_, Some(kind)) => encode(Some(kind), &[needed(self.value.take(), "value")?], "value")
                .map(Value::Scalar),
            (kind, None) => {
                let nearest =
                    nearest(kind, ScalarType::names().chain(["ptr", "tensormap", "struct"]));
                Err(format!(
                    "unknown type `{kind}`; the nearest is `{}`",
                    nearest.unwrap_or_default()
                ))
            }
        }
    }

    fn take_buffer(&mut self) -> Result<Buffer, String> {
        let element = self.element.take();
        let start =
            self.values.take().map(|values| encode(element, &values, "values")).transpose()?;
        let fill = match self.fill.take() {
            None => None,
            Some(fill) if fill == "zero" || fill == 0 => Some(vec![0]),
            Some(fill) if fill.is_string() && element.is_none() => {
                return Err(format!("`fill` is {fill}; write \"zero\" or a number"));
            }
            Some(fill) => Some(encode(element, &[fill], "fill")?),
        };
        let stated = start.as_ref().map(|start| start.len() as u64);
        let bytes = needed(self.bytes.take().or(stated), "bytes")?;
        if bytes >= BUFFER_SPACING {
            return Err(format!("a buffer of {bytes} bytes is too large; the limit is 1 TiB"));
        }
        if let Some(stated) = stated.filter(|&stated| stated > bytes) {
            return Err(format!("`values` holds {stated} bytes, but `bytes` is {bytes}"));
        }
        let unknown = start.is_none() && fill.is_none();
        let contents = if unknown {
            Contents::Unknown
        } else {
            Contents::known(start.unwrap_or_default(), fill)
        };
        Ok(Buffer { bytes, contents })
    }

    fn take_tensor_map(&mut self) -> Result<TensorMap, String> {
        let map = TensorMap {
            buffer: self.take_buffer()?,
            shape: needed(self.shape.take(), "shape")?,
            strides: needed(self.strides.take(), "strides")?,
            tile: needed(self.tile.take(), "box")?,
            element_bytes: needed(self.element_bytes.take(), "element_bytes")?,
            swizzle_bytes: self.swizzle_bytes.take().unwrap_or(0),
        };
        let rank = map.shape.len();
        if !(1..=5).contains(&rank) || map.strides.len() != rank || map.tile.len() != rank {
            Err("`shape`, `strides` and `box` must have the same length, from 1 to 5".into())
        } else if map.tile.iter().any(|size| !(1..=256).contains(size)) {
            Err("each size in `box` must be from 1 to 256".into())
        } else if ![1, 2, 4, 8].contains(&map.element_bytes) {
            Err("`element_bytes` must be 1, 2, 4 or 8".into())
        } else if ![0, 32, 64, 128].contains(&map.swizzle_bytes) {
            Err("`swizzle_bytes` must be 0, 32, 64 or 128".into())
        } else {
            Ok(map)
        }
    }

    fn unused_key(&self) -> Option<&'static str> {
        let present = [
            ("value", self.value.is_some()),
            ("bytes", self.bytes.is_some()),
            ("element", self.element.is_some()),
            ("fill", self.fill.is_some()),
            ("values", self.values.is_some()),
            ("shape", self.shape.is_some()),
            ("strides", self.strides.is_some()),
            ("box", self.tile.is_some()),
            ("element_bytes", self.element_bytes.is_some()),
            ("swizzle_bytes", self.swizzle_bytes.is_some()),
        ];
        present.into_iter().find(|&(_, present)| present).map(|(key, _)| key)
    }
}

fn encode(element: Option<ScalarType>, values: &[Json], key: &str) -> Result<Vec<u8>, String> {
    let element = element.ok_or_else(|| format!("`{key}` needs `element`, such as \"i32\""))?;
    let mut bytes = Vec::new();
    values.iter().try_for_each(|value| element.encode(value, &mut bytes))?;
    Ok(bytes)
}
