//! Where the parts of a launch file start, for faults that show only against a kernel.

use jsonc_parser::tokens::Token;

use crate::json::tokens;

/// A line and a column.
pub(super) type Position = (u32, u32);

/// Those of one launch.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Positions {
    keys: Vec<(String, Position)>,
    arguments: Vec<Position>,
    symbols: Vec<(String, Position)>,
}

impl Positions {
    /// Those of each launch in a text, if that is well formed.
    pub fn scan(text: &str) -> Vec<Self> {
        let mut launches: Vec<Self> = Vec::new();
        let mut tokens = tokens(text).peekable();
        tokens.next_if(|(token, _)| matches!(token, Token::OpenBracket));
        // The brackets that are open, from a launch's own on.
        let mut open = Vec::new();
        while let Some((token, position)) = tokens.next() {
            let is_key = matches!(tokens.peek(), Some((Token::Colon, _)));
            if open.is_empty() && token == Token::OpenBrace {
                launches.push(Self::default());
            }
            let Some(launch) = launches.last_mut() else { break };
            let section = launch.keys.last().map_or("", |(key, _)| key);
            let name = || (token.as_str().to_owned(), position);
            match (&open[..], section) {
                ([_], _) if is_key => launch.keys.push(name()),
                ([_, _], "symbols") if is_key => launch.symbols.push(name()),
                ([_, _], "args") if is_key => launch.arguments.push(position),
                ([_, Token::OpenBracket], "args") if token == Token::OpenBrace => {
                    launch.arguments.push(position)
                }
                _ => {}
            }
            match token {
                Token::OpenBrace | Token::OpenBracket => open.push(token),
                Token::CloseBrace | Token::CloseBracket => _ = open.pop(),
                _ => {}
            }
        }
        launches
    }

    pub fn key(&self, key: &str) -> Option<Position> {
        find(&self.keys, key)
    }

    /// That of the entry of `args` that stands after `index` others.
    pub fn argument(&self, index: usize) -> Option<Position> {
        self.arguments.get(index).copied()
    }

    pub fn symbol(&self, name: &str) -> Option<Position> {
        find(&self.symbols, name)
    }
}

fn find(keys: &[(String, Position)], key: &str) -> Option<Position> {
    keys.iter().find(|(name, _)| name == key).map(|&(_, position)| position)
}
