//! Expands macros, repeats and includes, and leaves out what conditionals turn off.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use trace_sim::{Error, Sources};

use super::lines::{Line, Lines};
use super::macros::{Arguments, Macro, split_arguments, substitute, unquoted};
use super::symbols::Symbols;
use crate::code::split_word;
use crate::code::words::split_label;

/// What macros, repeats and includes may add to a file.
const MOST_LINES: u64 = 1 << 23;
const MOST_BYTES: u64 = 256 << 20;
const MOST_DEPTH: usize = 64;
const MOST_LINE_BYTES: usize = 1 << 16;
const MOST_INCLUDES: u32 = 1 << 12;
const MOST_INCLUDED_BYTES: u64 = 64 << 20;

/// Where lines come from.
enum Source {
    File(Lines),
    Body(Body),
}

/// The lines of a macro or of a repeat.
struct Body {
    lines: Rc<[Line]>,
    next: usize,
    arguments: Arguments,
    /// The rounds that are done, and all of them.
    rounds: (u64, u64),
    /// For `.irp`, the first argument of each round.
    values: Vec<String>,
}

struct Frame {
    source: Source,
    /// The line that used the macro or included the file.
    caller: Option<Line>,
    /// How many conditionals were open before it.
    conditionals: usize,
}

/// An `.if` that is open.
struct Conditional {
    is_on: bool,
    /// One of its branches has been taken, or none may be.
    is_settled: bool,
    line: Line,
}

pub struct Expansion<'a> {
    path: &'a Path,
    /// The source roots that the user has added.
    roots: &'a [PathBuf],
    frames: Vec<Frame>,
    conditionals: Vec<Conditional>,
    macros: FxHashMap<String, Macro>,
    /// For `\@`.
    macro_uses: u64,
    is_alternate: bool,
    added_lines: u64,
    added_bytes: u64,
    includes: u32,
}

/// An error in `line`, at the start of `rest`, with which it ends.
pub fn fault(line: &Line, rest: &str, problem: String) -> Error {
    let error = Error::at(line.number, column(line, rest), problem);
    line.file.iter().fold(error, |error, file| error.in_file(&**file))
}

pub fn column(line: &Line, rest: &str) -> u32 {
    let code = line.code.trim_end();
    let before = code.get(..code.len().saturating_sub(rest.len())).unwrap_or_default();
    1 + before.chars().count() as u32
}

/// Splits off a directive or a mnemonic, which a bracket may follow at once.
pub fn split_directive(code: &str) -> (&str, &str) {
    let end = code.find(|it: char| it.is_whitespace() || "(=\"".contains(it));
    let (word, rest) = code.split_at(end.unwrap_or(code.len()));
    (word, rest.trim())
}

impl<'a> Expansion<'a> {
    pub fn new(text: &str, path: &'a Path, roots: &'a [PathBuf]) -> Self {
        let source = Source::File(Lines::new(text, None));
        Self {
            path,
            roots,
            frames: vec![Frame { source, caller: None, conditionals: 0 }],
            conditionals: Vec::new(),
            macros: FxHashMap::default(),
            macro_uses: 0,
            is_alternate: false,
            added_lines: 0,
            added_bytes: 0,
            includes: 0,
        }
    }

    /// The lines that led to the last one, outermost first.
    pub fn callers(&self) -> impl Iterator<Item = &Line> {
        self.frames.iter().filter_map(|frame| frame.caller.as_ref())
    }

    /// The next line that is assembled.
    pub fn next(&mut self, symbols: &Symbols) -> Result<Option<Line>, Error> {
        while let Some(line) = self.pull()? {
            let mut code = line.code.trim();
            while let Some((_, rest)) = split_label(code).filter(|_| !self.is_on()) {
                code = rest;
            }
            let is_conditional =
                self.condition(&line, code, symbols).map_err(|it| fault(&line, code, it))?;
            if !is_conditional && self.is_on() && !code.is_empty() {
                return Ok(Some(line));
            }
        }
        match self.conditionals.pop() {
            Some(Conditional { line, .. }) => {
                Err(fault(&line, line.code.trim(), "this conditional has no `.endif`".into()))
            }
            None => Ok(None),
        }
    }

    fn is_on(&self) -> bool {
        self.conditionals.last().is_none_or(|it| it.is_on)
    }

    /// The next line, whatever the conditionals say.
    pub fn pull(&mut self) -> Result<Option<Line>, Error> {
        loop {
            let Some(frame) = self.frames.last_mut() else { return Ok(None) };
            let line = match &mut frame.source {
                Source::File(lines) => match (lines.next(), lines.open_comment) {
                    (None, Some(line)) => {
                        return Err(Error::at(line, 1, "this comment never ends"));
                    }
                    (line, _) => line,
                },
                Source::Body(body) => body.next(self.is_alternate)?,
            };
            let Some(line) = line else {
                self.frames.pop();
                continue;
            };
            if self.frames.len() > 1 {
                self.added_lines += 1;
                self.added_bytes += line.code.len() as u64;
            }
            if self.added_lines > MOST_LINES || self.added_bytes > MOST_BYTES {
                let problem = format!(
                    "macros, repeats and includes may give {MOST_LINES} lines and {} MiB at most",
                    MOST_BYTES >> 20
                );
                return Err(fault(&line, line.code.trim(), problem));
            }
            return Ok(Some(line));
        }
    }

    /// Takes in `code` if it is a conditional's directive, and says whether it is.
    fn condition(&mut self, line: &Line, code: &str, symbols: &Symbols) -> Result<bool, String> {
        let (word, rest) = split_directive(code);
        let word =
            if word.starts_with('.') { word.to_ascii_lowercase() } else { return Ok(false) };
        if word.starts_with(".if") {
            let is_on = self.is_on() && holds(&word, rest, symbols)?;
            let is_settled = is_on || !self.is_on();
            self.conditionals.push(Conditional { is_on, is_settled, line: line.clone() });
        } else if matches!(&*word, ".else" | ".elseif" | ".endif") {
            let mut open = self.conditionals.pop().ok_or(format!("`{word}` follows no `.if`"))?;
            if word != ".endif" {
                open.is_on = !open.is_settled && (word == ".else" || holds(".if", rest, symbols)?);
                open.is_settled |= open.is_on;
                self.conditionals.push(open);
            }
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Takes in `code`, which ends `line`, if it defines or uses a macro, repeats or includes. It
    /// says whether it does.
    pub fn expands(&mut self, line: &Line, code: &str, symbols: &Symbols) -> Result<bool, Error> {
        let at = |problem| fault(line, code, problem);
        let (word, rest) = split_directive(code);
        if self.macros.contains_key(word) && !rest.starts_with('=') {
            return self.use_macro(line, word, rest, symbols).map(|()| true).map_err(at);
        } else if !word.starts_with('.') {
            return Ok(false);
        }
        match &*word.to_ascii_lowercase() {
            ".macro" => {
                let body = self.body(line, &[".macro"], &[".endm", ".endmacro"])?;
                let (name, defined) = Macro::define(rest, body).map_err(at)?;
                if self.macros.insert(name.clone(), defined).is_some() {
                    return Err(at(format!("the macro `{name}` is defined twice")));
                }
            }
            word @ (".rept" | ".rep" | ".irp" | ".irpc") => {
                let lines = self.body(line, &[".rept", ".rep", ".irp", ".irpc"], &[".endr"])?;
                let body = Body::repeat(word, rest, lines, symbols).map_err(at)?;
                self.enter(Source::Body(body), None).map_err(at)?
            }
            ".purgem" => _ = self.macros.remove(rest),
            ".exitm" => {
                let frame = self.frames.pop_if(|it| matches!(it.source, Source::Body(_)));
                let frame = frame.ok_or_else(|| at("`.exitm` lies in no macro".into()))?;
                self.conditionals.truncate(frame.conditionals);
            }
            ".altmacro" => self.is_alternate = true,
            ".noaltmacro" => self.is_alternate = false,
            ".include" => self.include(line, unquoted(rest)).map_err(at)?,
            ".end" => {
                self.frames.clear();
                self.conditionals.clear();
            }
            ".err" | ".error" | ".abort" => {
                return Err(at(format!(
                    "the file stops its own assembly here: {}",
                    unquoted(rest)
                )));
            }
            // After a label, a conditional comes here.
            _ => return self.condition(line, code, symbols).map_err(at),
        }
        Ok(true)
    }

    /// The lines up to the one of `ends` that matches `start`.
    fn body(&mut self, start: &Line, starts: &[&str], ends: &[&str]) -> Result<Rc<[Line]>, Error> {
        let mut lines = Vec::new();
        let mut depth = 1;
        while let Some(line) = self.pull()? {
            let word = split_directive(line.code.trim()).0.to_ascii_lowercase();
            depth += i32::from(starts.contains(&&*word)) - i32::from(ends.contains(&&*word));
            if depth == 0 {
                return Ok(lines.into());
            }
            lines.extend((!line.code.trim().is_empty()).then_some(line));
        }
        let problem = format!("the file ends before the `{}` of this block", ends[0]);
        Err(fault(start, start.code.trim(), problem))
    }

    fn use_macro(
        &mut self,
        line: &Line,
        name: &str,
        rest: &str,
        symbols: &Symbols,
    ) -> Result<(), String> {
        let used = self.macros.get_mut(name).expect("the caller found it");
        let mut arguments = used.bind(rest)?;
        for (_, value) in arguments.iter_mut().filter(|_| self.is_alternate) {
            if let Some(expression) = value.strip_prefix('%') {
                *value = symbols.require(expression)?.to_string();
            } else if let Some(text) = value.strip_prefix('<').and_then(|it| it.strip_suffix('>')) {
                *value = text.into();
            }
        }
        arguments.push(("@".into(), self.macro_uses.to_string()));
        arguments.push(("+".into(), used.uses.to_string()));
        self.macro_uses += 1;
        used.uses += 1;
        let lines = used.body.clone();
        let body = Body { lines, next: 0, arguments, rounds: (0, 1), values: Vec::new() };
        self.enter(Source::Body(body), Some(line.clone()))
    }

    fn enter(&mut self, source: Source, caller: Option<Line>) -> Result<(), String> {
        if self.frames.len() > MOST_DEPTH {
            return Err(format!("macros, repeats and includes may nest {MOST_DEPTH} deep at most"));
        }
        self.frames.push(Frame { source, caller, conditionals: self.conditionals.len() });
        Ok(())
    }

    /// Looks for `name` beside the file that names it, beside the kernel's file, and in the roots.
    fn include(&mut self, line: &Line, name: &str) -> Result<(), String> {
        let own = line.file.as_deref().map_or(self.path, Path::new);
        let folders = [own, self.path].into_iter().filter_map(Path::parent);
        let mut paths = folders.chain(self.roots.iter().map(|it| &**it)).map(|it| it.join(name));
        // A file outside the roots gets the same message whether or not it exists.
        let sources = Sources::beside(self.path).with_roots(self.roots);
        let is_allowed = |path: &PathBuf| path.is_file() && sources.lies_below_a_root(path);
        let path = paths.find(is_allowed).ok_or_else(|| {
            format!(
                "`{name}` is not found below the source root; give its folder with `--source-root`"
            )
        })?;
        self.includes += 1;
        if self.includes > MOST_INCLUDES {
            return Err(format!("a file may include {MOST_INCLUDES} others at most"));
        }
        let text = trace_sim::file::read_text(&path, MOST_INCLUDED_BYTES)
            .map_err(|error| error.in_file(&path).to_string())?;
        let lines = Lines::new(&text, Some(path.display().to_string().into()));
        self.enter(Source::File(lines), Some(line.clone()))
    }
}

/// Whether the condition of an `.if`, in any of its forms, holds.
fn holds(directive: &str, operands: &str, symbols: &Symbols) -> Result<bool, String> {
    let value = || symbols.require(operands);
    let are_equal = || {
        let (a, b) = operands.split_once(',').ok_or("expected two texts with a comma between")?;
        Ok::<_, String>(a.trim() == b.trim())
    };
    Ok(match &directive[".if".len()..] {
        "" | "ne" => value()? != 0,
        "eq" => value()? == 0,
        "lt" => value()? < 0,
        "le" => value()? <= 0,
        "gt" => value()? > 0,
        "ge" => value()? >= 0,
        "def" => symbols.is_defined(operands),
        "ndef" | "notdef" => !symbols.is_defined(operands),
        "b" => operands.is_empty(),
        "nb" => !operands.is_empty(),
        "c" | "eqs" => are_equal()?,
        "nc" | "nes" => !are_equal()?,
        _ => return Err(format!("`{directive}` is no conditional of the assembler")),
    })
}

impl Body {
    fn repeat(
        word: &str,
        rest: &str,
        lines: Rc<[Line]>,
        symbols: &Symbols,
    ) -> Result<Self, String> {
        let mut arguments = Vec::new();
        let mut values = Vec::new();
        let rounds = if word.starts_with(".rep") {
            u64::try_from(symbols.require(rest)?).map_err(|_| "the count is negative")?
        } else {
            let (name, list) = rest.split_once(',').unwrap_or_else(|| split_word(rest));
            arguments.push((name.trim().into(), String::new()));
            match word {
                ".irp" => {
                    values.extend(split_arguments(list).into_iter().map(|it| unquoted(it).into()))
                }
                _ => values.extend(unquoted(list.trim()).chars().map(String::from)),
            }
            values.len().max(1) as u64
        };
        arguments.push(("+".into(), String::new()));
        Ok(Self { lines, next: 0, arguments, rounds: (0, rounds), values })
    }

    fn next(&mut self, is_alternate: bool) -> Result<Option<Line>, Error> {
        let (done, all) = self.rounds;
        let Some(line) = self.lines.get(self.next).filter(|_| done < all) else { return Ok(None) };
        let is_repeat = !self.arguments.iter().any(|it| it.0 == "@");
        if self.next == 0 && is_repeat {
            self.arguments.last_mut().expect("each has a count").1 = done.to_string();
            if let Some(value) = self.values.get(done as usize) {
                self.arguments[0].1.clone_from(value);
            }
        }
        self.next = (self.next + 1) % self.lines.len();
        self.rounds.0 += u64::from(self.next == 0);
        let too_long = || format!("a macro may give lines of {MOST_LINE_BYTES} bytes at most");
        let code = substitute(&line.code, &self.arguments, is_alternate, MOST_LINE_BYTES)
            .ok_or_else(|| fault(line, line.code.trim(), too_long()))?;
        Ok(Some(Line { code, comment: line.comment.clone(), file: line.file.clone(), ..*line }))
    }
}
