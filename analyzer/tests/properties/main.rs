//! Seeded property tests. `PROGRAMS=100000` runs more cases than the quick default.

mod discipline;
mod folds;
mod litmus;
mod losses;
mod protocols;
mod races;
mod schedules;
mod screen;
mod sets;

use trace_analyzer::Options;

#[derive(Clone, Copy, Debug)]
enum Detector {
    Plain,
    Fast,
    Screen,
}

impl Detector {
    fn options(self) -> Options<'static> {
        let mut options = Options::default();
        options.plain = matches!(self, Self::Plain);
        options.screen_first = matches!(self, Self::Screen);
        options
    }
}

/// The seeds to try.
fn seeds(default: u64) -> std::ops::Range<u64> {
    0..std::env::var("PROGRAMS")
        .map_or(default, |count| count.parse().expect("PROGRAMS is a number"))
}
