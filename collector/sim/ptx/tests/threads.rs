//! A launch that is computed on several threads comes to just what it does on one.

use trace_device::compute::{Computed, End, Surroundings};
use trace_device::{DeviceMemory, Launch, LaunchConfig, Taint};
use trace_sim_ptx::load_module;

const BLOCKS: u32 = 400;
/// A word for each thread, and a few more. A block's words do not fill a page.
const BYTES: usize = 4 * 32 * (BLOCKS as usize + 2);

struct Alone(DeviceMemory);

impl Surroundings for Alone {
    fn memory(&mut self) -> &mut DeviceMemory {
        &mut self.0
    }

    fn wait_for_change(&mut self) -> bool {
        false
    }
}

/// The bytes of a buffer, and those of them that are unknown.
type Contents = (Vec<u8>, Vec<(std::ops::Range<usize>, Taint)>);

/// Runs `code` in blocks of one warp. `own` and `other` point to the thread's word in each of two
/// buffers, `first` to the start of the second, and `block` has the block's number.
fn compute(code: &str, step_limit: u64, threads: usize) -> (Computed, [Contents; 2]) {
    let text = format!(
        ".version 8.8 .target sm_90 .address_size 64
        .entry k(.param .u64 a, .param .u64 b) {{
        .reg .pred p; .reg .b32 t, block, r, s; .reg .b64 own, other, first, d;
        mov.u32 t, %tid.x; mov.u32 block, %ctaid.x; mad.lo.u32 r, block, 32, t;
        mul.wide.u32 d, r, 4; ld.param.u64 own, [a]; ld.param.u64 first, [b];
        add.u64 own, own, d; add.u64 other, first, d;
        {code}; }}"
    );
    let mut memory = DeviceMemory::lasting();
    let module = load_module(&text.replace("; ", ";\n"), "test.ptx".as_ref(), &mut memory).unwrap();
    let buffers = ["a", "b"].map(|name| memory.allocate_buffer(name, BYTES as u64).unwrap());
    let kernel = module.kernel("k").unwrap();
    let config = LaunchConfig::new([BLOCKS, 1, 1], [32, 1, 1]);
    let config = config.with_arguments(&*kernel, &buffers.map(u64::to_le_bytes));
    let launch = Launch::new(kernel, config, &mut memory).unwrap();
    let mut alone = Alone(memory);
    let computed = launch.compute(step_limit, threads, &mut alone);
    let contents = buffers.map(|start| {
        let mut data = vec![0; BYTES];
        let unknown = alone.0.load(start, &mut data);
        (data, unknown)
    });
    (computed, contents)
}

/// Returns how the launch ended, and how many of its blocks ran side by side.
#[track_caller]
fn agrees(code: &str, step_limit: u64) -> (End, u64) {
    let (one, expected) = compute(code, step_limit, 1);
    assert_eq!(one.run_ahead, 0);
    let mut run_ahead = 0;
    for threads in [2, 5] {
        let (mut several, contents) = compute(code, step_limit, threads);
        run_ahead = std::mem::take(&mut several.run_ahead);
        assert!(contents == expected, "memory differs on {threads} threads");
        assert_eq!(format!("{several:?}"), format!("{one:?}"));
    }
    (one.end, run_ahead)
}

const UPDATE: &str = "ld.global.u32 r, [own]; add.u32 r, r, block; st.global.u32 [own], r";
const LIMIT: u64 = 1 << 24;

#[test]
fn independent_blocks_all_run_ahead() {
    assert_eq!(agrees(UPDATE, LIMIT), (End::Exited, u64::from(BLOCKS) - 1));
}

#[test]
fn a_block_sees_what_earlier_ones_wrote() {
    let chain = "ld.global.u32 r, [own]; add.u32 r, r, 1; st.global.u32 [own+128], r";
    let tickets = "atom.global.add.u32 r, [first], 1; st.global.u32 [own], r";
    let rounded_sums = "cvt.rn.f32.u32 r, block; rcp.rn.f32 r, r; setp.ne.u32 p, block, 0; \
                        @p red.global.add.f32 [first], r";
    let late_buffer = "ld.global.u32 r, [first]; st.global.u32 [own], r; \
                       setp.eq.u32 p, block, 100; @p st.global.u32 [first], block";
    for code in [chain, tickets, rounded_sums, late_buffer] {
        let (end, run_ahead) = agrees(code, LIMIT);
        assert!(end == End::Exited && run_ahead > 0, "{code}");
    }
}

#[test]
fn blocks_wait_for_each_other() {
    let wait = |offset| {
        format!("W: ld.acquire.gpu.global.u32 r, [own+{offset}]; setp.eq.u32 p, r, 0; @p bra W")
    };
    let signal = "G: add.u32 r, r, 1; st.release.gpu.global.u32 [own], r";
    let looks_back = format!("setp.eq.u32 p, block, 0; @p bra G; {}; {signal}", wait(-128));
    assert_eq!(agrees(&looks_back, LIMIT).0, End::Exited);
    let only_one =
        |offset| format!("setp.ne.u32 p, block, 200; @p bra G; {}; {signal}", wait(offset));
    assert_eq!(agrees(&only_one(128 * 50), LIMIT).0, End::Exited);
    assert_eq!(agrees(&only_one(128 * 200), LIMIT).0, End::Hung);
}

#[test]
fn a_launch_fails_in_the_same_place() {
    let traps = format!("{UPDATE}; setp.eq.u32 p, block, 250; @p trap");
    assert_eq!(agrees(&traps, LIMIT).0, End::Trapped);
    assert_eq!(agrees(UPDATE, 60_000).0, End::TooLong);
    let strays = format!("{UPDATE}; setp.eq.u32 p, block, 300; @p st.global.u32 [other+20000], r");
    assert_eq!(agrees(&strays, LIMIT).0, End::Exited);
}
