//! Says when each site of a finding ran: its round, its event number and its time.
//!
//! The replay keeps none of these, so that a clean run pays nothing. They come from a second
//! reading of the streams that findings name, up to the last point that they name.

mod scan;
mod time;

pub(crate) use self::scan::{Located, Query, Touched, scan};
use crate::cursor::Streams;
use crate::draft::Point;
use crate::{Finding, Mention, Role};

/// When, in its agent's stream, a [`Mention`] happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct When {
    /// How often the agent had run this instruction before: in a loop, its counter from 0.
    pub round: u64,
    /// How many accesses and other events the agent's stream holds before it.
    pub event: u64,
    /// For a trace with a device's clock: the cycle at which the operation began, or for an access
    /// the cycle at which the operation before it ended.
    pub cycle: Option<u64>,
    /// Records were lost before it, which `round` and `event` do not count.
    pub is_after_loss: bool,
}

/// Fills in [`Mention::when`].
pub(crate) fn date(streams: Streams, findings: &mut [Finding]) {
    // These two are other instructions than the one at the mention's position.
    let is_at_its_position = |it: &&mut Mention| !matches!(it.part, Role::Owner | Role::Elsewhere);
    let sites = findings.iter_mut().flat_map(|finding| &mut finding.sites);
    let mentions: Vec<_> = sites.filter(is_at_its_position).collect();
    let query = |mention: &&mut Mention| Query {
        point: Point { agent: mention.agent, site: mention.site_id, position: mention.position },
        offset: mention.offset,
        touched: None,
    };
    let queries: Vec<_> = mentions.iter().map(query).collect();
    let mut located = scan(streams, &queries);
    time::add_cycles(streams, &queries, &mut located);
    for (mention, found) in mentions.into_iter().zip(located) {
        mention.when = found.map(|found| found.when);
    }
}
