//! The audit as JSON. These types are its schema: fields may be added, and none may change or go.

use std::collections::BTreeMap;

use serde::Serialize;
use trace_analyzer::{Action, CoreOrder, Handshake, Use};
use trace_check::exhibits::audit::{self, Entry, Safety};
use trace_check::{Error, Outcome};
use trace_formats::{ObjectKind, Unreached};

#[derive(Default, Serialize)]
pub struct Audit<'a> {
    error: Option<String>,
    objects: Vec<Object<'a>>,
    other_paths: &'a [String],
    wait_for: Vec<Wait<'a>>,
    totals: BTreeMap<&'static str, usize>,
}

#[derive(Serialize)]
struct Object<'a> {
    name: &'a str,
    kind: Option<&'static str>,
    group_name: Option<&'a str>,
    alike: &'a [String],
    start: Option<State>,
    operations: Vec<Operation<'a>>,
    init_precedes_use: bool,
    given: u64,
    taken: u64,
    unreached: &'a [Unreached],
    verdict: &'static str,
    reason: &'a str,
    fix: Option<&'a str>,
}

#[derive(Serialize)]
struct State {
    value: u32,
    max: u32,
}

#[derive(Serialize)]
struct Operation<'a> {
    agent: &'a str,
    action: &'static str,
    description: &'a str,
    count: u64,
    stuck: bool,
    file: Option<String>,
    line: Option<u32>,
    text: &'a str,
    sets: Option<State>,
    direction: Option<&'static str>,
    suits_its_side: Option<bool>,
    order_with_thread: Option<&'static str>,
}

#[derive(Serialize)]
struct Wait<'a> {
    agent: &'a str,
    object: &'a str,
    need: &'a str,
    suppliers: &'a [String],
    stuck: bool,
}

impl<'a> Audit<'a> {
    pub fn new(input: &Outcome, audit: &'a Result<audit::Audit, Error>) -> Self {
        let audit = match audit {
            Ok(audit) => audit,
            Err(error) => return Self { error: Some(error.to_string()), ..Self::default() },
        };
        let wait = |wait: &'a audit::Wait| Wait {
            agent: &wait.agent,
            object: &wait.object,
            need: wait.need,
            suppliers: &wait.suppliers,
            stuck: wait.is_stuck,
        };
        Self {
            error: None,
            objects: audit.entries.iter().map(|entry| object(input, entry)).collect(),
            other_paths: &audit.other_paths,
            wait_for: audit.waits.iter().map(wait).collect(),
            totals: Safety::ALL.map(|safety| (safety.name(), audit.total(safety))).into(),
        }
    }
}

fn object<'a>(input: &Outcome, entry: &'a Entry) -> Object<'a> {
    let handshake = entry.handshake.as_ref();
    let (kind, start) = match handshake.map(|it| &it.kind) {
        Some(&ObjectKind::Semaphore { value, max, .. }) => {
            (Some("semaphore"), max.map(|max| State { value, max }))
        }
        Some(&ObjectKind::CircularBuffer { pages, .. }) => {
            (Some("circular-buffer"), pages.map(|max| State { value: 0, max }))
        }
        other => (other.map(|_| "mutex"), None),
    };
    let operations = |own: &'a Handshake| own.uses.iter().map(move |it| operation(input, own, it));
    let [given, taken] = handshake.map_or([0; 2], |it| it.totals);
    Object {
        name: &entry.name,
        kind,
        group_name: handshake.map(|it| it.group.as_str()),
        alike: handshake.map_or(&[], |it| &it.alike),
        start,
        operations: handshake.into_iter().flat_map(operations).collect(),
        init_precedes_use: entry.init_precedes_use,
        given,
        taken,
        unreached: &entry.unreached,
        verdict: entry.judgement.safety.name(),
        reason: &entry.judgement.reason,
        fix: entry.judgement.fix.as_deref(),
    }
}

fn operation<'a>(input: &Outcome, handshake: &Handshake, used: &'a Use) -> Operation<'a> {
    let (file, line) = super::line_of(input, used).unzip();
    let (sets, direction) = match used.action {
        Action::Init { value, max } => (Some(State { value, max }), None),
        Action::Wait(direction) => (None, Some(direction.name())),
        _ => (None, None),
    };
    Operation {
        agent: &used.agent,
        action: used.action.name(),
        description: &used.operation,
        count: used.count,
        stuck: used.is_stuck,
        file,
        line,
        text: &used.site.text,
        sets,
        direction,
        suits_its_side: super::suits_its_side(handshake, used),
        order_with_thread: used.order.map(CoreOrder::name),
    }
}
