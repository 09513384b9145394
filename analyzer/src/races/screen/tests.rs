//! The property tests show that the screen misses no byte. These show that it suspects few.

use trace_formats::{Source, text};

use crate::Options;
use crate::cursor::Streams;
use crate::draft::Names;
use crate::races::Method;
use crate::replay::{Replay, ReplayHints, ReplayResult};

const WARPS: &str = "agent w0..2 lanes=4 independent\nmemory m bytes=64\nqueue q\nbarrier b\n";

fn replay(text: &str, hints: ReplayHints) -> ReplayResult {
    let trace = text::parse(text).unwrap();
    let group = trace.group(0).unwrap();
    let names = Names { header: trace.header(), group: &group };
    Replay::new(Streams { source: &trace, index: 0, names }, hints, None, Options::default()).run()
}

fn suspects(steps: &str, hints: ReplayHints) -> Vec<(u32, u32)> {
    let hints = ReplayHints { method: Method::Screen, ..hints };
    match replay(&format!("{WARPS}{steps}"), hints).next_method {
        None => Vec::new(),
        Some(Method::Explain(suspects)) => {
            suspects.0[0].iter().map(|range| (range.start, range.end)).collect()
        }
        Some(other) => panic!("the screen gave way to {other:?}"),
    }
}

#[test]
fn correct_idioms_leave_no_suspect() {
    for steps in [
        "repeat 3\nall write m 16*agent+4*lane:4\nall meet b\n\
         all read m 0..4@0:32\nall meet b\nend",
        "repeat 3\nw0 write m 4*((lane+i)%4):4\nw0 sync-lanes\nend",
        "all write m 8*agent+2*lane:2\nall read m 8*agent+2*lane:2\nall write m 32+4*agent+lane:1",
        "repeat 3\nall write m 0..4@0:4 atomic\nend\nall meet b\nall read m 0:4",
        "w0 write m 4*lane:4 queue=q\nw0 drain q\nw0 read m 4*lane:4\nall meet b\nw1 write m 0:16",
        "w0 write m 0:16\nw0 proxy-fence\nall meet b\nw1 read m 0:16 async",
    ] {
        assert_eq!(suspects(steps, ReplayHints::default()), [], "{steps}");
    }
}

#[test]
fn only_the_bytes_of_a_race_are_suspects() {
    let steps = "w0 write m 16*lane:16\nw1 read m 18:2";
    assert_eq!(suspects(steps, ReplayHints::default()), [(18, 20)]);
}

#[test]
fn a_common_mutex_clears_only_the_bytes_that_it_guards() {
    let section = |agent| format!("w{agent} lock l\nw{agent} write m 0:4\nw{agent} unlock l\n");
    let steps =
        format!("mutex l ordered\nw0 write m 8:4\n{}{}w1 write m 8:4", section(0), section(1));
    assert_eq!(suspects(&steps, ReplayHints::default()), []);
    let without_edges = ReplayHints { acquiring_locks: Some([].into()), ..Default::default() };
    assert_eq!(suspects(&steps, without_edges), [(8, 12)]);
}

fn first_method_after(method: Method, steps: &str) -> Option<Method> {
    let text = format!("agent w0..2 lanes=64\nmemory m bytes=1048576\nbarrier b\n{steps}");
    replay(&text, ReplayHints { method, ..Default::default() }).next_method
}

#[test]
fn the_screen_gets_only_long_runs_that_do_not_repeat() {
    let sweep = |rows: u32| format!("repeat {rows}\nall read m 256*i+4*lane:4\nall meet b\nend\n");
    let looped = format!("repeat 150 j\n{}end\n", sweep(250));
    assert_eq!(first_method_after(Method::PatternsFirst, &sweep(1000)), Some(Method::Screen));
    assert_eq!(first_method_after(Method::PatternsFirst, &sweep(50)), None);
    assert_eq!(first_method_after(Method::PatternsFirst, &looped), None);
    assert_eq!(first_method_after(Method::Screen, &sweep(1000)), None);
    assert_eq!(first_method_after(Method::Screen, &looped), Some(Method::Patterns));
}

#[test]
fn only_a_word_with_no_common_mutex_breaks_the_lock_discipline() {
    let next_method = |steps: &str| {
        let text = format!("agent t0..2\nmemory m bytes=64\nmutex k,l ordered\n{steps}");
        replay(&text, ReplayHints { method: Method::Discipline, ..Default::default() }).next_method
    };
    let section = |agent, mutex| {
        format!("t{agent} lock {mutex}\nt{agent} write m 0:8\nt{agent} unlock {mutex}\n")
    };
    let kept = section(0, "l") + &section(1, "l") + "all write m 8+4*agent:4\nall read m 16:4\n";
    assert_eq!(next_method(&kept), None);
    assert_eq!(next_method(&(kept.clone() + &section(1, "k"))), Some(Method::Screen));
    assert_eq!(next_method(&(kept + "t1 write m 16:4")), Some(Method::Screen));
}
