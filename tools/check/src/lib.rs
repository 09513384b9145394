//! Takes inputs to verdicts: finds them, simulates kernels, analyses traces and applies the user's
//! policy.
//!
//! This is the only library that uses both the collector and the analyzer. It prints nothing.
//!
//! ```
//! use trace_check::{Options, Progress, Verdict, check};
//!
//! let report = check(&["no/such/run.trace.zst".into()], &Options::default(), &Progress::default());
//! assert_eq!(report.verdict(), Verdict::Unreadable);
//! ```

mod baseline;
mod evidence;
#[doc(hidden)]
pub mod exhibits;
mod explore;
mod inputs;
mod levels;
mod options;
mod outcome;
mod parallel;
mod run;
mod settings;
pub mod stalls;
mod toml_file;

pub use baseline::Baseline;
pub use evidence::{Evidence, trace_again, trace_of};
#[doc(inline)]
pub use exhibits::Exhibits;
pub use inputs::Shard;
pub use levels::{Level, Levels, Selector, parse_kind};
pub use options::{Options, Progress, Schedules};
pub use outcome::{Coverage, Outcome, Report, Reported, Verdict};
pub use run::check;
pub use settings::Settings;
pub use trace_collector::Error;
