//! The entries that describe events, each read on its own.

use trace_formats::buffer::code::event::{KNOWN, VARIANT};
use trace_formats::buffer::code::kind;
use trace_formats::{Activity, Event, Op, Origin, Phase, QueueId, Until};

use super::entry::{Decoded, Entry, Place};
use super::tables::Tables;

/// The queue that a drain or a commit is about.
pub fn queue(entry: Entry, tables: &mut Tables) -> Decoded<QueueId> {
    let number = entry.fields(0)[1];
    u8::try_from(number)
        .map(|number| tables.queue(number))
        .map_err(|_| format!("it names queue {number}"))
}

/// The event of an entry, for all lanes. A drain of groups still counts groups, and a transfer has
/// no accesses.
#[inline]
pub fn event(entry: Entry, own_domain: u32, tables: &mut Tables) -> Decoded<Event> {
    let [site, key, _] = entry.fields(0);
    let place = Place::new(entry.fields(2)[1]);
    let op = op(entry, tables)?;
    let mut event = Event::new(tables.site(site, entry.kind())?, op);
    if (kind::ARRIVE..=kind::UPDATE).contains(&entry.kind()) {
        event.object = Some(tables.object(key, place.domain.unwrap_or(own_domain))?);
    }
    event.order = entry.order();
    event.scope = entry.scope();
    event.carries = place.queue.map(|queue| tables.queue(queue));
    tables.writer.group().validate_event(&event, 0).map(|()| event)
}

#[inline]
fn op(entry: Entry, tables: &mut Tables) -> Decoded<Op> {
    let [_, a, b] = entry.fields(1);
    let c = entry.has(KNOWN).then(|| u64::from(entry.fields(2)[0]));
    let expected = Some(a).filter(|&lanes| lanes != 0);
    Ok(match entry.kind() {
        kind::DRAIN | kind::DRAIN_GROUPS => Op::Drain { queue: queue(entry, tables)?, pending: a },
        kind::SYNC_LANES => Op::SyncLanes,
        kind::FENCE => Op::Fence,
        kind::PROXY_FENCE => Op::ProxyFence,
        kind::ARRIVE => Op::Arrive { expected },
        kind::AWAIT => Op::Await,
        kind::MEET => Op::Meet { expected },
        kind::INIT => Op::Init { value: b, depth: a },
        kind::INVALIDATE => Op::Invalidate,
        kind::SIGNAL => Op::Signal { count: a, bytes: b as i32, leave: entry.has(VARIANT) },
        kind::TRANSFER => Op::Transfer { bytes: a, write: None, read: None },
        kind::WAIT_PHASE => Op::WaitPhase {
            phase: if entry.has(VARIANT) { Phase::Token(a) } else { Phase::Parity(a & 1 == 1) },
            origin: c
                .map(|value| tables.site(b, kind::READ).map(|site| Origin::new(site, value)))
                .transpose()?,
        },
        kind::POST => Op::Post { count: a },
        kind::GET => Op::Get { count: a },
        kind::WAIT => Op::Wait { until: until(b, a)?, seen: c },
        kind::SEND => Op::Send,
        kind::RECEIVE => Op::Receive,
        kind::LOCK => Op::Lock,
        kind::UNLOCK => Op::Unlock,
        kind::STORE => Op::Store { value: c },
        kind::UPDATE => Op::Update { value: c },
        kind::EXIT => Op::Exit,
        other => return Err(format!("this release does not know entries of kind {other}")),
    })
}

fn until(condition: u32, value: u32) -> Decoded<Until> {
    Ok(match condition {
        0 => Until::Any,
        1 => Until::AtLeast(value.into()),
        2 => Until::AtMost(value.into()),
        3 => Until::Equal(value.into()),
        4 => Until::Not(value.into()),
        5 => Until::Room(value),
        _ => return Err(format!("this release does not know condition {condition}")),
    })
}

/// What the time spent in an event counts as.
pub fn activity(event: &Event) -> Option<Activity> {
    use Op::*;
    match event.op {
        Drain { queue, .. } => Some(Activity::Drain(queue)),
        Meet { .. } => event.object.map(Activity::Meet),
        Await | WaitPhase { .. } | Wait { .. } | Receive | Lock => event.object.map(Activity::Wait),
        Arrive { .. }
        | Signal { .. }
        | Post { .. }
        | Get { .. }
        | Send
        | Unlock
        | Store { .. }
        | Update { .. } => event.object.map(Activity::Signal),
        _ => None,
    }
}
