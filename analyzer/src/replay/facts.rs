//! Events that involve no object. Some move an agent's own clocks; others are facts to judge.

use trace_formats::{Event, Lanes, Op, QueueId, Scope, SiteId, TextId};

use super::{End, Replay};
use crate::draft::Point;
use crate::fix::{Advice, Insertion};
use crate::{Abandonment, Gap, Grade, Kind, Role};

impl Replay<'_> {
    #[inline]
    pub(super) fn apply_local(&mut self, point: Point, event: &Event) {
        let clocks = &mut self.context.clocks;
        let agent = point.agent;
        match event.op {
            Op::SyncLanes => clocks.sync_lanes(agent, event.lanes),
            Op::Converge if self.lanes_keep_up => clocks.share_reads(agent, event.lanes),
            Op::Converge => self.has_convergence = true,
            Op::Exchange { load } => clocks.state_mut(agent).exchange(load, event.lanes),
            Op::Fence | Op::ProxyFence if clocks.disregards(event) => {}
            Op::Fence => clocks.fence(point, event),
            Op::ProxyFence => clocks.proxy_fence(agent, event),
            _ => self.apply_rare(point, event),
        }
    }

    #[cold]
    fn apply_rare(&mut self, point: Point, event: &Event) {
        let names = self.context.names;
        match event.op {
            Op::Exit => self.exit(point),
            Op::WriteBack => self.context.clocks.write_back(point.agent),
            Op::Settle { queue } => self.context.clocks.settle(point.agent, queue),
            Op::InvalidateCache if event.scope == Scope::Domain => {
                self.context.clocks.invalidate_private_cache(point.agent)
            }
            Op::InvalidateCache => self.context.clocks.invalidate_domain_cache(point.agent),
            Op::Overrun { .. } | Op::ReadUnwritten { .. } | Op::CannotStart { .. } => {
                self.apply_buffer_fact(point, event)
            }
            Op::TouchRegister { register, owner, queue, write } => {
                self.register_hazard(point, register, owner, queue, write)
            }
            Op::Misuse { .. } => self.apply_misuse(point, event),
            Op::Diverge { absent, at } => self.divergence(point, absent, at),
            Op::Unknown { reason } => {
                let reason = &names.group.texts[reason.index()];
                let site = names.locate(point.site);
                let text = &names.site(point.site).text;
                let is_placed = reason.contains(&site) || text.is_empty() || text == reason;
                self.context.conclusions.add_gap(Gap::Stopped {
                    reason: reason.clone(),
                    site: (!is_placed).then(|| names.site_at(point)),
                });
                self.end(point.agent, End::Broken);
            }
            Op::Lost { records } => {
                self.has_loss = true;
                let agent = names.agent(point.agent).into();
                let records = (records > 0).then_some(records);
                self.context.conclusions.add_gap(Gap::Lost { agent, records });
                self.end(point.agent, End::Broken);
            }
            _ => self.context.conclusions.give_up(names, point.agent, Abandonment::UnknownEvent),
        }
    }

    fn register_hazard(
        &mut self,
        point: Point,
        register: TextId,
        owner: SiteId,
        queue: QueueId,
        write: bool,
    ) {
        let names = self.context.names;
        let after = self.context.clocks.state(point.agent).now.after;
        self.context.conclusions.report(("register hazard", point.site), || {
            let register = &names.group.texts[register.index()];
            let queue = &names.group.queues[queue.index()];
            let agent = names.agent(point.agent);
            let role = if write { Role::Write } else { Role::Read };
            let verb = if write { "overwrites" } else { "reads" };
            let wait = Insertion::wait_for(queue);
            let mut finding = names
                .draft(
                    Kind::RegisterHazard,
                    Grade::Observed,
                    format!(
                        "{agent} {verb} {register} while an asynchronous operation still owns it"
                    ),
                )
                .at(role, point, format!("{agent} {verb} {register}"))
                .at(
                    Role::Owner,
                    Point { site: owner, ..point },
                    format!("this uses {register}, and is still outstanding on {}", queue.name),
                )
                .fix(Advice::WaitForRegister { wait, owner: names.site(owner).clone() });
            // One wait that is too weak exposes every register between the same two
            // synchronisations.
            finding.also_known_as(names.key(&queue.name, after));
            finding
        });
    }

    fn divergence(&mut self, point: Point, absent: Lanes, at: SiteId) {
        let names = self.context.names;
        self.context.conclusions.report(("divergence", point.site), || {
            let agent = &names.group.agents[point.agent.index()];
            let absent = absent.0 & Lanes::first(agent.lanes).0;
            let mut finding = names
                .draft(
                    Kind::BarrierMisuse,
                    Grade::Observed,
                    format!(
                        "the lanes of {} diverge at an instruction that needs them all",
                        agent.name
                    ),
                )
                .at(Role::Barrier, point, "some lanes are here")
                .at(
                    Role::Elsewhere,
                    Point { site: at, ..point },
                    format!("lanes {absent:#x} are here"),
                )
                .fix(Advice::Converge);
            finding.also_known_as(names.key("site", [at]));
            finding
        });
    }
}
