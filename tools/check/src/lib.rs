//! Takes inputs to verdicts: finds them, simulates kernels, analyses traces and applies the user's
//! policy.
//!
//! This is the only library that uses both the collector and the analyzer. It prints nothing.
//!
//! ```
//! use trace_check::{Options, Progress, Verdict, check};
//!
//! let inputs = ["no/such/run.trace.zst".into()];
//! let report = check(&inputs, &Options::default(), &Progress::default());
//! assert_eq!(report.verdict(), Verdict::Unreadable);
//! ```

mod baseline;
mod coverage;
mod evidence;
#[doc(hidden)]
pub mod exhibits;
mod explore;
mod inputs;
mod levels;
mod options;
mod outcome;
#[doc(hidden)]
pub mod program;
mod quotes;
#[doc(hidden)]
pub mod repair;
mod run;
mod settings;
mod shard;
pub mod stalls;
mod toml_file;
mod triton;

pub use baseline::Baseline;
pub use coverage::{Coverage, Launches, SiteCoverage};
pub use evidence::{Evidence, trace_again, trace_of};
#[doc(inline)]
pub use exhibits::Exhibits;
pub use levels::{Level, Levels, Selector, parse_kind};
pub use options::{Options, Progress, Schedules};
pub use outcome::{Outcome, Report, Reported, Verdict};
pub use run::{check, check_text};
pub use settings::Settings;
pub use shard::Shard;
pub use trace_collector::{Error, LaunchFile};
