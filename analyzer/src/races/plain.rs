//! The plain detector: one list for each byte. It judges the fast detector in tests, and takes over
//! from it when accesses neither repeat nor retire.
//!
//! Invariant: each byte keeps the last execution of every instruction by every thread that touched
//! it. Nothing is evicted, so an access is compared with every earlier one that could race with it.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::letter::{Instance, Letter, Piece};
use super::log::{Collision, RaceLog};
use super::rule::{self, Stored};
use crate::order::{Moment, Order};

const PAGE_BYTES: u32 = 256;
/// The most touches that all bytes together may keep, which bounds memory near 200 MiB.
const TOUCHES: usize = 1 << 22;

#[derive(Debug)]
struct Execution {
    letter: Rc<Letter>,
    stamp: u32,
    moment: Moment,
}

#[derive(Clone, Debug)]
struct Touch {
    execution: Rc<Execution>,
    lane: u8,
    stored: Stored,
}

#[derive(Debug, Default)]
pub struct PlainDetector {
    pages: FxHashMap<(u32, u32), Vec<Vec<Touch>>>,
    touches: usize,
}

impl PlainDetector {
    /// Whether it has run out of room, and so has not recorded everything.
    pub fn is_full(&self) -> bool {
        self.touches > TOUCHES
    }

    /// Compares an access with the earlier ones, if there is a log to tell, and records it.
    pub fn access(
        &mut self,
        order: &Order,
        log: Option<&mut RaceLog>,
        letter: &Rc<Letter>,
        (stamp, moment): (u32, Moment),
        digests: &[u32],
    ) {
        let execution = Rc::new(Execution { letter: letter.clone(), stamp, moment });
        let mut collisions: Vec<(Rc<Execution>, Collision)> = Vec::new();
        for piece in &letter.pieces {
            let touch = touch_of(order, &execution, piece, digests);
            for address in piece.start..piece.end {
                if self.is_full() {
                    break;
                }
                let page = self.pages.entry((letter.access.memory.0, address / PAGE_BYTES));
                let touches = &mut page.or_insert_with(|| vec![Vec::new(); PAGE_BYTES as usize])
                    [(address % PAGE_BYTES) as usize];
                for earlier in touches.iter().filter(|_| log.is_some()) {
                    if let Some(hazard) = judge(order, earlier, &touch) {
                        let collision = Collision {
                            hazard,
                            lanes: (earlier.lane, touch.lane),
                            bytes: address..address + 1,
                        };
                        collisions.push((earlier.execution.clone(), collision));
                    }
                }
                match touches.iter_mut().find(|earlier| supersedes(&touch, earlier)) {
                    Some(earlier) => *earlier = touch.clone(),
                    None => {
                        touches.push(touch.clone());
                        self.touches += 1;
                    }
                }
            }
        }
        let Some(log) = log else { return };
        collisions.sort_by_key(|(earlier, _)| {
            (earlier.letter.agent, earlier.moment.position, earlier.moment.offset)
        });
        for pair in collisions.chunk_by(|a, b| Rc::ptr_eq(&a.0, &b.0)) {
            let collisions = pair.iter().map(|(_, collision)| collision.clone());
            log.record(order, &pair[0].0.instance(), &execution.instance(), collisions);
        }
    }
}

impl Execution {
    fn instance(&self) -> Instance<'_> {
        Instance { letter: &self.letter, stamp: self.stamp, moment: self.moment }
    }
}

fn touch_of(order: &Order, execution: &Rc<Execution>, piece: &Piece, digests: &[u32]) -> Touch {
    let lane = if order.thread(execution.letter.agent).independent { piece.lane } else { 0 };
    let digest = digests.get(usize::from(piece.index)).copied().unwrap_or(0);
    Touch { execution: execution.clone(), lane, stored: Stored { start: piece.start, digest } }
}

fn judge(order: &Order, earlier: &Touch, later: &Touch) -> Option<rule::Hazard> {
    let first = &earlier.execution.letter;
    let second = &later.execution.letter;
    let one_execution = Rc::ptr_eq(&earlier.execution, &later.execution);
    if !rule::conflict(order, first, second)
        || one_execution && (earlier.lane == later.lane || !rule::lanes_can_race(order, second))
    {
        return None;
    }
    let hazard =
        rule::hazard(order, &earlier.execution.instance(), earlier.lane, second, later.lane)?;
    if rule::is_replica(first, second) {
        rule::weigh_values(hazard, earlier.stored, later.stored)
    } else {
        Some(hazard)
    }
}

/// Whether whatever races with `earlier` from now on also races with `later`, in the same way.
fn supersedes(later: &Touch, earlier: &Touch) -> bool {
    let a = &later.execution.letter;
    let b = &earlier.execution.letter;
    let sort = |letter: &Letter| {
        (
            letter.agent,
            letter.access.site,
            letter.completion,
            letter.access.kind,
            letter.access.strength,
        )
    };
    later.lane == earlier.lane && sort(a) == sort(b)
}
