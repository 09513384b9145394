//! The control block, and where everything else lies.

use super::code::control;
use crate::{ReadError, limits};

/// What a debug buffer starts with.
pub const MAGIC: [u8; 8] = *b"TRACEBUF";
/// The newest version of the layout. A buffer of version 1 is also one of version 2.
pub const VERSION: u32 = 2;
/// The size of the control block.
pub const CONTROL_BYTES: usize = 128;
/// The size of a record, of a tally, and of the head of a group or a ring.
pub const RECORD_BYTES: usize = 16;

const MOST_RECORDS: u32 = 1 << 24;
const MOST_TALLIES: u32 = 1 << 12;
const MOST_MANIFEST_BYTES: u32 = 1 << 26;
/// A record names a domain in 16 bits, counted from 1.
const MOST_DOMAINS: u32 = (1 << 16) - 1;
/// The word that the first field takes.
const FIRST_FIELD: usize = 3;

/// The control block of a debug buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layout {
    /// Any of [`control`].
    pub flags: u32,
    /// The groups in this buffer.
    pub groups: u32,
    /// The domains of each group in this buffer.
    pub domains: u32,
    /// The agents of each domain, each with a ring.
    pub agents: u32,
    /// The lanes of an agent.
    pub lanes: u32,
    /// The lanes of a domain, where its last agent has fewer than the others; else 0.
    pub threads: u32,
    /// The records in a ring; a power of two.
    pub capacity: u32,
    /// The tallies of a ring.
    pub tallies: u32,
    /// The room for the manifest; a multiple of 16.
    pub manifest_bytes: u32,
    /// If not 0, the buffer cannot be read without the manifest that has this id.
    pub manifest_id: u32,
    /// The width of clock readings, or 0 if there are none.
    pub clock_bits: u32,
    /// The same in every buffer of one run.
    pub run: u32,
    /// The number of this buffer's first group among all buffers of the run.
    pub first_group: u32,
    /// The number of this buffer's first domain.
    pub first_domain: u32,
    /// The domains of a group in all buffers together, or 0 if nobody says.
    pub all_domains: u32,
    /// The groups of the launch, or 0 if nobody says.
    pub launched_groups: u32,
}

impl Layout {
    /// One group with one domain, and neither tallies, clocks nor a manifest.
    pub fn new(agents: u32, lanes: u32, capacity: u32) -> Self {
        Self { groups: 1, domains: 1, agents, lanes, capacity, ..Self::default() }
    }

    /// The fields in the order of their words.
    fn fields(&mut self) -> [&mut u32; 16] {
        [
            &mut self.flags,
            &mut self.groups,
            &mut self.domains,
            &mut self.agents,
            &mut self.lanes,
            &mut self.threads,
            &mut self.capacity,
            &mut self.tallies,
            &mut self.manifest_bytes,
            &mut self.manifest_id,
            &mut self.clock_bits,
            &mut self.run,
            &mut self.first_group,
            &mut self.first_domain,
            &mut self.all_domains,
            &mut self.launched_groups,
        ]
    }

    /// The control block, with the oldest version that has all that it uses.
    pub fn to_bytes(mut self) -> [u8; CONTROL_BYTES] {
        let mut block = [0; CONTROL_BYTES];
        block[..MAGIC.len()].copy_from_slice(&MAGIC);
        let version = if self.has_read_cursors() || self.clock_bits > 32 { 2 } else { 1 };
        let values = [version].into_iter().chain(self.fields().map(|field| *field));
        for (word, value) in block.as_chunks_mut().0[FIRST_FIELD - 1..].iter_mut().zip(values) {
            *word = value.to_le_bytes();
        }
        block
    }

    /// Reads and checks the control block at the start of `buffer`.
    pub fn parse(buffer: &[u8]) -> Result<Self, ReadError> {
        if !buffer.starts_with(&MAGIC) {
            return Err(ReadError::NotATrace(
                "this is not a debug buffer: it does not start with `TRACEBUF`".into(),
            ));
        }
        let Some(block) = buffer.first_chunk::<CONTROL_BYTES>() else {
            let problem = "the dump ends inside the control block".into();
            return Err(ReadError::Binary { offset: buffer.len() as u64, problem });
        };
        let mut words =
            block.as_chunks().0[FIRST_FIELD - 1..].iter().map(|&word| u32::from_le_bytes(word));
        let version = words.next().unwrap_or_default();
        if !(1..=VERSION).contains(&version) {
            return Err(ReadError::NotATrace(format!(
                "the debug buffer has version {version}, and this release reads versions 1 to \
                 {VERSION}; install a newer trace-analyze"
            )));
        }
        let mut layout = Self::default();
        layout.fields().into_iter().zip(words).for_each(|(field, word)| *field = word);
        layout.check(version).map(|()| layout)
    }

    fn check(&self, version: u32) -> Result<(), ReadError> {
        let known_flags = if version == 1 { 31 } else { 63 };
        let most_clock_bits = if version == 1 { 32 } else { 64 };
        let refuse = |word: u64, problem| Err(ReadError::Binary { offset: 4 * word, problem });
        let agents = limits::AGENTS as u32;
        let groups = limits::GROUPS as u32;
        let all_lanes = self.agents.saturating_mul(self.lanes);
        let least_threads = if self.threads == 0 {
            0
        } else {
            all_lanes.saturating_sub(self.lanes).saturating_add(1)
        };
        let most_lanes =
            if self.flags & control::INDEPENDENT_LANES == 0 { limits::LANES } else { 32 };
        for (word, name, value, allowed) in [
            (3, "flags", self.flags, 0..=known_flags),
            (4, "groups", self.groups, 1..=groups),
            (5, "domains", self.domains, 1..=agents),
            (6, "agents", self.agents, 1..=agents / self.domains.max(1)),
            (7, "lanes", self.lanes, 1..=most_lanes),
            (8, "threads", self.threads, least_threads..=all_lanes),
            (9, "capacity", self.capacity, 4..=MOST_RECORDS),
            (10, "tallies", self.tallies, 0..=MOST_TALLIES),
            (11, "manifest bytes", self.manifest_bytes, 0..=MOST_MANIFEST_BYTES),
            (13, "clock bits", self.clock_bits, 0..=most_clock_bits),
            (15, "first group", self.first_group, 0..=groups.saturating_sub(self.groups)),
            (16, "first domain", self.first_domain, 0..=MOST_DOMAINS.saturating_sub(self.domains)),
        ] {
            if !allowed.contains(&value) {
                let (least, most) = allowed.into_inner();
                return refuse(
                    word,
                    format!(
                        "the control block's `{name}` is {value}; {least} to {most} are allowed"
                    ),
                );
            }
        }
        if !self.capacity.is_power_of_two() {
            return refuse(
                9,
                format!("a ring holds {} records, which is not a power of two", self.capacity),
            );
        }
        if !self.manifest_bytes.is_multiple_of(RECORD_BYTES as u32) {
            return refuse(
                11,
                format!(
                    "the manifest takes {} bytes, which is not a multiple of 16",
                    self.manifest_bytes
                ),
            );
        }
        Ok(())
    }

    /// The size of one ring, with its head and tallies.
    pub fn ring_bytes(&self) -> u64 {
        (1 + u64::from(self.tallies) + u64::from(self.capacity)) * RECORD_BYTES as u64
    }

    /// Where the head of this buffer's group `group` lies.
    pub fn group_offset(&self, group: u32) -> u64 {
        let rings = u64::from(self.domains) * u64::from(self.agents);
        let group_bytes = RECORD_BYTES as u64 + rings * self.ring_bytes();
        CONTROL_BYTES as u64 + u64::from(self.manifest_bytes) + u64::from(group) * group_bytes
    }

    /// Where the head of a ring lies. The numbers count within this buffer.
    pub fn ring_offset(&self, group: u32, domain: u32, agent: u32) -> u64 {
        let ring = u64::from(domain) * u64::from(self.agents) + u64::from(agent);
        self.group_offset(group) + RECORD_BYTES as u64 + ring * self.ring_bytes()
    }

    /// Where the read cursor of a ring lies, if the buffer has them. They follow the last group.
    pub fn read_cursor_offset(&self, group: u32, domain: u32, agent: u32) -> Option<u64> {
        let domain = u64::from(group) * u64::from(self.domains) + u64::from(domain);
        let ring = domain * u64::from(self.agents) + u64::from(agent);
        self.has_read_cursors().then(|| self.group_offset(self.groups) + ring * RECORD_BYTES as u64)
    }

    /// The size of the whole buffer.
    pub fn bytes(&self) -> u64 {
        self.read_cursor_offset(self.groups, 0, 0).unwrap_or(self.group_offset(self.groups))
    }

    fn has_read_cursors(&self) -> bool {
        self.flags & control::READ_CURSORS != 0
    }
}
