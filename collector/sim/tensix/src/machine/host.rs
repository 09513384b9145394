//! Replays what the host did: it writes until it comes to a tile that it had waited for.

use std::collections::BTreeSet;

use trace_formats::AgentId;

use super::Network;
use crate::arch::Xy;
use crate::execute::{boot, registers};
use crate::input::images::Images;
use crate::input::l1_words::Inputs;
use crate::input::recording::{HostStep, Recording};
use crate::memory::Word;
use crate::tile::Tile;
use crate::tile::address::LOCAL_RAM;
use crate::trace::{Issuer, Tracer};

pub struct Host<'a> {
    agent: AgentId,
    recording: &'a Recording,
    images: &'a Images,
    inputs: &'a Inputs,
    /// Its next step.
    position: usize,
    /// The tiles of the group that it has launched and not yet waited for.
    running: BTreeSet<Xy>,
    /// Why a launch message made no sense. The host goes no further.
    pub refusal: Option<String>,
}

impl<'a> Host<'a> {
    pub fn new(
        agent: AgentId,
        recording: &'a Recording,
        images: &'a Images,
        inputs: &'a Inputs,
    ) -> Self {
        Self {
            agent,
            recording,
            images,
            inputs,
            position: 0,
            running: BTreeSet::new(),
            refusal: None,
        }
    }

    pub fn issuer(&self, label: &'static str) -> Issuer {
        Issuer { agent: self.agent, location: None, label }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    pub fn next_step(&self) -> Option<&'a HostStep> {
        self.recording.steps.get(self.position)
    }

    pub fn launches_more(&self) -> bool {
        self.recording.steps[self.position..].iter().any(|step| self.recording.is_launch(step))
    }

    pub fn may_run(&self, tiles: &[Tile], network: &Network) -> bool {
        let signal = self.recording.layout.go_signal;
        let is_done = |tile: usize| tiles[tile].l1.ram.load(signal, 1) == Word::new(0);
        match self.next_step().filter(|_| self.refusal.is_none()) {
            // Nothing here depends on a tile of another group.
            Some(HostStep::AwaitDone(xy)) => network.index_of(*xy).is_none_or(is_done),
            step => step.is_some(),
        }
    }

    pub fn run(&mut self, tiles: &mut [Tile], network: &mut Network, tracer: &mut Tracer) {
        while let Some(step) = self.next_step().filter(|_| self.may_run(tiles, network)) {
            let (HostStep::AwaitDone(xy) | HostStep::Write { tile: xy, .. }) = step;
            if let Some(tile) = network.index_of(*xy) {
                self.apply(step, &mut tiles[tile], tracer);
            } else if let HostStep::Write { address, data, .. } = step {
                let who = self.issuer("host write");
                network.host_writes(tracer, who, *xy, *address, data.len() as u32);
            }
            let ends_a_launch = matches!(step, HostStep::AwaitDone(_)) && self.running.remove(xy);
            if ends_a_launch && self.running.is_empty() {
                network.end_launch(tracer);
            }
            self.position += 1;
        }
    }

    fn apply(&mut self, step: &HostStep, tile: &mut Tile, tracer: &mut Tracer) {
        match step {
            HostStep::AwaitDone(_) => {
                let who = self.issuer("wait for the launch to end");
                tile.l1.acquire_firmware_flags(tracer, who, self.recording.layout.go_signal, 1);
            }
            HostStep::Write { address, data, .. } => {
                let data = &self.recording.data[data.clone()];
                write(tile, tracer, self.issuer("host write"), *address, data);
                if self.recording.is_launch(step) {
                    self.begin_launch(tile, tracer);
                }
            }
        }
    }

    fn begin_launch(&mut self, tile: &mut Tile, tracer: &mut Tracer) {
        let xy = tile.xy;
        let layout = &self.recording.layout;
        self.running.insert(xy);
        match layout.launch_message(&tile.l1.ram, tile.arch) {
            Ok(message) => boot::begin_launch(tile, tracer, message, |core, at, code| {
                self.images.kernel(xy, core, at, code)
            }),
            Err(problem) => self.refusal = Some(layout.refusal(&format!("on {xy}, {problem}"))),
        }
        if self.inputs.launch == Some((xy, tile.arguments.launches)) {
            for &(address, value) in &self.inputs.words {
                tile.l1.ram.store(address, 4, value);
            }
        }
    }
}

fn write(tile: &mut Tile, tracer: &mut Tracer, who: Issuer, address: u64, data: &[u8]) {
    match u32::try_from(address) {
        Ok(_) if data.is_empty() => {}
        Ok(start @ ..LOCAL_RAM) => {
            tile.l1.store(
                tracer,
                who,
                start,
                data.len() as u32,
                |ram| ram.write(start, data),
                None,
            );
            tile.agents.note_change();
        }
        Ok(start) => {
            for (address, word) in (start..=u32::MAX).step_by(4).zip(data.as_chunks().0) {
                let value = Word::new(u32::from_le_bytes(*word));
                let attempt = registers::write(tile, tracer, who, address, value);
                debug_assert!(attempt.is_ok(), "only an unknown value can be refused");
            }
        }
        Err(_) => {}
    }
}
