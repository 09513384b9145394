//! The payload of a tables chunk: JSON for the entries that a group's tables have gained.

use serde::Serialize;

use super::wire::Decoded;
use crate::{Agent, Group, Memory, Object, Queue, Site, limits};

/// The most entries of each table that one chunk holds.
const ENTRIES_AT_ONCE: usize = 2048;

/// How much of a group has been written.
#[derive(Default)]
pub struct Written {
    entries: [usize; 6],
    bytes: usize,
    frames: usize,
    /// How often [`ENTRIES_AT_ONCE`] had to be halved for the last chunk.
    halvings: u32,
}

#[derive(Serialize)]
struct NewEntries<'a> {
    name: &'a str,
    agents: &'a [Agent],
    memories: &'a [Memory],
    queues: &'a [Queue],
    objects: &'a [Object],
    sites: &'a [Site],
    texts: &'a [String],
}

fn lengths(group: &Group) -> [usize; 6] {
    let Group { name: _, agents, memories, queues, objects, sites, texts } = group;
    [agents.len(), memories.len(), queues.len(), objects.len(), sites.len(), texts.len()]
}

fn part<T>(table: &[T], from: usize, most: usize) -> &[T] {
    let rest = table.get(from..).unwrap_or_default();
    &rest[..rest.len().min(most)]
}

impl Written {
    pub fn lags(&self, group: &Group) -> bool {
        lengths(group).iter().zip(self.entries).any(|(&length, written)| length > written)
    }

    /// Appends as many of the unwritten entries as suit one chunk.
    pub fn encode_next(&mut self, group: &Group, out: &mut Vec<u8>) -> Result<(), String> {
        let start = out.len();
        self.halvings = self.halvings.saturating_sub(1);
        loop {
            let most = ENTRIES_AT_ONCE >> self.halvings;
            let [agents, memories, queues, objects, sites, texts] = self.entries;
            let gain = NewEntries {
                name: &group.name,
                agents: part(&group.agents, agents, most),
                memories: part(&group.memories, memories, most),
                queues: part(&group.queues, queues, most),
                objects: part(&group.objects, objects, most),
                sites: part(&group.sites, sites, most),
                texts: part(&group.texts, texts, most),
            };
            serde_json::to_writer(&mut *out, &gain).map_err(|error| error.to_string())?;
            if out.len() - start <= limits::JSON_CHUNK_BYTES {
                for (written, length) in self.entries.iter_mut().zip(lengths(group)) {
                    *written = length.min(*written + most);
                }
                return self.add(out.len() - start, gain.sites);
            }
            out.truncate(start);
            if most == 1 {
                let limit = limits::JSON_CHUNK_BYTES;
                return Err(format!(
                    "a name, site or text is too long; the limit is {limit} bytes"
                ));
            }
            self.halvings += 1;
        }
    }

    /// Adds the entries of a payload to `group`.
    pub fn decode_next(&mut self, payload: &[u8], group: &mut Group) -> Decoded<()> {
        let gain: Group = serde_json::from_slice(payload)
            .map_err(|error| format!("its JSON is wrong: {error}"))?;
        self.add(payload.len(), &gain.sites)?;
        let Group { name, agents, memories, queues, objects, sites, texts } = gain;
        if !name.is_empty() {
            group.name = name;
        }
        group.agents.extend(agents);
        group.memories.extend(memories);
        group.queues.extend(queues);
        group.objects.extend(objects);
        group.sites.extend(sites);
        group.texts.extend(texts);
        let is_too_long = lengths(group).iter().any(|&length| length > limits::TABLE_ENTRIES);
        if is_too_long { group.validate() } else { Ok(()) }
    }

    fn add(&mut self, bytes: usize, sites: &[Site]) -> Result<(), String> {
        self.bytes += bytes;
        self.frames += sites.iter().map(|site| site.source.len()).sum::<usize>();
        if self.bytes > limits::TABLE_BYTES {
            return Err(format!(
                "a group's tables are too large; the limit is {} bytes",
                limits::TABLE_BYTES
            ));
        }
        if self.frames > limits::TABLE_ENTRIES {
            return Err(format!(
                "a group has too many source lines; the limit is {}",
                limits::TABLE_ENTRIES
            ));
        }
        Ok(())
    }
}
