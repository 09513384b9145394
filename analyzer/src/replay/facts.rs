//! Events that involve no object. Some move an agent's own clocks; others are facts to judge.

use trace_formats::{Event, Lanes, Op, QueueId, SiteId, TextId};

use super::{End, Replay};
use crate::draft::{Place, counted, quoted_or};
use crate::{Grade, Kind};

pub const TOO_NEW: &str = "it holds an event that this version does not know";

impl Replay<'_> {
    #[inline]
    pub(super) fn apply_local(&mut self, place: Place, event: &Event) {
        let order = &mut self.context.order;
        let agent = place.agent;
        match event.op {
            Op::SyncLanes => order.sync_lanes(agent, event.lanes),
            Op::Fence => order.fence(agent, event),
            Op::ProxyFence => order.proxy_fence(agent, event.lanes),
            _ => self.apply_rare(place, event),
        }
    }

    #[cold]
    fn apply_rare(&mut self, place: Place, event: &Event) {
        let names = self.context.names;
        match event.op {
            Op::Exit => self.exit(place),
            Op::TouchRegister { register, owner, queue, write } => {
                self.register_hazard(place, register, owner, queue, write)
            }
            Op::Diverge { absent, at } => self.divergence(place, absent, at),
            Op::Unknown { reason } => {
                let reason = &names.group.texts[reason.index()];
                let site = names.locate(place.site);
                let text = &names.site(place.site).text;
                let is_placed = reason.contains(&site) || text.is_empty() || text == reason;
                self.context.verdicts.lack(if is_placed {
                    reason.clone()
                } else {
                    format!("{site}: {reason}")
                });
                self.end(place.agent, End::Broken);
            }
            Op::Lost { records } => {
                self.has_loss = true;
                let amount =
                    if records == 0 { "records".into() } else { counted(records, "record") };
                self.context.verdicts.lack(format!(
                    "{} lost {amount}, so what follows them is not checked for races",
                    names.agent(place.agent)
                ));
                self.end(place.agent, End::Broken);
            }
            _ => self.context.verdicts.give_up(names, place.agent, TOO_NEW),
        }
    }

    fn register_hazard(
        &mut self,
        place: Place,
        register: TextId,
        owner: SiteId,
        queue: QueueId,
        write: bool,
    ) {
        let names = self.context.names;
        let after = self.context.order.thread(place.agent).now.after;
        self.context.verdicts.report(("register hazard", place.site), || {
            let register = &names.group.texts[register.index()];
            let queue = &names.group.queues[queue.index()];
            let agent = names.agent(place.agent);
            let (role, verb) = if write { ("write", "overwrites") } else { ("read", "reads") };
            let wait = quoted_or(queue.wait.as_ref(), &format!("a wait for {}", queue.name));
            let mut finding = names
                .draft(
                    Kind::RegisterHazard,
                    Grade::Observed,
                    format!(
                        "{agent} {verb} {register} while an asynchronous operation still owns it"
                    ),
                )
                .at(role, place, format!("{agent} {verb} {register}"))
                .at(
                    "owner",
                    Place { site: owner, ..place },
                    format!("this uses {register}, and is still outstanding on {}", queue.name),
                )
                .help(format!(
                    "add {wait} before {}, or lower the count of the wait that is there",
                    names.locate(place.site)
                ));
            // One wait that is too weak exposes every register between the same two
            // synchronisations.
            finding.also_known_as(names.key(&queue.name, after));
            finding
        });
    }

    fn divergence(&mut self, place: Place, absent: Lanes, at: SiteId) {
        let names = self.context.names;
        self.context.verdicts.report(("divergence", place.site), || {
            let agent = &names.group.agents[place.agent.index()];
            let absent = absent.0 & Lanes::first(agent.lanes).0;
            let mut finding = names
                .draft(Kind::BarrierMisuse, Grade::Observed, format!("the lanes of {} diverge at an instruction that needs them all", agent.name))
                .at("barrier", place, "some lanes are here")
                .at("elsewhere", Place { site: at, ..place }, format!("lanes {absent:#x} are here"))
                .help("make every lane take the same path to it: move it out of the branch, or give all lanes the same trip count");
            finding.also_known_as(names.key("site", [at]));
            finding
        });
    }
}
