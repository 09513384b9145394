//! The instructions that write entries to a warp's ring.
//!
//! Invariant: they hold no fence, no barrier and no wait. The lanes that run together reserve
//! records with one relaxed atomic, and the lap in each tells the collector whether it has arrived.

use trace_formats::buffer::code::{access, event, first_word, key, kind, ring};
use trace_formats::buffer::{Layout, RECORD_BYTES};
use trace_formats::{AccessKind, Order, Scope, Strength};

use super::code::{Code, Term, Width, compute, emit};
use crate::footprint::Attributes;
use crate::program::Queue;

/// Each object has one possible tally, so no probe loops. These come first, one for each named
/// barrier.
const BARRIER_TALLIES: u32 = 16;
const GROUP_BARRIER_TALLY: u32 = BARRIER_TALLIES;
/// The rest are chosen by address.
const ADDRESSED_TALLIES: u32 = 128;
pub(super) const TALLIES: u32 = GROUP_BARRIER_TALLY + 1 + ADDRESSED_TALLIES;

const RECORD: u32 = RECORD_BYTES as u32;
const MORE: u32 = first_word(kind::MORE, 0, 0, 0);

/// An object, as an entry names it.
#[derive(Clone, Copy, Default)]
pub(super) struct Object {
    pub key: Term,
    /// The upper half of a record's `place` field.
    pub domain: Term,
    /// The kind in the key.
    pub family: u32,
}

/// The fields of an event, each with every lane's own value.
#[derive(Clone, Copy, Default)]
pub(super) struct Event {
    pub kind: u8,
    pub flags: u8,
    pub object: Object,
    pub a: Term,
    pub b: Term,
    pub c: Term,
    pub carries: Option<Queue>,
    pub is_stamped: bool,
    /// `a` and `b` are amounts, which the entry sums over its lanes.
    pub sums: bool,
    /// Each lane makes an entry of its own.
    pub is_solitary: bool,
}

impl Event {
    pub fn new(kind: u8) -> Self {
        Self { kind, ..Self::default() }
    }

    /// An event whose order among those of its object is recorded.
    pub fn on(object: Object, kind: u8) -> Self {
        Self { object, is_stamped: true, ..Self::new(kind) }
    }

    pub fn on_queue(queue: Queue, kind: u8) -> Self {
        Self {
            object: Object { key: (queue as u32).into(), ..Object::default() },
            ..Self::new(kind)
        }
    }

    pub fn with(self, flag: u8, is_set: bool) -> Self {
        Self { flags: self.flags | if is_set { flag } else { 0 }, ..self }
    }

    pub fn ordered(self, order: Order, scope: Scope) -> Self {
        self.with(event::NO_ACQUIRE, !order.acquires())
            .with(event::NO_RELEASE, !order.releases())
            .with(event::DOMAIN_SCOPE, scope == Scope::Domain)
    }

    /// The entry that says this wait has begun. A meet takes its stamp then, and others on return.
    pub fn entering(self) -> Self {
        Self {
            is_stamped: self.is_stamped && self.kind == kind::MEET,
            ..self.with(event::ENTERING, true)
        }
    }

    pub fn returning(self) -> Self {
        Self { is_stamped: self.is_stamped && self.kind != kind::MEET, ..self }
    }

    /// The byte in its object's tally that it adds to, and how much.
    fn tallied(&self) -> Option<(u32, Term)> {
        const GIVEN: u32 = 8;
        const TAKEN: u32 = 12;
        match (self.kind, self.flags & event::ENTERING != 0) {
            (kind::SIGNAL, _) if self.a != Term::ZERO => Some((GIVEN, self.a)),
            (kind::ARRIVE | kind::TRANSFER, _) | (kind::MEET, true) => Some((GIVEN, Term::ONE)),
            (kind::MEET | kind::AWAIT | kind::WAIT_PHASE, false) => Some((TAKEN, Term::ONE)),
            _ => None,
        }
    }
}

/// A byte of shared memory.
#[derive(Clone, Copy)]
pub(super) struct SharedAddress {
    pub offset: Term,
    /// The upper half of a record's `place` field.
    pub domain: Term,
}

/// An access, apart from its shape.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub attributes: Attributes,
    pub start: SharedAddress,
    pub bytes: Term,
    /// It belongs to the transfer that follows.
    pub is_held: bool,
}

impl Access {
    pub fn new(attributes: Attributes, start: SharedAddress, bytes: impl Into<Term>) -> Self {
        Self { attributes, start, bytes: bytes.into(), is_held: false }
    }

    pub fn held(self) -> Self {
        Self { is_held: true, ..self }
    }

    fn first_word(&self, shape: u8, more: u8) -> u32 {
        let Attributes { kind, strength, async_proxy, collective, .. } = self.attributes;
        let strength = match strength {
            Strength::Volatile => access::VOLATILE,
            Strength::Atomic(Scope::Domain) => access::ATOMIC_IN_DOMAIN,
            Strength::Atomic(_) => access::ATOMIC,
            _ => 0,
        };
        let marks = [
            (async_proxy, access::ASYNC_PROXY),
            (collective, access::COLLECTIVE),
            (self.is_held, access::HELD),
        ];
        let flags =
            marks.iter().filter(|mark| mark.0).fold(shape | strength, |all, mark| all | mark.1);
        first_word(if kind == AccessKind::Write { kind::WRITE } else { kind::READ }, flags, more, 0)
    }
}

/// The second byte of a record's `place` field.
fn queue_byte(queue: Option<Queue>) -> Term {
    queue.map_or(0, |queue| (queue as u32 + 1) << 8).into()
}

/// The ring of the running warp, within one function.
pub(super) struct Ring {
    pub code: Code,
    pub layout: Layout,
    /// Whether this thread records.
    pub is_on: Term,
    /// The addresses of the head of the ring, and of its group.
    pub head: Term,
    pub group: Term,
}

impl Ring {
    pub fn new(layout: Layout) -> Self {
        let mut code = Code::default();
        let [is_on, head, group] =
            [Width::Truth, Width::Wide, Width::Wide].map(|width| code.fresh(width));
        Self { code, layout, is_on, head, group }
    }

    /// Runs `body` in the lanes in which `condition` holds.
    pub fn when(&mut self, condition: Term, body: impl FnOnce(&mut Self)) {
        let end = self.code.skip_unless(condition);
        body(self);
        self.code.set_label(end);
    }

    /// Records one entry for each set of running lanes that agree on its fields.
    pub fn event(&mut self, site: u32, event: Event) {
        let fields = [event.object.key, event.object.domain, event.a, event.b, event.c];
        let lanes = if event.is_solitary { self.own_lane() } else { self.peers(&fields) };
        self.in_lowest(lanes, |ring| ring.write_event(site, event, lanes));
    }

    fn write_event(&mut self, site: u32, mut event: Event, lanes: Term) {
        let code = &mut self.code;
        if event.sums {
            let count = compute!(code, Word, "popc.b32", lanes);
            event.a = code.product(event.a, count);
            event.b = code.product(event.b, count);
        }
        let mut stamp = Term::ZERO;
        if event.is_stamped {
            let last = compute!(
                code,
                Word,
                "atom.relaxed.gpu.global.add.u32",
                format!("[{}]", self.group),
                1
            );
            stamp = compute!(code, Word, "add.u32", last, 1);
        }
        // Each multiprocessor counts its own cycles.
        let clock =
            code.special(if self.layout.domains > 1 { "%globaltimer_lo" } else { "%clock" });
        let third = [event.c, code.either(event.object.domain, queue_byte(event.carries)), stamp];
        let records = [[site.into(), event.object.key, clock], [lanes, event.a, event.b], third];
        let records = &records[..if third == [Term::ZERO; 3] { 2 } else { 3 }];
        self.entry(first_word(event.kind, event.flags, records.len() as u8 - 1, 0), records);
        if let Some((field, amount)) = event.tallied() {
            self.tally(event.object, field, amount);
        }
    }

    /// Records an access in which each running lane has an address of its own.
    pub fn listed(&mut self, site: u32, access: Access, digest: Term) {
        let lanes = self.active();
        let count = compute!(self.code, Word, "popc.b32", lanes);
        let rank = self.rank(lanes);
        let index = compute!(self.code, Word, "mov.u32", 0);
        self.in_lowest(lanes, |ring| {
            let records = compute!(ring.code, Word, "add.u32", count, 1);
            let reserved = ring.reserve(records);
            let first = compute!(
                ring.code,
                Word,
                "mad.lo.u32",
                count,
                1 << 16,
                access.first_word(access::LISTED, 0)
            );
            ring.put(
                reserved,
                first,
                [site.into(), queue_byte(access.attributes.queue), access.bytes],
            );
            emit!(ring.code, "add.u32 {index}, {reserved}, 1");
        });
        let code = &mut self.code;
        let lowest = compute!(code, Word, "clz.b32", compute!(code, Word, "brev.b32", lanes));
        let start = compute!(code, Word, "shfl.sync.idx.b32", index, lowest, 31, lanes);
        let own = compute!(code, Word, "add.u32", start, rank);
        let lane = code.special("%laneid");
        let lane = code.either(lane, access.start.domain);
        self.put(own, MORE.into(), [lane, access.start.offset, digest]);
    }

    /// Records a box: one for all lanes with its address if it is collective, else one for each
    /// lane.
    pub fn boxed(&mut self, site: u32, access: Access, swizzle: u32, rows: Option<[Term; 2]>) {
        let lanes = match access.attributes.collective {
            true => self.peers(&[access.start.offset]),
            false => self.own_lane(),
        };
        self.in_lowest(lanes, |ring| {
            let place = ring.code.either(access.start.domain, queue_byte(access.attributes.queue));
            let mut records = vec![
                [site.into(), place, access.bytes],
                [access.start.offset, swizzle.into(), lanes],
            ];
            records.extend(rows.map(|[count, stride]| [count, stride, Term::ZERO]));
            ring.entry(access.first_word(access::BOX, records.len() as u8 - 1), &records);
        });
    }

    /// Records the operands of the manifest's instruction `number`, each as two halves.
    pub fn instruction(&mut self, site: u32, number: u32, lanes: Term, halves: &[Term]) {
        let record =
            |fields: &[Term]| std::array::from_fn(|at| fields.get(at).copied().unwrap_or_default());
        let mut records = vec![[site.into(), number.into(), lanes]];
        records.extend(halves.chunks(3).map(record));
        self.in_lowest(lanes, |ring| {
            ring.entry(first_word(kind::INSTRUCTION, 0, records.len() as u8 - 1, 0), &records)
        });
    }

    pub fn exit(&mut self, site: u32) {
        self.event(site, Event::new(kind::EXIT));
        let lane = self.own_lane();
        emit!(self.code, "red.relaxed.gpu.global.or.b32 [{}+8], {lane}", self.head);
    }

    pub fn own_lane(&mut self) -> Term {
        self.code.special("%lanemask_eq")
    }

    pub fn active(&mut self) -> Term {
        compute!(self.code, Word, "activemask.b32",)
    }

    /// The running lanes that have this lane's value of each field.
    fn peers(&mut self, fields: &[Term]) -> Term {
        let active = self.active();
        fields.iter().filter(|field| !field.is_number()).fold(active, |peers, field| {
            let same = compute!(self.code, Word, "match.any.sync.b32", field, active);
            compute!(self.code, Word, "and.b32", peers, same)
        })
    }

    /// How many of `lanes` lie below this one.
    fn rank(&mut self, lanes: Term) -> Term {
        let below = self.code.special("%lanemask_lt");
        compute!(self.code, Word, "popc.b32", compute!(self.code, Word, "and.b32", lanes, below))
    }

    fn in_lowest(&mut self, lanes: Term, body: impl FnOnce(&mut Self)) {
        let rank = self.rank(lanes);
        let is_lowest = compute!(self.code, Truth, "setp.eq.u32", rank, 0);
        self.when(is_lowest, body);
    }

    /// Moves the cursor past `records` records, and returns the low half of the first one's index.
    fn reserve(&mut self, records: Term) -> Term {
        let code = &mut self.code;
        let records = if records.is_number() {
            records
        } else {
            compute!(code, Wide, "cvt.u64.u32", records)
        };
        let cursor = compute!(
            code,
            Wide,
            "atom.relaxed.gpu.global.add.u64",
            format!("[{}]", self.head),
            records
        );
        compute!(code, Word, "cvt.u32.u64", cursor)
    }

    fn entry(&mut self, first: u32, records: &[[Term; 3]]) {
        let start = self.reserve((records.len() as u32).into());
        self.put(start, first.into(), records[0]);
        for (number, &fields) in records.iter().enumerate().skip(1) {
            let index = compute!(self.code, Word, "add.u32", start, number);
            self.put(index, MORE.into(), fields);
        }
    }

    fn put(&mut self, index: Term, first: Term, [x, y, z]: [Term; 3]) {
        let code = &mut self.code;
        let capacity = self.layout.capacity;
        let slot = compute!(code, Word, "and.b32", index, capacity - 1);
        let address = compute!(code, Wide, "mad.wide.u32", slot, RECORD, self.head);
        let lap = compute!(code, Word, "shr.u32", index, capacity.ilog2());
        let first = compute!(code, Word, "mad.lo.u32", lap, 1 << 24, first);
        emit!(
            code,
            "st.volatile.global.v4.b32 [{address}+{}], {{{first}, {x}, {y}, {z}}}",
            RECORD * (1 + TALLIES)
        );
    }

    fn tally(&mut self, object: Object, field: u32, amount: Term) {
        let code = &mut self.code;
        let slot = match object.family {
            key::BARRIER => compute!(code, Word, "and.b32", object.key, BARRIER_TALLIES - 1),
            family if family == key::BARRIER | key::OF_GROUP => GROUP_BARRIER_TALLY.into(),
            _ => {
                // Barriers lie 8 bytes apart, and at the same address in each CTA.
                let spread = compute!(
                    code,
                    Word,
                    "mad.lo.u32",
                    compute!(code, Word, "shr.u32", object.domain, 16),
                    8 * 37,
                    object.key
                );
                let slot = compute!(code, Word, "bfe.u32", spread, 3, ADDRESSED_TALLIES.ilog2());
                compute!(code, Word, "add.u32", slot, GROUP_BARRIER_TALLY + 1)
            }
        };
        let address = compute!(code, Wide, "mad.wide.u32", slot, RECORD, self.head);
        let low = compute!(code, Word, "mov.u32", object.key);
        let high = compute!(code, Word, "shr.u32", object.domain, 16);
        let name = compute!(code, Wide, "mov.b64", format!("{{{low}, {high}}}"));
        let found = compute!(
            code,
            Wide,
            "atom.relaxed.gpu.global.cas.b64",
            format!("[{address}+{RECORD}]"),
            0,
            name
        );
        let is_free = compute!(code, Truth, "setp.eq.u64", found, 0);
        let is_ours = compute!(code, Truth, "setp.eq.or.u64", found, name, is_free);
        emit!(
            code,
            "@{is_ours} red.relaxed.gpu.global.add.u32 [{address}+{}], {amount}",
            RECORD + field
        );
        emit!(
            code,
            "@!{is_ours} red.relaxed.gpu.global.or.b32 [{}+12], {}",
            self.head,
            ring::TALLIES_FULL
        );
    }
}
