//! Breaches of a manual that only a simulator can see, and waits that order nothing.

use trace_formats::{AgentId, Event, Misused, Op, Related, SiteId};

use super::Recorder;

/// What an agent does wrong at one instruction. See [`Op::Misuse`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Misuse {
    of: Misused,
    what: String,
    remedy: String,
    related: Option<(SiteId, String)>,
    is_tolerated: bool,
}

impl Misuse {
    /// `what` follows the agent's name, as "copies 100 bytes, which is no multiple of 16" does.
    pub fn new(of: Misused, what: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { of, what: what.into(), remedy: remedy.into(), related: None, is_tolerated: false }
    }

    /// An operand or an order that leaves the instruction undefined.
    pub fn undefined(what: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(Misused::Instruction, what, remedy)
    }

    /// Marks it as something that working programs do too, which makes it a warning.
    pub fn tolerated(self) -> Self {
        Self { is_tolerated: true, ..self }
    }

    /// Adds another instruction that has a part in it, with what happens there.
    pub fn with(self, site: SiteId, label: impl Into<String>) -> Self {
        Self { related: Some((site, label.into())), ..self }
    }
}

/// The words of a wait that never returns. See [`Op::Request`].
#[derive(Clone, Debug)]
pub struct Request {
    /// What it waits on.
    pub resource: &'static str,
    /// What it waits for.
    pub wanted: String,
    /// What there is instead, and why.
    pub found: String,
    /// What to change.
    pub remedy: String,
}

impl Recorder<'_> {
    /// Records a misuse, unless the group has one of its sort at this site already.
    #[cold]
    pub fn misuse(&mut self, agent: AgentId, site: SiteId, misuse: Misuse) {
        let Misuse { of, what, remedy, related, is_tolerated: tolerated } = misuse;
        if !self.misuses.insert((site, of, tolerated)) {
            return;
        }
        let what = self.text(&what);
        let remedy = self.text(&remedy);
        let related = related.map(|(site, label)| Related::new(site, self.text(&label)));
        let op = Op::Misuse { of, what, remedy, related, tolerated };
        self.writer.event(agent, &Event::new(site, op));
    }

    /// The operation of a request. Its event must be marked as not having returned.
    pub fn request(&mut self, request: &Request) -> Op {
        Op::Request {
            resource: self.text(request.resource),
            wanted: self.text(&request.wanted),
            found: self.text(&request.found),
            remedy: self.text(&request.remedy),
        }
    }
}
