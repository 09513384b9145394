//! A kernel's text by lines, read only as far as placing an edit needs.
//!
//! Nothing rests on this reading: the simulator parses every edited text again.

use trace_collector::launches::Language;

/// How far the ends of an inline assembly block, or of a statement, are looked for.
const REACH: u32 = 64;

pub struct Listing<'t> {
    pub language: Language,
    /// Each with its ending.
    lines: Vec<&'t str>,
}

/// Such as `@p st.shared.b32 [a], x`.
#[derive(Clone)]
pub struct Instruction<'t> {
    pub line: u32,
    /// From its opcode to its last operand.
    pub text: &'t str,
    pub opcode: &'t str,
    pub operands: Vec<&'t str>,
    /// Such as `@!p`.
    pub guard: Option<&'t str>,
}

impl<'t> Instruction<'t> {
    fn parse(line: u32, statement: &'t str) -> Option<Self> {
        let mut text = statement.trim_start_matches(|it: char| it.is_whitespace() || it == '{');
        let mut guard = None;
        loop {
            let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
            if word.starts_with('@') || word.ends_with(':') {
                guard = guard.or(Some(word).filter(|it| it.starts_with('@')));
                text = rest.trim_start();
                continue;
            }
            let operands = rest.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
            let instruction = Self { line, text: text.trim_end(), opcode: word, operands, guard };
            return word.starts_with(|it: char| it.is_ascii_lowercase()).then_some(instruction);
        }
    }

    pub fn is(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.opcode.starts_with(prefix))
    }

    /// Its text with another operand.
    pub fn with_operand(&self, index: usize, operand: &str) -> String {
        let mut operands = self.operands.clone();
        operands[index] = operand;
        format!("{} {}", self.opcode, operands.join(", "))
    }

    /// The names that it may write: those of its first operand, unless that is an address.
    pub fn outputs(&self) -> Vec<String> {
        match self.operands.first() {
            Some(first) if first.starts_with('{') => {
                let last = self.operands.iter().position(|it| it.ends_with('}')).unwrap_or(0);
                Self::names(&self.operands[..=last])
            }
            Some(first) if !first.starts_with('[') => Self::names(&[first]),
            _ => Vec::new(),
        }
    }

    /// The names in its guard and its operands.
    pub fn named(&self) -> Vec<String> {
        Self::names(&[&self.operands[..], self.guard.as_slice()].concat())
    }

    /// The names among its operands. A range of AMD registers gives each of them.
    pub fn names(operands: &[&str]) -> Vec<String> {
        let is_part = |it: char| it.is_alphanumeric() || "%_$:[".contains(it);
        let words = operands.iter().flat_map(|it| it.split(move |it| !is_part(it)));
        let each = |word: &str| match word.trim_start_matches('[').split_once('[') {
            Some((file, range)) => {
                let (first, last) = range.split_once(':').unwrap_or((range, range));
                let [first, last] = [first, last].map(|it| it.parse::<u8>().unwrap_or(0));
                (first..=last).map(|number| format!("{file}{number}")).collect()
            }
            None => vec![word.trim_start_matches('[').to_owned()],
        };
        let is_name = |it: &String| it.starts_with(|it: char| !it.is_ascii_digit()) && it != "_";
        words.flat_map(each).filter(is_name).collect()
    }
}

pub fn number(text: &str) -> Option<i64> {
    text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| i64::from_str_radix(hex, 16)).ok()
}

impl<'t> Listing<'t> {
    pub fn new(text: &'t str, language: Language) -> Self {
        Self { language, lines: text.split_inclusive('\n').collect() }
    }

    pub fn is_ptx(&self) -> bool {
        self.language == Language::Ptx
    }

    /// The number of a PTX file's target: 90 for `sm_90a`.
    pub fn target(&self) -> Option<u32> {
        let directive = self.lines.iter().find_map(|it| it.trim_start().strip_prefix(".target"))?;
        directive.split_once("sm_")?.1.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
    }

    /// The size of a PTX array of bytes or of 64-bit words.
    pub fn array_bytes(&self, name: &str) -> Option<i64> {
        let start = format!(" {name}[");
        let all = self.lines.iter().flat_map(|line| line.split(';'));
        let (head, rest) =
            all.filter(|it| it.contains(".shared")).find_map(|it| it.split_once(&start))?;
        number(rest.split(']').next()?)?.checked_mul(if head.ends_with("64") { 8 } else { 1 })
    }

    pub fn count(&self) -> u32 {
        self.lines.len() as u32
    }

    /// Lines count from 1. One that is not there is empty.
    pub fn line(&self, number: u32) -> &'t str {
        self.lines.get((number as usize).wrapping_sub(1)).copied().unwrap_or_default()
    }

    /// A line without its comment.
    fn code(&self, number: u32) -> &'t str {
        let line = self.line(number).split("//").next().unwrap_or_default();
        if self.is_ptx() { line } else { line.split(';').next().unwrap_or_default() }.trim()
    }

    pub fn on(&self, line: u32) -> impl Iterator<Item = Instruction<'t>> + use<'t> {
        self.code(line).split(';').filter_map(move |it| Instruction::parse(line, it))
    }

    pub fn within(
        &self,
        lines: impl Iterator<Item = u32>,
    ) -> impl Iterator<Item = Instruction<'t>> {
        lines.flat_map(|line| self.on(line))
    }

    /// The lines of the function around `line`. AMD assembly does not mark where one starts, so
    /// there it is the whole file.
    pub fn function(&self, line: u32) -> std::ops::RangeInclusive<u32> {
        let starts = |&line: &u32| {
            self.code(line).split_whitespace().any(|word| matches!(word, ".entry" | ".func"))
        };
        let first = (1..=line).rev().find(starts).unwrap_or(1);
        first..=(line + 1..=self.count()).find(starts).unwrap_or(self.count())
    }

    /// Whether a branch may lead to it. Labels for debug information do not count.
    pub fn is_label(&self, line: u32) -> bool {
        self.code(line).ends_with(':') && !self.code(line).contains("tmp")
    }

    /// The line of the label `name` that is nearest to `line`, in its function.
    pub fn label(&self, name: &str, line: u32) -> Option<u32> {
        let defines = |&it: &u32| {
            self.code(it).split_whitespace().any(|word| word.strip_suffix(':') == Some(name))
        };
        self.function(line).filter(defines).min_by_key(|it| it.abs_diff(line))
    }

    pub fn is_branch(&self, line: u32) -> bool {
        self.on(line).any(|it| it.is(&["bra", "s_cbranch", "s_branch"]))
    }

    fn opens_assembly(&self, line: u32) -> bool {
        ["// begin inline asm", ";;#ASMSTART"].contains(&self.line(line).trim())
    }

    fn closes_assembly(&self, line: u32) -> bool {
        ["// end inline asm", ";;#ASMEND"].contains(&self.line(line).trim())
    }

    /// The first line of the block of inline assembly that holds `line`.
    fn assembly_start(&self, line: u32) -> Option<u32> {
        let above = (line.saturating_sub(REACH)..line).rev();
        above.take_while(|&it| !self.closes_assembly(it)).find(|&it| self.opens_assembly(it))
    }

    /// The place ahead of `line`, or of its block of inline assembly. A place is the line before
    /// which new ones go.
    pub fn ahead_of(&self, line: u32) -> u32 {
        self.place(self.assembly_start(line).unwrap_or(line))
    }

    /// The place behind `line`, or behind its block of inline assembly.
    pub fn behind(&self, line: u32) -> u32 {
        let is_inside = self.assembly_start(line).is_some();
        let is_last = |&it: &u32| match is_inside {
            true => self.closes_assembly(it),
            false => !self.is_ptx() || self.code(it).ends_with([';', ':', '}']),
        };
        self.place((line..line + REACH).find(is_last).unwrap_or(line) + 1)
    }

    /// The one name of all places with no code between them. It never lies in an AMD clause.
    pub fn place(&self, line: u32) -> u32 {
        let is_code = |&it: &u32| {
            let code = self.code(it);
            let is_debug = code.starts_with(".loc") && !code.starts_with(".local")
                || code.ends_with(':') && !self.is_label(it);
            self.opens_assembly(it) || !code.is_empty() && !is_debug
        };
        let place = (line..=self.count()).find(is_code).unwrap_or(line);
        let above = self.within((place.saturating_sub(REACH)..place).rev());
        let clause = above.zip(0..).find(|(it, _)| it.opcode == "s_clause");
        let holds_it = |(clause, between): &(Instruction, i64)| {
            clause.operands.first().and_then(|it| number(it)).is_some_and(|more| *between <= more)
        };
        clause.filter(holds_it).map_or(place, |(clause, _)| clause.line)
    }

    /// The value of a PTX operand that is a number, or a register that only one move of a number
    /// writes.
    pub fn constant(&self, line: u32, operand: &str) -> Option<i64> {
        number(operand).or_else(|| {
            let all = self.within(self.function(line));
            let writes =
                |it: &Instruction| it.operands.first() == Some(&operand) && !it.is(&["bar"]);
            match &Vec::from_iter(all.filter(writes))[..] {
                [only] if only.is(&["mov."]) => number(only.operands.get(1)?),
                _ => None,
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_its_instructions_without_labels_guards_and_comments() {
        let listing =
            Listing::new("{ .reg .pred p; L: a.b p, [x+4]; @!p bra L; } // c;", Language::Ptx);
        let found = Vec::from_iter(listing.on(1).map(|it| (it.text, it.guard)));
        assert_eq!(found, [("a.b p, [x+4]", None), ("bra L", Some("@!p"))]);
        assert_eq!(Instruction::names(&["v[2:3]", "[%r1+8]", "_"]), ["v2", "v3", "%r1"]);
    }

    #[test]
    fn no_place_lies_in_a_clause_or_in_inline_assembly() {
        let text = "s_clause 0x1\nload a\nload b\n.loc 1 2\n;;#ASMSTART\nx\ny\n;;#ASMEND\nz\n";
        let listing = Listing::new(text, Language::Amdgcn);
        assert_eq!([2, 3, 7].map(|line| listing.ahead_of(line)), [1, 1, 5]);
        assert_eq!([3, 6].map(|line| listing.behind(line)), [5, 9]);
    }
}
