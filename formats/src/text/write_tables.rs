//! Prints the header and a group's declarations, and chooses the names that steps use.

use std::fmt::{self, Display};
use std::io::{self, Write};

use rustc_hash::FxHashSet;

use super::names::{continues_name, starts_name};
use super::{header, is_keyword};
use crate::{Group, Header, Object, ObjectKind};

/// A text in quotes, with nothing in it that a terminal would act on.
pub struct Quoted<'a>(pub &'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("\"")?;
        for c in self.0.chars() {
            match c {
                '"' | '\\' => write!(f, "\\{c}")?,
                '\n' => f.write_str("\\n")?,
                '\t' => f.write_str("\\t")?,
                _ if c.is_control() => write!(f, "\\u{:04x}", c as u32)?,
                _ => write!(f, "{c}")?,
            }
        }
        f.write_str("\"")
    }
}

/// ` key=value`, or nothing where there is no value.
pub struct Keyed<T>(pub &'static str, pub Option<T>);

impl<T: Display> Display for Keyed<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.1.as_ref().map_or(Ok(()), |value| write!(f, " {}={value}", self.0))
    }
}

/// ` key=value`, or nothing where the value is the default.
pub fn unless<T: PartialEq>(key: &'static str, value: T, default: T) -> Keyed<T> {
    Keyed(key, (value != default).then_some(value))
}

/// `word` if the switch is on.
pub fn switch(word: &'static str, on: bool) -> &'static str {
    if on { word } else { "" }
}

fn quoted<'a>(key: &'static str, text: &'a Option<String>) -> Keyed<Quoted<'a>> {
    Keyed(key, text.as_deref().map(Quoted))
}

/// The names by which steps refer to the entries of a group's tables.
pub struct Labels {
    pub agents: Vec<String>,
    pub memories: Vec<String>,
    pub queues: Vec<String>,
    pub objects: Vec<String>,
}

impl Labels {
    pub fn new(group: &Group) -> Self {
        Self {
            agents: labels(group.agents.iter().map(|agent| &agent.name)),
            memories: labels(group.memories.iter().map(|memory| &memory.name)),
            queues: labels(group.queues.iter().map(|queue| &queue.name)),
            objects: labels(group.objects.iter().map(|object| &object.name)),
        }
    }
}

/// Distinct, valid names that stay close to what reports call each entry.
fn labels<'a>(names: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut used = FxHashSet::default();
    let label = |(index, name): (usize, &String)| {
        let parts: Vec<_> =
            name.split(|c| !continues_name(c)).filter(|part| !part.is_empty()).collect();
        let mut label: String = parts.join("_").chars().take(48).collect();
        if !label.starts_with(starts_name) || is_keyword(&label) {
            label.insert(0, '_');
        }
        while !used.insert(label.clone()) {
            label = format!("{label}_{index}");
        }
        label
    };
    names.enumerate().map(label).collect()
}

pub fn header(header: &Header, out: &mut impl Write) -> io::Result<()> {
    let mut header = header.clone();
    writeln!(out, "header producer={}", Quoted(&header.producer))?;
    for (key, text) in header::texts(&mut header).into_iter().filter(|(_, text)| text.is_some()) {
        writeln!(out, "header{}", quoted(key, text))?;
    }
    for (key, list) in header::lists(&mut header) {
        list.iter().try_for_each(|text| writeln!(out, "header {key}={}", Quoted(text)))?;
    }
    for crate::Variable { name, memory, start, bytes, dimensions } in &header.variables {
        let (name, memory) = (Quoted(name), Quoted(memory));
        write!(out, "header variable={name} in={memory} start={start} bytes={bytes}")?;
        let extents = Vec::from_iter(dimensions.iter().map(u32::to_string)).join(",");
        writeln!(out, "{}{extents}", if extents.is_empty() { "" } else { " dimensions=" })?;
    }
    for (kind, _) in header::evidence(&mut header.knows).into_iter().filter(|(_, known)| !**known) {
        writeln!(out, "header lacks={kind}")?;
    }
    for (key, count) in header::counts(&mut header) {
        count.map_or(Ok(()), |count| writeln!(out, "header {key}={count}"))?;
    }
    if let Some(checkable) = &header.checkable {
        let items: Vec<_> =
            checkable.iter().map(|it| format!("{}:{}", it.instruction, it.line)).collect();
        writeln!(out, "header checkable={}", Quoted(&items.join(",")))?;
    }
    if header.unreached.as_ref().is_some_and(Vec::is_empty) {
        writeln!(out, "header unreached=\"\"")?;
    }
    for site in header.unreached.iter().flatten() {
        let instruction = Quoted(&site.instruction);
        let object = quoted("object", &site.object);
        writeln!(out, "header unreached={instruction}{object} at={}", Quoted(&site.place))?;
    }
    if let Some(time) = header.time {
        let clock = if time.modelled { "modelled" } else { "device" };
        writeln!(out, "header clock={clock}{}", Keyed("hertz", time.hertz))?;
    }
    Ok(())
}

/// The label, and the name where it differs.
fn named(label: &str, name: &str) -> String {
    if label == name { label.into() } else { format!("{label} name={}", Quoted(name)) }
}

pub fn group(group: &Group, labels: &Labels, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "\ngroup {}", Quoted(&group.name))?;
    for (agent, label) in group.agents.iter().zip(&labels.agents) {
        let lanes = unless("lanes", agent.lanes, 1);
        let domain = unless("domain", agent.domain, 0);
        let independent = switch(" independent", agent.independent_lanes);
        let cluster = unless("cluster", agent.cluster, 0);
        let device = unless("device", agent.device, 0);
        let name = named(label, &agent.name);
        let feeds = Keyed("feeds", agent.feeds.map(|fed| fed.0));
        writeln!(out, "agent {name}{lanes}{independent}{domain}{cluster}{device}{feeds}")?;
    }
    for (memory, label) in group.memories.iter().zip(&labels.memories) {
        let window = memory.window.map_or(String::new(), |window| {
            let offset = unless("offset", window.offset, 0);
            format!(" global{offset}{}", unless("element", window.element_bytes, 0))
        });
        writeln!(
            out,
            "memory {} bytes={}{}{}{window}{}{}{}{}",
            named(label, &memory.name),
            memory.bytes,
            Keyed("owner", memory.owner),
            Keyed("reads-zero-from", memory.reads_zero_from),
            quoted("unit", &memory.unit),
            unless("unit-bits", memory.unit_bits, 0),
            quoted("remedy", &memory.remedy),
            quoted("tolerance", &memory.tolerance)
        )?;
    }
    for (queue, label) in group.queues.iter().zip(&labels.queues) {
        let in_order = switch(" in-order", queue.in_order);
        let shared = switch(" shared", queue.shared);
        writeln!(
            out,
            "queue {}{}{}{in_order}{shared}",
            named(label, &queue.name),
            quoted("wait", &queue.wait),
            quoted("atomic-wait", &queue.atomic_wait)
        )?;
    }
    for (object, label) in group.objects.iter().zip(&labels.objects) {
        let (keyword, options) = object_kind(object, labels);
        let word = object.word.map_or(String::new(), |word| {
            format!(" in={} address={:#x}", labels.memories[word.memory.index()], word.address)
        });
        writeln!(
            out,
            "{keyword} {}{options}{}{word}",
            named(label, &object.name),
            Keyed("owner", object.owner)
        )?;
    }
    for (index, site) in group.sites.iter().enumerate() {
        let line = Keyed("line", site.line);
        let instruction = Keyed("instruction", site.instruction);
        let switches = [
            (" rounds", site.rounds),
            (" polls", site.polls),
            (" guards", site.guards),
            (" aligned", site.aligned),
            (" may-be-atomic", site.may_be_atomic),
            (" passes-allocation", site.passes_allocation),
        ];
        let switches = switches.map(|(word, on)| switch(word, on)).concat();
        let address = site.address.as_ref().map_or(String::new(), |it| {
            format!(
                " address={:#x} symbol={} offset={:#x}",
                it.address,
                Quoted(&it.symbol),
                it.offset
            )
        });
        writeln!(
            out,
            "site s{index} {}{line}{instruction}{address}{switches}",
            Quoted(&site.text)
        )?;
        for frame in &site.source {
            let function = quoted("function", &frame.function);
            let text = quoted("text", &frame.text);
            writeln!(
                out,
                "  source s{index} {} line={}{function}{text}",
                Quoted(&frame.file),
                frame.line
            )?;
        }
    }
    group
        .texts
        .iter()
        .enumerate()
        .try_for_each(|(index, text)| writeln!(out, "text t{index} {}", Quoted(text)))
}

fn object_kind(object: &Object, labels: &Labels) -> (&'static str, String) {
    match object.kind {
        ObjectKind::Barrier { ref members } => {
            let members: Vec<_> =
                members.iter().map(|member| labels.agents[member.index()].as_str()).collect();
            ("barrier", unless("members", members.join(","), String::new()).to_string())
        }
        ObjectKind::PhaseBarrier { count } => ("phase-barrier", Keyed("count", count).to_string()),
        ObjectKind::Semaphore { value, max, ceiling } => {
            let value = unless("value", value, 0);
            let ceiling = unless("ceiling", ceiling, u32::MAX);
            ("semaphore", format!("{value}{}{ceiling}", Keyed("max", max)))
        }
        ObjectKind::CircularBuffer { pages, start, counter_bits } => {
            let start = unless("start", start, 0);
            let bits = unless("counter-bits", counter_bits, 32);
            ("circular-buffer", format!("{}{start}{bits}", Keyed("pages", pages)))
        }
        ObjectKind::Mailbox { capacity } => ("mailbox", format!(" capacity={capacity}")),
        ObjectKind::Mutex => ("mutex", String::new()),
        ObjectKind::Flag { value: Some(value) } => ("flag", format!(" value={value}")),
        ObjectKind::Flag { value: None } => ("flag", " value=?".into()),
    }
}
