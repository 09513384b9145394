//! The binary form of an event. Every number here is frozen.

use super::NEEDS_NEWER;
use super::wire::{Cursor, Decoded, put, put_option, unzigzag, zigzag};
use crate::{
    AccessId, Event, Lanes, ObjectId, Op, Order, Origin, Phase, QueueId, Scope, SiteId, TextId,
    Until,
};
use crate::{Misused, Promise, Related};

const ACQUIRES: u32 = 1;
const RELEASES: u32 = 2;
const DOMAIN_SCOPE: u32 = 4;
const STUCK: u32 = 8;
/// The two bits from here on choose among [`LEVELS`], unless the scope is the domain.
const LEVEL_SHIFT: u32 = 4;
const LEVELS: [Scope; 4] = [Scope::Group, Scope::Cluster, Scope::Device, Scope::System];
const LEVEL_MASK: u32 = 3;
const PROMISE_SHIFT: u32 = 6;
const PROMISES: [Promise; 3] = [Promise::All, Promise::OwnMemory, Promise::Nothing];
const MISUSED: [Misused; 10] = {
    use Misused::*;
    [Instruction, Mask, Lane, Barrier, Fence, Value, Variable, Counter, Register, Request]
};

fn code_of<T: PartialEq>(all: &[T], value: T) -> u32 {
    all.iter().position(|known| *known == value).expect("all are listed") as u32
}

pub fn unknown(what: &str, code: u32) -> String {
    format!("it holds {what} {code}, which this release does not know; {NEEDS_NEWER}")
}

pub fn bit(on: bool, bit: u32) -> u32 {
    if on { bit } else { 0 }
}

pub fn encode(event: &Event, out: &mut Vec<u8>) {
    let order = bit(event.order.acquires(), ACQUIRES) | bit(event.order.releases(), RELEASES);
    let level = LEVELS.iter().position(|&level| level == event.scope);
    let scope = level.map_or(DOMAIN_SCOPE, |level| (level as u32) << LEVEL_SHIFT);
    let promise = code_of(&PROMISES, event.promise) << PROMISE_SHIFT;
    put(out, order | scope | promise | bit(!event.returned, STUCK));
    put(out, event.site.0);
    put_option(out, event.object.map(|object| object.0));
    put(out, !event.lanes.0);
    put_option(out, event.carries.map(|queue| queue.0));
    encode_op(event.op, out);
}

pub fn decode(record: &mut Cursor) -> Decoded<Event> {
    let flags: u32 = record.number()?;
    let level = LEVELS[(flags >> LEVEL_SHIFT & LEVEL_MASK) as usize];
    let promise = PROMISES.get((flags >> PROMISE_SHIFT) as usize);
    let promise = *promise.ok_or_else(|| unknown("event flags", flags))?;
    let orders = [Order::Relaxed, Order::Acquire, Order::Release, Order::AcquireRelease];
    Ok(Event {
        order: orders[(flags & (ACQUIRES | RELEASES)) as usize],
        scope: if flags & DOMAIN_SCOPE == 0 { level } else { Scope::Domain },
        returned: flags & STUCK == 0,
        promise,
        site: SiteId(record.number()?),
        object: record.option()?.map(ObjectId),
        lanes: Lanes(!record.number::<u64>()?),
        carries: record.option()?.map(QueueId),
        op: decode_op(record)?,
    })
}

fn encode_op(op: Op, out: &mut Vec<u8>) {
    // Every operation is its code, plain operands, then optional ones.
    let mut emit = |code: u8, operands: &[u64], optional: &[Option<u64>]| {
        put(out, code);
        operands.iter().for_each(|&operand| put(out, operand));
        optional.iter().for_each(|&operand| put_option(out, operand));
    };
    match op {
        Op::Drain { queue, pending } => emit(1, &[queue.0.into(), pending.into()], &[]),
        Op::SyncLanes => emit(2, &[], &[]),
        Op::Fence => emit(3, &[], &[]),
        Op::ProxyFence => emit(4, &[], &[]),
        Op::Arrive { expected } => emit(5, &[], &[expected.map(u64::from)]),
        Op::Await => emit(6, &[], &[]),
        Op::Meet { expected } => emit(7, &[], &[expected.map(u64::from)]),
        Op::Init { value, depth } => emit(8, &[value.into(), depth.into()], &[]),
        Op::Invalidate => emit(9, &[], &[]),
        Op::Signal { count, bytes, leave } => {
            emit(10, &[count.into(), zigzag(bytes.into()), leave.into()], &[])
        }
        Op::Transfer { bytes, write, read } => {
            emit(11, &[bytes.into()], &[write, read].map(|id| id.map(|id| id.0.into())));
        }
        Op::WaitPhase { phase, origin } => {
            let phase = match phase {
                Phase::Parity(odd) => [0, odd.into()],
                Phase::Token(token) => [1, token.into()],
            };
            emit(
                12,
                &phase,
                &[origin.map(|origin| origin.site.0.into()), origin.map(|origin| origin.value)],
            );
        }
        Op::Post { count } => emit(13, &[count.into()], &[]),
        Op::Get { count } => emit(14, &[count.into()], &[]),
        Op::Wait { until, seen } => emit(15, &encode_until(until), &[seen]),
        Op::Send => emit(16, &[], &[]),
        Op::Receive => emit(17, &[], &[]),
        Op::Lock => emit(18, &[], &[]),
        Op::Unlock => emit(19, &[], &[]),
        Op::Store { value } => emit(20, &[], &[value]),
        Op::Update { value } => emit(21, &[], &[value]),
        Op::TouchRegister { register, owner, queue, write } => {
            emit(22, &[register.0.into(), owner.0.into(), queue.0.into(), write.into()], &[]);
        }
        Op::Diverge { absent, at } => emit(23, &[absent.0, at.0.into()], &[]),
        Op::Exit => emit(24, &[], &[]),
        Op::Unknown { reason } => emit(25, &[reason.0.into()], &[]),
        Op::Lost { records } => emit(26, &[records], &[]),
        Op::Tally { given, taken } => emit(27, &[given.into(), taken.into()], &[]),
        Op::Converge => emit(28, &[], &[]),
        Op::Exchange { load } => emit(29, &[load.0.into()], &[]),
        Op::WriteBack => emit(30, &[], &[]),
        Op::Settle { queue } => emit(31, &[queue.0.into()], &[]),
        Op::InvalidateCache => emit(32, &[], &[]),
        Op::Overrun { buffer, offset, size, element_bytes, write } => {
            let buffer = buffer.0.into();
            emit(33, &[buffer, zigzag(offset), size, element_bytes.into(), write.into()], &[]);
        }
        Op::ReadUnwritten { buffer, offset, element_bytes } => {
            emit(34, &[buffer.0.into(), offset, element_bytes.into()], &[]);
        }
        Op::CannotStart { needed, room, certain } => emit(35, &[needed, room, certain.into()], &[]),
        Op::Misuse { of, what, remedy, related, tolerated } => {
            let operands = [code_of(&MISUSED, of), what.0, remedy.0, tolerated.into()];
            let related = [related.map(|it| it.site.0), related.map(|it| it.label.0)];
            emit(36, &operands.map(u64::from), &related.map(|it| it.map(u64::from)));
        }
        Op::Request { resource, wanted, found, remedy } => {
            emit(37, &[resource, wanted, found, remedy].map(|text| text.0.into()), &[]);
        }
    }
}

fn decode_op(record: &mut Cursor) -> Decoded<Op> {
    Ok(match record.number()? {
        1 => Op::Drain { queue: QueueId(record.number()?), pending: record.number()? },
        2 => Op::SyncLanes,
        3 => Op::Fence,
        4 => Op::ProxyFence,
        5 => Op::Arrive { expected: record.option()? },
        6 => Op::Await,
        7 => Op::Meet { expected: record.option()? },
        8 => Op::Init { value: record.number()?, depth: record.number()? },
        9 => Op::Invalidate,
        10 => Op::Signal {
            count: record.number()?,
            bytes: unzigzag(record.number::<u32>()?.into()) as i32,
            leave: record.switch()?,
        },
        11 => Op::Transfer {
            bytes: record.number()?,
            write: record.option()?.map(AccessId),
            read: record.option()?.map(AccessId),
        },
        12 => Op::WaitPhase {
            phase: if record.switch()? {
                Phase::Token(record.number()?)
            } else {
                Phase::Parity(record.switch()?)
            },
            origin: record
                .option()?
                .zip(record.option()?)
                .map(|(site, value)| Origin::new(SiteId(site), value)),
        },
        13 => Op::Post { count: record.number()? },
        14 => Op::Get { count: record.number()? },
        15 => Op::Wait { until: decode_until(record)?, seen: record.option()? },
        16 => Op::Send,
        17 => Op::Receive,
        18 => Op::Lock,
        19 => Op::Unlock,
        20 => Op::Store { value: record.option()? },
        21 => Op::Update { value: record.option()? },
        22 => Op::TouchRegister {
            register: TextId(record.number()?),
            owner: SiteId(record.number()?),
            queue: QueueId(record.number()?),
            write: record.switch()?,
        },
        23 => Op::Diverge { absent: Lanes(record.number()?), at: SiteId(record.number()?) },
        24 => Op::Exit,
        25 => Op::Unknown { reason: TextId(record.number()?) },
        26 => Op::Lost { records: record.number()? },
        27 => Op::Tally { given: record.number()?, taken: record.number()? },
        28 => Op::Converge,
        29 => Op::Exchange { load: SiteId(record.number()?) },
        30 => Op::WriteBack,
        31 => Op::Settle { queue: QueueId(record.number()?) },
        32 => Op::InvalidateCache,
        33 => Op::Overrun {
            buffer: TextId(record.number()?),
            offset: unzigzag(record.number()?),
            size: record.number()?,
            element_bytes: record.number()?,
            write: record.switch()?,
        },
        34 => Op::ReadUnwritten {
            buffer: TextId(record.number()?),
            offset: record.number()?,
            element_bytes: record.number()?,
        },
        35 => Op::CannotStart {
            needed: record.number()?,
            room: record.number()?,
            certain: record.switch()?,
        },
        36 => Op::Misuse {
            of: decode_misused(record)?,
            what: TextId(record.number()?),
            remedy: TextId(record.number()?),
            tolerated: record.switch()?,
            related: record
                .option()?
                .zip(record.option()?)
                .map(|(site, label)| Related::new(SiteId(site), TextId(label))),
        },
        37 => Op::Request {
            resource: TextId(record.number()?),
            wanted: TextId(record.number()?),
            found: TextId(record.number()?),
            remedy: TextId(record.number()?),
        },
        code => return Err(unknown("operation", code)),
    })
}

fn decode_misused(record: &mut Cursor) -> Decoded<Misused> {
    let code: u32 = record.number()?;
    MISUSED.get(code as usize).copied().ok_or_else(|| unknown("misuse", code))
}

fn encode_until(until: Until) -> [u64; 2] {
    match until {
        Until::Any => [0, 0],
        Until::AtLeast(value) => [1, value],
        Until::AtMost(value) => [2, value],
        Until::Equal(value) => [3, value],
        Until::Not(value) => [4, value],
        Until::Room(value) => [5, value.into()],
    }
}

fn decode_until(record: &mut Cursor) -> Decoded<Until> {
    match record.number()? {
        0 => record.number::<u64>().map(|_| Until::Any),
        1 => record.number().map(Until::AtLeast),
        2 => record.number().map(Until::AtMost),
        3 => record.number().map(Until::Equal),
        4 => record.number().map(Until::Not),
        5 => record.number().map(Until::Room),
        code => Err(unknown("condition", code)),
    }
}
