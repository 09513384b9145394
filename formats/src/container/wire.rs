//! The building blocks of payloads: varints, records with a length, and columns of 32-bit numbers.

/// What is wrong with a payload. The caller adds where.
pub type Decoded<T> = Result<T, String>;

const CUT: &str = "its content ends too early";
const LONGEST_VARINT: usize = 10;

#[cold]
fn too_large(value: u64) -> String {
    format!("the number {value} is too large for its field")
}

#[cold]
fn too_many(count: usize, what: &str, limit: usize) -> String {
    format!("it declares {count} {what}; the limit is {limit}")
}

#[cold]
fn endless_number(bytes_left: usize) -> String {
    if bytes_left < LONGEST_VARINT { CUT } else { "a varint is longer than 10 bytes" }.into()
}

pub fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

pub fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

#[inline]
pub fn put(out: &mut Vec<u8>, value: impl Into<u64>) {
    let mut value = value.into();
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub fn put_option(out: &mut Vec<u8>, value: Option<impl Into<u64>>) {
    put(out, value.is_some());
    if let Some(value) = value {
        put(out, value);
    }
}

/// Writes what `fill` writes, after a byte that gives its length.
pub fn put_record(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.push(0);
    fill(out);
    out[start] = u8::try_from(out.len() - start - 1).expect("a record is a few varints");
}

/// Writes a width of 1, 2 or 4, then each value in that many bytes.
#[inline]
pub fn put_column(out: &mut Vec<u8>, values: impl ExactSizeIterator<Item = u32> + Clone) {
    #[inline]
    fn fill<const WIDTH: usize>(out: &mut Vec<u8>, values: impl ExactSizeIterator<Item = u32>) {
        out.push(WIDTH as u8);
        let start = out.len();
        out.resize(start + WIDTH * values.len(), 0);
        for (slot, value) in out[start..].as_chunks_mut::<WIDTH>().0.iter_mut().zip(values) {
            slot.copy_from_slice(&value.to_le_bytes()[..WIDTH]);
        }
    }
    match values.clone().fold(0, |bits, value| bits | value) {
        0..0x100 => fill::<1>(out, values),
        0x100..0x1_0000 => fill::<2>(out, values),
        _ => fill::<4>(out, values),
    }
}

/// The part of a payload that is still to be read.
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn bytes(&mut self, count: usize) -> Decoded<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(|| CUT.into())
    }

    #[inline]
    fn byte(&mut self) -> Decoded<u8> {
        self.0.split_off_first().copied().ok_or_else(|| CUT.into())
    }

    #[inline(always)]
    pub fn number<T: TryFrom<u64>>(&mut self) -> Decoded<T> {
        if let [byte @ ..0x80, ref rest @ ..] = *self.0 {
            self.0 = rest;
            return T::try_from(byte.into()).map_err(|_| too_large(byte.into()));
        }
        let (mut value, mut rest, mut shift) = (0, self.0, 0);
        loop {
            let Some(&byte) = rest.split_off_first().filter(|_| shift < 7 * LONGEST_VARINT) else {
                return Err(endless_number(self.0.len()));
            };
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                self.0 = rest;
                return T::try_from(value).map_err(|_| too_large(value));
            }
            shift += 7;
        }
    }

    #[inline(always)]
    pub fn switch(&mut self) -> Decoded<bool> {
        self.count("as a truth value", 1).map(|value| value == 1)
    }

    #[inline(always)]
    pub fn option<T: TryFrom<u64>>(&mut self) -> Decoded<Option<T>> {
        Ok(if self.switch()? { Some(self.number()?) } else { None })
    }

    /// A number of things, of which there may be `limit`.
    #[inline(always)]
    pub fn count(&mut self, what: &str, limit: usize) -> Decoded<usize> {
        let count = self.number()?;
        if count <= limit { Ok(count) } else { Err(too_many(count, what, limit)) }
    }

    /// The content of a record. A reader leaves unread what later versions have appended.
    #[inline]
    pub fn record(&mut self) -> Decoded<Self> {
        let length = self.byte()?;
        self.bytes(length.into()).map(Self)
    }

    #[inline]
    pub fn column(&mut self, count: usize) -> Decoded<Column<'a>> {
        let width = self.byte()?.into();
        let bytes = self.bytes(count.saturating_mul(width))?;
        match width {
            1 | 2 | 4 => Ok(Column { width, bytes }),
            _ => Err(format!("a column has width {width}; 1, 2 and 4 are allowed")),
        }
    }
}

/// Numbers of one width.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    width: usize,
    bytes: &'a [u8],
}

impl Column<'_> {
    /// Appends its numbers to `values`, each passed through `convert`.
    #[inline]
    pub fn append_to(self, values: &mut Vec<u32>, convert: impl Fn(u32) -> u32) {
        let Self { width, bytes } = self;
        match width {
            1 => values.extend(bytes.iter().map(|&byte| convert(byte.into()))),
            2 => values.extend(
                bytes.as_chunks().0.iter().map(|&pair| convert(u16::from_le_bytes(pair).into())),
            ),
            _ => values
                .extend(bytes.as_chunks().0.iter().map(|&four| convert(u32::from_le_bytes(four)))),
        }
    }

    pub fn to_numbers(self) -> Vec<u32> {
        let mut numbers = Vec::new();
        self.append_to(&mut numbers, |number| number);
        numbers
    }

    /// Its numbers, if each fits a byte.
    pub fn to_bytes(self) -> Option<Vec<u8>> {
        match self.width {
            1 => Some(self.bytes.to_vec()),
            _ => self.to_numbers().into_iter().map(|number| number.try_into().ok()).collect(),
        }
    }

    /// The number that it holds throughout, if there is one.
    pub fn only_number(self) -> Option<u32> {
        let (first, others) = self.bytes.split_at_checked(self.width)?;
        let number = first.iter().rfold(0, |number, &byte| number << 8 | u32::from(byte));
        self.bytes.starts_with(others).then_some(number)
    }
}
