//! C's `printf`, as a device formats it.

/// A field is no wider than this, whatever its format asks.
const WIDEST: usize = 1 << 12;

/// The arguments of one call, in order.
pub trait Arguments {
    /// The next one, which has so many bytes, unless it is not known.
    fn next(&mut self, bytes: u64) -> Option<u64>;

    /// Likewise of a string, without its end.
    fn next_string(&mut self) -> Option<Vec<u8>>;
}

#[derive(Default)]
struct Conversion {
    flags: Vec<u8>,
    width: usize,
    precision: Option<usize>,
    /// The size of an integer.
    bytes: u64,
}

/// What `format` prints. An argument that is not known prints as `?`.
pub fn format(format: &[u8], arguments: &mut dyn Arguments) -> Vec<u8> {
    let mut text = Vec::new();
    let mut rest = format;
    while let Some((&byte, after)) = rest.split_first() {
        rest = after;
        if byte != b'%' {
            text.push(byte);
            continue;
        }
        let conversion = Conversion::parse(&mut rest, arguments);
        let Some((&letter, after)) = rest.split_first() else { break };
        rest = after;
        text.extend(conversion.apply(letter, arguments).unwrap_or_else(|| b"?".into()));
    }
    text
}

fn take<'a>(rest: &mut &'a [u8], allowed: &[u8]) -> &'a [u8] {
    let count = rest.iter().take_while(|byte| allowed.contains(byte)).count();
    rest.split_off(..count).unwrap_or_default()
}

fn number(rest: &mut &[u8], arguments: &mut dyn Arguments) -> i64 {
    if !take(rest, b"*").is_empty() {
        return (arguments.next(4).unwrap_or(0) as i32).into();
    }
    let digits = take(rest, b"0123456789").iter();
    digits.fold(0, |number, digit| (10 * number + i64::from(digit - b'0')).min(WIDEST as i64))
}

impl Conversion {
    fn parse(rest: &mut &[u8], arguments: &mut dyn Arguments) -> Self {
        let mut flags = take(rest, b"-+ #0").to_vec();
        let width = number(rest, arguments);
        flags.extend((width < 0).then_some(b'-'));
        let has_precision = !take(rest, b".").is_empty();
        let precision = has_precision.then(|| number(rest, arguments));
        let precision = precision.and_then(|it| usize::try_from(it).ok()).map(|it| it.min(WIDEST));
        let bytes = match take(rest, b"hlLjzt") {
            b"hh" => 1,
            b"h" => 2,
            b"" => 4,
            _ => 8,
        };
        Self { flags, width: (width.unsigned_abs() as usize).min(WIDEST), precision, bytes }
    }

    fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    fn apply(&self, letter: u8, arguments: &mut dyn Arguments) -> Option<Vec<u8>> {
        Some(match letter {
            b'%' => b"%".into(),
            b'c' => self.pad("", &[arguments.next(4)? as u8], false),
            b's' => {
                let mut text = arguments.next_string()?;
                text.truncate(self.precision.unwrap_or(usize::MAX));
                self.pad("", &text, false)
            }
            b'p' => match arguments.next(8)? {
                0 => self.pad("", b"(nil)", false),
                address => self.pad("0x", format!("{address:x}").as_bytes(), false),
            },
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' => {
                self.integer(letter, arguments.next(self.bytes.max(4))?)
            }
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => {
                self.float(letter, f64::from_bits(arguments.next(8)?))
            }
            _ => vec![b'%', letter],
        })
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        match is_negative {
            true => "-",
            false if self.has(b'+') => "+",
            false if self.has(b' ') => " ",
            false => "",
        }
    }

    fn integer(&self, letter: u8, word: u64) -> Vec<u8> {
        let unused = 64 - 8 * self.bytes;
        let unsigned = word << unused >> unused;
        let signed = (word << unused) as i64 >> unused;
        let marked = |prefix| if self.has(b'#') && unsigned != 0 { prefix } else { "" };
        let (prefix, digits) = match letter {
            b'u' => ("", unsigned.to_string()),
            b'o' => (marked("0"), format!("{unsigned:o}")),
            b'x' => (marked("0x"), format!("{unsigned:x}")),
            b'X' => (marked("0X"), format!("{unsigned:X}")),
            _ => (self.sign(signed < 0), signed.unsigned_abs().to_string()),
        };
        let digits = match self.precision {
            Some(0) if unsigned == 0 => String::new(),
            least => format!("{digits:0>0$}", least.unwrap_or(0)),
        };
        self.pad(prefix, digits.as_bytes(), self.precision.is_none())
    }

    fn float(&self, letter: u8, value: f64) -> Vec<u8> {
        let size = value.abs();
        let precision = self.precision.unwrap_or(6);
        let mut digits = match letter.to_ascii_lowercase() {
            _ if size.is_nan() => "nan".into(),
            _ if size.is_infinite() => "inf".into(),
            b'f' => format!("{size:.precision$}"),
            b'e' => {
                let (mantissa, exponent) = scientific(size, precision);
                format!("{mantissa}e{exponent:+03}")
            }
            b'g' => self.shortest(size, precision.max(1)),
            _ => hexadecimal(size),
        };
        if letter.is_ascii_uppercase() {
            digits.make_ascii_uppercase();
        }
        self.pad(self.sign(value.is_sign_negative()), digits.as_bytes(), value.is_finite())
    }

    /// `%g`, with so many significant digits.
    fn shortest(&self, size: f64, digits: usize) -> String {
        let trim = |text: String| match text.contains('.') && !self.has(b'#') {
            true => text.trim_end_matches('0').trim_end_matches('.').into(),
            false => text,
        };
        match scientific(size, digits - 1) {
            (_, exponent) if (-4..digits as i32).contains(&exponent) => {
                trim(format!("{size:.0$}", (digits as i32 - 1 - exponent) as usize))
            }
            (mantissa, exponent) => format!("{}e{exponent:+03}", trim(mantissa)),
        }
    }

    fn pad(&self, prefix: &str, body: &[u8], may_use_zeros: bool) -> Vec<u8> {
        let room = self.width.saturating_sub(prefix.len() + body.len());
        let prefix = prefix.as_bytes();
        if self.has(b'-') {
            [prefix, body, &vec![b' '; room]].concat()
        } else if self.has(b'0') && may_use_zeros {
            [prefix, &vec![b'0'; room], body].concat()
        } else {
            [&vec![b' '; room], prefix, body].concat()
        }
    }
}

fn scientific(size: f64, precision: usize) -> (String, i32) {
    let text = format!("{size:.precision$e}");
    let (mantissa, exponent) = text.split_once('e').expect("a finite number has an exponent");
    (mantissa.into(), exponent.parse().expect("an exponent is a number"))
}

/// `%a`, with all its digits.
fn hexadecimal(size: f64) -> String {
    let biased = (size.to_bits() >> 52) as i32;
    let exponent = if size == 0.0 { 0 } else { biased.max(1) - 1023 };
    let digits = format!("{}.{:013x}", biased.min(1), size.to_bits() << 12 >> 12);
    format!("0x{}p{exponent:+}", digits.trim_end_matches('0').trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Arguments for std::slice::Iter<'_, u64> {
        fn next(&mut self, _: u64) -> Option<u64> {
            Iterator::next(self).copied()
        }

        fn next_string(&mut self) -> Option<Vec<u8>> {
            Iterator::next(self).map(|_| b"words".into())
        }
    }

    #[test]
    fn conversions_are_those_of_c() {
        let float = f64::to_bits;
        let cases: [(&str, &[u64], &str); 9] = [
            ("%d|%5i|%-4d|%+d", &[0xffff_ffff, 42, 7, 3], "-1|   42|7   |+3"),
            ("%u %lld %hhu", &[0xffff_ffff, u64::MAX, 0x1ff], "4294967295 -1 255"),
            ("%#06x %X %o %.3d", &[42, 255, 8, 5], "0x002a FF 10 005"),
            ("%c%.3s %*d%%", &[65, 1, 3, 1], "Awor   1%"),
            ("%f %08.2f", &[float(1.5), float(-2.0)], "1.500000 -0002.00"),
            ("%e %G", &[float(1234.5), float(1e-5)], "1.234500e+03 1E-05"),
            ("%g %g %g", &[float(100.0), float(0.25), float(1e6)], "100 0.25 1e+06"),
            ("%a %f", &[float(3.0), float(f64::INFINITY)], "0x1.8p+1 inf"),
            ("%p %d", &[16], "0x10 ?"),
        ];
        for (text, arguments, expected) in cases {
            let printed = format(text.as_bytes(), &mut arguments.iter());
            assert_eq!(String::from_utf8_lossy(&printed), expected);
        }
    }
}
