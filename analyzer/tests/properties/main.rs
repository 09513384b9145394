//! Seeded property tests. `PROGRAMS=100000` runs more cases than the quick default.

mod litmus;
mod losses;
mod protocols;
mod races;
mod schedules;
mod sets;

/// The seeds to try.
fn seeds(default: u64) -> std::ops::Range<u64> {
    0..std::env::var("PROGRAMS")
        .map_or(default, |count| count.parse().expect("PROGRAMS is a number"))
}
