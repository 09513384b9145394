//! Names that an earlier release made public. Most pass their calls on to the device crate.

#![allow(deprecated, missing_docs)]

use std::io;

use trace_device::{self as device, DeviceMemory, Purpose};
use trace_formats::{Access, AccessId, Activity, AgentId, Batch, Digest, Event, Footprint, Group};
use trace_formats::{GroupWriter, Op, Sink, Site, SiteId, Span, TextId, TimeBase, Timing};

use crate::internal::{device_contents, memory_of};
use crate::launch::BUFFER_SPACING;
use crate::wording::unknown;
use crate::{Contents, Launch, Schedule};

#[deprecated = "it is internal to the simulators"]
pub fn ones(bits: impl Into<u64>) -> impl Iterator<Item = usize> {
    device::ones(bits)
}

#[deprecated = "it is internal to the simulators"]
#[inline]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    device::vectorised(work)
}

#[deprecated = "it is internal to the simulators"]
pub fn mix(state: u64, value: u64) -> u64 {
    device::mix(state, value)
}

#[deprecated = "it is internal to the simulators"]
pub fn stand_in(seed: u64) -> u32 {
    device::stand_in(seed)
}

#[deprecated = "it is internal to the simulators"]
pub fn digest(bytes: &[u8], taint: Taint) -> Digest {
    device::digest(bytes, taint.0)
}

#[deprecated = "it is internal to the simulators"]
pub fn relative_footprint(spans: &[Span]) -> (u32, Footprint) {
    device::relative_footprint(spans)
}

#[deprecated = "it is internal to the simulators"]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Taint(device::Taint);

impl Taint {
    pub const KNOWN: Self = Self(device::Taint::KNOWN);
    pub const UNMODELLED: Self = Self(device::Taint::UNMODELLED);
    pub const UNINITIALISED: Self = Self(device::Taint::UNINITIALISED);
    pub const OUTSIDE: Self = Self(device::Taint::OUTSIDE);

    pub fn argument(index: usize) -> Self {
        Self(device::Taint::allocation(index))
    }

    pub fn is_known(self) -> bool {
        self.0.is_known()
    }

    pub fn has_bits(self) -> bool {
        self.0.has_bits()
    }

    pub fn without_bits(self) -> Self {
        Self(self.0.without_bits())
    }

    pub fn join(self, other: Self) -> Self {
        Self(self.0.join(other.0))
    }

    pub fn explain(self, what: &str, launch: &Launch) -> String {
        let argument = self.0.allocation_index().and_then(|index| launch.args.get(index));
        self.0.explain(what, argument.map(|argument| argument.name.as_str()))
    }
}

#[deprecated = "it is internal to the simulators"]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bytes(device::Bytes);

impl Bytes {
    pub fn new(size: usize) -> Self {
        Self(device::Bytes::new(size))
    }

    pub fn size(&self) -> usize {
        self.0.size()
    }

    pub fn grow(&mut self, size: usize) {
        self.0.grow(size);
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> Taint {
        Taint(self.0.read(address, into))
    }

    pub fn read_number(&self, address: u64, bytes: usize) -> (u64, Taint) {
        let (number, taint) = self.0.read_number(address, bytes);
        (number, Taint(taint))
    }

    pub fn write(&mut self, address: u64, bytes: &[u8], taint: Taint) -> bool {
        self.0.write(address, bytes, taint.0)
    }

    pub fn read_word(&self, address: u64, bytes: usize) -> (u32, [Taint; 2]) {
        let (value, taints) = self.0.read_word(address, bytes);
        (value, taints.map(Taint))
    }

    pub fn write_word(&mut self, address: u64, bytes: usize, word: (u32, [Taint; 2])) -> bool {
        self.0.write_word(address, bytes, (word.0, word.1.map(|taint| taint.0)))
    }

    pub fn forget(&mut self, address: u64, bytes: usize, origin: Taint) {
        self.0.forget(address, bytes, origin.0);
    }
}

#[deprecated = "it is internal to the simulators"]
#[derive(Clone, Debug, Default)]
pub struct Global(DeviceMemory);

// Only a whole program's memory is shared with its host, and this is a launch file's.
impl std::panic::UnwindSafe for Global {}
impl std::panic::RefUnwindSafe for Global {}

impl Global {
    pub fn new(launch: &Launch) -> Self {
        Self(memory_of(launch))
    }

    #[doc(hidden)]
    pub fn of(memory: DeviceMemory) -> Self {
        Self(memory)
    }

    pub fn allocate(&mut self, bytes: u64, contents: Contents) -> u64 {
        let bytes = bytes.min(BUFFER_SPACING);
        let place = |slot: u64| {
            let reserved = slot * BUFFER_SPACING..(slot + 1) * BUFFER_SPACING;
            self.0.allocate_at(reserved, "", bytes, device_contents(&contents), Purpose::Module)
        };
        (1..u64::MAX / BUFFER_SPACING).find_map(place).unwrap_or(0)
    }

    pub fn wholly_unknown(&self, address: u64) -> Option<Taint> {
        self.0.wholly_unknown(address).map(Taint)
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> Taint {
        Taint(self.0.read(address, into))
    }

    pub fn read_number(&self, address: u64, bytes: usize) -> (u64, Taint) {
        let (number, taint) = self.0.read_number(address, bytes);
        (number, Taint(taint))
    }

    pub fn write(&mut self, address: u64, bytes: &[u8], taint: Taint) -> bool {
        self.0.write(address, bytes, taint.0)
    }

    pub fn forget(&mut self, address: Option<u64>) {
        match address {
            Some(address) => self.0.forget(address),
            None => self.0.forget_buffers(),
        }
    }

    pub fn add_debug_buffer_to(&self, dump: &mut Vec<u8>) {
        self.0.add_debug_buffer_to(dump);
    }
}

#[deprecated = "it is internal to the simulators"]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock(device::timing::Clock);

impl Clock {
    pub fn new(agent: AgentId) -> Self {
        Self(device::timing::Clock::new(agent))
    }

    pub fn time_base() -> TimeBase {
        device::timing::Clock::time_base()
    }

    pub fn now(&self) -> u64 {
        self.0.now()
    }

    pub fn advance(&mut self, cycles: u64) {
        self.0.advance(cycles);
    }

    pub fn wait(&mut self, site: SiteId, activity: Activity, until: u64) -> Timing {
        self.0.wait(site, activity, until)
    }

    pub fn stuck(&self, site: SiteId, activity: Activity) -> Timing {
        self.0.stuck(site, activity)
    }

    pub fn run(&self, site: SiteId, exited: bool) -> Timing {
        self.0.run(site, exited)
    }
}

#[deprecated = "it is internal to the simulators"]
#[derive(Debug)]
pub struct Scheduler(device::run::Scheduler);

impl Scheduler {
    pub fn new(schedule: &Schedule, agents: usize) -> Self {
        Self(device::run::Scheduler::new(&schedule.0, agents))
    }

    pub fn pick(&mut self, can_run: impl FnMut(AgentId) -> bool) -> Option<AgentId> {
        self.0.pick(can_run)
    }

    pub fn demote(&mut self, agent: AgentId) {
        self.0.demote(agent);
    }

    pub fn hold_line(&self, agent: AgentId) -> Option<u32> {
        self.0.hold_line(agent)
    }

    pub fn holds(&mut self, agent: AgentId, line: u32) -> bool {
        self.0.holds(agent, line)
    }

    pub fn first_try_fails(&self) -> bool {
        self.0.first_try_fails()
    }
}

#[deprecated = "use `trace_formats::GroupWriter`"]
pub struct Recorder<'a> {
    pub writer: GroupWriter<'a>,
    interner: device::Interner,
}

impl<'a> Recorder<'a> {
    pub fn new(sink: &'a mut dyn Sink, group: Group) -> Self {
        Self { interner: device::Interner::new(&group), writer: GroupWriter::new(sink, group) }
    }

    pub fn site(&mut self, instruction: usize, build: impl FnOnce() -> Site) -> SiteId {
        self.interner.site(&mut self.writer, instruction, build)
    }

    pub fn text(&mut self, text: &str) -> TextId {
        self.interner.text(&mut self.writer, text)
    }

    pub fn intern(
        &mut self,
        agent: AgentId,
        key: &[u32],
        build: impl FnOnce() -> Access,
    ) -> AccessId {
        self.interner.access(&mut self.writer, agent, key, build)
    }

    pub fn wants_digests(&mut self, agent: AgentId, site: SiteId) -> bool {
        self.interner.wants_digests(agent, site)
    }

    pub fn saw_replicated_store(&self) -> bool {
        self.interner.saw_replicated_store()
    }

    pub fn unknown(&mut self, agent: AgentId, site: SiteId, reason: &str) {
        let reason = self.text(reason);
        self.writer.event(agent, &Event::new(site, Op::Unknown { reason }));
    }

    pub fn finish(self) -> io::Result<()> {
        self.writer.finish()
    }
}

#[deprecated = "it is internal to the simulators"]
#[derive(Debug)]
#[expect(clippy::exhaustive_structs, reason = "it has nothing to hold")]
pub struct Discard;

impl Sink for Discard {
    fn begin_group(&mut self, _: &Group) -> io::Result<()> {
        Ok(())
    }

    fn batch(&mut self, _: &Group, _: AgentId, _: &Batch) -> io::Result<()> {
        Ok(())
    }

    fn timings(&mut self, _: &Group, _: &[Timing]) -> io::Result<()> {
        Ok(())
    }

    fn end_group(&mut self, _: &Group) -> io::Result<()> {
        Ok(())
    }
}

/// Serde's words, and ours for them.
const PLAIN_WORDS: [(&str, &str); 13] = [
    ("invalid type: ", "found "),
    ("invalid value: ", "found "),
    ("floating point `", "the number `"),
    ("missing field ", "missing key "),
    ("duplicate field ", "repeated key "),
    ("expected a nonzero usize", "expected a whole number above 0"),
    ("expected a nonzero u64", "expected a whole number above 0"),
    ("expected usize", "expected a whole number from 0"),
    ("expected u64", "expected a whole number from 0"),
    ("expected u32", "expected a whole number from 0 to 4294967295"),
    ("expected value", "expected a value: a number, text in double quotes, a list or an object"),
    ("EOF while parsing", "the file ends too early, without the end of"),
    ("recursion limit exceeded", "nested too deeply; the limit is 128 levels"),
];

/// Rewrites a message of serde's. For an unknown key or value, it names the nearest right one.
#[deprecated(note = "read the file through `wording::deserialize`")]
pub fn reword(message: &str) -> String {
    let plain = |message: String, &(theirs, ours): &(&str, &str)| message.replacen(theirs, ours, 1);
    with_suggestion(message).unwrap_or_else(|| PLAIN_WORDS.iter().fold(message.into(), plain))
}

/// Rewrites "unknown field `x`, expected one of `a`, `b`".
fn with_suggestion(message: &str) -> Option<String> {
    let (noun, rest) = message.strip_prefix("unknown ")?.split_once(" `")?;
    let (found, expected) = rest.rsplit_once("`, expected ")?;
    let noun = if noun == "field" { "key" } else { "value" };
    Some(unknown(noun, found, expected.split('`').skip(1).step_by(2)))
}
