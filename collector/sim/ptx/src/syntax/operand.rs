//! Operands, literals and constant expressions.

use super::Operand;
use super::lexer::{Cursor, Kind, Parsed};

/// Binary operators, loosest first.
const OPERATORS: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

impl<'a> Cursor<'a> {
    pub(super) fn operand(&mut self) -> Parsed<Operand<'a>> {
        self.nested(|cursor| {
            if cursor.eat("[") {
                cursor.list("]", Self::operand).map(Operand::Address)
            } else if cursor.eat("{") {
                let vector = Operand::Vector(cursor.list("}", Self::operand)?);
                Ok(if cursor.eat("|") {
                    Operand::Pair(Box::new([vector, cursor.operand()?]))
                } else {
                    vector
                })
            } else {
                cursor.expression()
            }
        })
    }

    /// A constant that is not negative.
    pub(super) fn count(&mut self) -> Parsed<u64> {
        let fault = self.expected("a whole number");
        match self.unary() {
            Ok(Operand::Integer(value)) if value >= 0 => Ok(value as u64),
            _ => Err(fault),
        }
    }

    fn expression(&mut self) -> Parsed<Operand<'a>> {
        let value = self.binary(0)?;
        if !self.eat("?") {
            return Ok(value);
        }
        let chosen = self.operand()?;
        self.expect(":")?;
        let other = self.operand()?;
        Ok(if value == Operand::Integer(0) { other } else { chosen })
    }

    fn binary(&mut self, loosest: usize) -> Parsed<Operand<'a>> {
        let mut left = self.unary()?;
        while let Some(level) = self.operator_level().filter(|&level| level >= loosest) {
            let fault = self.error(format!("`{}` cannot be applied to these operands", self.text));
            let operator = self.advance();
            let right = self.binary(level + 1)?;
            left = combine(left, operator, right).ok_or(fault)?;
        }
        Ok(left)
    }

    fn operator_level(&self) -> Option<usize> {
        let may_be = self.kind == Kind::Mark && !matches!(self.text, "," | ";");
        may_be.then(|| OPERATORS.iter().position(|level| level.contains(&self.text)))?
    }

    fn unary(&mut self) -> Parsed<Operand<'a>> {
        if !matches!(self.text, "-" | "+" | "!" | "~") {
            return self.primary();
        }
        let fault = self.error(format!("`{}` cannot be applied to this operand", self.text));
        let operator = self.advance();
        Ok(match (operator, self.nested(Self::unary)?) {
            ("+", value) => value,
            ("-", Operand::Integer(value)) => Operand::Integer(value.wrapping_neg()),
            ("-", Operand::Double(value)) => Operand::Double(-value),
            ("-", Operand::Single(bits)) => Operand::Single(bits ^ (1 << 31)),
            ("~", Operand::Integer(value)) => Operand::Integer(!value),
            ("!", Operand::Integer(value)) => Operand::Integer((value == 0).into()),
            ("!", name @ Operand::Name(..)) => Operand::Not(Box::new(name)),
            _ => return Err(fault),
        })
    }

    fn primary(&mut self) -> Parsed<Operand<'a>> {
        if self.kind == Kind::Number {
            let value = literal(self.text).ok_or_else(|| self.expected("a number"))?;
            self.advance();
            return Ok(match value {
                Operand::Integer(mask) if self.eat("(") => {
                    Operand::Masked(mask as u64, Box::new(self.until_parenthesis()?))
                }
                value => value,
            });
        }
        if self.eat("(") {
            if matches!(self.text, ".s64" | ".u64") {
                self.advance();
                self.expect(")")?;
                return self.nested(Self::unary);
            }
            return self.until_parenthesis();
        }
        match self.take(Kind::Word, "an operand")? {
            "WARP_SZ" => Ok(Operand::Integer(32)),
            "generic" if self.eat("(") => self.until_parenthesis(),
            name if self.eat("[") => {
                let index = self.nested(Self::count)?;
                self.expect("]").map(|()| Operand::Element(name, index as i64))
            }
            name => Ok(Operand::Name(name, 0)),
        }
    }

    fn until_parenthesis(&mut self) -> Parsed<Operand<'a>> {
        let inner = self.operand()?;
        self.expect(")").map(|()| inner)
    }
}

fn combine<'a>(left: Operand<'a>, operator: &str, right: Operand<'a>) -> Option<Operand<'a>> {
    use Operand::{Double, Integer, Name, Pair};
    Some(match (left, operator, right) {
        (Integer(a), _, Integer(b)) => Integer(fold(a, operator, b)?),
        (Double(a), "+", Double(b)) => Double(a + b),
        (Double(a), "-", Double(b)) => Double(a - b),
        (Double(a), "*", Double(b)) => Double(a * b),
        (Double(a), "/", Double(b)) => Double(a / b),
        (Name(name, a), "+", Integer(b)) | (Integer(a), "+", Name(name, b)) => {
            Name(name, a.wrapping_add(b))
        }
        (Name(name, a), "-", Integer(b)) => Name(name, a.wrapping_sub(b)),
        (left @ Name(..), "|", right @ Name(..)) => Pair(Box::new([left, right])),
        _ => return None,
    })
}

fn fold(a: i64, operator: &str, b: i64) -> Option<i64> {
    Some(match operator {
        "||" => (a != 0 || b != 0).into(),
        "&&" => (a != 0 && b != 0).into(),
        "|" => a | b,
        "^" => a ^ b,
        "&" => a & b,
        "==" => (a == b).into(),
        "!=" => (a != b).into(),
        "<" => (a < b).into(),
        ">" => (a > b).into(),
        "<=" => (a <= b).into(),
        ">=" => (a >= b).into(),
        "<<" => a.checked_shl(b.try_into().ok()?)?,
        ">>" => a.checked_shr(b.try_into().ok()?)?,
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "*" => a.wrapping_mul(b),
        "/" => a.checked_div(b)?,
        _ => (a as u64).checked_rem(b as u64)? as i64,
    })
}

fn literal(text: &str) -> Option<Operand<'static>> {
    let digits = text.strip_suffix(['U', 'u']).unwrap_or(text);
    let whole = |digits, radix| u64::from_str_radix(digits, radix).ok();
    let integer = |digits, radix| whole(digits, radix).map(|value| Operand::Integer(value as i64));
    match digits.split_at_checked(2) {
        Some(("0x" | "0X", rest)) => integer(rest, 16),
        Some(("0b" | "0B", rest)) => integer(rest, 2),
        Some(("0f" | "0F", rest)) if rest.len() == 8 => {
            whole(rest, 16).map(|bits| Operand::Single(bits as u32))
        }
        Some(("0d" | "0D", rest)) if rest.len() == 16 => {
            whole(rest, 16).map(f64::from_bits).map(Operand::Double)
        }
        _ if digits.contains(['.', 'e', 'E']) => digits.parse().ok().map(Operand::Double),
        _ => integer(digits, if digits.starts_with('0') { 8 } else { 10 }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn operand(text: &str) -> Operand<'_> {
        Cursor::new(text).operand().unwrap()
    }

    #[test]
    fn literals_have_every_radix() {
        for text in [
            "255",
            "0xff",
            "0XFFU",
            "0377",
            "0b11111111",
            "(1 << 8) - 1",
            "1 ? 5 * 51 : 0",
            "~-256",
        ] {
            assert_eq!(operand(text), Operand::Integer(255), "{text}");
        }
        assert_eq!(operand("0f3F800000"), Operand::Single(1f32.to_bits()));
        assert_eq!(operand("-1.5e+1"), Operand::Double(-15.0));
    }

    #[test]
    fn addresses_fold_their_offsets() {
        assert_eq!(operand("[ %r8+-4 ]"), Operand::Address(vec![Operand::Name("%r8", -4)]));
        assert_eq!(operand("[tile + 2*8 + 1]"), Operand::Address(vec![Operand::Name("tile", 17)]));
    }
}
