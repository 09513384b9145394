//! Facts about buffers of global memory and about residency, which only a simulator can see.

use trace_formats::{Event, Lanes, Op};

use super::Replay;
use crate::draft::{Names, Point, counted, element};
use crate::fix::Advice;
use crate::{Bytes, Finding, Grade, Kind, Role};

/// The launch has domains that cannot start while others wait.
#[derive(Clone, Copy, Debug)]
pub struct Crowding {
    point: Point,
    needed: u64,
    room: u64,
}

impl Crowding {
    /// It stands for the stuck waits, which are its consequence.
    pub fn finding(self, names: Names, grade: Grade) -> Finding {
        let Self { point, needed, room } = self;
        let agent = names.agent(point.agent);
        let needs =
            format!("the kernel needs at least {} resident at once", counted(needed, "block"));
        let message = match grade {
            Grade::Observed => format!(
                "{agent} waits for ever: {needs}, and no such device holds more than {room}"
            ),
            _ => format!("{needs}, and only {room} are sure to be"),
        };
        names
            .draft(Kind::WaitNeverFires, grade, message)
            .at(Role::Wait, point, format!("{agent} waits here for a block that cannot start"))
            .note("a block keeps its place until it ends, so one that waits makes no room")
            .fix(Advice::FitOnDevice { room })
    }
}

impl Replay<'_> {
    pub(super) fn apply_buffer_fact(&mut self, point: Point, event: &Event) {
        let names = self.context.names;
        let conclusions = &mut self.context.conclusions;
        let touch = |buffer, offset, element_bytes| {
            let buffer = names.text(buffer);
            Touch { names, point, lanes: event.lanes, buffer, offset, element_bytes }
        };
        match event.op {
            Op::Overrun { buffer, offset, size, element_bytes, write } => {
                let role = if write { Role::Write } else { Role::Read };
                conclusions.add(touch(buffer, offset.into(), element_bytes).overrun(size, role));
            }
            Op::ReadUnwritten { buffer, offset, element_bytes } => {
                conclusions.add(touch(buffer, offset.into(), element_bytes).unwritten());
            }
            Op::CannotStart { needed, room, certain: true } => {
                self.crowding = Some(Crowding { point, needed, room })
            }
            Op::CannotStart { needed, room, certain: false } => {
                conclusions.add(Crowding { point, needed, room }.finding(names, Grade::Suspected));
            }
            _ => debug_assert!(false, "it is no fact about a buffer"),
        }
    }
}

/// A touch of one byte of a buffer, or beside it.
struct Touch<'a> {
    names: Names<'a>,
    point: Point,
    lanes: Lanes,
    buffer: &'a str,
    offset: i128,
    element_bytes: u16,
}

impl Touch<'_> {
    fn element(&self) -> String {
        element(self.buffer, self.offset, self.element_bytes.into())
    }

    fn label(&self, role: Role) -> String {
        let agent = &self.names.group.agents[self.point.agent.index()];
        let lanes = Lanes(self.lanes.0 & Lanes::first(agent.lanes).0);
        let who = match (lanes.iter().next(), lanes.0.count_ones()) {
            (Some(lane), 1) => format!("lane {lane} {}s", role.name()),
            (_, count) => format!("{count} lanes {} as far as", role.name()),
        };
        format!("{who} {}", self.element())
    }

    /// A finding about one buffer, whichever instructions show it.
    fn about_buffer(&self, mut finding: Finding) -> Finding {
        let byte = u64::try_from(self.offset).ok().map(|byte| byte..byte.saturating_add(1));
        finding.bytes = byte.map(|byte| Bytes::of_buffer(self.buffer, vec![byte]));
        finding.also_known_as(self.names.key(self.buffer, []));
        finding
    }

    fn overrun(&self, size: u64, role: Role) -> Finding {
        let Self { buffer, .. } = *self;
        let agent = self.names.agent(self.point.agent);
        let verb = role.name();
        let needed = u64::try_from(self.offset + 1).ok().filter(|&needed| needed > size);
        let (message, advice) = match needed {
            _ if size == 0 => {
                (format!("{agent} {verb}s {buffer}, which holds no bytes"), Advice::MaskIndex)
            }
            Some(needed) => {
                let extent = match u64::from(self.element_bytes) {
                    bytes if bytes > 0 && size.is_multiple_of(bytes) => {
                        counted(size / bytes, "element")
                    }
                    _ => counted(size, "byte"),
                };
                let advice = Advice::BoundIndex { memory: buffer.into(), size, needed };
                (format!("{agent} {verb}s past the end of {buffer}, which has {extent}"), advice)
            }
            None => (format!("{agent} {verb}s before the start of {buffer}"), Advice::MaskIndex),
        };
        let draft = self.names.draft(Kind::OutOfBounds, Grade::Observed, message);
        self.about_buffer(draft.at(role, self.point, self.label(role)).fix(advice))
    }

    fn unwritten(&self) -> Finding {
        let agent = self.names.agent(self.point.agent);
        let message = format!("{agent} uses {}, which nothing has written", self.element());
        let finding = self
            .names
            .draft(Kind::UninitRead, Grade::Observed, message)
            .at(Role::Read, self.point, format!("{agent} reads it here"))
            .warning()
            .fix(Advice::WriteFirst { buffer: self.buffer.into() });
        self.about_buffer(finding)
    }
}
