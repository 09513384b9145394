//! Source positions, from `.file` and `.loc`, from a binary's DWARF, or from the use of a macro.
//!
//! The calls that a line was inlined into are only in LLVM's comment: `; a.py:2:5 @[ b.py:7:1 ]`.

use rustc_hash::FxHashMap;

use super::words::{split_word, unquote};

#[derive(Clone, Debug, Default)]
pub struct Locations {
    files: FxHashMap<u32, String>,
    /// The files and lines of each `.loc`, outermost call first.
    chains: Vec<Vec<(String, u32)>>,
    has_directives: bool,
    has_python: bool,
}

impl Locations {
    /// The entry that the next instruction belongs to: that of the last `.loc`, or else one for
    /// `chain`. Entry 0 is no position.
    pub fn current_or(&mut self, chain: Vec<(String, u32)>) -> usize {
        let last = self.chain(self.chains.len());
        if !self.has_directives && last != chain {
            self.has_python |= chain.iter().any(|(file, _)| file.ends_with(".py"));
            self.chains.push(chain);
        }
        self.chains.len()
    }

    pub fn chain(&self, entry: usize) -> &[(String, u32)] {
        entry.checked_sub(1).map_or(&[], |index| &self.chains[index])
    }

    /// Whether the kernel was compiled from Python.
    pub fn are_python(&self) -> bool {
        self.has_python || self.files.values().any(|file| file.ends_with(".py"))
    }

    pub fn file(&mut self, operands: &str) {
        let text = |quoted: &str| {
            Some(String::from_utf8_lossy(&unquote(&format!("\"{quoted}\""))?).into_owned())
        };
        let parts: Vec<_> =
            operands.split('"').skip(1).step_by(2).take(2).filter_map(text).collect();
        let path = match &parts[..] {
            [folder, name] if !matches!(&**folder, "" | ".") && !name.starts_with('/') => {
                format!("{folder}/{name}")
            }
            [.., name] => name.clone(),
            [] => return,
        };
        self.files.extend(split_word(operands).0.parse().ok().map(|number| (number, path)));
    }

    pub fn enter(&mut self, operands: &str, comment: &str) {
        let mut numbers = operands.split_whitespace().map(|word| word.parse::<u32>().ok());
        let own = numbers
            .next()
            .flatten()
            .and_then(|file| self.files.get(&file).cloned())
            .zip(numbers.next().flatten());
        let callers = comment.split("@[").skip(1).filter_map(|caller| self.caller(caller));
        let mut chain: Vec<_> =
            own.into_iter().chain(callers).filter(|&(_, line)| line > 0).collect();
        chain.reverse();
        self.has_directives = true;
        self.chains.push(chain);
    }

    /// Reads `file:line:column`, where the column may be missing and the file may lack its folder.
    fn caller(&self, text: &str) -> Option<(String, u32)> {
        let (rest, last) = text.trim_matches([' ', '\t', ']']).rsplit_once(':')?;
        let (name, line) = rest
            .rsplit_once(':')
            .filter(|(_, line)| line.parse::<u32>().is_ok())
            .unwrap_or((rest, last));
        let names = |path: &&String| {
            path.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
        };
        let path = self.files.values().filter(names).min();
        Some((path.map_or(name, String::as_str).to_owned(), line.parse().ok()?))
    }
}
