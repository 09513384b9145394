//! A timeline in Perfetto's TrackEvent format: a track for each agent, under one for each group.
//!
//! Slices on a track must nest. An access that outlasts later steps goes on a further track beside
//! it.

mod chart;
mod proto;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use prost::Message;
use trace_check::{Error, Reported};
use trace_formats::{AgentId, Group, Source};

use self::chart::{Chart, Slice, Subject};
use self::proto::{Annotation, Packet, TrackDescriptor, TrackEvent};
use crate::words::printable;

/// The slices of one export. It bounds our memory, and the viewer's.
const MOST_SLICES: usize = 1 << 20;
const MOST_TRACKS_OF_AN_AGENT: usize = 32;

/// The events of one input, and the findings to mark in them.
pub(crate) struct Trace<'a> {
    pub path: &'a Path,
    pub source: Box<dyn Source + Send>,
    pub findings: &'a [Reported],
}

pub(crate) fn write<'a>(
    traces: impl Iterator<Item = Result<Trace<'a>, Error>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut export = Export { out, last_id: 0, room: MOST_SLICES };
    for trace in traces {
        let Trace { path, source, findings } = trace.map_err(io::Error::other)?;
        for index in 0..source.group_count() {
            if let Some(group) = source.group(index).ok().filter(|group| group.validate().is_ok()) {
                export.group(path, &*source, index, &group, findings)?;
            }
        }
    }
    Ok(())
}

struct Export<'a> {
    out: &'a mut dyn Write,
    /// The last number given to a track or an arrow.
    last_id: u64,
    room: usize,
}

/// What a track holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shows {
    Slices,
    Values,
}

/// Turns a chart's times into nanoseconds from its start.
#[derive(Clone, Copy)]
struct Scale {
    first: u64,
    last: u64,
    hertz: u64,
}

impl Scale {
    fn nanoseconds(self, time: u64) -> u64 {
        let time =
            u128::from(time.saturating_sub(self.first)) * 1_000_000_000 / u128::from(self.hertz);
        time.min(i64::MAX as u128) as u64
    }
}

impl Export<'_> {
    fn group(
        &mut self,
        path: &Path,
        source: &dyn Source,
        index: usize,
        group: &Group,
        findings: &[Reported],
    ) -> io::Result<()> {
        let findings = findings
            .iter()
            .map(|reported| &reported.finding)
            .filter(|it| it.group_name == group.name);
        let marks: Vec<_> = findings
            .flat_map(|finding| finding.sites.iter().map(move |it| (finding, it)))
            .collect();
        let mentions: Vec<_> = marks.iter().map(|&(_, mention)| mention).collect();
        let mut chart =
            Subject { source, index, group, mentions: &mentions, room: self.room }.chart();
        self.room -= chart.slices.len();

        let time = source.header().time.unwrap_or_default();
        let hertz = time.hertz.filter(|&hertz| hertz > 0 && chart.has_timings);
        let clock = match (chart.has_timings, time.modelled, hertz) {
            (false, ..) => "no timings: 1 µs is one step",
            (_, true, None) => "modelled time: 1 ns is one cycle",
            (_, true, Some(_)) => "modelled time",
            (_, false, None) => "device time: 1 ns is one cycle",
            (_, false, Some(_)) => "device time",
        };
        let cut = if chart.is_cut { "; cut short" } else { "" };
        let name = format!("{} {} ({clock}{cut})", path.display(), group.name);
        let root = self.track(None, &name, Shows::Slices)?;
        let times = || {
            chart.slices.iter().flat_map(|slice| [slice.begin, slice.end.unwrap_or(slice.begin)])
        };
        let first = times().min().unwrap_or(0);
        let last = times().max().unwrap_or(0);
        let last = last.saturating_add((last - first) / 20 + 1);
        let scale = Scale { first, last, hertz: hertz.unwrap_or(1_000_000_000) };

        let tracks = self.slices(root, group, &mut chart, scale)?;
        self.links(root, group, &chart, &tracks, scale)?;
        for ((finding, mention), &time) in marks.into_iter().zip(&chart.mentions) {
            let name =
                format!("{}[{}]: {}", finding.severity.name(), finding.kind.name(), mention.label);
            let track = tracks.get(&mention.agent).copied().unwrap_or(root);
            let mut marker = event(proto::INSTANT, track, &name, "finding");
            marker.debug_annotations = [
                ("message", &finding.message),
                ("help", &finding.help),
                ("instruction", &mention.site.text),
            ]
            .map(|(name, text)| annotation(name, text))
            .into();
            self.event(scale.nanoseconds(time), marker)?;
        }
        Ok(())
    }

    /// Writes the slices, and returns each agent's first track.
    fn slices(
        &mut self,
        root: u64,
        group: &Group,
        chart: &mut Chart,
        scale: Scale,
    ) -> io::Result<HashMap<AgentId, u64>> {
        let end = |slice: &Slice| slice.end.unwrap_or(scale.last);
        chart.slices.sort_by_key(|slice| {
            (slice.agent, slice.begin, Reverse(end(slice)), slice.category != "run")
        });
        let mut firsts = HashMap::new();
        for slices in chart.slices.chunk_by(|a, b| a.agent == b.agent) {
            let name = &group.agents[slices[0].agent.index()].name;
            // Each track with the ends of its open slices, outermost first.
            let mut tracks: Vec<(u64, Vec<u64>)> =
                vec![(self.track(Some(root), name, Shows::Slices)?, Vec::new())];
            firsts.insert(slices[0].agent, tracks[0].0);
            for slice in slices {
                tracks
                    .iter_mut()
                    .try_for_each(|(track, open)| self.close(*track, open, slice.begin, scale))?;
                let skipped = usize::from(slice.category == "access");
                let fits = |open: &[u64]| {
                    open.last().is_none_or(|&outer| skipped == 0 && end(slice) <= outer)
                };
                let track = match tracks.iter().skip(skipped).position(|(_, open)| fits(open)) {
                    Some(index) => index + skipped,
                    None if tracks.len() == MOST_TRACKS_OF_AN_AGENT => continue,
                    None => {
                        tracks.push((
                            self.track(Some(root), &format!("{name}, meanwhile"), Shows::Slices)?,
                            Vec::new(),
                        ));
                        tracks.len() - 1
                    }
                };
                tracks[track].1.push(end(slice));
                self.event(
                    scale.nanoseconds(slice.begin),
                    beginning(group, slice, tracks[track].0),
                )?;
            }
            tracks
                .iter_mut()
                .try_for_each(|(track, open)| self.close(*track, open, u64::MAX, scale))?;
        }
        Ok(firsts)
    }

    fn close(&mut self, track: u64, open: &mut Vec<u64>, now: u64, scale: Scale) -> io::Result<()> {
        while let Some(end) = open.pop_if(|end| *end <= now) {
            self.event(
                scale.nanoseconds(end),
                TrackEvent { kind: proto::SLICE_END, track_uuid: track, ..TrackEvent::default() },
            )?;
        }
        Ok(())
    }

    /// An arrow joins two instants, since Perfetto would tie it to the start of a wait that began
    /// before its release.
    fn links(
        &mut self,
        root: u64,
        group: &Group,
        chart: &Chart,
        tracks: &HashMap<AgentId, u64>,
        scale: Scale,
    ) -> io::Result<()> {
        for arrow in &chart.arrows {
            let (Some(&from), Some(&to)) = (tracks.get(&arrow.from.0), tracks.get(&arrow.to.0))
            else {
                continue;
            };
            let object = &group.objects[arrow.object.index()].name;
            let mut release = event(proto::INSTANT, from, &format!("release {object}"), "order");
            let mut acquire = event(proto::INSTANT, to, &format!("acquire {object}"), "order");
            self.last_id += 1;
            release.flow_ids.push(self.last_id);
            acquire.terminating_flow_ids.push(self.last_id);
            self.event(scale.nanoseconds(arrow.from.1), release)?;
            self.event(scale.nanoseconds(arrow.to.1), acquire)?;
        }
        for (object, values) in &chart.counters {
            let track_uuid =
                self.track(Some(root), &group.objects[object.index()].name, Shows::Values)?;
            for &(time, value) in values {
                let sample = TrackEvent {
                    kind: proto::COUNTER,
                    track_uuid,
                    counter_value: Some(value),
                    ..TrackEvent::default()
                };
                self.event(scale.nanoseconds(time), sample)?;
            }
        }
        Ok(())
    }

    fn track(&mut self, parent_uuid: Option<u64>, name: &str, shows: Shows) -> io::Result<u64> {
        self.last_id += 1;
        let descriptor = TrackDescriptor {
            uuid: self.last_id,
            name: printable(name).into(),
            parent_uuid,
            counter: (shows == Shows::Values).then(Default::default),
            child_ordering: if parent_uuid.is_none() { proto::CHILDREN_BY_RANK } else { 0 },
            sibling_order_rank: Some(self.last_id as i32),
        };
        self.packet(Packet { track_descriptor: Some(descriptor), ..Packet::default() })?;
        Ok(self.last_id)
    }

    fn event(&mut self, nanoseconds: u64, event: TrackEvent) -> io::Result<()> {
        self.packet(Packet {
            timestamp: Some(nanoseconds),
            track_event: Some(event),
            ..Packet::default()
        })
    }

    fn packet(&mut self, packet: Packet) -> io::Result<()> {
        let packet = Some(Packet { trusted_packet_sequence_id: 1, ..packet });
        self.out.write_all(&proto::Trace { packet }.encode_to_vec())
    }
}

fn event(kind: i32, track_uuid: u64, name: &str, category: &str) -> TrackEvent {
    TrackEvent {
        kind,
        track_uuid,
        name: printable(name).into(),
        categories: vec![category.into()],
        ..TrackEvent::default()
    }
}

fn annotation(name: &str, text: &str) -> Annotation {
    Annotation { name: name.into(), string_value: printable(text.trim()).into() }
}

fn beginning(group: &Group, slice: &Slice, track: u64) -> TrackEvent {
    let ending = if slice.end.is_none() { " (never ended)" } else { "" };
    let mut begin =
        event(proto::SLICE_BEGIN, track, &format!("{}{ending}", slice.name), slice.category);
    let site = &group.sites[slice.site.index()];
    let notes = &mut begin.debug_annotations;
    notes.push(annotation("instruction", &site.text));
    notes.extend(site.line.map(|line| annotation("line", &line.to_string())));
    notes.extend(
        site.source
            .first()
            .map(|frame| annotation("source", &format!("{}:{}", frame.file, frame.line))),
    );
    begin
}
