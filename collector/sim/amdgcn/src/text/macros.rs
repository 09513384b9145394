//! A macro's parameters, and the text that its arguments put in their place.

use std::rc::Rc;

use super::lines::Line;
use crate::code::words::is_name_character;
use crate::code::{split_outside, split_word};

pub struct Macro {
    parameters: Vec<Parameter>,
    pub body: Rc<[Line]>,
    /// How often it has been used.
    pub uses: u64,
}

struct Parameter {
    name: String,
    default: String,
    is_required: bool,
    takes_the_rest: bool,
}

/// Each parameter's name and text.
pub type Arguments = Vec<(String, String)>;

/// Splits arguments at commas, and at blanks that lie in no expression.
pub fn split_arguments(text: &str) -> Vec<&str> {
    const OPERATORS: [char; 14] =
        ['+', '-', '*', '/', '%', '<', '>', '&', '|', '^', '=', '!', '~', ':'];
    if text.trim().is_empty() {
        return Vec::new();
    }
    let mut arguments = Vec::new();
    for piece in split_outside(text, |_, byte| byte == b',') {
        let separates = |at: usize, byte: u8| {
            byte.is_ascii_whitespace()
                && !piece[..at].ends_with(char::is_whitespace)
                && !piece[..at].ends_with(OPERATORS)
                && !piece[at..].trim_start().starts_with(OPERATORS)
        };
        arguments.extend(split_outside(piece, separates));
    }
    arguments
}

pub fn unquoted(text: &str) -> &str {
    text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text)
}

impl Macro {
    /// `header` is what follows `.macro`. It also returns the macro's name.
    pub fn define(header: &str, body: Rc<[Line]>) -> Result<(String, Self), String> {
        let (name, rest) = split_word(header);
        let (name, first) = name.split_once(',').unwrap_or((name, ""));
        if name.is_empty() {
            return Err("expected the name of the macro".into());
        }
        let parameter = |text: &str| {
            let (name, default) = text.split_once('=').unwrap_or((text, ""));
            let (name, qualifier) = name.split_once(':').unwrap_or((name, ""));
            Parameter {
                name: name.trim().into(),
                default: unquoted(default.trim()).into(),
                is_required: qualifier.trim() == "req",
                takes_the_rest: qualifier.trim() == "vararg",
            }
        };
        let all = split_arguments(first).into_iter().chain(split_arguments(rest));
        let parameters = all.filter(|it| !it.is_empty()).map(parameter).collect();
        Ok((name.into(), Self { parameters, body, uses: 0 }))
    }

    /// Gives each parameter its argument in `text`, or its default.
    pub fn bind(&self, text: &str) -> Result<Arguments, String> {
        let mut values: Vec<&str> = self.parameters.iter().map(|it| &*it.default).collect();
        for (position, argument) in split_arguments(text).into_iter().enumerate() {
            let named = argument.split_once('=').filter(|it| !it.1.starts_with('='));
            let index_of =
                |name: &str| self.parameters.iter().position(|it| it.name == name.trim());
            let (index, value) = named
                .and_then(|(name, value)| Some((index_of(name)?, value.trim())))
                .unwrap_or((position, argument));
            match self.parameters.get(index) {
                Some(parameter) if parameter.takes_the_rest => {
                    values[index] = &text[value.as_ptr().addr() - text.as_ptr().addr()..];
                    break;
                }
                _ if value.is_empty() => {}
                Some(_) => values[index] = unquoted(value),
                None => return Err("the macro is given too many arguments".into()),
            }
        }
        let bound = self.parameters.iter().zip(values).map(|(parameter, value)| {
            if parameter.is_required && value.is_empty() {
                return Err(format!("the macro needs an argument for `{}`", parameter.name));
            }
            Ok((parameter.name.clone(), value.into()))
        });
        bound.collect()
    }
}

/// `code` with each `\name` replaced, and under `.altmacro` each bare name too. It gives up once
/// the result is longer than `most_bytes`.
pub fn substitute(
    code: &str,
    arguments: &Arguments,
    replaces_bare_names: bool,
    most_bytes: usize,
) -> Option<String> {
    let value = |name: &str| arguments.iter().find(|it| it.0 == name).map(|it| &*it.1);
    let mut result = String::with_capacity(code.len());
    let mut rest = code;
    while let Some(first) = rest.chars().next() {
        let is_marked = first == '\\';
        let start = usize::from(is_marked);
        let name_bytes = match rest[start..].chars().next() {
            Some('@' | '+') if is_marked => 1,
            _ => rest[start..].find(|it| !is_name_character(it)).unwrap_or(rest.len() - start),
        };
        let (word, after) = rest.split_at((start + name_bytes).max(first.len_utf8()));
        rest = after;
        match value(&word[start..]).filter(|_| is_marked || replaces_bare_names && name_bytes > 0) {
            Some(value) => {
                result += value;
                rest = rest.strip_prefix('&').filter(|_| replaces_bare_names).unwrap_or(rest);
            }
            None if word == "\\" && rest.starts_with("()") => rest = &rest[2..],
            None => result += word,
        }
        if result.len() > most_bytes {
            return None;
        }
    }
    Some(result)
}
