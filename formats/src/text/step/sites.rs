//! Gives each step its site, and each text in quotes its place in the group's table.

use super::Steps;
use crate::text::line::{Arguments, Line, Result, Word};
use crate::{Site, SiteId, TextId, limits};

/// How much of its line a site holds.
const QUOTED_BYTES: usize = 1 << 16;

impl Steps<'_> {
    /// The site that `at=` names, or else the line's own.
    pub(super) fn site(&mut self, line: &Line, arguments: &mut Arguments) -> Result<SiteId> {
        if let Some(word) = arguments.option("at") {
            return self.names.site(word);
        }
        let label = arguments.option("label");
        if let Some(&site) = self.line_sites.get(&line.number) {
            return Ok(site);
        }
        if label.is_none() && self.line_sites.len() >= limits::LINE_SITES && self.can_share(line) {
            return self.shared_site(line);
        }
        let statement = line.statement();
        let site =
            self.add_site(line, &statement[..statement.floor_char_boundary(QUOTED_BYTES)])?;
        self.line_sites.insert(line.number, site);
        label.map_or(Ok(()), |word| self.names.sites.declare(word, &word.value, site))?;
        Ok(site)
    }

    /// Two stores of one site are judged more mildly than two of different sites. So stores share
    /// one only if a single thread makes them, each complete before the next.
    fn can_share(&self, line: &Line) -> bool {
        let agent = self.names.agents.lookup(line.keyword());
        let is_one_thread =
            agent.is_some_and(|it| !self.writer.group().agents[it.index()].independent_lanes);
        let is_queued = line.words.iter().any(|word| word.key == Some("queue"));
        let stores = line.words[1..].iter().any(|word| word.bare() == Some("write"));
        !stores || is_one_thread && !is_queued && line.words[1].bare() == Some("write")
    }

    fn shared_site(&mut self, line: &Line) -> Result<SiteId> {
        let words: Vec<_> = line.words.iter().take(3).map_while(Word::bare).collect();
        let words = words.join(" ");
        if let Some(&site) = self.shared_sites.get(&words) {
            return Ok(site);
        }
        let site =
            self.add_site(line, &format!("{words} ... (this line, or a later one like it)"))?;
        self.shared_sites.insert(words, site);
        Ok(site)
    }

    fn add_site(&mut self, line: &Line, text: &str) -> Result<SiteId> {
        let limit = limits::TABLE_ENTRIES;
        if self.writer.group().sites.len() >= limit - 1 {
            let advice = "declare sites and name them with `at=`";
            return Err(line.error(format!("one site too many; the limit is {limit}, so {advice}")));
        }
        Ok(self.writer.add_site(Site { line: Some(line.number), ..Site::new(text) }))
    }

    /// A text in quotes, or the name of a declared one.
    pub(super) fn text(&mut self, word: &Word) -> TextId {
        if let Some(&text) = self.names.texts.lookup(&word.value).filter(|_| !word.quoted) {
            return text;
        }
        let entry = self.quoted_texts.entry(word.value.to_string());
        *entry.or_insert_with_key(|text| self.writer.add_text(text.as_str()))
    }
}
