//! The rules that the twin's programs do not reach: ties, counts, exits, copies and losses.

mod twin;

use super::{Grouping, State, Table, Tally};

fn table(text: &str) -> Table {
    let mut tally = Tally::new(Grouping::Agent);
    tally.add(&trace_formats::text::parse(text).unwrap(), "trace");
    tally.finish()
}

/// For each wait that took time, longest first: its agent, and its ender and wake-up if it has one.
fn enders(text: &str) -> Vec<String> {
    let describe = |wait: super::LongWait| match wait.ended_by {
        Some(ender) => format!("{} by {} +{}", wait.agent, ender.agent, ender.wake_up),
        None => wait.agent,
    };
    table(text).longest.into_iter().map(describe).collect()
}

#[test]
fn a_counted_barrier_is_over_at_its_count() {
    let text = "agent a,b,c,d
        barrier pair
        all meet pair expected=2
        a time meet pair begin=0 cycles=130
        b time meet pair begin=100 cycles=20
        c time meet pair begin=110 cycles=95
        d time meet pair begin=200 cycles=1";
    assert_eq!(enders(text), ["a by b +30", "c by d +5", "b by b +20", "d by d +1"]);
}

#[test]
fn a_second_arrival_belongs_to_the_next_generation() {
    let text = "agent a,b
        barrier split
        a time meet split begin=0 cycles=130
        b time signal split begin=100 cycles=0
        b time signal split begin=120 cycles=0";
    assert_eq!(enders(text), ["a by b +30"]);
}

#[test]
fn an_exit_ends_the_waits_for_that_member() {
    let text = "agent a,b
        barrier all_in
        a meet all_in
        b done
        a time meet all_in begin=0 cycles=105
        b time run begin=0 cycles=100";
    assert_eq!(enders(text), ["a by b +5"]);
}

#[test]
fn a_wait_for_two_pages_ends_at_the_second_push_and_a_receive_at_the_first_send() {
    let signals = "repeat 3\na time signal it begin=100*i+100 cycles=0\nend
        b time wait it begin=0 cycles=350";
    let trace = |events| format!("agent a,b\n{events}\n{signals}");
    let buffer = trace("circular-buffer it pages=4\na post it\nb wait it at-least=2");
    assert_eq!(enders(&buffer), ["b by a +150"]);
    assert_eq!(enders(&trace("mailbox it capacity=4\na send it\nb receive it")), ["b by a +250"]);
    assert_eq!(enders(&trace("semaphore it")), ["b by a +50"], "a profile has no amounts");
}

#[test]
fn a_value_is_not_followed_past_signals_that_have_no_timing() {
    let text = "agent a,b
        semaphore it
        repeat 2
          a post it
          b wait it
          b get it
          a time signal it begin=100*i+50 cycles=0
          b time wait it begin=100*i cycles=55
        end";
    assert_eq!(enders(text), ["b by a +5", "b by a +5"]);
}

#[test]
fn a_chain_of_signals_at_one_cycle_leads_to_its_root() {
    let text = "header clock=modelled
        agent load,math,store
        semaphore a_free
        semaphore b_free
        load time wait a_free begin=0 cycles=100
        math time wait b_free begin=0 cycles=100
        math time signal a_free begin=100 cycles=0
        store time signal b_free begin=30 cycles=70";
    let table = table(text);
    let [blame] = &table.all.root_causes[..] else { panic!("{:?}", table.all.root_causes) };
    let causes: Vec<_> = blame.causes.iter().map(|cause| (cause.state, cause.cycles)).collect();
    assert_eq!(blame.agent, "store");
    assert_eq!(causes, [(State::Signalling, 140), (State::Working, 60)]);
}

#[test]
fn a_copy_with_no_timing_is_in_flight_until_the_first_return() {
    let text = "agent a,b,c
        phase-barrier full count=1
        a signal full bytes=64
        a time signal full begin=10 cycles=0
        b time wait full begin=0 cycles=500
        c time wait full begin=0 cycles=520";
    assert_eq!(enders(text), ["c by a +20", "b by a +0"]);
}

#[test]
fn nobody_is_blamed_while_the_true_ender_s_records_are_lost() {
    let text = "agent a,b,slow
        barrier it
        slow lost
        a time meet it begin=0 cycles=100
        b time meet it begin=10 cycles=90
        a time meet it begin=200 cycles=80
        b time meet it begin=210 cycles=70
        slow time meet it begin=275 cycles=5";
    assert_eq!(enders(text), ["a", "b", "a by slow +5", "b by slow +5", "slow by slow +5"]);
}

#[test]
fn a_longer_group_joins_the_intervals_of_a_shorter_one() {
    let table = table(
        "agent a\na time stall begin=0 cycles=20
         group\nagent a\na time run begin=5000 cycles=1000\na time stall begin=5030 cycles=40",
    );
    assert_eq!((table.course.width(), table.course.intervals.len()), (32, 32));
    assert_eq!(table.stalls[0].over_time[..4], [22, 32, 6, 0]);
    let first = &table.course.intervals[0];
    assert_eq!((first.stalled, first.run_cycles, first.waits.count()), (22, 52, 2));
}

#[test]
fn the_longest_waits_are_kept_of_each_sort() {
    let table = table(
        "agent a\nrepeat 150\na time stall begin=1000*i cycles=i+1\na time stall begin=i\nend",
    );
    let (stuck, returned) = table.longest.split_at(100);
    assert!(
        stuck.iter().map(|wait| (wait.has_returned, wait.begin)).eq((0..100).map(|i| (false, i)))
    );
    assert!(returned.iter().map(|wait| wait.cycles).eq((51..=150).rev()));
}

#[test]
fn times_at_the_end_of_the_range_saturate() {
    let table = table(
        "agent a,b\nbarrier it\nall time meet it begin=0 cycles=0xffffffffffffffff
         all time meet it begin=0xfffffffffffffffe cycles=9",
    );
    assert_eq!((table.all.cycles.total(), table.all.share), (u64::MAX, 1.0));
}
