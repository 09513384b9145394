//! Integer expressions with no spaces, such as `i%2*1024+4*lane`, and the sets of lanes built from
//! them.

use super::line::{Arguments, Result, Word, shown, suggestion};
use crate::{Lanes, limits};

/// The variables in force: `agent` and the counters of enclosing `repeat` blocks.
#[derive(Default)]
pub struct Variables(pub Vec<(String, i128)>);

/// An expression in postfix order, with every variable but `lane` replaced by its value.
pub struct Expression(Vec<Term>);

#[derive(Clone, Copy, PartialEq)]
enum Term {
    Number(i128),
    Lane,
    Operator(u8),
}

/// The operators, loosest first.
const LEVELS: [&[u8]; 4] = [b"^", b"&", b"+-", b"*/%"];
const MOST_TERMS: usize = 64;

type Evaluated<T> = std::result::Result<T, String>;

struct Parser<'a> {
    rest: &'a str,
    variables: &'a Variables,
    terms: Vec<Term>,
    operands: usize,
}

impl Parser<'_> {
    fn eat(&mut self, any_of: &[u8]) -> Option<u8> {
        let first = self.rest.bytes().next().filter(|byte| any_of.contains(byte))?;
        self.rest = &self.rest[1..];
        Some(first)
    }

    fn level(&mut self, level: usize) -> Evaluated<()> {
        let Some(operators) = LEVELS.get(level) else { return self.operand() };
        self.level(level + 1)?;
        while let Some(operator) = self.eat(operators) {
            self.level(level + 1)?;
            self.terms.push(Term::Operator(operator));
        }
        Ok(())
    }

    fn operand(&mut self) -> Evaluated<()> {
        self.operands += 1;
        if self.operands > MOST_TERMS {
            return Err(format!("an expression is too long; the limit is {MOST_TERMS} terms"));
        }
        if self.eat(b"(").is_some() {
            self.level(0)?;
            return self.eat(b")").map(drop).ok_or_else(|| "expected `)`".into());
        }
        if self.eat(b"-").is_some() {
            self.terms.push(Term::Number(0));
            self.operand()?;
            self.terms.push(Term::Operator(b'-'));
            return Ok(());
        }
        let length =
            self.rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(self.rest.len());
        let (atom, rest) = self.rest.split_at(length);
        self.terms.push(self.atom(atom)?);
        self.rest = rest;
        Ok(())
    }

    fn atom(&self, atom: &str) -> Evaluated<Term> {
        if atom.is_empty() {
            return Err("expected a number".into());
        }
        if atom.starts_with(|c: char| c.is_ascii_digit()) {
            let (digits, radix) = atom.strip_prefix("0x").map_or((atom, 10), |digits| (digits, 16));
            let number = u64::from_str_radix(&digits.replace('_', ""), radix);
            return number
                .map(|n| Term::Number(n.into()))
                .map_err(|_| format!("{} is not a 64-bit number", shown(atom)));
        }
        let known = &self.variables.0;
        match known.iter().rfind(|(name, _)| name == atom) {
            Some((_, value)) => Ok(Term::Number(*value)),
            None if atom == "lane" => Ok(Term::Lane),
            None => {
                let hint =
                    suggestion(atom, known.iter().map(|(name, _)| name.as_str()).chain(["lane"]));
                Err(format!("{} is neither a number nor a variable{hint}", shown(atom)))
            }
        }
    }
}

impl Expression {
    pub fn uses_lane(&self) -> bool {
        self.0.contains(&Term::Lane)
    }

    pub fn value(&self, lane: u8) -> Evaluated<i128> {
        fn pop(terms: &mut &[Term], lane: u8) -> Option<i128> {
            let operator = match *terms.split_off_last()? {
                Term::Number(number) => return Some(number),
                Term::Lane => return Some(lane.into()),
                Term::Operator(operator) => operator,
            };
            let right = pop(terms, lane)?;
            let left = pop(terms, lane)?;
            match operator {
                b'^' => Some(left ^ right),
                b'&' => Some(left & right),
                b'+' => left.checked_add(right),
                b'-' => left.checked_sub(right),
                b'*' => left.checked_mul(right),
                b'/' => left.checked_div_euclid(right),
                _ => left.checked_rem_euclid(right),
            }
        }
        pop(&mut &self.0[..], lane).ok_or_else(|| "the expression overflows or divides by 0".into())
    }
}

/// `value` as a `T`, or an error at `word`.
pub fn fit<T: TryFrom<i128>>(word: &Word, value: i128) -> Result<T> {
    T::try_from(value).map_err(|_| word.error(format!("{value} is out of range here")))
}

impl Variables {
    /// Parses `text`, which is a part of `word`.
    pub fn expression(&self, word: &Word, text: &str) -> Result<Expression> {
        let mut parser = Parser { rest: text, variables: self, terms: Vec::new(), operands: 0 };
        parser.level(0).map_err(|problem| word.error(problem))?;
        if !parser.rest.is_empty() {
            return Err(word.error(format!("unexpected {} after a number", shown(parser.rest))));
        }
        Ok(Expression(parser.terms))
    }

    /// The value of `text`, which is a part of `word`.
    pub fn part<T: TryFrom<i128>>(&self, word: &Word, text: &str) -> Result<T> {
        let expression = self.expression(word, text)?;
        if expression.uses_lane() {
            return Err(word.error("`lane` has a value only in a footprint or a stored value"));
        }
        fit(word, expression.value(0).map_err(|problem| word.error(problem))?)
    }

    pub fn number<T: TryFrom<i128>>(&self, word: &Word) -> Result<T> {
        self.part(word, &word.value)
    }

    /// The value of the option `key=`, if it is there.
    pub fn option<T: TryFrom<i128>>(
        &self,
        arguments: &mut Arguments,
        key: &'static str,
    ) -> Result<Option<T>> {
        arguments.option(key).map(|word| self.number(word)).transpose()
    }

    /// `all`, `none`, or lanes and half-open ranges of lanes with commas between.
    pub fn lanes(&self, word: &Word, text: &str) -> Result<Lanes> {
        match text {
            "all" => return Ok(Lanes::ALL),
            "none" => return Ok(Lanes(0)),
            _ => {}
        }
        text.split(',').try_fold(Lanes(0), |lanes, item| {
            let (first, end) =
                item.split_once("..").map_or((item, None), |(first, end)| (first, Some(end)));
            let first: u32 = self.part(word, first)?;
            let end = end.map_or(Ok(first.saturating_add(1)), |end| self.part(word, end))?;
            if first >= end || end > limits::LANES {
                return Err(word.error(format!(
                    "{} is not within lanes 0..{}",
                    shown(item),
                    limits::LANES
                )));
            }
            Ok(Lanes(lanes.0 | Lanes::first(end).0 & !Lanes::first(first).0))
        })
    }

    /// The lanes of the option `key=`, if it is there.
    pub fn lanes_option(
        &self,
        arguments: &mut Arguments,
        key: &'static str,
    ) -> Result<Option<Lanes>> {
        arguments.option(key).map(|word| self.lanes(word, &word.value)).transpose()
    }
}
