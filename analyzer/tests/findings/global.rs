//! Each row of the table in `docs/global-memory.md`, with its broken link and its repair.

use trace_analyzer::{Edit, Finding, Kind, Primitive, Role, Severity};

use crate::check;

/// Two blocks of two warps, a buffer and a flag. The steps start at line 11.
fn trace(steps: &str) -> String {
    format!(
        "header release=REL acquire=ACQ private-acquire=INV device-scope=.gpu barrier=BAR
        agent a,a1 lanes=32 independent domain=0 cluster=0
        agent b,b1 lanes=32 independent domain=1 cluster=1
        memory box bytes=512 global offset=1024 element=4
        memory ready bytes=4 global element=4
        flag f name=\"ready[0]\" in=ready ordered
        barrier bar_a members=a,a1
        barrier bar_b members=b,b1
        queue q wait=WAIT in-order
        queue vm wait=WAIT in-order shared
        {}",
        steps.replace("; ", "\n")
    )
}

const WRITE: &str = "a write box 8:4";
const READ: &str = "b read box 8:4";
const RELEASE: &str = "a store f value=1 lanes=0 order=release scope=device";
const RAISE: &str = "a store f value=1 lanes=0 order=relaxed scope=device";
const ACQUIRE: &str = "b wait f lanes=0 order=acquire scope=device";
const POLL: &str = "b wait f lanes=0 order=relaxed scope=device";

#[track_caller]
fn assert_clean(steps: &[&str]) {
    let analysis = check(&trace(&steps.join("\n")));
    assert_eq!((analysis.findings, analysis.gaps), (vec![], vec![]));
}

#[track_caller]
fn finding(severity: Severity, steps: &[&str]) -> Finding {
    let finding = crate::only_finding(&trace(&steps.join("\n")));
    assert_eq!(finding.severity, severity, "{finding:?}");
    finding
}

#[track_caller]
fn error(steps: &[&str]) -> Finding {
    finding(Severity::Error, steps)
}

#[track_caller]
fn warning(steps: &[&str]) -> Finding {
    finding(Severity::Warning, steps)
}

#[test]
fn a_race_names_its_buffer_and_element_and_is_counted_apart() {
    let race = error(&[WRITE, READ]);
    assert_eq!(race.message, "b reads box[258], which a may not have written yet");
    assert_eq!(race.bytes.unwrap().ranges[0], 1032..1036);
    let coverage = check(&trace("a write box 4*lane:4")).coverage;
    assert_eq!((coverage.lane_accesses, coverage.global_accesses), (0, 32));
}

#[test]
fn one_thread_releases_and_acquires_for_its_block() {
    assert_clean(&[
        "a1 write box 4*lane:4; a,a1 meet bar_a",
        RELEASE,
        ACQUIRE,
        "b,b1 meet bar_b; b1 read box 4*lane:4",
    ]);
}

#[test]
fn a_fence_serves_the_threads_that_a_barrier_ties_to_it() {
    let writer = "a1 write box 8:4; a1 fence scope=device; a,a1 meet bar_a";
    assert_clean(&[writer, RAISE, POLL, "b,b1 meet bar_b; b1 fence scope=device; b1 read box 8:4"]);
}

#[test]
fn a_relaxed_flag_is_mended_by_a_release() {
    let race = error(&[WRITE, RAISE, ACQUIRE, READ]);
    assert_eq!(race.kind, Kind::ReadAfterWrite);
    assert_eq!(race.sites[2].label, "a writes ready[0] with no release of that write");
    assert_eq!(race.help, "release before the flag: add `REL` between line 11 and line 12");
    assert!(matches!(race.fix.edits()[..], [Edit::Insert { primitive: Primitive::Release, .. }]));
}

#[test]
fn a_fence_releases_nothing_that_follows_it() {
    let race = error(&["a fence scope=device", WRITE, RAISE, ACQUIRE, READ]);
    assert_eq!(race.help, "release before the flag: add `REL` between line 12 and line 13");
}

#[test]
fn a_relay_that_does_not_release_is_named() {
    let relay = "b store f value=2 lanes=0 order=relaxed scope=device";
    let reader = "b1 wait f lanes=0 order=acquire scope=device; b1 read box 8:4";
    assert_eq!(error(&[WRITE, RELEASE, ACQUIRE, relay, reader]).sites[2].site.line, Some(14));
}

#[test]
fn a_narrow_release_is_mended_by_its_scope() {
    let by_fence = error(&[WRITE, "a fence scope=domain", RAISE, ACQUIRE, READ]);
    let by_store = error(&[WRITE, "a store f lanes=0 order=release scope=cluster", ACQUIRE, READ]);
    for race in [by_fence, by_store] {
        assert_eq!(race.help, "give line 12 a scope that covers both agents: `.gpu`");
        assert!(matches!(race.fix.edits()[..], [Edit::WidenScope(_)]));
    }
}

#[test]
fn a_release_covers_other_threads_only_after_a_barrier() {
    let race = error(&["a1 write box 8:4", RELEASE, ACQUIRE, READ]);
    assert_eq!(race.kind, Kind::ReadAfterWrite);
    assert_eq!(race.help, "add `BAR` between line 11 and line 12");
    let race = error(&["a write box 8:4 lanes=5", RELEASE, ACQUIRE, READ]);
    assert_eq!(race.help, "add a barrier among the lanes between line 11 and line 12");
}

#[test]
fn a_flag_that_is_raised_too_soon_is_moved() {
    let race = error(&[RELEASE, WRITE, ACQUIRE, READ]);
    assert_eq!((race.kind, race.sites[2].part), (Kind::ReadAfterWrite, Role::Release));
    assert!(matches!(race.fix.edits()[..], [Edit::MoveAfter { .. }]));
}

#[test]
fn a_poll_that_passes_without_the_signal_is_named() {
    let race = error(&[ACQUIRE, READ, WRITE, RELEASE]);
    assert_eq!((race.kind, race.sites[2].part), (Kind::ReadAfterWrite, Role::Wait));
    assert!(
        race.help
            .starts_with("the wait at line 11 can pass without this block's signal at line 14")
    );
}

#[test]
fn a_bulk_store_must_be_complete_before_its_flag() {
    let bulk = "a write box 0:512 async queue=q";
    assert_eq!(error(&[bulk, RELEASE, ACQUIRE, READ]).help, "add `WAIT` before line 12");
    assert_clean(&[bulk, "a drain q", RELEASE, ACQUIRE, READ]);
}

#[test]
fn a_missing_acquire_is_a_warning() {
    assert_eq!(
        warning(&[WRITE, RELEASE, POLL, READ]).help,
        "add `ACQ` between line 13 and line 14"
    );
    assert_eq!(warning(&[WRITE, RELEASE, POLL, "b write box 8:4"]).kind, Kind::WriteAfterWrite);
    assert_clean(&[WRITE, RELEASE, POLL, "b fence scope=device", READ]);
    assert_clean(&[WRITE, RELEASE, POLL, "b read box 8:4 route=bypassing"]);
}

#[test]
fn a_missing_acquire_is_an_error_if_the_line_was_loaded_before() {
    error(&["b1 read box 124:4; b,b1 meet bar_b", WRITE, RELEASE, POLL, READ]);
    warning(&["b1 read box 128:4; b,b1 meet bar_b", WRITE, RELEASE, POLL, READ]);
    warning(&[WRITE, RELEASE, POLL, "b read box 124:4", READ]);
}

#[test]
fn atomics_race_only_if_a_scope_or_a_size_is_wrong() {
    assert_clean(&["all write box 8:4 lanes=all atomic=device"]);
    assert_clean(&["a,a1 write box 8:4 atomic=domain"]);
    let race = error(&["a write box 8:4 atomic=device; b write box 8:4 atomic=cluster"]);
    assert_eq!(race.help, "give line 12 a scope that covers both agents: `.gpu`");
    warning(&["a write box 8:4 atomic=device; b write box 8:8 atomic=device"]);
}

#[test]
fn a_poll_with_a_narrow_scope_is_not_ordered_by_its_own_reading() {
    let poll = "site spin ld line=9; b wait f scope=domain at=spin
        b read ready 0:4 atomic=domain at=spin";
    assert!(
        error(&["a write ready 0:4 atomic", RAISE, poll]).help.starts_with("give line 9 a scope")
    );
}

#[test]
fn volatile_accesses_warn_unless_their_word_is_polled_or_released() {
    let [write, read] = ["a write box 8:4 volatile", "b read box 8:4 volatile route=bypassing"];
    assert!(warning(&[write, RAISE, POLL, read]).help.contains("`REL`"));
    assert_clean(&[write, "a fence scope=device", RAISE, POLL, read]);
    let overwrite = "b write box 8:4 volatile";
    assert!(warning(&[write, RELEASE, POLL, overwrite]).help.contains("`ACQ`"));
    assert_clean(&[write, RELEASE, ACQUIRE, overwrite]);
    assert_clean(&[
        "site spin ld polls",
        write,
        "b write box 8:4 volatile; b read box 8:4 volatile at=spin",
    ]);
}

#[test]
fn an_observed_write_precedes_what_follows_its_reader() {
    let draw = |agent| {
        format!(
            "{agent} wait f lanes=0 order=relaxed; {agent} write ready 0:4 atomic
            {agent} update f lanes=0 order=relaxed"
        )
    };
    assert_clean(&[&draw("a"), &draw("b"), "b write ready 0:4"]);
    error(&[&draw("b"), &draw("a"), "b write ready 0:4"]);
}

#[test]
fn stores_of_equal_values_do_not_race() {
    assert_clean(&["a write box 8:4 value=1; b write box 8:4 value=1"]);
    assert_eq!(
        error(&["a,b write box 8:4 value=agent"]).message,
        "a and b store different values to box[258]"
    );
    warning(&["a,b write box 8:4 value=?"]);
    error(&["a write box 8:4 lanes=0,1 value=lane"]);
    assert_eq!(error(&["a,b write box 8:4 value=1; b1 read box 8:4"]).kind, Kind::ReadAfterWrite);
}

#[test]
fn a_store_that_repeats_what_the_reader_has_seen_is_a_warning() {
    let sites = "site store st line=1; site other st line=2; site load ld line=3";
    let own = "a write box 8:8 value=1 at=store";
    let [barrier, read] = ["a,a1 meet bar_a", "a1 read box 12:4 at=load"];
    let copy = "b write box 8:8 value=1 at=store";
    assert!(warning(&[sites, own, barrier, read, copy]).notes[0].contains("for every input"));
    // The replay may come to the copy before the read or after it.
    warning(&[sites, own, barrier, read, "b,b1 meet bar_b; b,b1 meet bar_b", copy]);

    error(&[sites, own, read, copy]);
    error(&[sites, own, barrier, read, own]);
    error(&[sites, own, barrier, read, &copy.replace("at=store", "at=other")]);
    let is_error =
        |it: &Finding| it.severity == Severity::Error && it.kind != Kind::WriteAfterWrite;
    let unknown = [own, copy].map(|it| it.replace("value=1", "value=?"));
    let newer = "a write box 12:4 value=2 at=other";
    for steps in [
        [sites, &unknown[0], "", barrier, read, &unknown[1]],
        [sites, own, "", barrier, read, &copy.replace("value=1", "value=2")],
        [sites, own, newer, barrier, read, copy],
    ] {
        let findings = check(&trace(&steps.join("\n"))).findings;
        assert!(findings.iter().any(is_error), "{steps:?}: {findings:?}");
    }
}

#[test]
fn an_agent_that_races_with_itself_is_named_once() {
    let copies = "queue bulk wait=WAIT; site store st line=1
        a write box 8:4 lanes=0 value=1 async queue=bulk at=store
        a write box 8:4 lanes=0 value=2 async queue=bulk at=store";
    assert_eq!(error(&[copies]).message, "two accesses by a store different values to box[258]");
}

#[test]
fn one_lane_that_differs_is_found_among_many() {
    error(&["a write box 8:4 lanes=all value=lane/31"]);
    error(&["a write box 8:4 lanes=0..4 digests=?,5,?,6"]);
    warning(&["a write box 8:4 lanes=0..4 digests=5,5,?,5"]);
    assert_clean(&["all write box 8:4 lanes=all value=7"]);
}

#[test]
fn a_load_that_guards_an_atomic_is_a_warning() {
    let race =
        warning(&["site test ld guards line=3; a read box 8:4 at=test; b write box 8:4 atomic"]);
    assert_eq!(race.help, "make line 3 a relaxed atomic load");
}

#[test]
fn no_fence_orders_a_read_only_load_after_a_write() {
    error(&[WRITE, RELEASE, ACQUIRE, "b read box 8:4 route=incoherent"]);
    error(&[WRITE, "a read box 8:4 route=incoherent"]);
    assert_eq!(
        error(&["a read box 8:4 route=incoherent; b write box 8:4"]).kind,
        Kind::ReadAfterWrite
    );
    assert_clean(&["a read box 8:4 route=incoherent", WRITE]);
}

#[test]
fn an_asynchronous_read_needs_a_proxy_fence() {
    let copy = "b read box 0:64 async queue=q; b drain q";
    assert_eq!(warning(&[WRITE, RELEASE, ACQUIRE, copy]).kind, Kind::MissingProxyFence);
    assert_clean(&[WRITE, "a proxy-fence", RELEASE, ACQUIRE, copy]);
}

#[test]
fn a_dirty_write_is_out_after_a_write_back_and_a_wait() {
    let write = "a1 write box 8:4 queue=vm route=dirty; a,a1 meet bar_a";
    let read = "b invalidate-cache scope=device; b read box 8:4";
    assert_clean(&[write, "a read box 8:4"]);
    assert_clean(&[write, "a write-back; a settle vm", RAISE, POLL, read]);
    for release in ["a settle vm", "a write-back", "a settle vm; a write-back"] {
        assert!(error(&[write, release, RAISE, POLL, read]).help.contains("`REL`"));
    }
    error(&["a write-back", write, "a settle vm", RAISE, POLL, read]);
    assert_clean(&[write, "a write-back; a settle vm", RAISE, POLL, "b write box 8:4 route=dirty"]);
    warning(&[
        write,
        "a write-back; a settle vm",
        RAISE,
        "b invalidate-cache scope=device",
        POLL,
        READ,
    ]);
}

#[test]
fn a_write_through_is_out_once_it_is_complete() {
    let write =
        "a write box 8:4 queue=vm; a write box 12:4 queue=vm; a drain vm pending=1; a settle vm";
    assert_clean(&[write, RAISE, POLL, "b read box 8:4 route=bypassing"]);
    error(&[write, RAISE, POLL, "b read box 12:4 route=bypassing"]);
}

#[test]
fn a_private_cache_must_be_emptied_after_a_barrier() {
    let [write, meet] = ["a write box 8:4 queue=q", "a,a1 meet bar_a"];
    let [invalidate, read] = ["a1 invalidate-cache scope=domain", "a1 read box 8:4 route=private"];
    assert_clean(&[write, "a drain q", meet, invalidate, read]);
    assert_eq!(error(&[write, meet, invalidate, read]).help, "add `WAIT` before line 12");
    assert!(warning(&[write, "a drain q", invalidate, meet, read]).help.contains("`INV`"));
    error(&[read, meet, write, "a drain q", meet, read]);
}

#[test]
fn a_lock_that_is_kept_is_named() {
    let hang =
        error(&["site cas cas line=7; a update f value=1 at=cas; b wait f not=1 stuck at=cas"]);
    assert_eq!(hang.kind, Kind::WaitNeverFires);
    assert!(hang.help.starts_with("free the lock that line 7 takes"));
}

#[test]
fn a_counter_that_stops_short_says_how_far_it_came() {
    let hang = error(&["a,a1 update f value=agent+1; b wait f at-least=3 stuck"]);
    assert!(hang.notes[0].contains("value 2 (that is after 2 writes at line 11)"), "{hang:?}");
}

#[test]
fn a_counter_that_has_drifted_says_how() {
    let drift = |steps: &[&str]| {
        let findings = check(&trace(&steps.join("\n"))).findings;
        assert!(findings.iter().any(|it| it.kind != Kind::PostGetDrift), "{findings:?}");
        findings.into_iter().find(|it| it.kind == Kind::PostGetDrift).map(|it| it.message)
    };
    let arrivals = "site add add; a,b1 update f value=2 at=add; b1 update f value=3 at=add";
    let short = drift(&[arrivals, "b wait f at-least=4 stuck"]);
    assert_eq!(
        short.unwrap(),
        "ready[0] drifts: the block of a makes 1 write, where others make 2"
    );
    let stale = "flag g in=box address=64 value=3 ordered; b wait g seen=3";
    let left = drift(&[stale, READ, WRITE, "a update g value=4"]);
    assert_eq!(left.unwrap(), "g starts at 3, as if an earlier launch had left it so");
    // Blocks may draw different numbers of tickets, from any start.
    assert_clean(&[arrivals]);
    assert_clean(&[stale, "a update g value=4"]);
}

#[test]
fn a_poll_that_can_miss_its_value_is_a_split_generation() {
    let spin = "site spin ld; a store f value=1; b wait f seen=1 at=spin
        a store f value=0; b wait f seen=0 at=spin";
    assert_eq!(warning(&[spin, "a store f value=1"]).kind, Kind::SplitGeneration);
    assert_clean(&[spin, "a store f value=2"]);
    assert_clean(&[spin, "a store f value=1; a store f value=0"]);
    assert_clean(&[spin, "b store f value=1"]);
    warning(&["a store f value=1; b wait f equal=1 seen=1; a store f value=2"]);
}

#[test]
fn blocks_that_cannot_start_are_one_finding() {
    let hang = error(&["a cannot-start needed=4225 room=4224 certain; a,b wait f not=0 stuck"]);
    assert!(hang.message.contains("at least 4225 blocks resident"));
    assert_eq!(warning(&["a cannot-start needed=200 room=132"]).kind, Kind::WaitNeverFires);
}

#[test]
fn an_overrun_names_the_element() {
    let past = error(&["a overrun out offset=4099 size=4000 element=4 write lanes=3"]);
    assert_eq!(past.message, "a writes past the end of out, which has 1000 elements");
    assert_eq!(past.sites[0].label, "lane 3 writes out[1024]");
    let before = error(&["a overrun in offset=-4 size=64 element=4"]);
    assert_eq!(before.sites[0].label, "32 lanes read as far as in[-1]");
    assert_eq!(
        warning(&["a read-unwritten work offset=16"]).message,
        "a uses work+0x10, which nothing has written"
    );
}

#[test]
fn a_race_across_trips_of_a_loop_is_named_as_one_agent_runs_it() {
    let sites = "site load ld line=1; site store st line=2";
    let store = "a write box 4*lane:4 at=store";
    let [own_load, other_load] = ["a", "a1"].map(|it| format!("{it} read box 0*lane:4 at=load"));

    let by_place = error(&[sites, store, &other_load]);
    assert_eq!((by_place.kind, by_place.former_kind), (Kind::WriteAfterRead, None));

    let carried = error(&[sites, store, &own_load, &other_load]);
    assert_eq!(carried.message, "a1 reads box[256], which a may not have written yet");
    assert_eq!(carried.help, "add `BAR` between line 2 and line 1");
    assert_eq!(carried.former_kind, Some(Kind::WriteAfterRead));
    assert_eq!(carried.fingerprint, by_place.fingerprint);

    let in_one_trip = error(&[sites, &own_load, store, &other_load]);
    assert_eq!((in_one_trip.kind, in_one_trip.former_kind), (Kind::WriteAfterRead, None));
}

#[test]
fn lanes_in_lockstep_show_the_order_of_a_loop_too() {
    let kind = |steps: &[&str]| {
        let sites = "site load ld line=1; site store st line=2";
        let text = trace(&format!("{sites}; {}", steps.join("; "))).replace(" independent", "");
        crate::only_finding(&text).kind
    };
    let store = "a write box 4*lane:4 at=store";
    let [own_load, other_load] = ["a", "a1"].map(|it| format!("{it} read box 0*lane:4 at=load"));
    let barrier = "a,a1 meet bar_a";
    assert_eq!(kind(&[store, &own_load, &other_load]), Kind::ReadAfterWrite);
    assert_eq!(kind(&[&own_load, barrier, store, &own_load, &other_load]), Kind::ReadAfterWrite);
    assert_eq!(kind(&[&own_load, store, &other_load]), Kind::WriteAfterRead);
    assert_eq!(kind(&[&own_load, store, &own_load, &other_load]), Kind::WriteAfterRead);
}
