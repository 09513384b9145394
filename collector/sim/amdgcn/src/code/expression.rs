//! The assembler's integer expressions.

use super::words::is_name_character;

const MAX_DEPTH: u32 = 64;

/// The value of `text`, or `None` if `symbol` does not know one of its names.
pub fn evaluate(text: &str, symbol: &dyn Fn(&str) -> Option<i64>) -> Result<Option<i64>, String> {
    if let Ok(small @ 0..10) = text.parse() {
        return Ok(Some(small));
    }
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

/// The assembler's comparisons give -1 for true.
fn truth(holds: bool) -> i64 {
    -i64::from(holds)
}

/// With the GNU assembler's precedence, in which bitwise operators bind tighter than sums. A
/// spelling comes before those that start it.
const OPERATORS: [Operator; 20] = [
    ("||", 1, |a, b| (a != 0 || b != 0).into()),
    ("&&", 2, |a, b| (a != 0 && b != 0).into()),
    ("<<", 6, |a, b| a.wrapping_shl(b as u32)),
    (">>", 6, |a, b| (a as u64).wrapping_shr(b as u32) as i64),
    ("==", 3, |a, b| truth(a == b)),
    ("!=", 3, |a, b| truth(a != b)),
    ("<>", 3, |a, b| truth(a != b)),
    ("<=", 3, |a, b| truth(a <= b)),
    (">=", 3, |a, b| truth(a >= b)),
    ("<", 3, |a, b| truth(a < b)),
    (">", 3, |a, b| truth(a > b)),
    ("+", 4, i64::wrapping_add),
    ("-", 4, i64::wrapping_sub),
    ("|", 5, |a, b| a | b),
    ("!", 5, |a, b| a | !b),
    ("&", 5, |a, b| a & b),
    ("^", 5, |a, b| a ^ b),
    ("*", 6, i64::wrapping_mul),
    ("/", 6, |a, b| a.checked_div(b).unwrap_or(0)),
    ("%", 6, |a, b| a.checked_rem(b).unwrap_or(0)),
];

/// The functions that LLVM adds, each of any number of arguments.
const FUNCTIONS: [Operator; 5] = [
    ("max(", 0, i64::max),
    ("or(", 0, |a, b| a | b),
    ("alignto(", 0, |a, b| (a as u64).checked_next_multiple_of(b as u64).unwrap_or(0) as i64),
    ("lit(", 0, |a, _| a),
    ("lit64(", 0, |a, _| a),
];

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn binary(&mut self, above: u8, depth: u32) -> Option<i64> {
        let mut value = self.unary(depth)?;
        while let Some(&(spelling, level, apply)) =
            OPERATORS.iter().find(|it| self.rest.starts_with(it.0)).filter(|it| it.1 > above)
        {
            self.eat(spelling);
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
        } else if self.eat("!") {
            self.unary(depth + 1).map(|value| (value == 0).into())
        } else if self.eat("+") {
            self.unary(depth + 1)
        } else if self.eat("(") {
            self.binary(0, depth + 1).filter(|_| self.eat(")"))
        } else if let Some(&(_, _, apply)) = FUNCTIONS.iter().find(|it| self.eat(it.0)) {
            let mut value = self.binary(0, depth + 1)?;
            while self.eat(",") {
                value = apply(value, self.binary(0, depth + 1)?);
            }
            self.eat(")").then_some(value)
        } else if let [b'\'', character, b'\'', ..] = *self.rest.as_bytes() {
            self.rest = self.rest[3..].trim_start();
            Some(character.into())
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
            Some("0b" | "0B") => u64::from_str_radix(&word[2..], 2),
            _ if word.starts_with('0') => u64::from_str_radix(word, 8),
            _ => word.parse(),
        };
        number.ok().map(|number| number as i64)
    }
}
