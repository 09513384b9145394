//! The pieces that templates are filled with.
//!
//! A template escapes every value but [`Markup`], and only a template can make that. So text from
//! an input cannot become an element.

use std::fmt::{self, Display};

use askama::Template;
use askama::filters::HtmlSafe;

use crate::words::{clipped, printable};

/// The most items of one list that a page shows.
pub const MOST_LISTED: usize = 24;
const LONGEST_TEXT: usize = 600;

/// A rendered template.
pub struct Markup(String);

impl Markup {
    pub fn of(template: &impl Template) -> Self {
        Self(template.to_string())
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }
}

impl Display for Markup {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl HtmlSafe for Markup {}

/// Text from an input, made printable and cut to a length that bounds the page.
pub fn shown(text: &str) -> String {
    clipped(&printable(text), LONGEST_TEXT).into()
}

/// A sentence in which backquotes mark code.
pub fn prose(text: &str) -> Markup {
    #[derive(Template)]
    #[template(
        ext = "html",
        source = "{% for part in parts %}\
                  {% if loop.index % 2 == 0 %}<code>{{ part }}</code>\
                  {% else %}{{ part }}{% endif %}\
                  {% endfor %}"
    )]
    struct Prose<'a> {
        /// Words and code in turn.
        parts: Vec<&'a str>,
    }

    let text = shown(text);
    let is_balanced = text.matches('`').count().is_multiple_of(2);
    Markup::of(&Prose { parts: if is_balanced { text.split('`').collect() } else { vec![&text] } })
}

/// A list of labelled sentences. Neighbours with one label share it.
pub fn facts(facts: impl IntoIterator<Item = (&'static str, String)>) -> Markup {
    #[derive(Template)]
    #[template(path = "facts.html")]
    struct Facts {
        groups: Vec<Group>,
    }

    struct Group {
        label: &'static str,
        texts: Vec<String>,
        is_cut: bool,
    }

    let facts = Vec::from_iter(facts);
    let groups = facts.chunk_by(|(one, _), (other, _)| one == other).map(|alike| Group {
        label: alike[0].0,
        texts: alike.iter().take(MOST_LISTED).map(|(_, text)| shown(text)).collect(),
        is_cut: alike.len() > MOST_LISTED,
    });
    Markup::of(&Facts { groups: groups.collect() })
}

/// The bytes that a page may still grow by.
pub struct Room(usize);

impl Room {
    /// No part is added to a page of this size. The largest is well below the rest of 5 MB.
    pub fn of_a_page() -> Self {
        Self(3_500_000)
    }

    pub fn is_full(&self) -> bool {
        self.0 == 0
    }

    /// Counts `part` towards the page.
    pub fn take(&mut self, part: Markup) -> Markup {
        self.0 = self.0.saturating_sub(part.bytes());
        part
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backquotes_mark_code_and_the_rest_stays_text() {
        assert_eq!(prose("add `a<b` & go").to_string(), "add <code>a&#60;b</code> &#38; go");
        assert_eq!(prose("a lone ` <i>").to_string(), "a lone ` &#60;i&#62;");
    }
}
