//! A replay that leaves out repeating trips says what the plain one says, which leaves out none.

use std::collections::BTreeSet;

use fastrand::Rng;
use trace_analyzer::{Finding, analyze};
use trace_formats::text;

use crate::Detector;

struct Ring {
    slots: u32,
    consumers: u32,
    trips: u32,
    steps: Vec<String>,
}

impl Ring {
    fn random(rng: &mut Rng) -> Self {
        let slots = rng.u32(1..4);
        let consumers = rng.u32(1..4);
        let all = format!("c0..{consumers}");
        let slot = format!("(i+FIRST)%{slots}");
        let lap = format!("(i+FIRST)/{slots}");
        let mut steps = vec![format!("p wait empty[{slot}] parity={lap}+1")];
        if rng.bool() {
            steps.push(format!("p signal full[{slot}] bytes=8"));
            steps.push(format!("p transfer full[{slot}] write m 8*({slot}):8 async"));
        } else {
            steps.push(format!("p write m 8*({slot}):8 value=i%{}", rng.u32(1..3)));
            steps.push(format!("p signal full[{slot}]"));
        }
        steps.push(format!("{all} wait full[{slot}] parity={lap}"));
        steps.push(format!("{all} read m 8*({slot})+4*lane:4 queue=q"));
        steps.push(format!("{all} drain q"));
        steps.push(format!("{all} proxy-fence"));
        steps.push(format!("{all} arrive b expected={}", 2 * consumers));
        steps.push(format!("{all} await b"));
        steps.push(format!("c0 signal empty[{slot}] lanes=0"));
        Self { slots, consumers, trips: 0, steps }
    }

    /// More trips, with one step left out or made relaxed if they are `flawed`.
    fn go_on(&mut self, rng: &mut Rng, trips: u32, flawed: bool) -> String {
        let mut steps = self.steps.clone();
        let victim = rng.usize(..steps.len());
        match rng.u8(..3) {
            _ if !flawed => {}
            0 if !steps[victim].contains(" m ") => steps[victim] += " order=relaxed",
            1 => steps.insert(victim, "p write m 0:4".into()),
            _ => drop(steps.remove(victim)),
        }
        let body = steps.join("\n").replace("FIRST", &self.trips.to_string());
        self.trips += trips;
        format!("repeat {trips}\n{body}\nend\n")
    }
}

fn program(rng: &mut Rng) -> String {
    let mut ring = Ring::random(rng);
    let Ring { slots, consumers, .. } = ring;
    let ordered = if rng.bool() { "ordered" } else { "" };
    let mut text = format!(
        "agent p\nagent c0..{consumers} lanes=2 independent\nmemory m bytes=32\nqueue q\n\
         barrier b {ordered}\nphase-barrier full0..{slots},empty0..{slots} count=1 {ordered}\n"
    );
    for _ in 0..rng.u32(1..4) {
        let trips = if rng.u8(..3) == 0 { rng.u32(1..4) } else { rng.u32(60..120) };
        let flawed = rng.u8(..4) == 0;
        text += &ring.go_on(rng, trips, flawed);
    }
    text
}

#[test]
fn folded_pipelines_agree_with_the_plain_replay() {
    let mut clean = 0;
    let seeds = 0..crate::seeds(1500).end / 10;
    for seed in seeds.clone() {
        let text = program(&mut Rng::with_seed(seed));
        let trace = text::parse(&text).unwrap();
        let [plain, fast] = [Detector::Plain, Detector::Fast].map(|detector| {
            let analysis = analyze(&trace, &detector.options());
            // The detectors may divide the same races into other findings.
            let (races, others): (Vec<_>, _) =
                analysis.findings.into_iter().partition(|it| it.bytes.is_some());
            let bytes = races.into_iter().flat_map(|it| it.bytes).flat_map(|it| it.ranges);
            let when = |it: &Finding| it.sites.iter().map(|site| site.when).collect::<Vec<_>>();
            let others: Vec<_> = others.iter().map(|it| (it.message.clone(), when(it))).collect();
            (BTreeSet::from_iter(bytes.flatten()), others, analysis.incomplete, analysis.coverage)
        });
        clean += u64::from(plain.0.is_empty() && plain.1.is_empty());
        assert_eq!(fast, plain, "seed {seed}\n{text}");
    }
    assert!((seeds.end / 5..seeds.end * 9 / 10).contains(&clean), "{clean} clean programs");
}
