//! A serde adapter for files that people type, in any format that describes itself.
//!
//! It names the nearest right key or value for a misspelt one, and reads `2.0` as 2 where a whole
//! number is wanted. The format's own deserializer parses, and gives each error its position.

use std::fmt;

use serde::de::{
    self, DeserializeSeed, Deserializer, EnumAccess, IgnoredAny, IntoDeserializer, MapAccess,
    SeqAccess, VariantAccess, Visitor,
};

use crate::wording::unknown;

type Names = &'static [&'static str];

/// What becomes of a key that a structure does not have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UnknownKeys {
    Refused,
    UpToTheType,
}

/// What the value in hand is to become.
#[derive(Clone, Copy)]
enum Wanted {
    Anything,
    Integer,
    Structure(Names),
}

/// Wraps each part of serde's protocol: a deserializer, a visitor, a seed or an access.
pub(crate) struct Typed<T> {
    inner: T,
    unknown_keys: UnknownKeys,
    wanted: Wanted,
}

impl<T> Typed<T> {
    pub fn new(inner: T, unknown_keys: UnknownKeys) -> Self {
        Self { inner, unknown_keys, wanted: Wanted::Anything }
    }

    fn wrap<U>(&self, inner: U) -> Typed<U> {
        Typed::new(inner, self.unknown_keys)
    }

    fn wanting(self, wanted: Wanted) -> Self {
        Self { wanted, ..self }
    }
}

/// Methods that hand on their arguments, and the visitor wrapped.
macro_rules! forward {
    ($($method:ident($($name:ident: $type:ty),*) => $wanted:expr;)*) => {$(
        fn $method<V>(self, $($name: $type,)* visitor: V) -> Result<V::Value, Self::Error>
        where
            V: Visitor<'de>,
        {
            let visitor = self.wrap(visitor).wanting($wanted);
            self.inner.$method($($name,)* visitor)
        }
    )*};
    ($wanted:expr => $($method:ident)*) => { forward! { $($method() => $wanted;)* } };
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Typed<D> {
    type Error = D::Error;

    forward! { Wanted::Integer =>
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
    }
    forward! { Wanted::Anything => deserialize_any deserialize_option deserialize_ignored_any }
    forward! {
        deserialize_newtype_struct(name: &'static str) => Wanted::Anything;
        deserialize_enum(name: &'static str, variants: Names) => Wanted::Anything;
        deserialize_struct(name: &'static str, fields: Names) => Wanted::Structure(fields);
    }
    serde::forward_to_deserialize_any! {
        bool f32 f64 char str string bytes byte_buf unit unit_struct seq tuple tuple_struct map
        identifier
    }
}

macro_rules! visit {
    ($($method:ident($($value:ident: $type:ty)?))*) => {$(
        fn $method<E: de::Error>(self, $($value: $type)?) -> Result<Self::Value, E> {
            self.inner.$method($($value)?)
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Typed<V> {
    type Value = V::Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.inner.expecting(formatter)
    }

    visit! {
        visit_unit() visit_none() visit_bool(value: bool) visit_str(value: &str)
        visit_i64(value: i64) visit_i128(value: i128) visit_u64(value: u64) visit_u128(value: u128)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Self::Value, E> {
        // From 2^53 on, the number may not be the one that was typed.
        let is_exact = value.fract() == 0.0 && value.abs() < (1_u64 << 53) as f64;
        match self.wanted {
            Wanted::Integer if is_exact => self.inner.visit_i64(value as i64),
            _ => self.inner.visit_f64(value),
        }
    }

    fn visit_some<D: Deserializer<'de>>(self, value: D) -> Result<Self::Value, D::Error> {
        let value = self.wrap(value);
        self.inner.visit_some(value)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, value: D) -> Result<Self::Value, D::Error> {
        let value = self.wrap(value);
        self.inner.visit_newtype_struct(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        let mut list = self.wrap(list);
        let value = self.inner.visit_seq(&mut list)?;
        // A tuple stops reading when it is full, and a parser may pass over the rest.
        match list.next_element::<IgnoredAny>()? {
            Some(_) => Err(de::Error::custom("the list has too many values")),
            None => Ok(value),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        let map = self.wrap(map).wanting(self.wanted);
        self.inner.visit_map(map)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, variant: A) -> Result<Self::Value, A::Error> {
        let variant = self.wrap(variant);
        self.inner.visit_enum(variant)
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Typed<S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<S::Value, D::Error> {
        let value = self.wrap(value);
        self.inner.deserialize(value)
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Typed<A> {
    type Error = A::Error;

    fn next_element_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error>
    where
        S: DeserializeSeed<'de>,
    {
        self.inner.next_element_seed(self.wrap(seed))
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Typed<A> {
    type Error = A::Error;

    fn next_key_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error>
    where
        S: DeserializeSeed<'de>,
    {
        let Wanted::Structure(keys) = self.wanted else {
            return self.inner.next_key_seed(self.wrap(seed));
        };
        let only = (self.unknown_keys == UnknownKeys::Refused).then_some(keys);
        self.inner.next_key_seed(Name { seed, only })
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.next_value_seed(self.wrap(seed))
    }
}

impl<'de, A: EnumAccess<'de>> EnumAccess<'de> for Typed<A> {
    type Error = A::Error;
    type Variant = Typed<A::Variant>;

    fn variant_seed<S>(self, seed: S) -> Result<(S::Value, Self::Variant), A::Error>
    where
        S: DeserializeSeed<'de>,
    {
        let (name, content) = self.inner.variant_seed(Name { seed, only: None })?;
        Ok((name, Typed::new(content, self.unknown_keys)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for Typed<A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.inner.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        let seed = self.wrap(seed);
        self.inner.newtype_variant_seed(seed)
    }

    forward! {
        tuple_variant(length: usize) => Wanted::Anything;
        struct_variant(fields: Names) => Wanted::Structure(fields);
    }
}

/// Reads the name of a field or a variant, with [`Misspelling`] as the error.
struct Name<S> {
    seed: S,
    /// The names that may appear, whatever `seed` would accept.
    only: Option<Names>,
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Name<S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, name: D) -> Result<S::Value, D::Error> {
        name.deserialize_identifier(self)
    }
}

impl<'de, S: DeserializeSeed<'de>> Visitor<'de> for Name<S> {
    type Value = S::Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a name")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<S::Value, E> {
        let read: Result<_, Misspelling> = match self.only {
            Some(known) if !known.contains(&name) => Err(de::Error::unknown_field(name, known)),
            _ => self.seed.deserialize(name.into_deserializer()),
        };
        read.map_err(E::custom)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Misspelling(String);

impl de::Error for Misspelling {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(message.to_string())
    }

    fn unknown_field(found: &str, known: Names) -> Self {
        Self(unknown("key", found, known.iter().copied()))
    }

    fn unknown_variant(found: &str, known: Names) -> Self {
        Self(unknown("value", found, known.iter().copied()))
    }
}
