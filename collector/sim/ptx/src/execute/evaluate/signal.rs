//! `printf`, `assert` and `griddepcontrol`, in a launch that is computed.

use trace_device::compute::printf;
use trace_device::run::Scheduler;

use super::Context;
use crate::machine::At;
use crate::machine::address::Location;
use crate::machine::memory::Memory;
use crate::machine::warp::Warp;
use crate::program::evaluation::HostSignal;
use crate::program::{Reg, Space};

/// A longer string is cut short.
const LONGEST_STRING: u32 = 1 << 16;

/// Returns whether the warp's turn ends.
pub(super) fn send(
    cx: &mut Context,
    scheduler: &mut Scheduler,
    at: At,
    signal: &HostSignal,
) -> bool {
    let at = at.with(at.lanes & !cx.trace.doubtful_lanes);
    match *signal {
        HostSignal::Print(operands) => at.each_lane().for_each(|at| print(cx, at, operands)),
        HostSignal::FailedAssertion(operands) => {
            at.each_lane().for_each(|at| fail_assertion(cx, at, operands));
        }
        HostSignal::WillWait if cx.plan.config.starts_early => {
            scheduler.demote(at.agent());
            return true;
        }
        HostSignal::WillWait => {}
        HostSignal::HasWaited => cx.trace.recorder.global.stage.has_waited = true,
        HostSignal::Trigger => cx.trace.recorder.global.stage.has_triggered = true,
    }
    false
}

/// The memory of one thread, by generic addresses.
struct Thread<'a, 'm> {
    warp: &'a Warp,
    memory: &'a mut Memory<'m>,
    lane: usize,
    /// The address of the arguments that are left.
    arguments: u64,
}

impl Thread<'_, '_> {
    fn locate(&self, address: u64) -> Location {
        self.warp.locate(Space::Generic, address, self.lane)
    }

    fn string(&mut self, address: u64) -> Vec<u8> {
        let start = self.locate(address);
        let bytes =
            (0..LONGEST_STRING).map(|offset| self.memory.read_number(start.plus(offset), 1));
        bytes
            .take_while(|&(byte, taint)| byte != 0 && taint.is_known())
            .map(|it| it.0 as u8)
            .collect()
    }
}

impl printf::Arguments for Thread<'_, '_> {
    fn next(&mut self, bytes: u64) -> Option<u64> {
        let address = self.arguments.checked_next_multiple_of(bytes)?;
        self.arguments = address.wrapping_add(bytes);
        let (value, taint) = self.memory.read_number(self.locate(address), bytes as u32);
        (taint.is_known() || taint.is_arbitrary()).then_some(value)
    }

    fn next_string(&mut self) -> Option<Vec<u8>> {
        let address = self.next(8)?;
        Some(if address == 0 { b"(null)".into() } else { self.string(address) })
    }
}

fn print(cx: &mut Context, at: At, operands: [Reg; 2]) {
    let [format, arguments] = operands.map(|register| cx.warp.first(at, register));
    let lane = at.first_lane();
    let mut thread = Thread { warp: cx.warp, memory: &mut cx.memory, lane, arguments };
    let format = thread.string(format);
    let text = printf::format(&format, &mut thread);
    if let Some(mut console) = cx.trace.recorder.global.console() {
        console.print(&text);
    }
}

fn fail_assertion(cx: &mut Context, at: At, operands: [Reg; 10]) {
    let [text, file, function, line, ids @ ..] = operands.map(|it| cx.warp.first(at, it));
    let lane = at.first_lane();
    let mut thread = Thread { warp: cx.warp, memory: &mut cx.memory, lane, arguments: 0 };
    let [text, file, function] = [text, file, function]
        .map(|address| String::from_utf8_lossy(&thread.string(address)).into_owned());
    let [block, thread] =
        [&ids[..3], &ids[3..]].map(|it| format!("[{},{},{}]", it[0], it[1], it[2]));
    if let Some(mut console) = cx.trace.recorder.global.console() {
        console.failed_assertions.push(format!(
            "{file}:{line}: {function}: block: {block}, thread: {thread} Assertion `{text}` failed."
        ));
    }
}
