//! What the waves of a workgroup share, and one wave's view of all memory.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use trace_device::float::Format;
use trace_device::flow::Pc;
use trace_device::{DeviceMemory, Taint};
use trace_formats::{AgentId, MemoryId, ObjectId};

use super::barrier::{Barrier, CountingBarrier, LdsBarrier};
use super::dry_run::DryRun;
use super::flags::Flags;
use super::lds::Lds;
use super::register_file::RegisterFile;
use super::tracer::{self, DefinedAccess, LdsAccess, Tracer};
use super::value::{LaneValue, Products, StandIns};
use super::wave::Wave;
use crate::arch::addresses::{MemoryWord, Space};
use crate::arch::caches::Caches;

/// What the instructions of a file need to know about it as a whole.
#[derive(Clone, Debug, Default)]
pub struct FileFacts {
    /// How many `ds_*` instructions touch LDS.
    pub lds_instructions: usize,
    /// Then every atomic orders memory, since the code does not show which were relaxed.
    pub has_returning_atomics: bool,
    /// An address in each allocation of the module that a kernel may write.
    pub writable_data: Vec<u64>,
    /// The stores whose data is the result of arithmetic on floats, with its format.
    pub rounded_stores: FxHashMap<Pc, &'static Format>,
    /// The instructions whose sites [poll](trace_formats::Site::polls).
    pub polls: FxHashSet<Pc>,
    /// Those whose sites [guard](trace_formats::Site::guards).
    pub guards: FxHashSet<Pc>,
    /// Some instruction invalidates the caches that other workgroups do not keep coherent.
    pub acquires: bool,
    pub invalidates_scalar_cache: bool,
    /// A plain store to global memory is the same instruction as a relaxed atomic one.
    pub has_unmarked_stores: bool,
}

/// What a wave's code will do with a value.
pub trait Lookahead {
    /// For each slot that `wave` has just loaded, the lanes that may use it.
    fn users(&self, wave: &Wave, global: &DeviceMemory, result: Range<usize>) -> Vec<u64>;

    /// Whether a wave that goes on from `pc` with these registers loads `word` again, before it
    /// does anything else to memory.
    fn reads_again(
        &self,
        pc: Pc,
        registers: RegisterFile,
        global: &DeviceMemory,
        word: MemoryWord,
    ) -> bool;
}

/// A flag, or a word that atomics order through, as the trace knows it.
#[derive(Clone, Copy)]
pub struct FlagObject {
    pub id: ObjectId,
    pub writes: u64,
    pub written_cycle: u64,
}

/// An instruction's last access, which holds again while its address register and lanes stay the
/// same.
#[derive(Clone, Debug, Default)]
pub struct CachedAccess {
    /// The version of the address register, the lanes, and the writer's era.
    pub key: (u64, u64, u32),
    /// See [`LdsAccess::used`].
    pub used: Vec<u64>,
    pub access: DefinedAccess,
    /// The bytes that it lies within.
    pub range: Range<u32>,
}

/// How many workgroups a group has, and what each has of its own.
#[derive(Clone, Copy)]
pub struct Shape {
    pub members: usize,
    pub waves: usize,
    pub lds_bytes: u32,
    pub named_barriers: usize,
}

/// What one workgroup of a cluster has of its own, while another runs.
#[derive(Clone)]
struct Member {
    lds: Lds,
    barrier: Barrier,
    named_barriers: Vec<CountingBarrier>,
    lds_barriers: FxHashMap<u64, LdsBarrier>,
}

/// Everything of a running workgroup but its waves. In a cluster it stands for each in turn.
pub struct Workgroup<'a> {
    pub facts: &'a FileFacts,
    pub lookahead: &'a dyn Lookahead,
    pub caches: Caches,
    pub tracer: Tracer<'a>,
    pub lds: Lds,
    pub barrier: Barrier,
    /// From id 1 on.
    pub named_barriers: Vec<CountingBarrier>,
    /// By their flat addresses.
    pub lds_barriers: FxHashMap<u64, LdsBarrier>,
    pub cluster_barrier: CountingBarrier,
    /// The workgroup of the cluster whose LDS and barriers these are.
    pub member: usize,
    /// The entry of that one is spare.
    members: Vec<Member>,
    pub flags: Flags,
    /// By their flat addresses, and for LDS their workgroups.
    pub flag_objects: FxHashMap<(u64, usize), FlagObject>,
    pub dry_run: Option<DryRun>,
    pub stand_ins: StandIns,
    pub products: Products,
    /// The last access of each LDS instruction, one wave after another.
    pub cached_accesses: Vec<CachedAccess>,
    /// Counts the changes to LDS and global memory, any of which wakes the waves that poll.
    pub changes: u64,
    /// Whether another schedule could record other events even if nothing races.
    pub schedule_mattered: bool,
}

impl<'a> Workgroup<'a> {
    pub fn new(
        facts: &'a FileFacts,
        lookahead: &'a dyn Lookahead,
        caches: Caches,
        mut tracer: Tracer<'a>,
        shape: Shape,
    ) -> Self {
        tracer.facts = Some(facts);
        let waves = tracer.recorder.writer.group().agents.len();
        let member = |index: usize| Member {
            lds: Lds::new(shape.lds_bytes),
            barrier: Barrier::new(ObjectId(index as u32)),
            named_barriers: vec![CountingBarrier::default(); shape.named_barriers],
            lds_barriers: FxHashMap::default(),
        };
        let Member { lds, barrier, named_barriers, lds_barriers } = member(0);
        let mut cluster_barrier = CountingBarrier::default();
        let is_cluster = shape.members > 1;
        if is_cluster {
            cluster_barrier.start(ObjectId(shape.members as u32), shape.members as u32);
        }
        Self {
            named_barriers,
            lds_barriers,
            cluster_barrier,
            member: 0,
            members: (0..shape.members).filter(|_| is_cluster).map(member).collect(),
            facts,
            lookahead,
            caches,
            tracer,
            lds,
            barrier,
            flags: Flags::default(),
            flag_objects: FxHashMap::default(),
            dry_run: None,
            stand_ins: StandIns::Kept,
            products: Products::None,
            cached_accesses: vec![CachedAccess::default(); waves * facts.lds_instructions],
            changes: 0,
            schedule_mattered: false,
        }
    }

    /// A copy that discovers flags, and writes to `tracer`.
    pub fn for_dry_run<'d>(&'d self, mut tracer: Tracer<'d>, shape: Shape) -> Workgroup<'d> {
        tracer.memory = self.tracer.memory;
        Workgroup {
            lds: self.lds.clone(),
            named_barriers: self.named_barriers.clone(),
            cluster_barrier: self.cluster_barrier,
            member: self.member,
            members: self.members.clone(),
            barrier: self.barrier,
            flags: self.flags.clone(),
            dry_run: Some(DryRun::default()),
            stand_ins: self.stand_ins,
            products: self.products,
            changes: self.changes,
            ..Workgroup::new(self.facts, self.lookahead, self.caches, tracer, shape)
        }
    }

    /// Makes it stand for another workgroup of its cluster.
    #[inline]
    pub fn enter(&mut self, member: usize) {
        if member == self.member {
            return;
        }
        for index in [self.member, member] {
            let other = &mut self.members[index];
            std::mem::swap(&mut self.lds, &mut other.lds);
            std::mem::swap(&mut self.barrier, &mut other.barrier);
            std::mem::swap(&mut self.named_barriers, &mut other.named_barriers);
            std::mem::swap(&mut self.lds_barriers, &mut other.lds_barriers);
        }
        self.member = member;
        self.tracer.memory = MemoryId(member as u32);
    }

    /// What tells its objects from those of the cluster's other workgroups.
    pub fn member_suffix(&self) -> String {
        tracer::member_suffix(self.member, self.members.len())
    }

    pub fn drop_stand_ins(&mut self) {
        self.stand_ins = StandIns::Dropped;
        self.lds.drop_stand_ins();
        self.members.iter_mut().for_each(|member| member.lds.drop_stand_ins());
    }

    /// Whether plain loads and stores may be, or turn out to be, those of a flag.
    #[inline]
    pub fn watches_flags(&self) -> bool {
        self.dry_run.is_some() || !self.flags.is_empty()
    }

    /// In a dry run, what `reader` sees at `address` in place of another wave's store.
    #[inline]
    pub fn stale_value(&self, reader: AgentId, address: u64) -> Option<u32> {
        let stale = self.dry_run.as_ref()?.stale_value(reader, address)?;
        self.flags.at(address).is_none().then_some(stale)
    }

    /// The value of `word`, if it is known.
    pub fn known_value(&self, global: &DeviceMemory, word: MemoryWord) -> Option<u64> {
        let (value, taint) = match word.space() {
            Space::Lds => self.lds.bytes().read_number(word.address & 0xffff_ffff, word.bytes),
            _ => global.read_number(word.address, word.bytes),
        };
        taint.is_known().then_some(value)
    }
}

/// All that a memory instruction can reach: LDS, private and global memory, by flat addresses.
pub struct Context<'t, 'a> {
    pub wave: &'t mut Wave,
    pub group: &'t mut Workgroup<'a>,
    pub global: &'t mut DeviceMemory,
}

impl Context<'_, '_> {
    /// Reads 1, 2 or 4 bytes for one lane, zero-extended.
    #[inline]
    pub fn read(&self, lane: usize, address: u64, bytes: usize) -> LaneValue {
        match Space::of(address) {
            Space::Lds => self.group.lds.read(address as u32, bytes),
            Space::Private => self.wave.scratch.read(lane, address as u32, bytes),
            Space::Global => {
                let (value, taint) = self.global.read_number(address, bytes);
                (value as u32, [taint, if bytes > 2 { taint } else { Taint::KNOWN }])
            }
        }
    }

    /// Writes 1, 2 or 4 bytes for one lane.
    #[inline]
    pub fn write(&mut self, lane: usize, address: u64, bytes: usize, value: LaneValue) {
        let (bits, taints) = value;
        let [low, high] = taints.map(Taint::fine);
        let has_changed = match Space::of(address) {
            Space::Lds => self.group.lds.write(address as u32, bytes, (bits, [low, high])),
            Space::Private => return self.wave.scratch.write(lane, address as u32, bytes, value),
            Space::Global => {
                let taint = if bytes > 2 { low.join(high) } else { low };
                self.global.write(address, &bits.to_le_bytes()[..bytes], taint)
            }
        };
        self.note_change(has_changed);
    }

    /// Lets `forget` make global memory unknown, and wakes the waves that poll if it did.
    pub fn forget_global(&mut self, forget: impl FnOnce(&mut DeviceMemory)) {
        let version = self.global.version();
        forget(self.global);
        self.note_change(self.global.version() != version);
    }

    /// Wakes the waves that poll, if LDS or global memory has changed.
    #[inline]
    pub fn note_change(&mut self, has_changed: bool) {
        self.group.changes += u64::from(has_changed);
        self.wave.effects += u64::from(has_changed);
    }

    /// Records the LDS access of the current instruction, after its data has moved.
    pub fn record(&mut self, access: &LdsAccess) {
        self.group.tracer.access(self.wave, access, &self.group.flags, &self.group.lds);
    }
}
