//! Scalar agents that nearly keep the lock discipline. It must clear only those with no race, in
//! the order of the run or in another.

use fastrand::Rng;

use crate::screen::{agree, pick};

/// Nearly always the usual choice.
fn rarely(rng: &mut Rng, usual: &str, others: &[&str]) -> String {
    if rng.u8(..30) == 0 { pick(rng, others) } else { usual }.into()
}

/// Mutex `n` guards word `n`, agent `n` owns word `2 + n`, and word 5 is only read.
fn section(rng: &mut Rng) -> String {
    let (agent, mutex) = (rng.usize(..3), rng.usize(..2));
    let mut steps = Vec::new();
    for _ in 0..rng.usize(1..3) {
        let (verb, word) = match rng.u8(..4) {
            0 => ("read", 5),
            1 => (pick(rng, &["read", "write"]), 2 + agent),
            _ => (pick(rng, &["read", "write"]), mutex),
        };
        let verb = rarely(rng, verb, &["write"]);
        let bytes = rarely(rng, &format!("{}:4", 4 * word), &["0:4", "0:8", "3:2", "9:1", "22:4"]);
        let way = rarely(rng, "", &["queue=q", "async", "atomic", "volatile", "collective"]);
        steps.push(format!("{verb} m {bytes} {way}"));
    }
    let depth = [0, 2, 2].get(rng.usize(..30)).copied().unwrap_or(1);
    for mutex in [mutex, 1 - mutex].into_iter().take(depth) {
        let mut weakness = || rarely(rng, "", &["order=relaxed", "promise=nothing"]);
        steps.insert(0, format!("lock l{mutex} {}", weakness()));
        steps.push(format!("unlock l{mutex} {}", weakness()));
    }
    steps.iter().map(|step| format!("a{agent} {step}\n")).collect()
}

#[test]
fn the_lock_discipline_hides_no_race() {
    agree(|rng| {
        let sections: String = (0..rng.usize(2..14)).map(|_| section(rng)).collect();
        let head = "agent a0..3\nmemory m bytes=24\nqueue q\nmutex l0,l1 ordered";
        format!("{head}\n{sections}all drain q\n")
    });
}
