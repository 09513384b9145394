//! Records how each agent ended, once nobody can run.
//!
//! Firmware that polls for work has finished its kernel, so it exits, and so does the host. Only
//! kernels and threads are stuck. If any agent was lost, the others may be waiting for it, and none
//! is.

use super::Machine;
use crate::arch::CoreId;
use crate::input::recording::Step;
use crate::tile::{Role, Stop, Tile};
use crate::trace::{Actor, Key};

enum End {
    Exit,
    Stuck,
    Lost(String),
}

fn end_of(tile: &Tile, role: Role) -> End {
    let Some((who, stop)) = &tile.status[role.index()].stop else { return End::Exit };
    match stop {
        Stop::Lost(reason) => End::Lost(reason.clone()),
        Stop::Poll { load, .. } if !tile.can_change(load.address) => End::Lost(format!(
            "it waits on register {:#010x}, which the model does not have",
            load.address
        )),
        Stop::Spin if who.in_kernel() => {
            End::Lost("it loops for ever, as a failed assertion does".into())
        }
        Stop::Poll { .. } if !who.in_kernel() => End::Exit,
        Stop::Ended | Stop::Spin => End::Exit,
        Stop::Wait(Key::Instructions(thread), _) => {
            match end_of(tile, Role::Core(CoreId::of_thread(*thread))) {
                End::Exit => End::Exit,
                _ => End::Stuck,
            }
        }
        Stop::Wait(..) | Stop::Poll { .. } | Stop::Give => End::Stuck,
    }
}

impl Machine<'_> {
    /// Whether every launch has started, and every agent has got as far as it can.
    pub fn has_run_all(&mut self) -> bool {
        let is_over = |&(tile, role): &(usize, Role)| {
            let tile = &mut self.tiles[tile];
            !tile.may_run(role) && !matches!(end_of(tile, role), End::Lost(_))
        };
        self.agents.iter().all(is_over) && self.host.is_none_or(|host| !host.launches_more())
    }

    pub(super) fn end(&mut self) {
        let ends: Vec<_> =
            self.agents.iter().map(|&(tile, role)| end_of(&self.tiles[tile], role)).collect();
        let any_lost = ends.iter().any(|end| matches!(end, End::Lost(_)));
        let any_stuck = ends.iter().any(|end| matches!(end, End::Stuck));
        for ((tile, role), end) in self.agents.clone().into_iter().zip(ends) {
            let Some((who, stop)) = self.tiles[tile].status[role.index()].stop.clone() else {
                continue;
            };
            match end {
                End::Lost(reason) => self.trace.lose(who, &reason),
                _ if any_lost => {}
                End::Exit => self.trace.exit(who.doing("end")),
                End::Stuck => self.record_stuck(tile, role, who, stop),
            }
        }
        let Some(host) = self.host.filter(|_| !any_lost) else { return };
        match host.next_step() {
            Some(Step::Await(xy)) if !any_stuck => {
                let reason = format!(
                    "the firmware of {xy} never reports that it is done, and no kernel waits"
                );
                self.trace.lose(host.actor("wait for the launch to end"), &reason);
            }
            _ => self.trace.exit(host.actor("end")),
        }
    }

    fn record_stuck(&mut self, tile: usize, role: Role, who: Actor, stop: Stop) {
        let mut turn = self.turn(tile);
        match (stop, role) {
            (Stop::Poll { load, .. }, Role::Core(core)) => turn.record_stuck_poll(core, load),
            (Stop::Wait(key, op), _) => {
                let who = match (key, role) {
                    (Key::Instructions(_), _) => turn.actor(role),
                    (Key::Idle(_), _) => who.doing("wait for the thread"),
                    (Key::Mailbox { .. }, _) => who.doing("mailbox"),
                    _ => who,
                };
                let object = turn.object(key);
                turn.trace.stuck(who, object, op);
            }
            _ => {}
        }
    }

    /// Gives up on the agents that could still run.
    pub(super) fn end_early(&mut self, reason: &str) {
        let running: Vec<_> =
            self.agents.iter().copied().filter(|&(t, role)| self.tiles[t].may_run(role)).collect();
        let (tile, role) = running.first().copied().unwrap_or(self.agents[0]);
        let who = self.turn(tile).actor(role);
        self.trace.lose(who, reason);
    }
}
