//! The screen drops an access once a later one stands for it. These programs try that argument
//! where order is not transitive: a few accesses of two words, between weak kinds of release.

use std::collections::BTreeSet;

use fastrand::Rng;
use trace_analyzer::{Severity, analyze};
use trace_formats::{Source, TraceFile, TraceWriter, text};

use crate::Detector;

const AGENTS: usize = 3;

pub fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// Mostly the usual choice, which is the first.
fn seldom<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    if rng.u8(..3) == 0 { pick(rng, choices) } else { choices[0] }
}

fn access(rng: &mut Rng, agent: usize) -> String {
    let verb = pick(rng, &["read", "write"]);
    let memory = seldom(rng, &["m", "owned"]);
    let bytes = seldom(rng, &["0:4", "4:4", "0:8", "2:2", "0..2@0:4", "0..2@4*lane:4", "1@0:4"]);
    let way = seldom(rng, &["", "queue=q", "queue=q", "queue=r", "async queue=r", "collective"]);
    let strength = seldom(rng, &["", "", "atomic", "atomic=domain", "volatile"]);
    let value = if verb == "write" { seldom(rng, &["", "value=1", "value=lane"]) } else { "" };
    format!("a{agent} {verb} {memory} {bytes} {way} {strength} {value}\n")
}

fn handoff(rng: &mut Rng, from: usize, to: usize) -> String {
    let mut event = |orders| {
        let lanes = seldom(rng, &["", "lanes=0", "lanes=1"]);
        format!("{lanes} {} {}", seldom(rng, orders), seldom(rng, &["", "scope=domain"]))
    };
    let release = event(&["", "order=relaxed", "order=relaxed carries=q", "promise=nothing"]);
    let acquire = event(&["", "", "order=relaxed"]);
    format!("a{from} store f {release}\na{to} wait f {acquire}\n")
}

fn local(rng: &mut Rng, agent: usize) -> String {
    let steps = ["drain q", "drain r", "sync-lanes", "proxy-fence", "fence promise=own-memory"];
    format!("a{agent} {}\n", pick(rng, &steps))
}

/// A token passes from agent to agent, so most accesses are ordered, or nearly.
fn program(rng: &mut Rng, has_mutexes: bool) -> String {
    let lanes = pick(rng, &["lanes=2", "lanes=2 independent"]);
    let domain = seldom(rng, &["0", "1"]);
    let mut text = format!(
        "agent a0,a1 {lanes}\nagent a2 {lanes} domain={domain}\nmemory m bytes=8\n\
         memory owned bytes=8 owner=0\nqueue q in-order\nqueue r\nbarrier b\n\
         flag f value=? ordered\nmutex l0,l1 ordered\n"
    );
    let mut agent = 0;
    for _ in 0..rng.usize(3..20) {
        let next = rng.usize(..AGENTS);
        text += &match rng.u8(..10) {
            0..6 if has_mutexes && rng.u8(..4) > 0 => {
                let mutex = seldom(rng, &["l0", "l1"]);
                agent = next;
                let body = access(rng, agent) + &format!("a{agent} drain q\na{agent} drain r\n");
                format!("a{agent} lock {mutex}\n{body}a{agent} unlock {mutex}\n")
            }
            0..4 => access(rng, agent),
            4..7 => local(rng, agent),
            7..9 => handoff(rng, std::mem::replace(&mut agent, next), next),
            _ => "all meet b\n".into(),
        };
    }
    text + "all drain q\nall drain r\nall meet b\n"
}

/// The same trace, read from a container. The screen takes its spans from columns.
fn stored(trace: &dyn Source) -> TraceFile {
    let mut writer = TraceWriter::new(Vec::new(), trace.header()).unwrap();
    trace_formats::copy(trace, &mut writer).unwrap();
    TraceFile::from_bytes(writer.finish().unwrap()).unwrap()
}

fn faults(trace: &dyn Source, detector: Detector) -> BTreeSet<(Severity, String, u64)> {
    let mut faults = BTreeSet::new();
    for finding in analyze(trace, &detector.options()).findings {
        if let Some(bytes) = finding.bytes {
            let addresses = bytes.ranges.into_iter().flatten();
            faults.extend(addresses.map(|it| (finding.severity, bytes.memory.clone(), it)));
        }
    }
    faults
}

/// Compares the screens with the plain detector, on programs of which some are clean and some not.
pub fn agree(program: impl Fn(&mut Rng) -> String) {
    let mut clean = 0;
    let seeds = crate::seeds(3000);
    for seed in seeds.clone() {
        let text = program(&mut Rng::with_seed(seed));
        let trace = text::parse(&text).unwrap();
        let expected = faults(&trace, Detector::Plain);
        clean += u64::from(expected.is_empty());
        assert_eq!(faults(&trace, Detector::Screen), expected, "seed {seed}\n{text}");
        assert_eq!(faults(&stored(&trace), Detector::Screen), expected, "stored, seed {seed}");
    }
    assert!((seeds.end / 10..seeds.end * 9 / 10).contains(&clean), "{clean} clean programs");
}

#[test]
fn weak_releases_hide_no_race_from_the_screen() {
    agree(|rng| program(rng, false));
}

#[test]
fn mutexes_hide_no_race_from_the_screen() {
    agree(|rng| program(rng, true));
}

#[test]
fn scatters_hide_no_race_from_the_screen() {
    agree(|rng| {
        let mut text = "agent a0..2 lanes=4 independent\nmemory m bytes=64\nbarrier b\n".to_owned();
        for _ in 0..rng.usize(3..20) {
            let (agent, verb) = (rng.usize(..2), pick(rng, &["read", "write"]));
            let (first, stride) = (rng.usize(..16), 2 * rng.usize(..8) + 1);
            text += &format!("a{agent} {verb} m 4*(({first}+{stride}*lane)%16):4\n");
            text += seldom(rng, &["all meet b\n", "all sync-lanes\n", ""]);
        }
        text
    });
}
