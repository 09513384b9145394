//! A stand-in for a device, and the means to look at what was collected from it.

use std::fs;

use trace_collector::Error;
use trace_collector::buffer::{Dumps, Summary};
use trace_formats::buffer::Layout;
use trace_formats::buffer::code::{first_word, kind};
use trace_formats::{MemoryTrace, Source, text};

#[derive(Clone)]
pub struct Device {
    pub layout: Layout,
    pub bytes: Vec<u8>,
}

impl Device {
    pub fn new(mut layout: Layout, manifest: &str) -> Self {
        layout.manifest_bytes = manifest.len().next_multiple_of(16) as u32;
        let mut bytes = [&layout.to_bytes()[..], manifest.as_bytes()].concat();
        bytes.resize(layout.bytes() as usize, 0);
        Self { layout, bytes }
    }

    /// Where a ring starts. Rings are numbered through all groups and domains.
    pub fn head(&self, ring: u32) -> usize {
        let Layout { agents, domains, .. } = self.layout;
        self.layout.ring_offset(ring / agents / domains, ring / agents % domains, ring % agents)
            as usize
    }

    pub fn slot(&self, ring: u32, index: u64) -> usize {
        self.head(ring)
            + 16 * (1
                + self.layout.tallies as usize
                + (index % u64::from(self.layout.capacity)) as usize)
    }

    pub fn put(&mut self, offset: usize, words: &[u32]) {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        self.bytes[offset..][..bytes.len()].copy_from_slice(&bytes);
    }

    pub fn cursor(&self, ring: u32) -> u64 {
        u64::from_le_bytes(*self.bytes[self.head(ring)..].first_chunk().unwrap())
    }

    pub fn set_cursor(&mut self, ring: u32, cursor: u64) {
        self.put(self.head(ring), &[cursor as u32, (cursor >> 32) as u32]);
    }

    /// Appends an entry with these fields.
    pub fn write(&mut self, ring: u32, kind: u8, flags: u8, fields: &[u32]) -> &mut Self {
        let cursor = self.cursor(ring);
        let records = fields.len().div_ceil(3);
        for (index, fields) in (cursor..).zip(fields.chunks(3)) {
            let lap = (index / u64::from(self.layout.capacity)) as u8;
            let first = match index == cursor {
                true => first_word(kind, flags, records as u8 - 1, lap),
                false => first_word(kind::MORE, 0, 0, lap),
            };
            self.put(self.slot(ring, index), &[&[first], fields, &[0, 0]].concat()[..4]);
        }
        self.set_cursor(ring, cursor + records as u64);
        self
    }

    pub fn exit(&mut self, ring: u32) -> &mut Self {
        self.write(ring, kind::EXIT, 0, &[0])
    }

    pub fn collected(&self) -> (MemoryTrace, Summary) {
        collect(&[&self.bytes]).unwrap()
    }

    /// The steps of the trace.
    pub fn steps(&self) -> Vec<String> {
        steps(&self.collected().0)
    }
}

pub fn collect(dumps: &[&[u8]]) -> Result<(MemoryTrace, Summary), Error> {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<_> =
        (0..dumps.len()).map(|index| folder.path().join(format!("{index}.bin"))).collect();
    paths.iter().zip(dumps).for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
    let dumps = Dumps::open(&paths, None)?;
    let mut trace = MemoryTrace::new(dumps.header().clone());
    let summary = dumps.write(&mut trace).map_err(|error| Error::new(error.to_string()))?;
    Ok((trace, summary))
}

/// The text form, which also checks every id against the tables.
pub fn dump(trace: &dyn Source) -> String {
    let mut out = Vec::new();
    text::write(trace, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

/// The lines of the text form that start with a default agent name, without that word and their
/// sites.
pub fn steps(trace: &dyn Source) -> Vec<String> {
    let step = |line: &str| {
        let words = line.strip_prefix("agent_")?.split(' ').filter(|word| !word.starts_with("at="));
        Some(words.collect::<Vec<_>>().join(" "))
    };
    dump(trace).lines().filter_map(step).collect()
}
