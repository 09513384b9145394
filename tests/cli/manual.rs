//! What the PTX manual leaves undefined or lets block: each rule with a kernel that breaks it, and
//! one that only just keeps it.

use serde_json::{Value, json};

use crate::support::{Scratch, findings};

const PROLOGUE: &str = "\
.reg .b64 %out, %rd<4>; .reg .b32 %t, %warp, %rank, %tile, %own, %base, %r<8>;
.reg .pred %first, %low, %p, %q;
.shared .align 1024 .b8 tile[1024]; .shared .align 8 .b8 bar[16]; .shared .align 4 .b8 slot[4];
ld.param.u64 %out, [out]; mov.u32 %t, %tid.x; shr.u32 %warp, %t, 5; mov.u32 %rank, %cluster_ctarank;
setp.eq.u32 %first, %t, 0; setp.eq.u32 %low, %warp, 0;
mov.u32 %tile, tile; mad.lo.u32 %own, %t, 4, %tile;
mad.lo.u32 %r0, %rank, 512, %t; mad.wide.u32 %rd0, %r0, 4, %out;";

const INIT: &str = "@%first mbarrier.init.shared.b64 [bar], 1; fence.proxy.async; \
    barrier.cluster.arrive; barrier.cluster.wait";
const WAIT: &str = "W: mbarrier.try_wait.parity.shared.b64 %p, [bar], 0; @!%p bra W";
const FREE: &str = "@%low tcgen05.dealloc.cta_group::1.sync.aligned.b32 %base, 32";
const LOAD: &str = "tcgen05.ld.sync.aligned.32x32b.x1.b32 {%r1}, [%base]";
const AWAIT_LOAD: &str = "tcgen05.wait::ld.sync.aligned";
const PRODUCT: &str = "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r1, %r2, %r3, %r4}, \
    0, 0, 0, 1, 1, 0, 0; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0";

fn allocate(columns: u32) -> String {
    format!(
        "@%low tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [slot], {columns}; \
         bar.sync 0; ld.shared.u32 %base, [slot]"
    )
}

#[derive(Clone, Copy)]
struct Kernel {
    threads: u32,
    ctas: u32,
    directives: &'static str,
    target: &'static str,
}

const WARP: Kernel = Kernel { threads: 32, ctas: 1, directives: "", target: "sm_100a" };
const TWO_WARPS: Kernel = Kernel { threads: 64, ..WARP };
const WARPGROUP: Kernel = Kernel { threads: 128, ..WARP };
const PAIR: Kernel = Kernel { ctas: 2, ..WARP };

impl Kernel {
    fn report(self, body: &[&str], options: &[&str]) -> Value {
        let Self { threads, ctas, directives, target } = self;
        let text = format!(
            ".version 8.8\n.target {target}\n.address_size 64\n\
             .extern .shared .align 16 .b8 more[];\n\
             .visible .entry k(.param .u64 .ptr out) {directives} {{\n{PROLOGUE}\n{};\nret;\n}}",
            body.join("; ").replace("; ", ";\n")
        );
        let launch = json!({"grid": [ctas], "cluster": [ctas], "block": [threads],
            "shared_bytes": 256, "args": [{"type": "ptr", "bytes": 4096}]});
        let scratch = Scratch::new();
        scratch.write("k.ptx", text).write("k.launch.json", launch.to_string());
        let ran = scratch.run(&[&["k.ptx", "--format", "json"], options].concat());
        serde_json::from_str(&ran.stdout).unwrap()
    }

    /// Each finding on a line, as `severity[kind]: message`, or else the verdict.
    fn outcome(self, body: &[&str], options: &[&str]) -> String {
        let report = self.report(body, options);
        let line = |it: &Value| {
            let [severity, kind, message] = ["severity", "kind", "message"].map(|key| &it[key]);
            format!("{severity}[{kind}]: {message}\n").replace('"', "")
        };
        let lines: String = findings(&report).iter().map(line).collect();
        if lines.is_empty() { report["verdict"].as_str().unwrap().into() } else { lines }
    }

    #[track_caller]
    fn gives(self, body: &[&str], start: &str, words: &str) {
        let outcome = self.outcome(body, &[]);
        let fits = |line: &str| line.starts_with(start) && line.contains(words);
        assert!(outcome.lines().any(fits), "{outcome}");
    }

    #[track_caller]
    fn is_undefined(self, body: &[&str], words: &str) {
        self.gives(body, "error[undefined-use]", words);
    }

    #[track_caller]
    fn is_clean(self, body: &[&str]) {
        assert_eq!(self.outcome(body, &[]), "clean");
    }

    /// `body` has `fence` in place of its empty step, or goes without.
    #[track_caller]
    fn needs_fence(self, body: &[&str], fence: &str) {
        let options = ["--warn", "missing-fence"];
        let without: Vec<_> = body.iter().copied().filter(|step| !step.is_empty()).collect();
        let with: Vec<_> = body.iter().map(|&it| if it.is_empty() { fence } else { it }).collect();
        self.is_clean(&without);
        assert_eq!(self.outcome(&with, &options), "clean");
        let report = self.report(&without, &options);
        assert!(findings(&report)[0]["help"].as_str().unwrap().contains(fence), "{report}");
    }
}

#[test]
fn tensor_memory_is_used_only_while_it_is_allocated() {
    let alloc = &*allocate(32);
    TWO_WARPS.is_clean(&[alloc, LOAD, AWAIT_LOAD, "bar.sync 0", FREE]);
    TWO_WARPS.gives(&[alloc, LOAD, AWAIT_LOAD, FREE], "error[", "tensor memory");
    WARP.is_undefined(&[LOAD, AWAIT_LOAD], "columns 0..1 of tensor memory");
    WARP.is_undefined(&[alloc, &LOAD.replace("%base", "%base+32"), AWAIT_LOAD, FREE], "32..33");
    WARP.is_undefined(&[alloc], "32 columns of tensor memory still allocated");
    WARP.is_undefined(&[alloc, FREE, FREE], "frees columns 0..32");
    WARP.is_undefined(&[&allocate(48)], "names 48 columns");
    let other_lanes = LOAD.replace("%base", "%base+0x200000");
    WARP.gives(&[alloc, &other_lanes, AWAIT_LOAD, FREE], "warning[undefined-use]", "lane 32");
    let relinquish = "tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned";
    WARP.is_undefined(&[relinquish, alloc, FREE], "given up");
    WARP.gives(&[&allocate(512), "bar.sync 0", alloc], "error[wait-never-fires]", "tensor memory");
}

#[test]
fn tensor_memory_has_the_columns_of_its_target() {
    let wide = Kernel { target: "sm_107a", ..WARP };
    let [alloc, free] = [allocate(576), FREE.replace(", 32", ", 576")]
        .map(|it| it.replace("alloc.", "alloc.exclusive."));
    let load = |column| LOAD.replace("%base", &format!("%base+{column}"));
    wide.is_clean(&[&alloc, &load(575), AWAIT_LOAD, &free]);
    wide.gives(&[&alloc, &load(576), AWAIT_LOAD, &free], "error[out-of-bounds]", "tensor memory");
    wide.is_undefined(&[&allocate(576)], "names 576 columns");
    assert_eq!(WARP.report(&[&alloc, &free], &[])["verdict"], "incomplete");
}

#[test]
fn a_pair_allocates_and_frees_together() {
    let [alloc, free] = [&allocate(32), FREE].map(|it| it.replace("group::1", "group::2"));
    let meet = "barrier.cluster.arrive; barrier.cluster.wait";
    PAIR.is_clean(&[&alloc, meet, &free]);
    let choose = "setp.eq.u32 %q, %rank, 0";
    let [early, late] = ["@%q", "@!%q"].map(|guard| free.replace("@%low", guard));
    PAIR.gives(&[&alloc, choose, &early, meet, &late], "error[wait-never-fires]", "other CTA");
}

#[test]
fn a_use_of_one_load_promises_nothing_about_another() {
    let other = LOAD.replace("%r1", "%r2");
    let body = [&allocate(32), LOAD, &other, "st.global.u32 [%rd0], %r2", "bar.sync 0", FREE];
    TWO_WARPS.gives(&body, "warning[write-after-read]", "tensor memory");
    TWO_WARPS.is_clean(&[body[0], body[2], body[3], body[4], body[5]]);
}

#[test]
fn registers_come_from_a_pool() {
    let roles = |less: u32| {
        format!(
            "setp.lt.u32 %p, %t, 128; @%p setmaxnreg.dec.sync.aligned.u32 {less}; \
             @!%p setmaxnreg.inc.sync.aligned.u32 216"
        )
    };
    for directives in [".maxnreg 128", ".maxntid 256 .minnctapersm 2"] {
        let kernel = Kernel { threads: 256, directives, ..WARP };
        kernel.is_clean(&[&roles(40)]);
        kernel.gives(&[&roles(48)], "error[wait-never-fires]", "register pool");
    }
    let unbounded = Kernel { threads: 256, ..WARP }.report(&[&roles(48)], &[]);
    assert!(unbounded["inputs"][0]["unchecked"].to_string().contains("setmaxnreg"));
}

#[test]
fn a_copy_has_whole_and_aligned_units() {
    let copy = |offset: u32, bytes: u32| {
        format!(
            "@%first mbarrier.arrive.expect_tx.shared.b64 _, [bar], {bytes}; \
             @%first cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes \
             [tile+{offset}], [%out], {bytes}, [bar]"
        )
    };
    WARP.is_clean(&[INIT, &copy(16, 96), WAIT]);
    WARP.is_undefined(&[INIT, &copy(16, 100), WAIT], "100 bytes");
    WARP.is_undefined(&[INIT, &copy(8, 96), WAIT], "8 past a multiple of 16");
    WARP.is_undefined(&[INIT, &copy(0, 96).replace("[%out]", "[%out+4]"), WAIT], "global address");
    WARP.is_undefined(&["st.shared.v2.u32 [tile+4], {%t, %t}"], "4 past a multiple of 8");
    WARP.is_undefined(&["@%first st.global.u32 [%out+2], %t"], "no multiple of 4");
    WARP.is_undefined(&["@%first st.bulk.weak.shared::cta [tile], 12, 0"], "12 bytes");
    let small = "@%first cp.async.ca.shared.global [tile], [%out], 4, 8; cp.async.wait_all";
    WARP.is_undefined(&[small], "8 bytes of source");
    let ragged =
        copy(0, 96).replace("bytes [", "bytes.ignore_oob [").replace("96, [", "96, 0, 8, [");
    WARP.is_clean(&[INIT, &ragged.replace("[%out]", "[%out+4000]"), WAIT]);
}

#[test]
fn an_mbarrier_is_used_only_as_the_manual_allows() {
    let arrive = "@%first mbarrier.arrive.shared.b64 _, [bar]";
    WARP.is_undefined(&[INIT, "@%first st.shared.u32 [bar+4], 0", arrive], "overwritten");
    WARP.is_clean(&[INIT, arrive, WAIT, "bar.sync 0; @%first st.shared.u32 [bar+4], 0"]);
    let completes = "@%first mbarrier.arrive.noComplete.shared.b64 %rd1, [bar], 1";
    WARP.is_undefined(&[INIT, completes], "noComplete");
    WARP.is_undefined(&["@%first mbarrier.init.shared.b64 [bar], 1048576"], "1048576");
    let peer = |name| format!("xor.b32 %r1, %rank, 1; mapa.shared::cluster.u32 %r2, {name}, %r1");
    let meet = "barrier.cluster.arrive; barrier.cluster.wait";
    let remote_wait = WAIT.replace("[bar]", "[%r2]");
    PAIR.is_undefined(&[INIT, arrive, &peer("bar"), &remote_wait, meet], "may only signal");
    let store = "@%first st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%r2], 1, [bar]";
    PAIR.is_undefined(&[INIT, &peer("tile"), store, meet], "signals an mbarrier of CTA");
}

#[test]
fn an_address_stays_in_its_variable() {
    let both = "@%first st.shared.u32 [slot], 0; @%first st.shared.u32 [more], 0";
    WARP.is_clean(&[both, "st.shared.u32 [%own+896], %t"]);
    let past = "st.shared.u32 [%own+900], %t";
    WARP.gives(&[past, "bar.sync 0", both], "error[out-of-bounds]", "1024..1028 of `tile`");
}

#[test]
fn dynamic_memory_is_aligned_only_as_declared() {
    let rounded = "mov.u32 %r1, more; add.u32 %r1, %r1, 127; and.b32 %r1, %r1, -128; \
        @%first st.shared.u32 [%r1+252], 0";
    WARP.is_clean(&[rounded]);
    WARP.gives(&["@%first st.shared.u32 [slot], 0", rounded], "error[out-of-bounds]", "");
}

#[test]
fn an_unwritten_value_is_reported_where_it_is_used() {
    let half = "setp.lt.u32 %p, %t, 16; @%p st.shared.u32 [%own], %t; ld.shared.u32 %r1, [%own]";
    let store = "add.u32 %r1, %r1, 1; st.global.u32 [%rd0], %r1";
    WARP.gives(&[half, store], "warning[uninit-read]", "lane 16");
    WARP.is_clean(&[half, "selp.u32 %r1, %r1, 0, %p", store]);
    WARP.is_clean(&[half, "@%p st.global.u32 [%rd0], %r1"]);
    WARP.gives(&["red.shared.add.u32 [%own], 1"], "warning[uninit-read]", "nothing wrote");
}

#[test]
fn a_mask_names_the_lanes_that_take_part() {
    let shuffle = |mask| format!("shfl.sync.down.b32 %r1, %t, 8, 31, {mask}");
    let store = "st.global.u32 [%rd0], %r1";
    let leave = "setp.ge.u32 %p, %t, 16; @%p ret";
    WARP.gives(&[&shuffle("0xffff")], "error[warp-sync-misuse]", "lane 16");
    WARP.gives(&[leave, &shuffle("0xffff"), store], "warning[warp-sync-misuse]", "lane 8");
    WARP.is_clean(&[leave, &shuffle("0xffff"), "@%first st.global.u32 [%rd0], %r1"]);
    let product = "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%r1,%r2}, {%t}, {%t}, {%t,%t}";
    WARP.gives(&[leave, product], "error[warp-sync-misuse]", "16 lanes");
}

#[test]
fn every_thread_runs_the_same_aligned_barrier() {
    let warns = |kernel: Kernel, body, words| kernel.gives(body, "warning[barrier-misuse]", words);
    warns(TWO_WARPS, &["@%low bar.sync 0; @!%low bar.sync 0"], "");
    TWO_WARPS.is_clean(&["@%low barrier.sync 0; @!%low barrier.sync 0"]);
    let round = ["setp.ge.u32 %p, %t, 16; @%p bra L; bar.sync 0; L: st.global.u32 [%rd0], %t"];
    warns(WARP, &round, "16 of its lanes go round");
    TWO_WARPS.is_clean(&["setp.ge.u32 %p, %t, 16; @%p ret; bar.sync 0"]);
    let ragged = ["L: bar.sync 0; setp.ne.u32 %p, %warp, 0; sub.u32 %warp, %warp, 1; @%p bra L"];
    warns(TWO_WARPS, &ragged, "another warp has left");
    TWO_WARPS.gives(&["bar.sync 1, 48"], "error[barrier-misuse]", "48 threads");
    let mixed = ["@%low barrier.sync 0; @!%low barrier.red.or.pred %p, 0, %low"];
    TWO_WARPS.gives(&mixed, "error[barrier-misuse]", "reduction");
}

#[test]
fn a_wgmma_belongs_to_its_whole_warpgroup() {
    WARPGROUP.is_clean(&[PRODUCT, "st.shared.u32 [%own], %t"]);
    WARPGROUP.is_undefined(&["@%low ret", PRODUCT], "only 3 of 4 warps");
    TWO_WARPS.is_undefined(&[PRODUCT], "only 2 of 4 warps");
}

#[test]
fn a_missing_fence_is_reported_only_on_request() {
    WARPGROUP.needs_fence(&["", PRODUCT], "wgmma.fence.sync.aligned");
    let [before, after] = ["before", "after"].map(|it| format!("tcgen05.fence::{it}_thread_sync"));
    let alloc = &*allocate(32);
    let hand_over = |before, after| {
        [alloc, LOAD, AWAIT_LOAD, before, "bar.sync 0", after, LOAD, AWAIT_LOAD, "bar.sync 0", FREE]
    };
    TWO_WARPS.needs_fence(&hand_over(&*before, ""), &after);
    TWO_WARPS.needs_fence(&hand_over("", &*after), &before);
}

#[test]
fn a_changed_tensor_map_is_released_and_acquired() {
    let replace =
        |field: &str, value: &str| format!("tensormap.replace.tile.{field}.global.b1024.{value}");
    let build = [
        "@!%first ret; add.u64 %rd1, %out, 1024".into(),
        (0..8)
            .map(|it| format!("st.global.v2.u64 [%out+{}], {{0, 0}}", 16 * it))
            .collect::<Vec<_>>()
            .join("; "),
        replace("global_address", "b64 [%out], %rd1"),
        replace("box_dim", "b32 [%out], 0, 16"),
        replace("global_dim", "b32 [%out], 0, 16"),
        "mbarrier.init.shared.b64 [bar], 1; fence.proxy.async".into(),
    ]
    .join("; ");
    let [release, acquire] =
        ["release", "acquire"].map(|it| format!("fence.proxy.tensormap::generic.{it}.gpu"));
    let acquire_map = format!("{acquire} [%out], 128");
    let copy = "mbarrier.arrive.expect_tx.shared.b64 _, [bar], 16; \
        cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes \
        [tile], [%out, {0}], [bar]";
    WARP.needs_fence(&[&build, "", &acquire_map, copy, WAIT], &release);
    let unacquired = WARP.outcome(&[&build, &release, copy, WAIT], &["--deny", "missing-fence"]);
    assert!(unacquired.starts_with("error[missing-fence]") && unacquired.contains("not acquired"));
    let change = replace("global_dim", "b32 [%out], 0, 32");
    WARP.is_clean(&[&build, copy, WAIT, &change]);
    WARP.gives(&[&build, copy, &change, WAIT], "warning[undefined-use]", "may still read");
    WARP.gives(&[&build, copy], "warning[access-after-exit]", "");
}

#[test]
fn a_fence_for_initialisation_promises_nothing_about_data() {
    let publish = |fence: &str| {
        format!(
            "st.shared.u32 [%own], %t; {fence}; barrier.cluster.arrive.relaxed; \
             barrier.cluster.wait; xor.b32 %r1, %rank, 1; mapa.shared::cluster.u32 %r2, %own, %r1; \
             ld.shared::cluster.u32 %r3, [%r2]; barrier.cluster.arrive; barrier.cluster.wait"
        )
    };
    PAIR.is_clean(&[&publish("fence.acq_rel.cluster")]);
    PAIR.is_clean(&[&publish("fence.release.sync_restrict::shared::cta.cluster")]);
    let for_inits = publish("fence.mbarrier_init.release.cluster");
    PAIR.gives(&[&for_inits], "warning[read-after-write]", "");
}

#[test]
fn nothing_says_which_lane_stores_a_part_of_a_fragment() {
    let store = "wmma.store.d.sync.aligned.row.m8n8k32.shared.s32 [tile], {%t, %t}";
    let load = "ld.shared.u32 %r1, [%own]; st.global.u32 [%rd0], %r1";
    WARP.gives(&[store, load], "error[read-after-write]", "");
    WARP.is_clean(&[store, "bar.warp.sync -1", load]);
}

/// The instructions of chapter 9 that can order, block or fault, and that no test above or in the
/// simulator's own suite shows to be modelled.
#[test]
fn no_instruction_is_silently_ignored() {
    for (instruction, named) in [
        ("tex.1d.v4.s32.s32 {%r1, %r2, %r3, %r4}, [%rd1, {%t}]", "textures"),
        ("tld4.r.2d.v4.s32.f32 {%r1, %r2, %r3, %r4}, [%rd1, {%t, %t}]", "textures"),
        ("suld.b.1d.b32.trap {%r1}, [%rd1, {%t}]", "surfaces"),
        ("sust.b.1d.b32.trap [%rd1, {%t}], {%t}", "surfaces"),
        ("sured.b.add.1d.u32.trap [%rd1, {%t}], %t", "surfaces"),
        ("multimem.red.relaxed.sys.global.add.u32 [%rd0], 1", "other devices"),
        ("griddepcontrol.wait", "griddepcontrol"),
        ("griddepcontrol.launch_dependents", "griddepcontrol"),
        ("discard.global.L2 [%out], 128", "discard"),
        ("fence.proxy.alias", "aliased"),
        ("membar.proxy.alias", "aliased"),
    ] {
        let report = WARP.report(&[instruction], &[]);
        assert_eq!(report["verdict"], "clean", "{report}");
        assert!(report["inputs"][0]["unchecked"].to_string().contains(named), "{report}");
    }
    for instruction in [
        "trap",
        "brkpt",
        "alloca.u64 %rd1, %rd0",
        "stackrestore.u64 %rd1",
        "fence.proxy.unheard_of",
        "mbarrier.arrive.unheard::of.b64 _, [bar]",
        "unheard_of.sync",
    ] {
        assert_eq!(WARP.outcome(&[instruction], &[]), "incomplete", "{instruction}");
    }
}

#[test]
fn multimem_is_checked_on_this_device() {
    let store = "multimem.st.weak.global.u32 [%rd0+4096], %t";
    WARP.gives(&[store], "error[out-of-bounds]", "writes past the end");
    let load = "multimem.ld_reduce.weak.global.add.u32 %r1, [%out]; st.global.u32 [%rd0+512], %r1";
    TWO_WARPS.gives(&["@%first st.global.u32 [%out], 1", load], "error[", "out");
}
