//! Tokens, and a cursor over them with one token of look-ahead.

use std::ops::Range;

use logos::Logos;

use super::SyntaxError;

/// How deeply braces, brackets and operators may nest.
const NESTING: u32 = 64;
/// The statements, operands and names in one function, or the elements of one initialiser.
const ITEMS: u32 = 1 << 20;
const INLINE_MARK: &str = " inline asm";

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\x0c\u{feff}]+")]
#[logos(skip r"//[^\n]*")]
pub(super) enum Kind {
    /// A name with its dotted suffixes: `%tid.x`, `ld.shared::cta.b32`.
    #[regex(r"([a-zA-Z_$]|%[a-zA-Z0-9_$])[a-zA-Z0-9_$]*(\.[a-zA-Z0-9_]+(::[a-zA-Z0-9_]+)*)*")]
    Word,
    #[regex(r"\.[a-zA-Z_][a-zA-Z0-9_]*(::[a-zA-Z0-9_]+)*")]
    Directive,
    #[regex(r"[0-9][0-9a-zA-Z]*")]
    #[regex(r"[0-9]+\.[0-9]*([eE][+-]?[0-9]+)?|[0-9]+[eE][+-][0-9]+")]
    Number,
    #[regex(r#""([^"\\\n]|\\[^\n])*""#)]
    Text,
    #[regex(r"[-+*/%&|^~!<>=?:;,@(){}\[\]]|<<|>>|<=|>=|==|!=|&&|\|\|")]
    Mark,
    #[token("/*", block_comment)]
    Invalid,
    End,
}

/// Skips a comment. One that never ends is an invalid token.
fn block_comment(lexer: &mut logos::Lexer<Kind>) -> logos::Filter<()> {
    let Some(length) = lexer.remainder().find("*/") else { return logos::Filter::Emit(()) };
    lexer.bump(length + 2);
    logos::Filter::Skip
}

pub(super) type Parsed<T> = Result<T, SyntaxError>;

pub(super) struct Cursor<'a> {
    lexer: logos::Lexer<'a, Kind>,
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
    previous_end: usize,
    /// Between the comments with which LLVM marks inline assembly.
    pub is_in_inline_assembly: bool,
    depth: u32,
    /// How many of [`ITEMS`] the current top-level declaration has taken.
    pub items: u32,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut cursor = Self {
            lexer: Kind::lexer(text),
            kind: Kind::End,
            text: "",
            start: 0,
            previous_end: 0,
            is_in_inline_assembly: false,
            depth: 0,
            items: 0,
        };
        cursor.advance();
        cursor
    }

    /// The text from `start` up to the current token.
    pub fn text_since(&self, start: usize) -> &'a str {
        &self.lexer.source()[start..self.start]
    }

    /// Moves on, and returns the token left behind.
    pub fn advance(&mut self) -> &'a str {
        self.previous_end = self.start + self.text.len();
        self.kind = self.lexer.next().map_or(Kind::End, |token| token.unwrap_or(Kind::Invalid));
        self.start = self.lexer.span().start;
        let skipped = self.lexer.source().get(self.previous_end..self.start).unwrap_or_default();
        if skipped.len() > INLINE_MARK.len()
            && let Some((before, _)) = skipped.rsplit_once(INLINE_MARK)
        {
            self.is_in_inline_assembly = before.ends_with("// begin");
        }
        let text = self.lexer.source().get(self.lexer.span()).unwrap_or_default();
        std::mem::replace(&mut self.text, text)
    }

    /// The token after the current one.
    pub fn following(&self) -> &'a str {
        let mut ahead = self.lexer.clone();
        ahead.next();
        ahead.source().get(ahead.span()).unwrap_or_default()
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.text == text;
        if found {
            self.advance();
        }
        found
    }

    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn take(&mut self, kind: Kind, what: &str) -> Parsed<&'a str> {
        if self.kind == kind { Ok(self.advance()) } else { Err(self.expected(what)) }
    }

    /// From `start` to the end of the last token taken.
    pub fn since(&self, start: usize) -> Range<usize> {
        start..self.previous_end
    }

    /// Items separated by commas, up to and including `close`.
    pub fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            self.count_item()?;
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn count_item(&mut self) -> Parsed<()> {
        self.items += 1;
        if self.items > ITEMS {
            let problem = format!(
                "too many statements and operands in one declaration; the limit is {ITEMS}"
            );
            return Err(self.error(problem));
        }
        Ok(())
    }

    /// Runs a recursive rule, within the limit on nesting.
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == NESTING {
            return Err(self.error(format!("nested too deeply; the limit is {NESTING} levels")));
        }
        self.depth += 1;
        let result = rule(self);
        self.depth -= 1;
        result
    }

    pub fn error(&self, problem: String) -> SyntaxError {
        SyntaxError { at: self.start, problem }
    }

    pub fn expected(&self, what: &str) -> SyntaxError {
        let found = match self.kind {
            Kind::End => "the end of the file".into(),
            Kind::Invalid if self.text == "/*" => "a comment that never ends".into(),
            _ => format!("`{}`", self.text.chars().take(40).collect::<String>().escape_debug()),
        };
        self.error(format!("expected {what}, found {found}"))
    }
}
