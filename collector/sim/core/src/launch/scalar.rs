//! The types of scalar arguments and of buffer elements, under Triton's names.

use serde::{Deserialize, Deserializer, de};
use serde_json::Value as Json;
use trace_device::float::{BF16, F16, Rounded, Rounding};

use crate::wording::nearest;

/// A type such as `i32` or `bf16`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScalarType {
    name: &'static str,
    bytes: usize,
}

#[rustfmt::skip]
const TYPES: [(&str, usize); 21] = [
    ("i1", 1), ("u1", 1), ("bool", 1), ("i8", 1), ("u8", 1), ("i16", 2), ("u16", 2), ("i32", 4),
    ("u32", 4), ("i64", 8), ("u64", 8), ("fp16", 2), ("bf16", 2), ("fp32", 4), ("fp64", 8),
    ("fp8e4nv", 1), ("fp8e4b8", 1), ("fp8e4b15", 1), ("fp8e5", 1), ("fp8e5b16", 1), ("fp8e8m0", 1),
];

impl ScalarType {
    pub(crate) fn names() -> impl Iterator<Item = &'static str> {
        TYPES.iter().map(|&(name, _)| name)
    }

    /// The type with this name. `f32` and the like stand for `fp32`.
    pub fn named(name: &str) -> Option<Self> {
        let same = |known: &str| known == name || known.replacen("fp", "f", 1) == name;
        TYPES.iter().find(|(known, _)| same(known)).map(|&(name, bytes)| Self { name, bytes })
    }

    /// Its size.
    pub fn bytes(self) -> usize {
        self.bytes
    }

    /// Appends `value` in this type, little-endian.
    pub(crate) fn encode(self, value: &Json, into: &mut Vec<u8>) -> Result<(), String> {
        let float = value.as_f64().or_else(|| value.as_str()?.parse().ok());
        let bits = match self.name {
            "fp16" => float.map(|float| F16.encode(Rounded::exact(float), Rounding::NearestEven)),
            "bf16" => float.map(|float| BF16.encode(Rounded::exact(float), Rounding::NearestEven)),
            "fp32" => float.map(|float| (float as f32).to_bits().into()),
            "fp64" => float.map(f64::to_bits),
            name if name.starts_with("fp8") => (float == Some(0.0)).then_some(0),
            _ => self.integer(value),
        };
        let bits: u64 = bits.ok_or_else(|| format!("{value} cannot be given as {}", self.name))?;
        into.extend(&bits.to_le_bytes()[..self.bytes]);
        Ok(())
    }

    /// Accepts whatever fits as signed or as unsigned, because kernels do not tell them apart.
    fn integer(self, value: &Json) -> Option<u64> {
        let number = match value {
            Json::Bool(truth) => (*truth).into(),
            Json::Number(number) => {
                let whole = number.as_f64().filter(|float| float.fract() == 0.0);
                number.as_i128().or(whole.map(|float| float as i128))?
            }
            _ => return None,
        };
        let bits = 8 * self.bytes;
        (-(1 << (bits - 1))..1 << bits).contains(&number).then_some(number as u64)
    }
}

impl<'de> Deserialize<'de> for ScalarType {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Self::named(&name).ok_or_else(|| {
            let nearest = nearest(&name, Self::names()).unwrap_or_default();
            de::Error::custom(format!("unknown type `{name}`; the nearest is `{nearest}`"))
        })
    }
}

/// The little-endian number in the first 8 of these bytes.
pub(super) fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
