//! Records how each agent ended, once nobody can run.
//!
//! Firmware that polls for work has finished its kernel, so it exits, and so does the host. Only
//! kernels and threads are stuck.
//!
//! Invariant: if any agent was abandoned, none is stuck, since the others may be waiting for it.

use trace_device::run::Ending;

use super::Host;
use crate::arch::CoreId;
use crate::execute::polls;
use crate::input::recording::HostStep;
use crate::tile::Tile;
use crate::tile::agents::{Processor, Stop};
use crate::trace::{Issuer, SyncObject, Tracer};

/// How an agent has ended, if nothing more happens.
pub enum End {
    Running,
    Exit,
    Stuck,
    Abandoned(String),
}

impl End {
    pub fn of(tile: &Tile, processor: Processor) -> Self {
        let Some((who, stop)) = tile.agents.stopped(processor) else { return Self::Running };
        match stop {
            Stop::Abandoned(reason) => Self::Abandoned(reason.clone()),
            Stop::UnknownOperand(operand) => Self::Abandoned(format!("{operand} is not known")),
            Stop::Poll { load, .. } if !polls::is_modelled(tile, load.address) => {
                let register = load.address;
                Self::Abandoned(format!(
                    "it waits on register {register:#010x}, which the model does not have"
                ))
            }
            Stop::JumpsToItself if who.in_kernel() => {
                Self::Abandoned("it loops for ever, as a failed assertion does".into())
            }
            Stop::Poll { .. } if !who.in_kernel() => Self::Exit,
            Stop::Halted | Stop::JumpsToItself => Self::Exit,
            // An idle thread has finished only if its core has.
            Stop::Wait(SyncObject::InstructionFifo(thread), _) => {
                match Self::of(tile, Processor::Core(CoreId::of_thread(*thread))) {
                    Self::Exit | Self::Running => Self::Exit,
                    Self::Stuck | Self::Abandoned(_) => Self::Stuck,
                }
            }
            Stop::Wait(..) | Stop::Poll { .. } | Stop::SrcBankBusy => Self::Stuck,
        }
    }
}

pub fn record<'t>(
    agents: impl Iterator<Item = (&'t Tile, Processor)>,
    host: Option<&Host>,
    ending: Ending,
    tracer: &mut Tracer,
) {
    let mut any_is_stuck = false;
    for (tile, processor) in agents {
        let Some((who, stop)) = tile.agents.stopped(processor) else { continue };
        match End::of(tile, processor) {
            End::Abandoned(reason) => {
                debug_assert_eq!(ending, Ending::CutShort);
                tracer.abandon(*who, &reason);
            }
            _ if ending == Ending::CutShort => {}
            End::Running => {}
            End::Exit => tracer.exit(who.labelled("end")),
            End::Stuck => {
                any_is_stuck = true;
                record_stuck(tile, tracer, processor, *who, stop);
            }
        }
    }
    let Some(host) = host.filter(|_| ending == Ending::Whole) else { return };
    match host.next_step() {
        // No stuck kernel explains why the launch never ends, so the model has missed something.
        Some(HostStep::AwaitDone(xy)) if !any_is_stuck => {
            let reason =
                format!("the firmware of {xy} never reports that it is done, and no kernel waits");
            tracer.abandon(host.issuer("wait for the launch to end"), &reason);
        }
        _ => tracer.exit(host.issuer("end")),
    }
}

fn record_stuck(tile: &Tile, tracer: &mut Tracer, processor: Processor, who: Issuer, stop: &Stop) {
    match (stop, processor) {
        (&Stop::Poll { load, .. }, Processor::Core(core)) => {
            polls::record_stuck(tile, tracer, core, load);
        }
        (&Stop::Wait(object, op), _) => {
            let who = match object {
                SyncObject::InstructionFifo(_) => tile.issuer(processor),
                SyncObject::ThreadIdle(_) => who.labelled("wait for the thread"),
                SyncObject::Mailbox { .. } => who.labelled("mailbox"),
                _ => who,
            };
            let object = match object {
                SyncObject::Semaphore(index) => tile.semaphores.object(tracer, index),
                _ => tracer.object(tile.name, object),
            };
            tracer.stuck(who, object, op);
        }
        _ => {}
    }
}
