//! The barriers that gfx1250 keeps in words of LDS, from section 11.2.2 of the CDNA5 guide.
//!
//! No instruction sets one up or waits for one. A dry run finds the words that something arrives
//! on. A store to such a word then initialises it, and a load of it is a wait if the wave would
//! have read it again had the phase been the other.

use trace_device::{Taint, ones};
use trace_formats::{Activity, Event, Object, ObjectKind, Op as EventOp, Order, Phase};

use super::next::{Executed, Next, Stop};
use super::operands::Operands;
use crate::arch::addresses::{MemoryWord, lds_address};
use crate::arch::registers::RegisterRange;
use crate::state::barrier::{LdsBarrier, Round};
use crate::state::counters::Counter;
use crate::state::value::Vector;
use crate::state::wave::Wave;
use crate::state::workgroup::{Context, Workgroup};

/// The pending count lies below this bit, and the phase from it up.
pub const PHASE_BIT: u32 = 29;
const PENDING: u32 = (1 << PHASE_BIT) - 1;
const BYTES: usize = 8;

pub struct LdsBarrierOp {
    address: u16,
    offset: u32,
    /// The result and the count of an arrival that is not asynchronous.
    registers: Option<(RegisterRange, u16)>,
}

pub fn decode(operands: &mut Operands) -> Option<LdsBarrierOp> {
    let offset = operands.take_number("offset").unwrap_or(0) as u32;
    let (address, registers) = match operands.count() {
        1 => (0, None),
        _ => (
            1,
            Some((
                operands.vector_result(0).filter(|it| it.count == 2)?,
                operands.vectors(2)?.first,
            )),
        ),
    };
    let op = LdsBarrierOp { address: operands.vectors(address)?.first, offset, registers };
    operands.target.features.is_cdna5.then_some(op)
}

impl LdsBarrierOp {
    pub fn counter(&self) -> Counter {
        if self.registers.is_some() { Counter::Lds } else { Counter::AsyncLoad }
    }

    pub fn execute(&self, context: &mut Context) -> Executed {
        let registers = &context.wave.registers;
        let exec = registers.exec();
        let addresses = registers.vector(self.address);
        let counts = self.registers.map_or(Vector::known([1; 64]), |it| registers.vector(it.1));
        let taint =
            exec.taint.join(addresses.unknown.or(counts.unknown).within(exec.possible()).taint);
        if !taint.is_known() {
            return Err(Stop::Unknown("this arrival", taint));
        }
        let mut old = [[0; 64]; 2];
        for lane in ones(exec.bits) {
            let offset = addresses.bits[lane].wrapping_add(self.offset);
            [old[0][lane], old[1][lane]] =
                arrive(context, offset, counts.bits[lane], self.counter())?;
        }
        context.wave.issue(self.counter(), exec.bits);
        if let Some((result, _)) = self.registers {
            for (register, bits) in result.iter().zip(old) {
                context.wave.registers.set_vector(register, &Vector::known(bits), exec);
            }
            context.wave.own(Counter::Lds, result.vector_slots(), None);
        }
        Ok(Next::Yield)
    }
}

fn word_at(offset: u32) -> MemoryWord {
    MemoryWord { address: lds_address(offset), bytes: BYTES }
}

/// Arrives `count` times, after the wave's earlier operations on `counter`. Returns the old word.
pub fn arrive(
    context: &mut Context,
    offset: u32,
    count: u32,
    counter: Counter,
) -> Result<[u32; 2], Stop> {
    let word = word_at(offset);
    let group = &mut *context.group;
    let (value, taint) = group.lds.bytes().read_number(offset.into(), BYTES);
    let is_dry_run = group.dry_run.is_some();
    if is_dry_run {
        group.flags.insert_barrier(word);
    }
    if !taint.is_known() {
        return Err(Stop::Unknown("the state of this barrier", taint));
    }
    let [low, high] = [value as u32, (value >> 32) as u32];
    let ends = count > low & PENDING;
    let new = if ends {
        (low & !PENDING).wrapping_sub(1 << PHASE_BIT) | high & 0xffff
    } else {
        low - count
    };
    context.write(0, word.address, 4, (new, [Taint::KNOWN; 2]));
    let Context { wave, group, .. } = context;
    if is_dry_run {
        return Ok([low, high]);
    }
    let barrier = group.lds_barriers.entry(word.address).or_default();
    let open = barrier
        .open
        .as_mut()
        .ok_or(Stop::Because("this barrier in LDS was not seen to be set up"))?;
    let object = open.object;
    open.cycle = open.cycle.max(wave.clock.now() + counter.latency());
    open.is_odd ^= ends;
    barrier.rounds += u64::from(ends);
    barrier.is_used = true;
    let mut event = Event::on(
        object,
        group.tracer.site(wave.here()),
        EventOp::Signal { count, bytes: 0, leave: false },
    );
    event.order = Order::Release;
    event.carries = Some(counter.queue());
    record(wave, group, &event);
    group.tracer.stall(wave, Activity::Signal(object), Some(0));
    Ok([low, high])
}

fn record(wave: &mut Wave, group: &mut Workgroup, event: &Event) {
    group.schedule_mattered = true;
    group.tracer.drain_all(wave);
    group.tracer.event_in_order(wave.agent, event);
}

/// Records a store that has been made to a barrier's word.
pub fn record_store(context: &mut Context, word: MemoryWord) {
    let Context { wave, group, global } = context;
    let value = group.known_value(global, word);
    let mut barrier = group.lds_barriers.get(&word.address).copied().unwrap_or_default();
    let name = format!("the barrier at LDS {:#x}{}", word.address as u32, group.member_suffix());
    let add = || {
        group
            .tracer
            .recorder
            .writer
            .add_object(Object::new(name, ObjectKind::PhaseBarrier { count: None }))
    };
    let object = *barrier.object.get_or_insert_with(add);
    let site = group.tracer.site(wave.here());
    let mut ops = Vec::from_iter(barrier.is_used.then_some(EventOp::Invalidate));
    // Its counts are one less than the arrivals that they stand for.
    let counts = value.map(|value| (value as u32 & PENDING, (value >> 32) as u32 & 0xffff));
    let counts = counts.filter(|(pending, reload)| pending <= reload);
    if let Some((pending, reload)) = counts {
        ops.push(EventOp::Init { value: 0, depth: reload + 1 });
        ops.extend((pending < reload).then_some(EventOp::Signal {
            count: reload - pending,
            bytes: 0,
            leave: false,
        }));
    }
    ops.into_iter().for_each(|op| record(wave, group, &Event::on(object, site, op)));
    let open = counts.map(|_| Round { object, ..Round::default() });
    group.lds_barriers.insert(word.address, LdsBarrier { open, is_used: false, ..barrier });
}

/// Records a load of a barrier's word, whose low half has come into `register`.
pub fn record_load(context: &mut Context, word: MemoryWord, register: u16) {
    let Context { wave, group, global } = context;
    group.schedule_mattered = true;
    let Some(&LdsBarrier { open: Some(open), .. }) = group.lds_barriers.get(&word.address) else {
        return;
    };
    let mut other = wave.registers.clone();
    let mut flipped = other.vector(register);
    flipped.bits.iter_mut().for_each(|bits| *bits ^= 1 << PHASE_BIT);
    other.set_vector(register, &flipped, other.exec());
    let reads_again = |registers| group.lookahead.reads_again(wave.pc, registers, global, word);
    if !reads_again(wave.registers.clone()) && reads_again(other) {
        let wait = EventOp::WaitPhase { phase: Phase::Parity(!open.is_odd), origin: None };
        let mut event = Event::on(open.object, group.tracer.site(wave.here()), wait);
        event.order = Order::Acquire;
        record(wave, group, &event);
        group.tracer.stall(wave, Activity::Wait(open.object), Some(open.cycle));
    }
}

/// The wait of a wave that polls a barrier's word for ever.
pub fn endless_wait(
    group: &Workgroup,
    word: MemoryWord,
) -> Option<(trace_formats::ObjectId, EventOp)> {
    let open = group.lds_barriers.get(&word.address)?.open?;
    Some((open.object, EventOp::WaitPhase { phase: Phase::Parity(open.is_odd), origin: None }))
}
