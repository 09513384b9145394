//! The findings of a phase barrier, and what a witness must reach to prove each.

use trace_formats::{ObjectId, Op};

use super::{State, is_odd};
use crate::draft::{Place, counted};
use crate::objects::{self, Context, Obstacle, Operation};
use crate::verdicts::{Goal, Suspicion};
use crate::{Grade, Kind};

pub struct Story<'r, 'a> {
    pub id: ObjectId,
    pub state: &'r State,
    pub context: &'r mut Context<'a>,
}

impl Story<'_, '_> {
    /// The goal that the barrier, in this initialisation, is in a phase that `accepts`.
    fn in_phase(&self, accepts: impl Fn(u32) -> bool + 'static) -> Goal {
        let epoch = self.state.epoch;
        Goal::state(
            move |state| matches!(state, objects::State::Phase(state) if state.epoch == epoch && accepts(state.completed)),
        )
    }

    #[cold]
    pub fn early_arrival(self, place: Place, late: Place) {
        let names = self.context.names;
        let phase = self.state.completed;
        let barrier = names.object(self.id);
        let agent = names.agent(place.agent);
        let goal = self.in_phase(move |completed| completed < phase);
        self.context.verdicts.suspect(("early arrival", place.site), || {
            let finding = names
                .draft(Kind::SplitGeneration, Grade::Suspected, format!("{agent} can arrive on {barrier} a phase early"))
                .at("arrive", place, format!("{agent} arrives for phase {phase}"))
                .at("arrive", late, format!("phase {} may still be waiting for this, from {}", phase.wrapping_sub(1), names.agent(late.agent)))
                .about(self.id)
                .help(format!("make {agent} wait for each phase to end before it arrives for the next, or raise the count to cover every arriver"));
            Suspicion::new(finding, place, self.context.order.progress(place.agent), goal)
        });
    }

    #[cold]
    pub fn stale_wait(self, place: Place, late: Place) {
        let names = self.context.names;
        let phase = self.state.completed.wrapping_sub(1);
        let barrier = names.object(self.id);
        let agent = names.agent(place.agent);
        let goal = self.in_phase(move |completed| completed < phase && completed % 2 != phase % 2);
        self.context.verdicts.suspect(("stale wait", place.site), || {
            let finding = names
                .draft(
                    Kind::SplitGeneration,
                    Grade::Suspected,
                    format!("a wait of {agent} on {barrier} can pass on an old phase"),
                )
                .at(
                    "wait",
                    place,
                    format!("{agent} waits for phase {phase}, by parity {}", phase % 2),
                )
                .at(
                    "arrive",
                    late,
                    format!(
                        "until {} ends phase {} here, that parity passes at once",
                        names.agent(late.agent),
                        phase.wrapping_sub(1)
                    ),
                )
                .about(self.id)
                .help(format!(
                    "make {agent} wait for every phase in turn, flipping its parity once for each"
                ));
            Suspicion::new(finding, place, self.context.order.progress(place.agent), goal)
        });
    }

    #[cold]
    pub fn lapped_wait(self, wait: Place, last: Place, progress: &[u32]) {
        let names = self.context.names;
        let completed = self.state.completed;
        let barrier = names.object(self.id);
        let agent = names.agent(wait.agent);
        let goal = self.in_phase(move |now| now >= completed && now % 2 == completed % 2);
        self.context.verdicts.suspect(("lapped wait", wait.site), || {
            let meant = completed.checked_sub(2).map_or("the fresh barrier".into(), |phase| format!("phase {phase}"));
            let finding = names
                .draft(Kind::SplitGeneration, Grade::Suspected, format!("{barrier} can run a phase ahead of {agent}, whose wait then blocks"))
                .at("wait", wait, format!("{agent} waits for {meant}, by parity {}", completed % 2))
                .at("arrive", last, format!("{} ends phase {} without waiting for that", names.agent(last.agent), completed.wrapping_sub(1)))
                .about(self.id)
                .help(format!("hold the next phase back until {agent} has passed, and check that {agent} flips its parity once for each phase"));
            Suspicion::new(finding, wait, progress, goal)
        });
    }

    #[cold]
    pub fn too_many_arrivals(self, operation: &Operation) {
        let names = self.context.names;
        let place = operation.place;
        let grade = if operation.ticketed { Grade::Observed } else { Grade::Possible };
        self.context.verdicts.report(("too many arrivals", place.site), || {
            let message = format!("{} gets more arrivals than its phase expects", names.object(self.id));
            names
                .draft(Kind::SplitGeneration, grade, message)
                .at("arrive", place, format!("{} arrives and finds {}", names.agent(place.agent), self.state.describe()))
                .about(self.id)
                .help("initialise the barrier with the number of threads that arrive, or let one lane arrive for its warp")
        });
    }

    #[cold]
    pub fn too_many_bytes(self, copy: Place, bytes: u32, last: Option<Place>) {
        let names = self.context.names;
        self.context.verdicts.report(("too many bytes", copy.site), || {
            let message =
                format!("{} gets more bytes than its phase expects", names.object(self.id));
            let label =
                format!("this copy brings {bytes} bytes, and finds {}", self.state.describe());
            names
                .draft(Kind::PostGetDrift, Grade::Observed, message)
                .at("copy", copy, label)
                .maybe_at("arrive", last, |_| "the last arrival before it".into())
                .about(self.id)
                .help("expect exactly the bytes that the copies deliver")
        });
    }

    #[cold]
    pub fn half_done(self, last: Place, restart: Option<Place>) {
        let names = self.context.names;
        let when = if restart.is_some() { "is restarted" } else { "ends" };
        let message = format!(
            "{} {when} with a phase half done: {}",
            names.object(self.id),
            self.state.describe()
        );
        let help = if self.state.bytes == 0 {
            "drop the last arrival, or add the ones that match it"
        } else {
            "expect exactly the bytes that the copies deliver"
        };
        self.context.verdicts.report(("half done", last.site), || {
            names
                .draft(Kind::PostGetDrift, Grade::Observed, message)
                .at("arrive", last, format!("the last arrival, by {}", names.agent(last.agent)))
                .maybe_at("init", restart, |_| "this erases it".into())
                .about(self.id)
                .help(help)
        });
    }

    #[cold]
    pub fn not_initialised(self, operation: &Operation) {
        let names = self.context.names;
        let place = operation.place;
        self.context.verdicts.report(("not initialised", place.site), || {
            let message = format!("{} uses {} while it is not initialised", names.agent(place.agent), names.object(self.id));
            names
                .draft(Kind::BadInit, if operation.ticketed { Grade::Observed } else { Grade::Possible }, message)
                .at("use", place, "the barrier does not exist at this point")
                .about(self.id)
                .help("initialise the barrier, and put a barrier of all its users between that and its first use")
        });
    }

    #[cold]
    pub fn use_races_init(self, place: Place, init: Place) {
        objects::init::use_races_init(self.id, place, init, self.context);
    }

    #[cold]
    pub fn restart_races_use(self, restart: &Operation, user: Place) {
        objects::init::restart_races_use(self.id, restart.place, user, self.context);
    }

    #[cold]
    pub fn count_of_zero(self, place: Place) {
        let names = self.context.names;
        self.context.verdicts.report(("count of zero", place.site), || {
            let message = format!("{} is initialised to expect no arrivals", names.object(self.id));
            names
                .draft(Kind::BadInit, Grade::Observed, message)
                .at("init", place, "the count is 0")
                .help("give it a count of at least 1")
        });
    }

    #[cold]
    pub fn init_while_live(self, place: Place) {
        let names = self.context.names;
        self.context.verdicts.report(("init while live", place.site), || {
            let message = format!(
                "{} is initialised again without having been invalidated",
                names.object(self.id)
            );
            let draft = names.draft(Kind::BadInit, Grade::Observed, message).warning();
            draft.at("init", place, "the barrier is still live here").help("invalidate it first")
        });
    }

    /// `lapper` ended the last phase, if the waiter has not seen that phase end.
    pub fn obstacle(self, wait: &Operation, lapper: Option<Place>) -> Obstacle {
        let state = self.state;
        let names = self.context.names;
        let odd = matches!(wait.event.op, Op::WaitPhase { phase, .. } if is_odd(phase));
        let hint = match lapper {
            _ if !state.live => Some("initialise the barrier before its first use".into()),
            _ if state.bytes != 0 => Some(format!("expect exactly the bytes that the copies deliver; they differ by {}", state.bytes.abs())),
            Some(lapper) if !state.is_half_done() => Some(format!(
                "the barrier ran a phase ahead of this wait: hold back the arrival at {} until the wait has passed, or correct the parity",
                names.locate(lapper.site)
            )),
            _ if state.is_half_done() => {
                Some(format!("the phase lacks {}: make the count equal the threads that arrive", counted(state.pending, "arrival")))
            }
            _ if state.completed == 0 && !odd => {
                Some("if this is a producer's first wait for a free slot, its parity looks swapped: parity 1 passes on a fresh barrier".into())
            }
            _ => None,
        };
        Obstacle {
            expected: format!("a phase of parity {} to end", u8::from(odd)),
            found: state.describe(),
            suppliers: Vec::new(),
            hint,
        }
    }
}
