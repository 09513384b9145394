//! The parts of the JSON report about repairs. Fields may be added, and none may change or go.

use std::collections::BTreeMap;

use serde::Serialize;
use trace_check::repair;

#[derive(Serialize)]
pub struct Repair<'a> {
    proved: bool,
    causes: Vec<Cause<'a>>,
    tried: BTreeMap<&'static str, u32>,
    before: Option<Cycles>,
    after: Option<Cycles>,
}

#[derive(Serialize)]
struct Cause<'a> {
    changes: &'a [String],
    diff: &'a str,
}

#[derive(Serialize)]
struct Cycles {
    run_cycles: u64,
    stall_cycles: u64,
}

#[derive(Serialize)]
pub struct Redundancy<'a> {
    items: Vec<Redundant<'a>>,
    withheld: Option<&'a str>,
    before: Option<Cycles>,
    after: Option<Cycles>,
}

#[derive(Serialize)]
struct Redundant<'a> {
    line: u32,
    text: &'a str,
    change: &'a str,
    cycles_saved: Option<i64>,
}

fn cycles(cycles: Option<repair::Cycles>) -> Option<Cycles> {
    cycles.map(|it| Cycles { run_cycles: it.run, stall_cycles: it.stalled })
}

impl<'a> From<&'a repair::Repair> for Repair<'a> {
    fn from(repair: &'a repair::Repair) -> Self {
        let cause = |it: &'a repair::Cause| Cause { changes: &it.changes, diff: &it.diff };
        Self {
            proved: !repair.causes.is_empty(),
            causes: repair.causes.iter().map(cause).collect(),
            tried: repair.tried.iter().map(|&(count, sort)| (sort, count)).collect(),
            before: cycles(repair.before),
            after: cycles(repair.after),
        }
    }
}

impl<'a> From<&'a repair::Redundancy> for Redundancy<'a> {
    fn from(redundancy: &'a repair::Redundancy) -> Self {
        let item = |it: &'a repair::Redundant| Redundant {
            line: it.line,
            text: &it.instruction,
            change: &it.change,
            cycles_saved: it.cycles_saved,
        };
        Self {
            items: redundancy.items.iter().map(item).collect(),
            withheld: redundancy.withheld.as_deref(),
            before: cycles(redundancy.before),
            after: cycles(redundancy.after),
        }
    }
}
