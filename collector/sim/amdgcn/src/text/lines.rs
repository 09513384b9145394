//! Splits a file into lines, and takes out their comments.

use std::rc::Rc;

#[derive(Clone, Debug, Default)]
pub struct Line {
    /// With blanks in place of block comments, so that columns hold. In a block of metadata it is
    /// the line as written.
    pub code: String,
    /// Only a `.loc` keeps its comment.
    pub comment: String,
    pub number: u32,
    /// The included file that it lies in.
    pub file: Option<Rc<str>>,
}

pub struct Lines {
    text: Rc<str>,
    at: usize,
    number: u32,
    file: Option<Rc<str>>,
    /// The line at which the block comment that is open began.
    pub open_comment: Option<u32>,
    is_in_metadata: bool,
}

impl Lines {
    pub fn new(text: &str, file: Option<Rc<str>>) -> Self {
        Self {
            text: text.into(),
            at: 0,
            number: 0,
            file,
            open_comment: None,
            is_in_metadata: false,
        }
    }

    /// Returns the code of `rest`, and the comment that ends it.
    fn strip<'r>(&mut self, mut rest: &'r str) -> (String, &'r str) {
        let mut code = String::new();
        loop {
            if self.open_comment.is_some() {
                let Some((inside, after)) = rest.split_once("*/") else { return (code, "") };
                code.extend(inside.chars().chain("*/".chars()).map(|_| ' '));
                self.open_comment = None;
                rest = after;
            }
            let (before, comment) = rest.split_at(comment_start(rest));
            code += before;
            let Some(inside) = comment.strip_prefix("/*") else { return (code, comment) };
            code += "  ";
            self.open_comment = Some(self.number);
            rest = inside;
        }
    }
}

/// Where the first comment of a line starts, or its end.
fn comment_start(line: &str) -> usize {
    let bytes = line.as_bytes();
    // A line that starts with `#` is a comment too, but may be meant for the C preprocessor.
    if line.trim_start().starts_with('#') {
        return line.len();
    }
    let mut is_quoted = false;
    let mut is_escaped = false;
    for (at, &byte) in bytes.iter().enumerate() {
        if !is_quoted && matches!(bytes[at..], [b';', ..] | [b'/', b'/' | b'*', ..]) {
            return at;
        }
        is_quoted ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
    }
    line.len()
}

impl Iterator for Lines {
    type Item = Line;

    fn next(&mut self) -> Option<Line> {
        let text = self.text.clone();
        let whole = text[self.at..].split_inclusive('\n').next()?;
        self.at += whole.len();
        self.number += 1;
        let written = whole.trim_end_matches(['\n', '\r']);
        self.is_in_metadata &= !written.trim_start().starts_with(".end_amdgpu_metadata");
        let (code, comment) =
            if self.is_in_metadata { (written.into(), "") } else { self.strip(written) };
        self.is_in_metadata |= code.trim() == ".amdgpu_metadata";
        let comment = if code.trim_start().starts_with(".loc") { comment } else { "" }.into();
        Some(Line { code, comment, number: self.number, file: self.file.clone() })
    }
}
