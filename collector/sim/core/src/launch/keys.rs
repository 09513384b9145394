//! An argument, a field or a symbol as a launch file spells it.

use std::fmt;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value as Json;

use super::structure::extent;
use super::{Argument, BUFFER_SPACING, Buffer, Contents, Field, ScalarType, Structure, Symbol};
use super::{TensorMap, Value, Within};
use crate::wording::nearest;

/// More than the parameters of any kernel may take.
const MOST_STRUCTURE_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an argument such as {\"type\": \"i32\", \"value\": 1}")]
pub(super) struct Keys {
    #[serde(default)]
    name: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    offset: Option<u32>,
    fields: Option<Vec<Keys>>,
    value: Option<Literal>,
    bytes: Option<u64>,
    element: Option<ScalarType>,
    fill: Option<Literal>,
    values: Option<Vec<Literal>>,
    within: Option<Within>,
    start: Option<u64>,
    shape: Option<Vec<u64>>,
    strides: Option<Vec<u64>>,
    #[serde(rename = "box")]
    tile: Option<Vec<u32>>,
    element_bytes: Option<u32>,
    swizzle_bytes: Option<u32>,
    corners: Option<[Vec<i16>; 2]>,
}

/// A number, a truth value or a word. A list or an object is refused before it takes any memory.
struct Literal(Json);

impl<'de> Deserialize<'de> for Literal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(LiteralVisitor).map(Self)
    }
}

struct LiteralVisitor;

impl de::Visitor<'_> for LiteralVisitor {
    type Value = Json;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a number")
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Json, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Json, E> {
        Ok(value.into())
    }
}

impl TryFrom<Keys> for Argument {
    type Error = String;

    fn try_from(mut keys: Keys) -> Result<Self, String> {
        match keys.take_value() {
            Ok(value) => Ok(Self { name: keys.name, value }),
            Err(problem) if keys.name.is_empty() => {
                Err(format!("argument with no name: {problem}"))
            }
            Err(problem) => Err(format!("argument `{}`: {problem}", keys.name)),
        }
    }
}

/// A value of `symbols`, which has no name yet.
#[derive(Deserialize)]
#[serde(try_from = "Keys")]
pub(super) struct NamelessSymbol(pub Symbol);

impl TryFrom<Keys> for NamelessSymbol {
    type Error = String;

    fn try_from(mut keys: Keys) -> Result<Self, String> {
        let mut symbol = Symbol {
            name: String::new(),
            bytes: keys.bytes,
            contents: Contents::Unknown,
            fields: Vec::new(),
        };
        if matches!(keys.kind.as_deref(), None | Some("ptr" | "struct")) {
            symbol.fields = keys.take_fields()?;
            symbol.contents = keys.take_contents()?;
            keys.bytes = None;
            keys.refuse_unused("a symbol")?;
        } else {
            let value = keys.take_value()?;
            symbol.bytes = None;
            symbol.fields.push(Field { offset: 0, name: String::new(), value });
        }
        Ok(Self(symbol))
    }
}

fn needed<T>(field: Option<T>, key: &str) -> Result<T, String> {
    field.ok_or_else(|| format!("`{key}` is missing"))
}

impl Keys {
    /// The value that all the keys but the name describe.
    fn take_value(&mut self) -> Result<Value, String> {
        let kind = needed(self.kind.take(), "type")?;
        let value = match (kind.as_str(), ScalarType::named(&kind)) {
            ("ptr", _) => Value::Pointer(self.take_buffer()?),
            ("tensormap", _) => Value::TensorMap(self.take_tensor_map()?),
            ("struct", _) => match self.values.take() {
                Some(_) if self.fields.is_some() => {
                    return Err("a structure has `values` or `fields`, but not both".into());
                }
                Some(values) => Value::Scalar(encode(self.element.take(), &values, "values")?),
                None => Value::Structure(self.take_structure()?),
            },
            (_, Some(scalar)) => {
                let value = needed(self.value.take(), "value")?;
                Value::Scalar(encode(Some(scalar), &[value], "value")?)
            }
            (kind, None) => {
                let known = ScalarType::names().chain(["ptr", "tensormap", "struct"]);
                let nearest = nearest(kind, known).unwrap_or_default();
                return Err(format!("unknown type `{kind}`; the nearest is `{nearest}`"));
            }
        };
        self.refuse_unused(&format!("the type `{kind}`")).map(|()| value)
    }

    fn take_structure(&mut self) -> Result<Structure, String> {
        let fields = self.take_fields()?;
        let bytes = self.bytes.take();
        if bytes.unwrap_or(extent(&fields)) > MOST_STRUCTURE_BYTES {
            return Err("a structure may have 1 MiB at most".into());
        }
        Ok(Structure { bytes: bytes.map(|bytes| bytes as u32), fields })
    }

    /// The fields by their offsets, with those of inner structures in place of these.
    fn take_fields(&mut self) -> Result<Vec<Field>, String> {
        let mut fields = Vec::new();
        for mut keys in self.fields.take().unwrap_or_default() {
            let offset = keys.offset.take().ok_or("a field has no `offset`")?;
            let fault = |problem| format!("the field at offset {offset}: {problem}");
            let value = keys.take_value().map_err(fault)?;
            let field = Field { offset, name: keys.name, value };
            let most = self.bytes.unwrap_or(u32::MAX.into()).min(u32::MAX.into());
            if field.end() > most {
                return Err(fault(format!("it ends at {}, past the {most} bytes", field.end())));
            }
            match field.value {
                Value::Structure(inner) => {
                    let lift = |it| lifted(it, offset, &field.name);
                    fields.extend(inner.fields.into_iter().map(lift));
                }
                _ => fields.push(field),
            }
        }
        fields.sort_by_key(|field| field.offset);
        match fields.array_windows().find(|[first, next]| first.end() > next.offset.into()) {
            Some([first, next]) => {
                Err(format!("the fields at offsets {} and {} overlap", first.offset, next.offset))
            }
            None => Ok(fields),
        }
    }

    fn take_buffer(&mut self) -> Result<Buffer, String> {
        let sizes = [self.element.map(|it| it.bytes() as u32), self.element_bytes];
        let element_bytes = sizes.into_iter().flatten().find(|size| (2..=8).contains(size));
        let within = self.within.take();
        if within.is_some() && (self.fill.is_some() || self.values.is_some()) {
            return Err("a pointer `within` another buffer has that one's contents".into());
        }
        let is_unwritten = self.fill.take_if(|fill| fill.0 == "none").is_some();
        let has_values = self.values.is_some();
        if is_unwritten && has_values {
            return Err("a buffer whose `fill` is \"none\" has no `values`".into());
        }
        let contents = self.take_contents()?;
        let listed = match &contents {
            Contents::Known { start, .. } if has_values => Some(start.len() as u64),
            _ => None,
        };
        let bytes = needed(self.bytes.take().or(listed).or(within.map(|_| 0)), "bytes")?;
        if bytes >= BUFFER_SPACING {
            return Err(format!("a buffer of {bytes} bytes is too large; the limit is 1 TiB"));
        }
        let element_bytes = element_bytes.unwrap_or(0) as u16;
        let start = self.start.take().unwrap_or(0);
        if start > 0 && within.is_some() {
            return Err("a pointer `within` another buffer starts at its `offset`".into());
        } else if start > bytes {
            return Err(format!("`start` lies past the {bytes} bytes of its buffer"));
        }
        Ok(Buffer { bytes, contents, element_bytes, is_unwritten, within, start })
    }

    fn take_contents(&mut self) -> Result<Contents, String> {
        let element = self.element.take();
        let start =
            self.values.take().map(|values| encode(element, &values, "values")).transpose()?;
        let fill = match self.fill.take() {
            None => None,
            Some(Literal(fill)) if fill == "zero" || fill == 0 => Some(vec![0]),
            Some(Literal(fill)) if fill.is_string() && element.is_none() => {
                return Err(format!("`fill` is {fill}; write \"zero\" or a number"));
            }
            Some(fill) => Some(encode(element, &[fill], "fill")?),
        };
        let listed = start.as_ref().map_or(0, |start| start.len() as u64);
        if let Some(bytes) = self.bytes.filter(|&bytes| listed > bytes) {
            return Err(format!("`values` holds {listed} bytes, but `bytes` is {bytes}"));
        }
        Ok(match (start, fill) {
            (None, None) => Contents::Unknown,
            (start, fill) => Contents::known(start.unwrap_or_default(), fill),
        })
    }

    fn take_tensor_map(&mut self) -> Result<TensorMap, String> {
        let map = TensorMap {
            buffer: self.take_buffer()?,
            shape: needed(self.shape.take(), "shape")?,
            strides: needed(self.strides.take(), "strides")?,
            tile: needed(self.tile.take(), "box")?,
            element_bytes: needed(self.element_bytes.take(), "element_bytes")?,
            swizzle_bytes: self.swizzle_bytes.take().unwrap_or(0),
            corners: self.corners.take(),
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
        } else if map.corners.iter().flatten().any(|corner| corner.len() + 2 != rank || rank < 3) {
            Err("each of `corners` needs an offset for every dimension but the first and the last"
                .into())
        } else {
            refusal_by_driver(&map).map_or(Ok(map), Err)
        }
    }

    /// Fails if a key has not been taken. `subject` is what the keys describe.
    fn refuse_unused(&self, subject: &str) -> Result<(), String> {
        let present = [
            ("offset", self.offset.is_some()),
            ("fields", self.fields.is_some()),
            ("value", self.value.is_some()),
            ("bytes", self.bytes.is_some()),
            ("element", self.element.is_some()),
            ("fill", self.fill.is_some()),
            ("values", self.values.is_some()),
            ("within", self.within.is_some()),
            ("start", self.start.is_some()),
            ("shape", self.shape.is_some()),
            ("strides", self.strides.is_some()),
            ("box", self.tile.is_some()),
            ("element_bytes", self.element_bytes.is_some()),
            ("swizzle_bytes", self.swizzle_bytes.is_some()),
            ("corners", self.corners.is_some()),
        ];
        match present.into_iter().find(|&(_, present)| present) {
            Some((key, _)) => Err(format!("`{key}` does not apply to {subject}")),
            None => Ok(()),
        }
    }
}

/// Why `cuTensorMapEncodeTiled` would not make this map, so that no kernel could be given it.
fn refusal_by_driver(map: &TensorMap) -> Option<String> {
    let element = u64::from(map.element_bytes);
    let row = u64::from(*map.tile.last()?) * element;
    let (&innermost, outer) = map.strides.split_last()?;
    let swizzle = u64::from(map.swizzle_bytes);
    let problem = if !row.is_multiple_of(16) {
        format!("a row of `box` has {row} bytes, which is no multiple of 16")
    } else if swizzle > 0 && row > swizzle {
        format!("a row of `box` has {row} bytes, which is more than `swizzle_bytes`")
    } else if innermost != 1 {
        "the last of `strides` is not 1".into()
    } else {
        let odd = outer.iter().find(|stride| !stride.wrapping_mul(element).is_multiple_of(16))?;
        format!("a stride of {odd} elements is no multiple of 16 bytes")
    };
    Some(format!("{problem}; the driver refuses such a tensor map"))
}

/// A field of the structure at `offset`, as one of the structure around that.
fn lifted(mut field: Field, offset: u32, structure: &str) -> Field {
    if !structure.is_empty() {
        field.name = field.name_in(structure);
    }
    field.offset += offset;
    field
}

fn encode(element: Option<ScalarType>, values: &[Literal], key: &str) -> Result<Vec<u8>, String> {
    let element = element.ok_or_else(|| format!("`{key}` needs `element`, such as \"i32\""))?;
    let mut bytes = Vec::new();
    values.iter().try_for_each(|value| element.encode(&value.0, &mut bytes))?;
    Ok(bytes)
}
