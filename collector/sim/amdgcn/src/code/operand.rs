//! The operands and modifiers of one instruction.

use super::expression::evaluate;
use crate::arch::addresses::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::arch::registers::{self as reg, RegisterRange};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OperandKind {
    Scalars(RegisterRange),
    /// The accumulation registers follow the ordinary ones.
    Vectors(RegisterRange),
    Integer(i64),
    Float(f64),
    /// An aperture. Read as 32 bits it gives its high half.
    Aperture(u64),
    Off,
    /// A name or a function that has no value here.
    Other,
}

/// An operand with the modifiers that are written on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Operand<'t> {
    pub text: &'t str,
    pub kind: OperandKind,
    pub neg: bool,
    pub abs: bool,
    pub sext: bool,
    /// 0 for `.l`, 1 for `.h`.
    pub half: Option<u8>,
}

/// Splits `text` where `separates` accepts a position outside brackets and quotes.
pub fn split_outside(text: &str, separates: impl Fn(usize, u8) -> bool) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut depth = 0;
    let mut is_quoted = false;
    for (at, byte) in text.bytes().enumerate() {
        depth += i32::from(matches!(byte, b'(' | b'[')) - i32::from(matches!(byte, b')' | b']'));
        is_quoted ^= byte == b'"';
        if depth == 0 && !is_quoted && separates(at, byte) {
            parts.push(text[start..at].trim());
            start = at + 1;
        }
    }
    parts.push(text[start..].trim());
    parts
}

/// The modifiers that have no value.
pub const FLAGS: [&str; 19] = [
    "offen",
    "idxen",
    "lds",
    "gds",
    "glc",
    "slc",
    "dlc",
    "sc0",
    "sc1",
    "nt",
    "nv",
    "tfe",
    "clamp",
    "high",
    "row_mirror",
    "row_half_mirror",
    "scale_offset",
    "matrix_a_reuse",
    "matrix_b_reuse",
];

/// Splits what follows a mnemonic into operands, and modifiers with their values. The assembler
/// takes either with or without a comma before it.
pub fn split_operands(text: &str) -> (Vec<&str>, Vec<(&str, &str)>) {
    const OPERATORS: [char; 11] = ['+', '-', '*', '/', '%', '<', '>', '&', '^', '=', ':'];
    let separates = |at: usize, byte: u8| {
        let (before, after) = (text[..at].trim_end(), text[at..].trim_start());
        // A bar with blanks on both sides is no absolute value.
        let is_joined = || {
            before.ends_with(OPERATORS)
                || after.starts_with(OPERATORS)
                || before.ends_with(" |")
                || after.starts_with("| ")
        };
        byte == b',' || !is_joined()
    };
    let mut operands = Vec::with_capacity(4);
    let mut modifiers = Vec::new();
    let words =
        split_outside(text, |at, byte| matches!(byte, b',' | b' ' | b'\t') && separates(at, byte));
    for word in words.into_iter().filter(|word| !word.is_empty()) {
        match word.split_once(':').filter(|(name, _)| !name.contains(['[', '('])) {
            Some((name, value)) => modifiers.push((name.trim(), value.trim())),
            None if FLAGS.contains(&word) || !modifiers.is_empty() => modifiers.push((word, "")),
            None => operands.push(word),
        }
    }
    (operands, modifiers)
}

/// Takes `open` and `close` off `text` if it has both, and says whether it had.
fn strip_around<'t>(text: &mut &'t str, open: &str, close: &str) -> bool {
    let inner: Option<&'t str> = text.strip_prefix(open).and_then(|rest| rest.strip_suffix(close));
    inner.map(|inner| *text = inner).is_some()
}

impl<'t> Operand<'t> {
    pub fn parse(whole: &'t str, symbol: &dyn Fn(&str) -> Option<i64>) -> Result<Self, String> {
        let mut text = whole;
        let negates_register = text.strip_prefix('-').is_some_and(|rest| {
            rest.starts_with('|')
                || rest.starts_with("abs(")
                || registers(without_half(rest).0, symbol).is_some()
        });
        let neg = negates_register && strip_around(&mut text, "-", "")
            || strip_around(&mut text, "neg(", ")");
        let abs = strip_around(&mut text, "|", "|") || strip_around(&mut text, "abs(", ")");
        let sext = strip_around(&mut text, "sext(", ")");
        let (name, half) = without_half(text);
        let (kind, half) = match registers(name, symbol) {
            Some(kind) => (kind?, half),
            None => (value(text, symbol)?, None),
        };
        Ok(Self { text: whole, kind, neg, abs, sext, half })
    }
}

fn without_half(text: &str) -> (&str, Option<u8>) {
    let low = text.strip_suffix(".l").map(|name| (name, Some(0)));
    low.or(text.strip_suffix(".h").map(|name| (name, Some(1)))).unwrap_or((text, None))
}

fn value(text: &str, symbol: &dyn Fn(&str) -> Option<i64>) -> Result<OperandKind, String> {
    let numeric =
        text.trim_start_matches('-').starts_with(|character: char| character.is_ascii_digit());
    let function = ["hwreg(", "sendmsg(", "gpr_idx("].iter().any(|name| text.starts_with(name));
    Ok(match text.strip_prefix("src_").unwrap_or(text) {
        "off" => OperandKind::Off,
        "shared_base" => OperandKind::Aperture(SHARED_APERTURE),
        "private_base" => OperandKind::Aperture(PRIVATE_APERTURE),
        _ if function || text.contains('@') => OperandKind::Other,
        _ => match text.parse() {
            Ok(float) if numeric && text.contains(['.', 'e']) => OperandKind::Float(float),
            _ => evaluate(text, symbol)?.map_or(OperandKind::Other, OperandKind::Integer),
        },
    })
}

/// `None` if `text` is not spelt like a register.
fn registers(
    text: &str,
    symbol: &dyn Fn(&str) -> Option<i64>,
) -> Option<Result<OperandKind, String>> {
    if let Some((first, count)) = special(text) {
        return Some(Ok(OperandKind::Scalars(RegisterRange::new(first, count))));
    }
    if let Some(list) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        return Some(
            listed(list, symbol)
                .ok_or_else(|| format!("`{}` is not a register", text.escape_debug())),
        );
    }
    let (file, range) =
        text.split_at(text.find(|character: char| !character.is_ascii_lowercase())?);
    let (start, size, kind): (_, _, fn(RegisterRange) -> OperandKind) = match file {
        "s" => (0, reg::VCC, OperandKind::Scalars),
        "ttmp" => (reg::TTMP, 16, OperandKind::Scalars),
        "v" => (0, reg::VECTORS as u16, OperandKind::Vectors),
        "a" | "acc" => (reg::ACCUMULATORS, 256, OperandKind::Vectors),
        _ => return None,
    };
    if !range.starts_with('[') && !range.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let inner = range
        .strip_prefix('[')
        .map_or(Some(range), |rest| rest.strip_suffix(']'))
        .unwrap_or_default();
    let (first, last) = inner.split_once(':').unwrap_or((inner, inner));
    let index = |text| u16::try_from(evaluate(text, symbol).ok()??).ok();
    Some(match (index(first), index(last)) {
        (Some(first), Some(last)) if first <= last && last < size && last - first < 32 => {
            Ok(kind(RegisterRange::new(start + first, last - first + 1)))
        }
        _ => Err(format!("`{}` is not a register", text.escape_debug())),
    })
}

/// Consecutive registers that are spelt one by one, as in `[s0, s1]`.
fn listed(list: &str, symbol: &dyn Fn(&str) -> Option<i64>) -> Option<OperandKind> {
    let mut kinds = list
        .split(',')
        .map(str::trim)
        .map(|it| (!it.starts_with('[')).then(|| registers(it, symbol)?.ok())?);
    let first = kinds.next()??;
    let extend = |all: RegisterRange, next: RegisterRange| {
        (all.first + all.count == next.first && all.count + next.count <= 32)
            .then(|| RegisterRange::new(all.first, all.count + next.count))
    };
    kinds.try_fold(first, |all, next| match (all, next?) {
        (OperandKind::Scalars(all), OperandKind::Scalars(next)) => {
            extend(all, next).map(OperandKind::Scalars)
        }
        (OperandKind::Vectors(all), OperandKind::Vectors(next)) => {
            extend(all, next).map(OperandKind::Vectors)
        }
        _ => None,
    })
}

/// The first register and the count of one that has a name.
fn special(name: &str) -> Option<(u16, u16)> {
    let pair = |name| match name {
        "vcc" => Some(reg::VCC),
        "exec" => Some(reg::EXEC),
        "flat_scratch" => Some(reg::FLAT_SCRATCH),
        "xnack_mask" => Some(reg::FLAT_SCRATCH + 2),
        _ => None,
    };
    match (name, name.rsplit_once('_')) {
        ("m0", _) => Some((reg::M0, 1)),
        ("null", _) => Some((reg::NULL, 1)),
        ("scc" | "src_scc", _) => Some((reg::SCC, 1)),
        (_, Some((name, "lo"))) => Some((pair(name)?, 1)),
        (_, Some((name, "hi"))) => Some((pair(name)? + 1, 1)),
        _ => Some((pair(name)?, 2)),
    }
}
