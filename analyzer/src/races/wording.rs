//! Tells a race in words: both accesses, the edge that is missing, and the fix.

use trace_formats::AccessKind;

use super::log::{Cause, Key, Pair, Race, Side};
use super::rule::Hazard;
use crate::draft::{Draft, Names, fingerprint, quoted_or};
use crate::{Bytes, Finding, Grade, Kind};

pub fn finding(names: Names, race: &Race) -> Finding {
    let pair = &race.example;
    let story =
        Story { names, pair, memory: &names.group.memories[pair.first.access.memory.index()].name };
    let mut finding = if pair.hazard == Hazard::Unfenced { story.unfenced() } else { story.race() };
    finding.count = race.pairs;
    let ranges = race.bytes.iter().map(|range| range.start.into()..range.end.into()).collect();
    finding.bytes = Some(Bytes { memory: story.memory.into(), ranges });
    finding.identities.clear();
    race.keys.iter().for_each(|key| finding.also_known_as(identity(names, pair, key)));
    let sites = [pair.first.place.site, pair.second.place.site].map(|site| names.site(site));
    finding.fingerprint = fingerprint(finding.kind, sites.into_iter());
    finding
}

fn identity(names: Names, pair: &Pair, key: &Key) -> u64 {
    let rule = |name: &str| format!("{name} {:?} {:?}", pair.kind, pair.hazard);
    match *key {
        Key::Crossing(site) => names.key(&rule("crossing"), [site]),
        // Groups number their sites differently, so the order of these two must not matter.
        Key::Between(a, b) => {
            names.key(&rule("between"), a).wrapping_add(names.key(&rule("between"), b))
        }
        Key::Sites(a, b) => names.key(&rule("sites"), [a, b]),
        Key::InDoubt(memory) => names.key(&rule(&names.group.memories[memory.index()].name), []),
        Key::Any => names.key(&rule("any"), []),
    }
}

struct Story<'a> {
    names: Names<'a>,
    pair: &'a Pair,
    memory: &'a str,
}

fn reads(side: &Side) -> bool {
    side.access.kind == AccessKind::Read
}

/// "read" or "write".
fn noun(side: &Side) -> &'static str {
    if reads(side) { "read" } else { "write" }
}

fn gerund(side: &Side) -> &'static str {
    if reads(side) { "reading" } else { "writing" }
}

impl<'a> Story<'a> {
    fn race(&self) -> Finding {
        let Pair { first, second, .. } = self.pair;
        let one = self.who(first);
        let other = self.who(second);
        let memory = self.memory;
        let message = match (self.pair.hazard, self.pair.kind) {
            (Hazard::UnequalStores, _) => {
                format!("{one} and {other} store different values to the same bytes of {memory}")
            }
            (Hazard::IndistinctStores, _) => {
                format!(
                    "{one} and {other} store to the same bytes of {memory}, and their values may differ"
                )
            }
            (_, Kind::WriteAfterRead) => {
                format!("{other} overwrites {memory} that {one} may still be reading")
            }
            (_, Kind::ReadAfterWrite) => {
                format!("{other} reads {memory} that {one} may not have written yet")
            }
            _ => format!("{other} overwrites {memory} that {one} may still be writing"),
        };
        let mut draft = self.both_sides(self.names.draft(self.pair.kind, Grade::Possible, message));
        if let Cause::Unpublished(place) = self.pair.cause {
            let agent = self.names.agent(place.agent);
            let access = noun(first);
            let label = match first.asynchronous {
                true => format!("{agent} gets here with that {access} outstanding"),
                false => format!("{other} follows this, but it does not publish that {access}"),
            };
            draft = draft.at("barrier", place, label);
        }
        match self.pair.hazard {
            Hazard::Volatile => draft
                .warning()
                .note("both accesses are volatile or atomic, so the result is defined but depends on timing"),
            Hazard::IndistinctStores => {
                draft.warning().note("this is harmless if the values are equal; the trace does not show them")
            }
            _ => draft,
        }
        .help(self.fix())
    }

    fn unfenced(&self) -> Finding {
        let Pair { first, second, .. } = self.pair;
        let message = format!(
            "an asynchronous {} of {} by {} follows an ordinary {} by {} with no proxy fence between them",
            noun(second),
            self.memory,
            self.who(second),
            noun(first),
            self.who(first)
        );
        let draft =
            self.both_sides(self.names.draft(Kind::MissingProxyFence, Grade::Possible, message));
        let fence = quoted_or(self.names.header.vocabulary.proxy_fence.as_ref(), "a proxy fence");
        let from = self.names.locate(first.place.site);
        let to = self.names.locate(second.place.site);
        // Compilers leave out the fence before an asynchronous write in code that works.
        let draft = if reads(second) { draft } else { draft.warning() };
        draft.help(format!(
            "add {fence} after the {} at {from}, ahead of the synchronisation that leads to {to}",
            noun(first)
        ))
    }

    fn both_sides(&self, draft: Draft<'a>) -> Draft<'a> {
        let Pair { first, second, bytes, .. } = self.pair;
        let verb = if first.asynchronous {
            format!("starts {}", gerund(first))
        } else {
            format!("{}s", noun(first))
        };
        draft
            .at(
                noun(second),
                second.place,
                format!("{} {}s the same bytes", self.who(second), noun(second)),
            )
            .at(
                noun(first),
                first.place,
                format!("{} {verb} {:#x}..{:#x}", self.who(first), bytes.start, bytes.end),
            )
    }

    fn who(&self, side: &Side) -> String {
        let agent = &self.names.group.agents[side.place.agent.index()];
        let lane_matters =
            agent.independent_lanes && !side.access.collective && self.lanes_are_at_fault();
        if lane_matters {
            format!("lane {} of {}", side.lane, agent.name)
        } else {
            agent.name.clone()
        }
    }

    fn lanes_are_at_fault(&self) -> bool {
        self.pair.cause != Cause::Concurrent
            && self.pair.hazard != Hazard::Unfenced
            && !self.pair.first.in_flight
    }

    fn fix(&self) -> String {
        let names = self.names;
        let Pair { first, second, .. } = self.pair;
        let vocabulary = &names.header.vocabulary;
        let from = names.locate(first.place.site);
        let to = names.locate(second.place.site);
        let agent = |side: &Side| &names.group.agents[side.place.agent.index()];
        let across_domains = agent(first).domain != agent(second).domain;
        let lane_barrier = quoted_or(vocabulary.lane_barrier.as_ref(), "a barrier among the lanes");
        let wait = first.access.queue.map(|queue| {
            let queue = &names.group.queues[queue.index()];
            quoted_or(queue.wait.as_ref(), &format!("a wait for {}", queue.name))
        });
        if first.place.site == second.place.site
            && !reads(first)
            && !reads(second)
            && !first.in_flight
        {
            return "let one thread store, give each its own bytes, or put a barrier between the stores"
                .into();
        }
        if first.transfer && self.pair.cause != Cause::Concurrent {
            return format!(
                "wait for the phase on which the copy at {from} completes before {to}, with a scope that covers both agents"
            );
        }
        match (self.pair.cause, wait) {
            (Cause::Unpublished(place), Some(wait))
                if first.in_flight || !agent(first).independent_lanes =>
            {
                format!("add {wait} before {}", names.locate(place.site))
            }
            (Cause::Unpublished(place), wait) => {
                let steps =
                    wait.map_or(lane_barrier.clone(), |wait| format!("{wait} and {lane_barrier}"));
                let lanes = if agent(first).independent_lanes {
                    format!("put {steps} before it if only some lanes run it, and ")
                } else {
                    String::new()
                };
                let scope =
                    if across_domains { " with a scope that covers both agents" } else { "" };
                format!(
                    "{} must publish the {}: {lanes}make it a release and its wait an acquire{scope}",
                    names.locate(place.site),
                    noun(first)
                )
            }
            (Cause::OneAgent, Some(wait)) if first.in_flight => {
                format!("add {wait} between {from} and {to}")
            }
            (Cause::OneAgent, _) => format!("add {lane_barrier} between {from} and {to}"),
            (Cause::Concurrent, _) if first.transfer || second.transfer => {
                format!(
                    "order {from} and {to}: wait for the copy's phase before using its bytes, and for their users before the next copy"
                )
            }
            (Cause::Concurrent, wait) => {
                let barrier =
                    if across_domains { &vocabulary.group_barrier } else { &vocabulary.barrier };
                let barrier = quoted_or(barrier.as_ref(), "a synchronisation of the two agents");
                let steps =
                    wait.map_or(barrier.clone(), |wait| format!("{wait} and then {barrier}"));
                format!("add {steps} between {from} and {to}")
            }
        }
    }
}
