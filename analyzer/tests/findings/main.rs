//! The typed parts of findings: fixes, former kinds, times, pairs and gaps.

mod global;

use trace_analyzer::{Analysis, Edit, Finding, Gap, Kind, Options, Primitive, Role, analyze};

fn check(text: &str) -> Analysis {
    analyze(&trace_formats::text::parse(text).unwrap(), &Options::default())
}

fn only_finding(text: &str) -> Finding {
    let [finding] = check(text).findings.try_into().unwrap();
    finding
}

const EARLY_RELEASE: &str = "agent producer,consumer
    memory lds
    phase-barrier full,empty count=1
    repeat 4
      producer wait empty parity=i+1
      producer write lds 0:64
      producer signal full
      consumer wait full parity=i
      consumer signal empty
      consumer read lds 0:64
    end";

#[test]
fn an_early_release_is_mended_by_moving_it() {
    let race = only_finding(EARLY_RELEASE);
    assert_eq!(race.kind, Kind::WriteAfterRead);
    assert_eq!(race.help, "move the release at line 9 after the read at line 10");
    assert_eq!(race.help, race.fix.to_string());
    let [Edit::MoveAfter { site, after, .. }] = &race.fix.edits()[..] else { panic!("{race:?}") };
    assert_eq!((site.line, after.line), (Some(9), Some(10)));
    assert!(race.sites.iter().map(|it| it.part).eq([Role::Write, Role::Read, Role::Release]));
}

#[test]
fn a_renamed_race_keeps_its_fingerprint() {
    let race = only_finding(EARLY_RELEASE);
    assert_eq!(race.former_kind, Some(Kind::ReadAfterWrite));
    assert_eq!(race.fingerprint, "e92186027036576a");
}

#[test]
fn a_race_says_its_round_and_event() {
    let race = only_finding(EARLY_RELEASE);
    let when = |index: usize| race.sites[index].when.map(|when| (when.round, when.event));
    assert_eq!([when(0), when(1), when(2)], [Some((1, 4)), Some((0, 2)), Some((0, 1))]);
}

#[test]
fn a_race_in_a_late_round_says_its_time() {
    let race = only_finding(
        "header clock=device
        agent a,b\nmemory m\nbarrier x\nsite sync sync\nsite load load
        repeat 5
          all meet x at=sync
          all time meet x begin=100*i cycles=7 at=sync
          b read m 4*i:4 at=load
          a write m 12+64*(i-3)*(i-3):4
        end",
    );
    for mention in &race.sites {
        assert_eq!(mention.when.map(|when| (when.round, when.cycle)), Some((3, Some(307))));
    }
}

#[test]
fn a_read_in_flight_is_mended_by_a_wait_before_the_barrier() {
    let race = only_finding(
        "agent a,b\nmemory m\nqueue q wait=\"wait_q 0\"\nbarrier x
        a read m 0:4 queue=q\nall meet x\nb write m 0:4",
    );
    let [Edit::Insert { primitive, instruction, after, before, .. }] = &race.fix.edits()[..] else {
        panic!("{race:?}")
    };
    assert_eq!(*primitive, Primitive::QueueWait("q".into()));
    assert_eq!(instruction.as_deref(), Some("wait_q 0"));
    assert_eq!([after, before].map(|site| site.as_ref().unwrap().line), [Some(5), Some(6)]);
}

#[test]
fn a_finding_lists_every_pair_that_it_stands_for() {
    let race = only_finding(
        "agent a,b\nmemory m\na write m 0:4\na write m 8:4\nb read m 0:4\nb read m 8:4",
    );
    let lines = race.pairs.iter().map(|pair| (pair.first.line.unwrap(), pair.second.line.unwrap()));
    assert!(lines.eq([(3, 5), (4, 6)]));
    assert!(!race.overflowed);
}

#[test]
fn the_finding_that_takes_races_past_the_cap_says_so() {
    let round = |at| format!("a write m {at}:1\nb read m {at}:1\nall meet x\n");
    let text =
        "agent a,b\nmemory m\nbarrier x\n".to_owned() + &(0..300).map(round).collect::<String>();
    let findings = check(&text).findings;
    assert_eq!(findings.iter().filter(|finding| finding.overflowed).count(), 1);
    assert_eq!(findings.iter().map(|finding| finding.pairs.len()).sum::<usize>(), 300);
}

#[test]
fn dropping_covered_accesses_loses_no_race() {
    // The first store is wider than those that follow, so none of them covers it.
    let stores = "a write m 0:8\n".to_owned() + &"a write m 0:4\n".repeat(400);
    let race = |read| only_finding(&format!("agent a,b\nmemory m\n{stores}b read m {read}:4"));
    assert!(race(0).overflowed);
    assert_eq!(race(4).pairs[0].first.line, Some(3));
}

#[test]
fn a_race_among_many_agents_says_that_it_is_cut_short() {
    let text = |agents| format!("agent a0..{agents}\nmemory m\nall write m 0:4 value=agent");
    assert!(only_finding(&text(200)).overflowed);
    assert!(!only_finding(&text(32)).overflowed);
}

#[test]
fn the_widest_accesses_are_checked_whole() {
    let analysis = check(
        "agent a,b\nmemory m0..8 bytes=67108864
        repeat 8\na write m[i] 0:67108864\nend\nb read m7 67108860:4",
    );
    assert_eq!(analysis.gaps, []);
    assert_eq!(analysis.findings[0].bytes.as_ref().unwrap().ranges[0], 67_108_860..67_108_864);
}

#[test]
fn gaps_give_the_sentences_of_incomplete() {
    let analysis = check("agent a\nmemory m\na lost records=3\na write m 0:4");
    assert!(matches!(analysis.gaps[..], [Gap::Lost { records: Some(3), .. }]));
    assert_eq!(analysis.incomplete, [analysis.gaps[0].to_string()]);
}

#[test]
fn a_race_that_the_search_cannot_decide_is_a_gap() {
    let run = |posts: u32| {
        check(&format!(
            "agent a0..8\nmemory m\nsemaphore s\nrepeat {posts}\na0,a1 post s\nend
            a2 wait s at-least={0}\na2 get s count={0}\na0 write m 0:4\na1 read m 0:4",
            2 * posts
        ))
    };
    assert_eq!(run(10).gaps, []);
    assert_eq!(run(66_000).gaps, [Gap::UndecidedRace]);
}

#[test]
fn locksets_run_out_only_with_the_sets_of_mutexes_and_that_is_a_gap() {
    let after = |sections: &str| {
        check(&format!(
            "agent s,t\nmemory m\nmutex k,l,p0..257,q0..257 ordered\n{sections}
            s lock k\ns write m 0:4\ns unlock k\ns lock l\ns unlock l
            t lock l\nt unlock l\nt lock p0\nt write m 0:4\nt unlock p0"
        ))
    };
    let many_sites = after(&"s lock p1\ns unlock p1\n".repeat(66_000));
    assert_eq!(many_sites.findings.len(), 1);
    assert!(!many_sites.gaps.contains(&Gap::TooManyLocksets));
    let nested = "s lock p[i]\ns lock q[j]\ns unlock q[j]\ns unlock p[i]";
    let many_sets = after(&format!("repeat 257 i\nrepeat 257 j\n{nested}\nend\nend"));
    assert_eq!(many_sets.gaps, [Gap::TooManyLocksets]);
}

#[test]
fn an_agent_that_races_with_itself_is_named_once() {
    let race = only_finding(
        "agent a\nmemory m\nqueue q\nsite s store
        repeat 2\na write m 0:4 queue=q value=i at=s\nend\na drain q",
    );
    assert_eq!(race.message, "two accesses by a store different values to the same bytes of m");
}

#[test]
fn a_global_race_beside_a_counter_with_several_suppliers_is_a_gap() {
    let run = |last: &str| {
        check(&format!(
            "agent a,c\nagent b domain=1\nmemory box global\nsemaphore s\na,b post s
            c wait s at-least=2\nc get s count=2\na write box 0:4\nb read box {last}:4"
        ))
    };
    assert_eq!(run("0").gaps, [Gap::UndecidedRace]);
    assert_eq!(run("4").gaps, []);
}
