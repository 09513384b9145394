//! Where the parts of a well-formed launch file start, for faults that show only against a kernel.

use super::tokens::{position, tokens};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Positions {
    keys: Vec<(String, (u32, u32))>,
    arguments: Vec<(u32, u32)>,
}

impl Positions {
    pub fn scan(text: &str) -> Self {
        let mut found = Self::default();
        let mut passed = 0;
        let mut before = "";
        let mut start = (1, 1);
        let mut depth = 0;
        for (offset, token) in tokens(text) {
            let here = position(&text[passed..offset], start);
            match token {
                ":" if depth == 1 => found.keys.push((before.trim_matches('"').into(), start)),
                "{" | "[" => {
                    found.arguments.extend((depth == 2).then_some(here));
                    depth += 1;
                }
                "}" | "]" => depth -= 1,
                _ => {}
            }
            passed = offset;
            before = token;
            start = here;
        }
        found
    }

    pub fn key(&self, key: &str) -> Option<(u32, u32)> {
        self.keys.iter().find(|(name, _)| name == key).map(|&(_, position)| position)
    }

    /// The start of the last argument that begins before `position`.
    pub fn argument_before(&self, position: (u32, u32)) -> Option<(u32, u32)> {
        self.arguments.iter().copied().rfind(|&start| start < position)
    }

    pub fn argument(&self, index: usize) -> Option<(u32, u32)> {
        self.arguments.get(index).copied()
    }
}
