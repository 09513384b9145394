//! What can be said of a group that has lost records, as when its rings wrap.
//!
//! An agent's *window* is its stream after its last loss. Its *tallies* say what it did to each
//! object in the whole run, so tallies less the window give what was lost.
//!
//! | File | Finds |
//! |---|---|
//! | [`survey`] | What each stream still shows |
//! | [`plan`], [`window`] | Races and failed tests inside the windows |
//! | [`drift`] | Totals that do not balance |
//! | [`hang`] | Waits that the final state cannot end |
//!
//! A finding is an error only if tallies or whole streams prove it. One that rests on an
//! assumption about the lost part is `suspected`.

pub mod drift;
pub mod hang;
mod phases;
mod plan;
mod survey;
mod window;

pub use self::survey::Survey;
pub use self::window::{Treatment, Window};
