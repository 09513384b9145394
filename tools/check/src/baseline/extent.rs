//! What an entry accepts beyond a fingerprint: the sites of a finding, their pairs and their bytes.
//!
//! A fingerprint hashes opcodes, so flaws in code that looks alike share one, and a new race that
//! merges into an old finding leaves it as it was. An extent tells these apart, by what stays when
//! lines move and registers are renamed.

use std::collections::{BTreeSet, HashMap, VecDeque};

use serde::{Deserialize, Serialize};
use trace_analyzer::Finding;
use trace_formats::Site;

/// With more ranges than this, the one that spans them all is kept.
const MOST_RANGES: usize = 256;

/// Invariant: each number in `pairs` is an index into `sites`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Extent {
    memory: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    bytes: Vec<[u64; 2]>,
    /// Empty for a finding that is no race.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pairs: Vec<[usize; 2]>,
    /// Written by [`Self::sites_as_toml`].
    #[serde(skip_serializing)]
    sites: Vec<SiteKey>,
}

/// A site, without its line in the kernel and its registers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SiteKey {
    /// The opcode alone if the site has source lines, so that unrolled copies are one site.
    instruction: String,
    /// The numbers of its source lines, the user's own first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lines: Vec<u32>,
    /// Their text, which is empty where it could not be quoted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    source: Vec<String>,
}

/// How the bytes of a finding lie to those that were accepted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Bytes {
    Within,
    Beyond,
}

impl Extent {
    /// The key `sites`, with a line for each. As tables they would bury the entries of a baseline.
    pub fn sites_as_toml(&self) -> Result<String, toml::ser::Error> {
        let line = |site| Ok(format!("  {},\n", toml::Value::try_from(site)?));
        let lines: Result<String, toml::ser::Error> = self.sites.iter().map(line).collect();
        Ok(format!("sites = [\n{}]\n", lines?))
    }

    pub fn of(finding: &Finding) -> Self {
        let mut table = SiteTable::default();
        let mut pairs = BTreeSet::new();
        for pair in &finding.pairs {
            let first = table.index(&pair.first);
            let second = table.index(&pair.second);
            pairs.insert([first.min(second), first.max(second)]);
        }
        if pairs.is_empty() {
            // Which wait is nearest is no part of the flaw.
            let own = finding
                .sites
                .iter()
                .filter(|mention| mention.part != trace_analyzer::Role::WeakWait);
            own.for_each(|mention| _ = table.index(&mention.site));
        }
        let ranges = finding.bytes.iter().flat_map(|bytes| &bytes.ranges);
        let mut bytes = Vec::from_iter(ranges.map(|range| [range.start, range.end]));
        if bytes.len() > MOST_RANGES {
            bytes = vec![[bytes[0][0], bytes[bytes.len() - 1][1]]];
        }
        let memory = finding.bytes.as_ref().map(|bytes| bytes.memory.clone());
        Self { memory, bytes, pairs: pairs.into_iter().collect(), sites: table.keys }
    }

    pub fn is_valid(&self) -> bool {
        self.pairs.iter().flatten().all(|&index| index < self.sites.len())
    }

    pub fn pair_count(&self) -> usize {
        self.pairs.len()
    }

    /// Whether `found` holds nothing that was not accepted with `self`.
    pub fn covers(&self, found: &Self) -> bool {
        debug_assert!(self.is_valid() && found.is_valid());
        if self.memory != found.memory || self.pairs.len() < found.pairs.len() {
            return false;
        }
        let is_accepted = |&[start, end]: &[u64; 2]| {
            self.bytes.iter().any(|&[from, to]| from <= start && end <= to)
        };
        let bytes = if found.bytes.iter().all(is_accepted) { Bytes::Within } else { Bytes::Beyond };
        if found.pairs.is_empty() {
            // The first site names such a flaw, and another schedule may put another one first.
            let first = found.sites.first();
            return first.is_none_or(|first| self.sites.iter().any(|it| it.matches(first, bytes)));
        }
        // An accepted pair answers for one pair, so a racing line that is copied makes a new race.
        let mut unused = VecDeque::from_iter(&self.pairs);
        found.pairs.iter().all(|&[one, other]| {
            let same = |own: usize, new: usize| self.sites[own].matches(&found.sites[new], bytes);
            let is_same_pair = |&&[a, b]: &&[usize; 2]| {
                same(a, one) && same(b, other) || same(a, other) && same(b, one)
            };
            unused.iter().position(is_same_pair).and_then(|index| unused.remove(index)).is_some()
        })
    }
}

/// Numbers the distinct sites of a finding.
#[derive(Default)]
struct SiteTable<'a> {
    keys: Vec<SiteKey>,
    indices: HashMap<Identity<'a>, usize>,
}

/// What makes two sites of one run the same site.
#[derive(PartialEq, Eq, Hash)]
enum Identity<'a> {
    Source { opcode: &'a str, lines: Vec<(&'a str, u32)> },
    Kernel { text: &'a str, line: Option<u32> },
}

impl<'a> SiteTable<'a> {
    fn index(&mut self, site: &'a Site) -> usize {
        let identity = if has_source(site) {
            let lines = site.source.iter().map(|frame| (&*frame.file, frame.line)).collect();
            Identity::Source { opcode: opcode(&site.text), lines }
        } else {
            Identity::Kernel { text: &site.text, line: site.position() }
        };
        *self.indices.entry(identity).or_insert_with(|| {
            self.keys.push(SiteKey::of(site));
            self.keys.len() - 1
        })
    }
}

/// Compilers give line 0 to code that comes from no one line.
fn has_source(site: &Site) -> bool {
    site.source.first().is_some_and(|frame| frame.line > 0)
}

impl SiteKey {
    fn of(site: &Site) -> Self {
        if !has_source(site) {
            return Self { instruction: without_registers(&site.text), ..Self::default() };
        }
        let code = |frame: &trace_formats::Frame| {
            let comment = if frame.file.ends_with(".py") { "#" } else { "//" };
            let code = frame.text.iter().flat_map(|text| text.split(comment).next());
            Vec::from_iter(code.flat_map(str::split_whitespace)).join(" ")
        };
        let mut source = Vec::from_iter(site.source.iter().map(code));
        if source.iter().all(String::is_empty) {
            source.clear();
        }
        let lines = site.source.iter().map(|frame| frame.line).collect();
        Self { instruction: opcode(&site.text).into(), lines, source }
    }

    /// Whether `found` is this site, in the kernel as it stands after any edits.
    fn matches(&self, found: &Self, bytes: Bytes) -> bool {
        let is_quoted = |key: &Self| key.source.first().is_some_and(|text| !text.is_empty());
        let same_instruction = self.instruction == found.instruction;
        let same_lines = !self.lines.is_empty() && self.lines == found.lines;
        if !is_quoted(self) || !is_quoted(found) {
            // With no source text, a site that has moved is known by the bytes that it touches.
            return same_instruction && (same_lines || bytes == Bytes::Within);
        }
        let agree = |(a, b): (&String, &String)| a == b || a.is_empty() || b.is_empty();
        let same_text = self.source.len() == found.source.len()
            && self.source.iter().zip(&found.source).all(agree);
        // The line was reworded, or the source file has changed and the kernel has not.
        let only_text_differs = same_instruction && same_lines && bytes == Bytes::Within;
        same_text || only_text_differs
    }
}

fn opcode(text: &str) -> &str {
    text.split_whitespace().find(|word| !word.starts_with('@')).unwrap_or_default()
}

/// An instruction without its predicate, its own address and the names of its registers.
fn without_registers(text: &str) -> String {
    let mut words = text.split_whitespace().skip_while(|word| word.starts_with('@'));
    let mut plain = words.next().unwrap_or_default().to_owned();
    let mut previous = "";
    for word in words {
        let is_own_address = previous == "at" && word.starts_with("0x");
        if !is_own_address {
            plain.push(' ');
            plain.extend(word.split_inclusive(|c| !is_in_name(c)).map(without_number));
        }
        previous = word;
    }
    plain
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || "%$_".contains(c)
}

/// `%r12,` as `%,` and `v7,` as `v,`. A number stays, unless it bounds a range such as `v[4:7]`.
fn without_number(piece: &str) -> String {
    let name = piece.trim_end_matches(|c| !is_in_name(c));
    let after = &piece[name.len()..];
    let kept = match name.chars().next() {
        Some('%') => "%",
        Some('0'..='9') if after != ":" && after != "]" => name,
        _ => name.trim_end_matches(|c: char| c.is_ascii_digit()),
    };
    format!("{kept}{after}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registers_are_dropped_and_names_stay() {
        for (text, plain) in [
            ("@%p1 st.shared.u32 [tile], %r12;", "st.shared.u32 [tile], %;"),
            ("ds_read_b128 v[4:7], v1 offset:512", "ds_read_b128 v[:], v offset:512"),
            ("end at 0x10018 in the trisc0 kernel", "end at in the trisc kernel"),
            ("a  write lds 8..12", "a write lds 8..12"),
        ] {
            assert_eq!(without_registers(text), plain);
        }
    }
}
