//! Builds findings: turns ids into names and sites, and derives identities and fingerprints.

use std::fmt::Write;

use trace_formats::{AgentId, Group, Header, ObjectId, Site, SiteId, TextId};

use crate::fix::Advice;
use crate::{Finding, Fix, Grade, Kind, Mention, Role, Severity};

/// One operation or access of one agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Point {
    pub agent: AgentId,
    pub site: SiteId,
    /// The agent's operations on objects before it.
    pub position: u32,
}

impl Point {
    /// Whether this operation has executed before a point whose progress is `progress`.
    #[inline]
    pub fn precedes(&self, progress: &[u32]) -> bool {
        progress.get(self.agent.index()).is_some_and(|&known| known > self.position)
    }
}

/// The tables that give things their names.
#[derive(Clone, Copy, Debug)]
pub struct Names<'a> {
    pub header: &'a Header,
    pub group: &'a Group,
}

impl<'a> Names<'a> {
    pub fn agent(self, agent: AgentId) -> &'a str {
        &self.group.agents[agent.index()].name
    }

    pub fn agent_ids(self) -> impl Iterator<Item = AgentId> + use<> {
        (0..self.group.agents.len() as u32).map(AgentId)
    }

    pub fn object(self, object: ObjectId) -> &'a str {
        &self.group.objects[object.index()].name
    }

    pub fn text(self, text: TextId) -> &'a str {
        &self.group.texts[text.index()]
    }

    pub fn site(self, site: SiteId) -> &'a Site {
        &self.group.sites[site.index()]
    }

    /// Whether two sites are one instruction, or copies that unrolling made of one source line.
    pub fn is_same_code(self, a: SiteId, b: SiteId) -> bool {
        let source = &self.site(a).source;
        a == b || !source.is_empty() && *source == self.site(b).source
    }

    /// A copy of the site at `point`, for a fix or a gap to keep.
    pub fn site_at(self, point: Point) -> Site {
        self.site(point.site).clone()
    }

    pub fn locate(self, site: SiteId) -> String {
        locate(self.site(site))
    }

    /// "wave 0, wave 1 and wave 2", shortened when there are many.
    pub fn agents(self, agents: impl IntoIterator<Item = AgentId>) -> String {
        let mut agents: Vec<_> = agents.into_iter().collect();
        agents.sort_unstable();
        agents.dedup();
        let mut names: Vec<String> = agents.iter().map(|&agent| self.agent(agent).into()).collect();
        if names.len() > 4 {
            names.truncate(3);
            names.push(format!("{} more", agents.len() - 3));
        }
        match names.split_last() {
            None => "nobody".into(),
            Some((only, [])) => only.clone(),
            Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
        }
    }

    /// A number for some sites that is the same in every group and schedule of one program.
    pub fn key(self, rule: &str, sites: impl IntoIterator<Item = SiteId>) -> u64 {
        let mut text = rule.to_owned();
        for site in sites.into_iter().map(|site| self.site(site)) {
            let source = site.source.first().map(|frame| (&frame.file, frame.line));
            // An instruction's id survives the edits that move its lines.
            _ = match site.instruction {
                Some(id) => write!(text, "\n#{id} {}", site.text),
                None => write!(text, "\n{:?} {source:?} {}", site.line, site.text),
            };
        }
        stable_hash(&text)
    }

    pub fn draft(self, kind: Kind, grade: Grade, message: String) -> Draft<'a> {
        let finding = Finding {
            kind,
            severity: Severity::Error,
            grade,
            message,
            help: String::new(),
            // A draft ends only in `Draft::fix`, which replaces this.
            fix: Fix { advice: Advice::ReachEverySide, site: Site::default() },
            notes: Vec::new(),
            sites: Vec::new(),
            fingerprint: String::new(),
            group: 0,
            group_name: self.group.name.clone(),
            count: 1,
            bytes: None,
            witness: None,
            pairs: Vec::new(),
            overflowed: false,
            has_unknown_values: false,
            former_kind: None,
            slack: None,
            distance: None,
            identities: Vec::new(),
        };
        Draft { names: self, finding }
    }
}

/// A finding under construction.
#[must_use]
pub struct Draft<'a> {
    names: Names<'a>,
    pub finding: Finding,
}

impl Draft<'_> {
    /// Adds a point. The first one is where the report points, and it identifies the flaw.
    pub fn at(mut self, role: Role, point: Point, label: impl Into<String>) -> Self {
        if self.finding.sites.is_empty() {
            self.finding.identities.push(self.names.key("site", [point.site]));
        }
        self.finding.sites.push(Mention {
            role: role.name(),
            part: role,
            agent: point.agent,
            agent_name: self.names.agent(point.agent).into(),
            position: point.position,
            site: self.names.site(point.site).clone(),
            label: label.into(),
            when: None,
            site_id: point.site,
            offset: 0,
        });
        self
    }

    pub fn maybe_at(
        self,
        role: Role,
        point: Option<Point>,
        label: impl FnOnce(Point) -> String,
    ) -> Self {
        match point {
            Some(point) => self.at(role, point, label(point)),
            None => self,
        }
    }

    /// Makes it the same flaw as other findings of its kind about this object.
    pub fn about(mut self, object: ObjectId) -> Self {
        self.finding.also_known_as(self.names.key(self.names.object(object), []));
        self
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.finding.notes.push(note.into());
        self
    }

    pub fn notes(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.finding.notes.extend(notes);
        self
    }

    pub fn warning(mut self) -> Self {
        self.finding.severity = Severity::Warning;
        self
    }

    /// Ends the draft with its fix. The fingerprint comes from the first point.
    pub fn fix(self, advice: Advice) -> Finding {
        let mut finding = self.finding;
        finding.set_fix(advice);
        finding.fingerprint =
            fingerprint(finding.kind, finding.sites.iter().take(1).map(|mention| &mention.site));
        finding.set_grade(finding.grade);
        finding
    }
}

/// Hashes what stays when lines move and registers are renamed: opcodes, files and functions.
pub fn fingerprint<'a>(kind: Kind, sites: impl Iterator<Item = &'a Site>) -> String {
    let mut text = kind.name().to_owned();
    for site in sites {
        let opcode =
            site.text.split_whitespace().find(|word| !word.starts_with('@')).unwrap_or_default();
        let _ = write!(text, "\n{opcode}");
        if let Some(frame) = site.source.first() {
            let _ = write!(
                text,
                " {} {}",
                file_name(&frame.file),
                frame.function.as_deref().unwrap_or_default()
            );
        }
    }
    format!("{:016x}", stable_hash(&text))
}

/// FNV-1a. Baselines store fingerprints, so this may never change with a dependency or a platform.
fn stable_hash(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// "1 post" or "3 posts".
pub fn counted(count: impl Into<i128>, noun: &str) -> String {
    let count = count.into();
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// "sums[3]", or "sums+0xc" where the size of an element is unknown.
pub fn element(buffer: &str, offset: i128, element_bytes: u32) -> String {
    match offset.checked_div_euclid(element_bytes.into()) {
        Some(index) => format!("{buffer}[{index}]"),
        None if offset < 0 => format!("{buffer}-{:#x}", -offset),
        None => format!("{buffer}+{offset:#x}"),
    }
}

/// "line 12", "kernel.cpp:40", or else the instruction.
pub fn locate(site: &Site) -> String {
    match (site.line, site.source.first()) {
        (Some(line), _) => format!("line {line}"),
        (None, _) if let Some(address) = &site.address => format!("+{:#x}", address.offset),
        (None, Some(frame)) => format!("{}:{}", file_name(&frame.file), frame.line),
        (None, None) => format!("`{}`", site.text),
    }
}

/// Pads rows so that their columns line up.
pub fn table<const COLUMNS: usize>(rows: &[[String; COLUMNS]]) -> Vec<String> {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; COLUMNS] = std::array::from_fn(width);
    let line = |row: &[String; COLUMNS]| {
        let cells: Vec<_> =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
