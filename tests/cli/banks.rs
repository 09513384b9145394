//! Bank conflicts in LDS show in `stalls`.

use serde_json::Value;

use crate::stalls::stalls;
use crate::support::{Scratch, items};

/// One wave reads a word in each lane, `stride` bytes apart.
fn kernel(stride: u32) -> String {
    format!(
        ".amdgcn_target \"amdgcn-amd-amdhsa--gfx1100\"
        k:
        v_mul_u32_u24 v1, {stride}, v0
        ds_load_b32 v2, v1
        s_waitcnt lgkmcnt(0)
        s_endpgm
        .amdhsa_kernel k
        .end_amdhsa_kernel"
    )
}

fn cycles_at_the_wait(stride: u32) -> Value {
    let scratch = Scratch::new();
    scratch.write("k.s", kernel(stride));
    scratch.run(&["simulate", "k.s", "--block", "32", "-o", "k.trace.zst"]).exits(0);
    let report = stalls(&scratch, &["k.trace.zst"], 0);
    let [wait] = items(&report["stalls"]) else { panic!("{report}") };
    assert_eq!(wait["line"], 5);
    wait["total"].clone()
}

#[test]
fn a_32_way_conflict_lengthens_the_wait_by_31_cycles() {
    assert_eq!([4, 132, 128].map(cycles_at_the_wait), [63, 63, 63 + 31]);
}
