//! Breaches of a target's manual that only the producer of a trace can see. The producer says what
//! happened, in the target's words. Here it gets its kind and its severity.

use trace_formats::{Event, Misused, Op};

use super::Replay;
use crate::draft::{Point, fingerprint};
use crate::fix::{Advice, Insertion};
use crate::{Abandonment, Grade, Kind, Primitive, Role};

/// The kind of a misuse, and whether it can corrupt data or hang whatever the program means.
fn judge(of: Misused) -> Option<(Kind, bool)> {
    Some(match of {
        Misused::Instruction => (Kind::UndefinedUse, true),
        Misused::Mask => (Kind::WarpSyncMisuse, true),
        Misused::Barrier => (Kind::BarrierMisuse, true),
        Misused::Variable => (Kind::OutOfBounds, true),
        Misused::Register => (Kind::RegisterHazard, true),
        // What such a value leads to may be thrown away later.
        Misused::Lane => (Kind::WarpSyncMisuse, false),
        Misused::Value => (Kind::UninitRead, false),
        Misused::Fence => (Kind::MissingFence, false),
        // A later launch may be meant to do less.
        Misused::Counter => (Kind::PostGetDrift, false),
        // It does harm only if the next launch comes too soon, and that is a race of its own.
        Misused::Request => (Kind::AccessAfterExit, false),
        _ => return None,
    })
}

impl Replay<'_> {
    pub(super) fn apply_misuse(&mut self, point: Point, event: &Event) {
        let names = self.context.names;
        let conclusions = &mut self.context.conclusions;
        let Op::Misuse { of, what, remedy, related, tolerated } = event.op else { return };
        let Some((kind, is_harmful)) = judge(of) else {
            return conclusions.give_up(names, point.agent, Abandonment::UnknownEvent);
        };
        let agent = names.agent(point.agent);
        let (message, label) = match of {
            Misused::Counter => (names.text(what).into(), "it is counted here".into()),
            _ => (format!("{agent} {}", names.text(what)), format!("{agent} runs this")),
        };
        let mut draft = names.draft(kind, Grade::Observed, message).at(Role::Misuse, point, label);
        if let Some(related) = related {
            let other = Point { site: related.site, ..point };
            draft = draft.at(Role::Related, other, names.text(related.label));
            draft.finding.also_known_as(names.key("site", [related.site]));
        }
        // Unrolling and inlining repeat a flaw.
        if let Some(frame) = names.site(point.site).source.first() {
            let flaw = format!("{}:{} {}", frame.file, frame.line, names.text(remedy));
            draft.finding.also_known_as(names.key(&flaw, []));
        }
        if tolerated || !is_harmful {
            draft = draft.warning();
        }
        let remedy = names.text(remedy).to_owned();
        let mut finding = draft.fix(match of {
            Misused::Fence => Advice::AddFence(Insertion {
                primitive: Primitive::Fence,
                instruction: Some(remedy),
            }),
            _ => Advice::Stated(remedy),
        });
        if of == Misused::Mask {
            // Baselines know it as a divergence.
            finding.former_kind = Some(Kind::BarrierMisuse);
            let site = std::iter::once(names.site(point.site));
            finding.fingerprint = fingerprint(Kind::BarrierMisuse, site);
        }
        // It leaves the order of the replay as certain as it was.
        let is_order_uncertain = conclusions.is_order_uncertain;
        conclusions.add(finding);
        conclusions.is_order_uncertain = is_order_uncertain;
    }
}
