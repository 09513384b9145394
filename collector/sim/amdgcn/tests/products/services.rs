//! `printf`, `assert` and `malloc`, asked for as ROCm's device libraries do it.

use trace_device::compute::{Computed, End};
use trace_device::{Bytes, DeviceMemory, Launch, LaunchConfig, Taint};

use crate::harness::Alone;

const BEGINS: u64 = 1;
const ENDS: u64 = 2;

/// Runs `code` in two waves, of which the first two lanes are active. `s[2:3]` points to a buffer,
/// `s[4:5]` is the hostcall buffer, and `v0` the thread. Returns the buffer's first word too.
fn compute(code: &str) -> (Computed, u64) {
    let text = format!(
        ".amdgcn_target \"amdgcn-amd-amdhsa--gfx942\"
test:
  s_load_dwordx4 s[4:7], s[0:1], 0x8
  s_load_dwordx2 s[2:3], s[0:1], 0x0
  s_waitcnt lgkmcnt(0)
  s_mov_b64 exec, 3
  v_mov_b32 v30, 0
  {code}
  s_endpgm
__ockl_dm_alloc:
  s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)
  s_trap 2
  s_trap 2
.amdhsa_kernel test
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.kernels:
  - .name: test
    .args:
      - {{.offset: 0, .size: 8, .value_kind: global_buffer}}
      - {{.offset: 8, .size: 8, .value_kind: hidden_hostcall_buffer}}
.end_amdgpu_metadata
"
    );
    let mut memory = DeviceMemory::lasting();
    let module = trace_sim_amdgcn::load_module(&text, "k.s".as_ref(), &mut memory).unwrap();
    let buffer = memory.allocate_buffer("out", 64).unwrap();
    let mut config = LaunchConfig::new([1; 3], [128, 1, 1]);
    config.parameters = Bytes::zeroed(8);
    config.parameters.write(0, &buffer.to_le_bytes(), Taint::KNOWN);
    let launch = Launch::new(module.kernels[0].clone(), config, &mut memory).unwrap();
    let mut alone = Alone(memory);
    (launch.compute(1 << 20, 1, &mut alone), alone.0.read_number(buffer, 4).0)
}

/// Sends one packet. `None` stands for the thread's number.
fn send(service: u32, flags: u64, words: &[Option<u64>]) -> String {
    let descriptor = Some(flags | (words.len() as u64) << 5);
    let store = |(index, word): (usize, &Option<u64>)| {
        let [low, high] = word.map_or(["v0".into(), "0".into()], |word| {
            [word as u32, (word >> 32) as u32].map(|half| half.to_string())
        });
        format!(
            "v_mov_b32 v2, {low}\nv_mov_b32 v3, {high}
            global_store_dwordx2 v[14:15], v[2:3], off offset:{}\n",
            8 * index
        )
    };
    let stores = String::from_iter([descriptor].iter().chain(words).enumerate().map(store));
    format!(
        "global_load_dwordx4 v[10:13], v30, s[4:5]
        global_load_dwordx2 v[20:21], v30, s[4:5] offset:24 sc0 sc1
        global_load_dwordx2 v[22:23], v30, s[4:5] offset:32 sc0 sc1
        s_waitcnt vmcnt(0)
        v_and_b32 v1, 63, v0
        v_mad_u64_u32 v[14:15], vcc, v1, 64, v[12:13]
        {stores}
        v_mov_b64 v[4:5], exec\nv_mov_b32 v6, {service}\nv_mov_b32 v7, 1
        global_store_dwordx4 v[10:11], v[4:7], off offset:8
        global_atomic_cmpswap_x2 v[2:3], v30, v[20:23], s[4:5] offset:32 sc0 sc1
        1: global_load_dword v1, v[10:11], off offset:20 sc0 sc1
        s_waitcnt vmcnt(0)
        v_cmp_ne_u32 vcc, 0, v1
        s_cbranch_vccnz 1b\n"
    )
}

fn words(text: &str) -> Vec<Option<u64>> {
    let mut bytes = Vec::from(text);
    bytes.resize(text.len() / 8 * 8 + 8, 0);
    bytes.as_chunks().0.iter().map(|&word| Some(u64::from_le_bytes(word))).collect()
}

#[test]
fn each_lane_prints_the_message_that_it_sent_in_parts() {
    let arguments = [words("12345678"), words(""), vec![None, Some(2.5f64.to_bits())]].concat();
    let code = send(2, BEGINS, &[Some(0)])
        + &send(2, 0, &words("%s%s %d %.1f|"))
        + &send(2, ENDS, &arguments);
    let (computed, _) = compute(&code);
    assert_eq!(computed.end, End::Exited);
    let lines = [0, 1, 64, 65].map(|thread| format!("12345678 {thread} 2.5|"));
    assert_eq!(String::from_utf8_lossy(&computed.console.printed), lines.concat());
    assert!(computed.footprint.is_empty(), "the buffer is no part of global memory");
}

#[test]
fn a_failed_assertion_has_its_message_and_ends_the_launch() {
    let message = [vec![Some(1)], words("thread %u failed\n"), vec![None]].concat();
    let (computed, _) = compute(&(send(2, BEGINS | ENDS, &message) + "s_trap 2"));
    assert_eq!(computed.end, End::Trapped);
    assert_eq!(computed.console.failed_assertions[..2], ["thread 0 failed", "thread 1 failed"]);
}

#[test]
fn another_service_or_protocol_abandons_the_launch() {
    for code in [&send(3, 0, &[]), "global_load_dword v1, v30, s[4:5] offset:48"] {
        assert_eq!(compute(code).0.end, End::Abandoned);
    }
}

#[test]
fn each_lane_gets_its_own_memory_from_malloc() {
    let (computed, sum) = compute(
        "v_add_u32 v8, 5, v0\nv_mov_b64 v[0:1], 4
        s_call_b64 s[30:31], __ockl_dm_alloc
        global_store_dword v[0:1], v8, off
        s_barrier
        global_load_dword v9, v[0:1], off
        s_waitcnt vmcnt(0)
        global_atomic_add v30, v9, s[2:3]",
    );
    assert_eq!((computed.end, sum), (End::Exited, 4 * 5 + 1 + 64 + 65));
}
