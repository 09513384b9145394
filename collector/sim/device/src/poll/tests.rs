//! Loops in a toy instruction set. Instruction 0 polls into register 0.

use super::*;
use crate::flow::{Code, EXIT, Successors};

/// An instruction's effect, its inputs, its outputs and its successors.
type Toy = (Effect, &'static [u8], &'static [u8], &'static [Pc]);

const POLL: Toy = (Effect::Other, &[], &[0], &[1]);
const LEAVE: Toy = (Effect::Other, &[], &[], &[EXIT]);

/// The poll, a test of its result, a count of tries, and a branch on that count to `on_timeout`.
fn counting_loop(on_timeout: Toy) -> [Toy; 6] {
    let test: Toy = (Effect::Branch, &[0], &[], &[5, 2]);
    let count: Toy = (Effect::None, &[1], &[1], &[3]);
    let timeout: Toy = (Effect::Branch, &[1], &[], &[0, 4]);
    [POLL, test, count, timeout, on_timeout, LEAVE]
}

const ROUND: [Pc; 4] = [1, 2, 3, 0];

impl Code for [Toy] {
    fn instruction_count(&self) -> usize {
        self.len()
    }

    fn successors(&self, pc: Pc) -> Successors {
        self[pc].3.into()
    }
}

impl Dataflow for [Toy] {
    type Register = u8;

    fn inputs(&self, pc: Pc) -> impl Iterator<Item = u8> {
        self[pc].1.iter().copied()
    }

    fn outputs(&self, pc: Pc) -> impl Iterator<Item = u8> {
        self[pc].2.iter().copied()
    }

    fn is_conditional(&self, _: Pc) -> bool {
        false
    }

    fn effect(&self, pc: Pc) -> Effect {
        self[pc].0
    }
}

#[test]
fn a_count_may_lead_to_a_sleep_or_a_trap_but_not_out() {
    let holds = |on_timeout| never_leaves(&counting_loop(on_timeout)[..], &ROUND);
    assert!(holds((Effect::None, &[], &[], &[0])));
    assert!(holds((Effect::None, &[], &[], &[])));
    assert!(!holds(LEAVE));
    assert!(!holds((Effect::Other, &[], &[], &[0])));
}

const SITE: PollSite = PollSite { pc: 0, lanes: 1 };
const ATTEMPT: Attempt = Attempt {
    site: SITE,
    reading: 7,
    effects: 0,
    is_of_device_memory: true,
    is_atomic: false,
    is_bare_retry: false,
};

#[test]
fn only_a_poll_that_gets_nowhere_sleeps() {
    let mut polls = Polls::default();
    assert_eq!(polls.fail(ATTEMPT, ()), Backoff::Yield);
    assert_eq!(polls.fail(ATTEMPT, ()), Backoff::Sleep);
    assert_eq!(polls.fail(Attempt { effects: 1, ..ATTEMPT }, ()), Backoff::Demote);
    assert_eq!(polls.fail(Attempt { reading: 8, ..ATTEMPT }, ()), Backoff::Yield);
}

/// A thread that goes round `ROUND` for ever.
struct Spinner {
    code: [Toy; 6],
    polls: Polls<()>,
    steps: usize,
}

impl Sleeper for Spinner {
    type Subject = ();

    fn polls(&mut self) -> &mut Polls<()> {
        &mut self.polls
    }

    fn step(&mut self) -> Option<Pc> {
        let pc = ROUND[self.steps % ROUND.len()];
        self.steps += 1;
        if pc == 0 {
            self.polls.fail(ATTEMPT, ());
        }
        Some(pc)
    }

    fn never_leaves(&self, path: &[Pc]) -> bool {
        never_leaves(&self.code[..], path)
    }
}

/// The first fate other than going on, and the repeats by then.
fn end_of(on_timeout: Toy, neighbours: Neighbours) -> (Fate, u32) {
    let mut spinner =
        Spinner { code: counting_loop(on_timeout), polls: Polls::default(), steps: 0 };
    loop {
        while spinner.polls.fail(ATTEMPT, ()) != Backoff::Sleep {}
        let fate = examine(&mut spinner, SITE, neighbours);
        if fate != Fate::GoesOn {
            return (fate, spinner.polls.find(SITE).unwrap().repeats);
        }
    }
}

#[test]
fn a_loop_with_a_way_out_is_never_called_stuck() {
    assert_eq!(end_of((Effect::None, &[], &[], &[0]), Neighbours::None), (Fate::Sleeps, 2));
    let (alone, repeats) = end_of(LEAVE, Neighbours::None);
    assert!(alone == Fate::Hopeless && repeats >= HOPELESS_REPEATS);
    let (parked, repeats) = end_of(LEAVE, Neighbours::MayWrite);
    assert!(parked == Fate::Sleeps && (PARKING_REPEATS..HOPELESS_REPEATS).contains(&repeats));
}
