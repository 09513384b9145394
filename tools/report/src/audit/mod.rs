//! The handshake audit, and the words that its two forms share.

pub mod json;
pub mod text;

use trace_analyzer::{Action, CoreOrder, Direction, Handshake, Use};
use trace_check::Outcome;

use crate::words;

/// The file and line of a use, if it has them.
fn line_of(input: &Outcome, used: &Use) -> Option<(String, u32)> {
    match (used.site.source.first(), used.site.line) {
        (Some(frame), _) => Some((frame.file.clone(), frame.line)),
        (_, line) => Some((words::kernel_file(input).into(), line?)),
    }
}

/// Whether a wait's direction suits what its side does: a producer waits for room, and a consumer
/// for data. There is no answer for a side that only watches, or that does both.
fn suits_its_side(handshake: &Handshake, wait: &Use) -> Option<bool> {
    let side = |used: &Use| used.thread.clone().unwrap_or_else(|| used.agent.clone());
    let does =
        |action| handshake.uses.iter().any(|it| it.action == action && side(it) == side(wait));
    match (wait.action, does(Action::Give), does(Action::Take)) {
        (Action::Wait(Direction::Either), ..) => None,
        (Action::Wait(direction), gives, takes) if gives != takes => {
            Some(gives == (direction == Direction::Room))
        }
        _ => None,
    }
}

fn order_name(order: CoreOrder) -> &'static str {
    match order {
        CoreOrder::Polled => "ordered with its thread by a poll",
        CoreOrder::Drained => "ordered after all of its thread's work",
        _ => "not ordered with its thread",
    }
}
