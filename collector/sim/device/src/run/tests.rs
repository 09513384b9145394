//! The run loop, on a machine whose one agent waits for a byte of device memory to be 1.

use std::cell::RefCell;

use super::*;
use crate::{Contents, Purpose, Taint};

struct Handoff<'a> {
    flag: u64,
    poller: AgentState,
    record: &'a RefCell<Vec<String>>,
}

impl Machine for Handoff<'_> {
    fn agent_count(&self) -> usize {
        1
    }

    fn can_run(&mut self, _: AgentId) -> bool {
        self.poller == AgentState::Active
    }

    fn take_turn(&mut self, agent: AgentId, turn: &mut Turn) {
        turn.steps += 1;
        let value = turn.memory.read_number(self.flag, 1);
        if let Some(log) = &mut turn.log {
            let results = [InstructionLog::register("r0", 1, |_| value)];
            log.instruction(agent, "line 7", 1, "poll", &results);
        }
        self.poller = match value.0 {
            0 => AgentState::PollingDeviceMemory,
            1 => AgentState::Exited,
            _ => AgentState::Active,
        };
    }

    fn break_stall(&mut self, _: &mut Turn) -> bool {
        false
    }

    fn wake_pollers(&mut self) {
        if self.poller == AgentState::PollingDeviceMemory {
            self.poller = AgentState::Active;
        }
    }

    fn state(&self, _: AgentId) -> AgentState {
        self.poller
    }

    fn abandon(&mut self, _: AgentId, reason: &str) {
        self.poller = AgentState::Abandoned;
        self.record.borrow_mut().push(reason.into());
    }

    fn must_stop(&self) -> bool {
        false
    }

    fn finish(self: Box<Self>, ending: Ending, _: &DeviceMemory) -> io::Result<bool> {
        self.record.borrow_mut().push(format!("{ending:?}"));
        Ok(false)
    }
}

/// Resumes a group once for each value of its flag. Returns what the loop said and did.
fn run(neighbours: Neighbours, values: &[u8]) -> (Vec<Progress>, RunSummary, Vec<String>, String) {
    let mut memory = DeviceMemory::default();
    let flag = memory.allocate("flag", 1, Contents::zero(), Purpose::Buffer).unwrap();
    let record = RefCell::default();
    let options = RunOptions { step_limit: 5, ..RunOptions::default() };
    let mut log = Vec::new();
    let machine = Handoff { flag, poller: AgentState::Active, record: &record };
    let mut group = RunningGroup::new(Box::new(machine), &options, neighbours);
    group.log_to(&mut log);
    let mut progress = Vec::new();
    for &value in values {
        memory.write(flag, &[value], Taint::KNOWN);
        progress.push(group.resume(&mut memory));
    }
    let summary = group.finish(&memory).unwrap();
    (progress, summary, record.into_inner(), String::from_utf8(log).unwrap())
}

#[test]
fn a_parked_group_goes_on_only_after_a_write() {
    let (progress, summary, record, log) = run(Neighbours::MayWrite, &[0, 0, 1]);
    assert_eq!(progress, [Progress::Parked, Progress::Parked, Progress::Ended]);
    assert_eq!(summary.steps, 2);
    assert_eq!(record, ["Whole"]);
    assert_eq!(log.lines().last(), Some("agent 0  line 7  lanes 0x1  poll  ->  r0 = 0x1"));
}

#[test]
fn a_poll_is_a_hang_only_if_no_other_group_may_write() {
    assert_eq!(run(Neighbours::None, &[0]).2, ["Whole"]);
    assert_eq!(run(Neighbours::MayWrite, &[0]).2, [WAITS_FOR_ANOTHER_GROUP, "CutShort"]);
}

#[test]
fn the_step_limit_cuts_a_run_short() {
    let (progress, summary, record, _) = run(Neighbours::None, &[2]);
    assert_eq!(progress, [Progress::Ended]);
    assert!(summary.step_limit_reached);
    assert_eq!(summary.steps, 5);
    assert_eq!(record[1], "CutShort");
}
