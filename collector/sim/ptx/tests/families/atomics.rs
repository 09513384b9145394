//! `atom` and `red` (9.7.13.5, 9.7.13.6).

use trace_formats::{AccessKind, Scope, Strength};

use crate::harness::Memory::Shared;
use crate::harness::{CLUSTER_SYNC, Launch, run};

/// The operation, the old value, the operands and the new value.
const WORDS: &[(&str, u32, &str, u32)] = &[
    ("add.u32", 0xffff_fffe, "5", 3),
    ("add.s32", 5, "-7", 0xffff_fffe),
    ("min.u32", 5, "-1", 5),
    ("min.s32", 5, "-1", 0xffff_ffff),
    ("max.u32", 5, "-1", 0xffff_ffff),
    ("max.s32", 5, "-1", 5),
    ("and.b32", 0b1100, "10", 0b1000),
    ("or.b32", 0b1100, "10", 0b1110),
    ("xor.b32", 0b1100, "10", 0b0110),
    ("inc.u32", 4, "5", 5),
    ("inc.u32", 5, "5", 0),
    ("dec.u32", 5, "5", 4),
    ("dec.u32", 0, "5", 5),
    ("dec.u32", 9, "5", 5),
    ("add.f32", 0x3fc0_0000, "0f40000000", 0x4060_0000),
    ("add.noftz.f16x2", 0x3c00_4000, "x0", 0x4000_4200),
    ("exch.b32", 5, "9", 9),
    ("cas.b32", 5, "5, 9", 9),
    ("cas.b32", 5, "6, 9", 5),
];

/// Each state space, and code that puts the address of a thread's own word there in `d`.
const SPACES: [(&str, &str); 3] = [
    (".shared", "mov.u64 d, tile; mad.wide.u32 d, t, 8, d"),
    (".global", "mad.wide.u32 d, t, 8, out"),
    ("", "cvta.shared.u64 d, tile; mad.wide.u32 d, t, 8, d"),
];

#[test]
fn atom_returns_the_old_value_and_stores_the_new() {
    for &(operation, old, operands, new) in WORDS {
        for (space, address) in SPACES {
            let ran = run(&format!(
                "{address}; mov.b32 x0, 0x3c003c00; st{space}.u32 [d], {old};
                atom{space}.{operation} r, [d], {operands};
                ld{space}.u32 a, [d]; @first st.global.u32 [out], a"
            ));
            assert_eq!([ran.results[7], ran.out[0]], [Some(old), Some(new)], "{space} {operation}");
        }
    }
}

#[test]
fn red_stores_the_new_value() {
    let reduces = |operation: &str| !["exch.b32", "cas.b32"].contains(&operation);
    for &(operation, old, operands, new) in WORDS.iter().filter(|row| reduces(row.0)) {
        for (space, address) in SPACES {
            let ran = run(&format!(
                "{address}; mov.b32 x0, 0x3c003c00; st{space}.u32 [d], {old};
                red{space}.{operation} [d], {operands}; ld{space}.u32 r, [d]"
            ));
            assert_eq!(ran.results[7], Some(new), "{space} {operation}");
        }
    }
}

#[test]
fn a_wide_atomic_works_on_all_64_bits() {
    for (operation, operands, high) in [
        ("add.u64", "1", 2),
        ("min.s64", "-1", u32::MAX),
        ("max.u64", "0x200000000", 2),
        ("cas.b64", "0xffffffff, 0", 1),
        ("cas.b64", "0x1ffffffff, 0", 0),
    ] {
        let ran = run(&format!(
            "mad.lo.u32 a, t, 8, smem; st.shared.u64 [a], 0x1ffffffff;
            atom.shared.{operation} d, [a], {operands}; ld.shared.u32 r, [a+4]"
        ));
        assert_eq!(ran.writes(0, "atom", Shared(0)), [0..256], "{operation}");
        assert_eq!(ran.results[3], Some(high), "{operation} {operands}");
    }
}

#[test]
fn every_thread_of_a_cluster_draws_another_ticket() {
    let ran = Launch::warps(2).ctas(2).run(&format!(
        "@first st.shared.u32 [smem], 0; {CLUSTER_SYNC}; mapa.shared::cluster.u32 a, smem, 1;
        atom.cluster.shared::cluster.add.u32 r, [a], 1; {CLUSTER_SYNC}"
    ));
    assert_eq!(ran.writes(0, "atom", Shared(1)), [0..4]);
    let mut tickets = ran.results;
    tickets.sort();
    assert_eq!(tickets, (0..128).map(Some).collect::<Vec<_>>());
}

#[test]
fn an_atomic_is_a_write_with_its_scope() {
    for (scope, expected) in [("cta", Scope::Domain), ("cluster", Scope::Group)] {
        let ran = run(&format!("red.relaxed.{scope}.shared.add.u32 [smem], 1"));
        let access = ran.access("red.relaxed");
        assert_eq!((access.kind, access.strength), (AccessKind::Write, Strength::Atomic(expected)));
    }
}
