//! The assembler's integer expressions.

use super::words::is_name_character;

const MAX_DEPTH: u32 = 64;

/// The value of `text`, or `None` if `symbol` does not know one of its names.
pub fn evaluate(text: &str, symbol: &dyn Fn(&str) -> Option<i64>) -> Result<Option<i64>, String> {
    let mut parser = Parser { rest: text.trim(), symbol, resolved: true };
    match parser.binary(0, 0) {
        Some(value) if parser.rest.is_empty() => Ok(parser.resolved.then_some(value)),
        _ => Err(format!(
            "expected a register, a number or a label, found `{}`",
            text.trim().escape_debug()
        )),
    }
}

/// The value of an expression that has no names.
pub fn number(text: &str) -> Option<i64> {
    evaluate(text, &|_| None).ok()?
}

struct Parser<'a> {
    rest: &'a str,
    symbol: &'a dyn Fn(&str) -> Option<i64>,
    resolved: bool,
}

/// Its spelling, its precedence and what it computes.
type Operator = (&'static str, u8, fn(i64, i64) -> i64);

/// With the GNU assembler's precedence, in which bitwise operators bind tighter than sums.
const OPERATORS: [Operator; 10] = [
    ("+", 1, i64::wrapping_add),
    ("-", 1, i64::wrapping_sub),
    ("|", 2, |a, b| a | b),
    ("&", 2, |a, b| a & b),
    ("^", 2, |a, b| a ^ b),
    ("*", 3, i64::wrapping_mul),
    ("/", 3, |a, b| a.checked_div(b).unwrap_or(0)),
    ("%", 3, |a, b| a.checked_rem(b).unwrap_or(0)),
    ("<<", 3, |a, b| a.wrapping_shl(b as u32)),
    (">>", 3, |a, b| a.wrapping_shr(b as u32)),
];

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn binary(&mut self, above: u8, depth: u32) -> Option<i64> {
        let mut value = self.unary(depth)?;
        while let Some(&(_, level, apply)) = OPERATORS.iter().find(|o| o.1 > above && self.eat(o.0))
        {
            value = apply(value, self.binary(level, depth + 1)?);
        }
        Some(value)
    }

    fn unary(&mut self, depth: u32) -> Option<i64> {
        if depth > MAX_DEPTH {
            None
        } else if self.eat("-") {
            self.unary(depth + 1).map(i64::wrapping_neg)
        } else if self.eat("~") {
            self.unary(depth + 1).map(|value| !value)
        } else if self.eat("(") || self.eat("lit(") || self.eat("lit64(") {
            self.binary(0, depth + 1).filter(|_| self.eat(")"))
        } else {
            self.word()
        }
    }

    fn word(&mut self) -> Option<i64> {
        let (word, rest) = self
            .rest
            .split_at(self.rest.find(|c| !is_name_character(c)).unwrap_or(self.rest.len()));
        self.rest = rest.trim_start();
        if !word.chars().next()?.is_ascii_digit() {
            let value = (self.symbol)(word);
            self.resolved &= value.is_some();
            return Some(value.unwrap_or(0));
        }
        let number = match word.get(..2) {
            Some("0x" | "0X") => u64::from_str_radix(&word[2..], 16),
            Some("0b") => u64::from_str_radix(&word[2..], 2),
            _ => word.parse(),
        };
        number.ok().map(|number| number as i64)
    }
}
