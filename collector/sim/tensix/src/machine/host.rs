//! Replays what the host did: it writes until it comes to a tile that it had waited for.

use trace_formats::AgentId;

use super::Machine;
use crate::input::layout::{GO, Layout};
use crate::input::recording::{Recording, Step, go_signal};
use crate::memory::Word;
use crate::tile::address::PRIVATE;
use crate::trace::{Actor, Code};

#[derive(Clone, Copy)]
pub struct Host<'a> {
    agent: AgentId,
    pub recording: &'a Recording,
    /// Its next step.
    pub position: usize,
}

impl<'a> Host<'a> {
    pub fn new(agent: AgentId, recording: &'a Recording) -> Self {
        Self { agent, recording, position: 0 }
    }

    pub fn actor(&self, what: &'static str) -> Actor {
        Actor { agent: self.agent, place: None, what }
    }

    pub fn next_step(&self) -> Option<&'a Step> {
        self.recording.steps.get(self.position)
    }

    pub fn launches_more(&self) -> bool {
        let Recording { arch, steps, data: all, .. } = self.recording;
        steps[self.position..].iter().any(|step| {
            matches!(step, Step::Write { address, data, .. } if go_signal(arch, *address, &all[data.clone()]) == Some(GO))
        })
    }
}

impl Machine<'_> {
    pub(super) fn host_may_run(&self) -> bool {
        match self.host.and_then(|host| host.next_step()).filter(|_| self.bad_launch.is_none()) {
            Some(Step::Await(xy)) => self.positions.get(xy).is_none_or(|&tile| {
                self.tiles[tile].l1.load(Layout::of(self.setting.arch).go_signal, 1) == Word::new(0)
            }),
            step => step.is_some(),
        }
    }

    pub(super) fn run_host(&mut self) {
        while let Some(host) = self.host.filter(|_| self.host_may_run()) {
            let Some(step @ (Step::Await(xy) | Step::Write { tile: xy, .. })) = host.next_step()
            else {
                return;
            };
            match (step, self.positions.get(xy).copied()) {
                (_, None) => {}
                (Step::Await(_), Some(tile)) => {
                    let signal = Layout::of(self.setting.arch).go_signal;
                    self.turn(tile).acquire_firmware_flags(
                        host.actor("wait for the launch to end"),
                        signal,
                        1,
                    );
                }
                (Step::Write { address, data, .. }, Some(tile)) => {
                    self.host_write(
                        host.actor("host write"),
                        tile,
                        *address,
                        &host.recording.data[data.clone()],
                    );
                }
            }
            self.host = Some(Host { position: host.position + 1, ..host });
        }
    }

    fn host_write(&mut self, who: Actor, tile: usize, address: u64, data: &[u8]) {
        let arch = self.setting.arch;
        let mut turn = self.turn(tile);
        match u32::try_from(address) {
            Ok(start @ ..PRIVATE) => {
                turn.store_l1(who, start, data.len() as u32, |l1| l1.write(start, data), None)
            }
            Ok(start) => {
                for (address, word) in (start..=u32::MAX).step_by(4).zip(data.as_chunks().0) {
                    // Only an unknown value can be refused, and the host has none.
                    drop(turn.write_register(who, address, Word::new(u32::from_le_bytes(*word))));
                }
            }
            Err(_) => {}
        }
        if go_signal(arch, address, data) == Some(GO) {
            self.begin_launch(tile);
        }
    }

    fn begin_launch(&mut self, tile: usize) {
        let setting = self.setting;
        let xy = self.tiles[tile].xy;
        let layout = Layout::of(setting.arch);
        match layout.launch(&self.tiles[tile].l1, setting.arch) {
            Ok(launch) => self.turn(tile).begin_launch(launch, |core, kernel, bytes| Code {
                core,
                origin: setting.images.kernel(xy, core, kernel.start, bytes),
                kernel,
            }),
            Err(problem) => self.bad_launch = Some(layout.refusal(&format!("on {xy}, {problem}"))),
        }
    }
}
