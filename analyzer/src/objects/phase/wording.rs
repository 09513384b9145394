//! The findings of a phase barrier, and what a witness must reach to prove each.

use trace_formats::{ObjectId, Op};

use super::{State, is_odd};
use crate::conclusions::{Goal, Prediction};
use crate::draft::{Names, Point};
use crate::fix::Advice;
use crate::objects::{self, Context, Obstacle, Operation};
use crate::{Finding, Grade, Kind, Role};

pub struct PhaseWording<'r, 'a> {
    pub id: ObjectId,
    pub state: &'r State,
    pub context: &'r mut Context<'a>,
}

impl PhaseWording<'_, '_> {
    /// The goal that the barrier, in this initialisation, is in a phase that `accepts`.
    fn in_phase(&self, accepts: impl Fn(u32) -> bool + 'static) -> Goal {
        let initialisations = self.state.initialisations;
        Goal::state(move |state| match state {
            objects::State::Phase(state) => {
                state.initialisations == initialisations && accepts(state.completed)
            }
            _ => false,
        })
    }

    #[cold]
    pub fn early_arrival(self, point: Point, late: Point) {
        let names = self.context.names;
        let phase = self.state.completed;
        let goal = self.in_phase(move |completed| completed < phase);
        self.context.conclusions.predict(("early arrival", point.site), || {
            let finding = early_arrival(names, self.id, phase, point, late);
            Prediction::new(finding, point, self.context.clocks.progress(point.agent), goal)
        });
    }

    /// An early arrival that needs the lanes of one instruction to fall a round apart.
    #[cold]
    pub fn trailing_arrival(self, point: Point, late: Point) {
        let names = self.context.names;
        self.context.conclusions.report(("trailing arrival", point.site), || {
            let mut finding = early_arrival(names, self.id, self.state.completed, point, late);
            let reason = "this needs one lane of an instruction to trail another by a whole round";
            finding.soften(Kind::TrailingLane, reason);
            finding
        });
    }

    #[cold]
    pub fn stale_wait(self, point: Point, late: Point) {
        let names = self.context.names;
        let phase = self.state.completed.wrapping_sub(1);
        let barrier = names.object(self.id);
        let agent = names.agent(point.agent);
        let goal = self.in_phase(move |completed| completed < phase && completed % 2 != phase % 2);
        self.context.conclusions.predict(("stale wait", point.site), || {
            let finding = names
                .draft(
                    Kind::SplitGeneration,
                    Grade::Suspected,
                    format!("a wait of {agent} on {barrier} can pass on an old phase"),
                )
                .at(
                    Role::Wait,
                    point,
                    format!("{agent} waits for phase {phase}, by parity {}", phase % 2),
                )
                .at(
                    Role::Arrive,
                    late,
                    format!(
                        "until {} ends phase {} here, that parity passes at once",
                        names.agent(late.agent),
                        phase.wrapping_sub(1)
                    ),
                )
                .about(self.id)
                .fix(Advice::WaitForEveryPhase { agent: agent.into() });
            Prediction::new(finding, point, self.context.clocks.progress(point.agent), goal)
        });
    }

    #[cold]
    pub fn lapped_wait(self, wait: Point, last: Point, progress: &[u32]) {
        let names = self.context.names;
        let completed = self.state.completed;
        let barrier = names.object(self.id);
        let agent = names.agent(wait.agent);
        let goal = self.in_phase(move |now| now >= completed && now % 2 == completed % 2);
        self.context.conclusions.predict(("lapped wait", wait.site), || {
            let meant = completed
                .checked_sub(2)
                .map_or("the fresh barrier".into(), |phase| format!("phase {phase}"));
            let finding = names
                .draft(
                    Kind::SplitGeneration,
                    Grade::Suspected,
                    format!("{barrier} can run a phase ahead of {agent}, whose wait then blocks"),
                )
                .at(
                    Role::Wait,
                    wait,
                    format!("{agent} waits for {meant}, by parity {}", completed % 2),
                )
                .at(
                    Role::Arrive,
                    last,
                    format!(
                        "{} ends phase {} without waiting for that",
                        names.agent(last.agent),
                        completed.wrapping_sub(1)
                    ),
                )
                .about(self.id)
                .fix(Advice::HoldNextPhase { agent: agent.into(), arrival: names.site_at(last) });
            Prediction::new(finding, wait, progress, goal)
        });
    }

    #[cold]
    pub fn too_many_arrivals(self, operation: &Operation) {
        let names = self.context.names;
        let point = operation.point;
        let grade = if operation.ticketed { Grade::Observed } else { Grade::Possible };
        self.context.conclusions.report(("too many arrivals", point.site), || {
            let message =
                format!("{} gets more arrivals than its phase expects", names.object(self.id));
            names
                .draft(Kind::SplitGeneration, grade, message)
                .at(
                    Role::Arrive,
                    point,
                    format!(
                        "{} arrives and finds {}",
                        names.agent(point.agent),
                        self.state.describe()
                    ),
                )
                .about(self.id)
                .fix(Advice::CountEveryArrival)
        });
    }

    #[cold]
    pub fn too_many_bytes(self, copy: Point, bytes: u32, last: Option<Point>) {
        let names = self.context.names;
        self.context.conclusions.report(("too many bytes", copy.site), || {
            let message =
                format!("{} gets more bytes than its phase expects", names.object(self.id));
            let label =
                format!("this copy brings {bytes} bytes, and finds {}", self.state.describe());
            names
                .draft(Kind::PostGetDrift, Grade::Observed, message)
                .at(Role::Copy, copy, label)
                .maybe_at(Role::Arrive, last, |_| "the last arrival before it".into())
                .about(self.id)
                .fix(Advice::ExpectDeliveredBytes {
                    undelivered: self.state.bytes - i64::from(bytes),
                })
        });
    }

    #[cold]
    pub fn half_done(self, last: Point, restart: Option<Point>) {
        let names = self.context.names;
        let when = if restart.is_some() { "is restarted" } else { "ends" };
        let message = format!(
            "{} {when} with a phase half done: {}",
            names.object(self.id),
            self.state.describe()
        );
        let advice = match self.state.bytes {
            0 => Advice::FinishPhase,
            undelivered => Advice::ExpectDeliveredBytes { undelivered },
        };
        self.context.conclusions.report(("half done", last.site), || {
            names
                .draft(Kind::PostGetDrift, Grade::Observed, message)
                .at(Role::Arrive, last, format!("the last arrival, by {}", names.agent(last.agent)))
                .maybe_at(Role::Init, restart, |_| "this erases it".into())
                .about(self.id)
                .fix(advice)
        });
    }

    #[cold]
    pub fn not_initialised(self, operation: &Operation) {
        let names = self.context.names;
        let point = operation.point;
        self.context.conclusions.report(("not initialised", point.site), || {
            let message = format!(
                "{} uses {} while it is not initialised",
                names.agent(point.agent),
                names.object(self.id)
            );
            names
                .draft(
                    Kind::BadInit,
                    if operation.ticketed { Grade::Observed } else { Grade::Possible },
                    message,
                )
                .at(Role::Use, point, "the barrier does not exist at this point")
                .about(self.id)
                .fix(Advice::InitialiseAndMeet)
        });
    }

    #[cold]
    pub fn use_races_init(self, point: Point, init: Point) {
        objects::init::use_races_init(self.id, point, init, self.context);
    }

    #[cold]
    pub fn restart_races_use(self, restart: &Operation, user: Point) {
        objects::init::restart_races_use(self.id, restart.point, user, self.context);
    }

    #[cold]
    pub fn count_of_zero(self, point: Point) {
        let names = self.context.names;
        self.context.conclusions.report(("count of zero", point.site), || {
            let message = format!("{} is initialised to expect no arrivals", names.object(self.id));
            names
                .draft(Kind::BadInit, Grade::Observed, message)
                .at(Role::Init, point, "the count is 0")
                .fix(Advice::ExpectAnArrival)
        });
    }

    #[cold]
    pub fn init_while_live(self, point: Point) {
        let names = self.context.names;
        self.context.conclusions.report(("init while live", point.site), || {
            let message = format!(
                "{} is initialised again without having been invalidated",
                names.object(self.id)
            );
            let draft = names.draft(Kind::BadInit, Grade::Observed, message).warning();
            draft
                .at(Role::Init, point, "the barrier is still live here")
                .fix(Advice::InvalidateFirst)
        });
    }

    /// `overtaker` ended the last phase, if the waiter has not seen that phase end.
    pub fn obstacle(self, wait: &Operation, overtaker: Option<Point>) -> Obstacle {
        let state = self.state;
        let names = self.context.names;
        let odd = matches!(wait.event.op, Op::WaitPhase { phase, .. } if is_odd(phase));
        let hint = match overtaker {
            _ if !state.live => Some(Advice::Initialise { object: "the barrier".into() }),
            _ if state.bytes != 0 => {
                Some(Advice::ExpectDeliveredBytes { undelivered: state.bytes })
            }
            _ if state.is_half_done() => Some(Advice::SupplyArrivals { missing: state.pending }),
            Some(arrival) => Some(Advice::HoldArrival { arrival: names.site_at(arrival) }),
            None if state.completed == 0 && !odd => Some(Advice::SwapFirstParity),
            None => None,
        };
        Obstacle {
            supplied: None,
            expected: format!("a phase of parity {} to end", u8::from(odd)),
            found: state.describe(),
            suppliers: Vec::new(),
            hint,
        }
    }
}

fn early_arrival(names: Names, id: ObjectId, phase: u32, point: Point, late: Point) -> Finding {
    let agent = names.agent(point.agent);
    let message = format!("{agent} can arrive on {} a phase early", names.object(id));
    let waiting = format!(
        "phase {} may still be waiting for this, from {}",
        phase.wrapping_sub(1),
        names.agent(late.agent)
    );
    names
        .draft(Kind::SplitGeneration, Grade::Suspected, message)
        .at(Role::Arrive, point, format!("{agent} arrives for phase {phase}"))
        .at(Role::Arrive, late, waiting)
        .about(id)
        .fix(Advice::WaitForPreviousPhase { agent: agent.into() })
}
