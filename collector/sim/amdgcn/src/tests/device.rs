//! Modules on a memory that the caller owns.

use trace_device::run::{Progress, RunOptions};
use trace_device::{Contents, DeviceMemory, Discard, Launch, LaunchConfig, Module, Purpose, Taint};

use super::*;
use crate::load_module;

/// `add` does `*to = *from + ++calls`. In `hand_over`, group 0 waits for `from[0]` and then for
/// `from[1]` to be set, and stores the latter; each other group sets `from[id - 1]` to its id.
const KERNELS: &str = r#"
    .amdgcn_target "amdgcn-amd-amdhsa--gfx942"
add:
    s_load_dwordx4 s[4:7], s[0:1], 0x0
    s_getpc_b64 s[8:9]
    s_add_u32 s8, s8, calls@rel32@lo+4
    s_addc_u32 s9, s9, calls@rel32@hi+12
    v_mov_b32 v0, 0
    s_waitcnt lgkmcnt(0)
    global_load_dword v1, v0, s[4:5]
    global_load_dword v2, v0, s[8:9]
    s_waitcnt vmcnt(0)
    v_add_u32 v2, 1, v2
    v_add_u32 v1, v1, v2
    global_store_dword v0, v2, s[8:9]
    global_store_dword v0, v1, s[6:7]
    s_endpgm
hand_over:
    s_load_dwordx4 s[4:7], s[0:1], 0x0
    s_waitcnt lgkmcnt(0)
    s_cmp_eq_u32 s2, 0
    s_cbranch_scc1 .Lwait
    v_lshlrev_b32 v0, 2, s2
    v_mov_b32 v1, s2
    global_store_dword v0, v1, s[4:5] offset:-4
    s_endpgm
.Lwait:
    global_load_dword v1, v0, s[4:5] sc1
    s_waitcnt vmcnt(0)
    v_cmp_eq_u32 vcc, 0, v1
    s_cbranch_vccnz .Lwait
.Lagain:
    global_load_dword v1, v0, s[4:5] offset:4 sc1
    s_add_u32 s2, s2, 1
    s_waitcnt vmcnt(0)
    v_cmp_eq_u32 vcc, 0, v1
    s_cbranch_vccnz .Lagain
    global_store_dword v0, v1, s[6:7]
    s_endpgm
    .data
calls:
    .long 0
    .size calls, 4
    .long 0
"#;

struct Device {
    memory: DeviceMemory,
    module: Module,
}

impl Device {
    fn new() -> Self {
        let mut text = KERNELS.to_owned();
        let mut metadata = ".amdgpu_metadata\namdhsa.kernels:\n".to_owned();
        for name in ["add", "hand_over"] {
            let pointer = ".amdhsa_user_sgpr_kernarg_segment_ptr 1";
            text += &format!(".amdhsa_kernel {name}\n{pointer}\n.end_amdhsa_kernel\n");
            let arguments = "[{.offset: 0, .size: 8}, {.offset: 8, .size: 8}]";
            metadata += &format!("- {{.name: {name}, .args: {arguments}}}\n");
        }
        text += &(metadata + ".end_amdgpu_metadata");
        let mut memory = DeviceMemory::default();
        let module = load_module(&text, Path::new("k.s"), &mut memory).unwrap();
        Self { memory, module }
    }

    fn buffer(&mut self) -> u64 {
        self.memory.allocate("buffer", 8, Contents::zero(), Purpose::Buffer).unwrap()
    }

    fn launch(&mut self, name: &str, groups: u32, pointers: &[u64]) -> Launch {
        let kernel = self.module.kernel(name).unwrap();
        let arguments: Vec<_> = pointers.iter().map(|pointer| pointer.to_le_bytes()).collect();
        let mut config = LaunchConfig::new([groups, 1, 1], [1; 3]);
        if !pointers.is_empty() {
            config = config.with_arguments(&*kernel, &arguments);
        }
        Launch::new(kernel, config, &mut self.memory).unwrap()
    }

    fn run(&mut self, launch: &Launch, group: u64) {
        launch.run_group(group, &RunOptions::default(), &mut self.memory, &mut Discard).unwrap();
    }

    fn add(&mut self, from: u64, to: u64) {
        let launch = self.launch("add", 1, &[from, to]);
        self.run(&launch, 0);
    }

    fn word(&self, address: u64) -> Option<u64> {
        let (value, taint) = self.memory.read_number(address, 4);
        taint.is_known().then_some(value)
    }
}

#[test]
fn a_second_launch_sees_what_the_first_wrote() {
    let mut device = Device::new();
    let [a, b, c] = [(); 3].map(|()| device.buffer());
    device.memory.write(a, &[40], Taint::KNOWN);
    device.add(a, b);
    device.add(b, c);
    assert_eq!([a, b, c].map(|address| device.word(address)), [40, 41, 43].map(Some));
    let calls = device.module.variable("calls").unwrap().addresses.clone();
    assert_eq!((device.word(calls.start), calls.end - calls.start), (Some(2), 4));
}

#[test]
fn arguments_may_alias() {
    let mut device = Device::new();
    let buffer = device.buffer();
    device.add(buffer, buffer);
    device.add(buffer, buffer + 4);
    assert_eq!([buffer, buffer + 4].map(|address| device.word(address)), [1, 3].map(Some));
}

#[test]
fn unknown_parameter_bytes_stay_unknown() {
    let mut device = Device::new();
    let [from, to] = [(); 2].map(|()| device.buffer());
    let kernel = device.module.kernel("add").unwrap();
    let arguments = [from, to].map(u64::to_le_bytes);
    let mut config = LaunchConfig::new([1; 3], [1; 3]).with_arguments(&*kernel, &arguments);
    config.parameters.write(0, &[0], Taint::UNINITIALISED);
    let launch = Launch::new(kernel, config, &mut device.memory).unwrap();
    device.run(&launch, 0);
    assert_eq!([from, to].map(|address| device.word(address)), [Some(0), None]);
}

#[test]
fn a_store_through_a_missing_parameter_may_land_in_any_buffer() {
    let mut device = Device::new();
    let buffer = device.buffer();
    let launch = device.launch("add", 1, &[]);
    device.run(&launch, 0);
    assert_eq!(device.word(buffer), None);
}

#[test]
fn a_parked_group_goes_on_when_another_sets_its_flag() {
    let mut device = Device::new();
    let [flags, out] = [(); 2].map(|()| device.buffer());
    let launch = device.launch("hand_over", 3, &[flags, out]);
    let options = RunOptions { step_limit: 10_000, ..RunOptions::default() };
    let mut trace = MemoryTrace::new(launch.header(&options.schedule));
    let mut waiter = launch.start(0, &options, &device.memory, &mut trace);
    for setter in [1, 2] {
        assert_eq!(waiter.resume(&mut device.memory), Progress::Parked);
        device.run(&launch, setter);
    }
    assert_eq!(waiter.resume(&mut device.memory), Progress::Ended);
    assert!(!waiter.finish(&device.memory).unwrap().step_limit_reached);
    assert_eq!(device.word(out), Some(2));
    assert_eq!(Trace::read(&trace).ops(0).last(), Some(&Op::Exit));
}

#[test]
fn a_kernel_keeps_its_auto_traits() {
    use std::panic::{RefUnwindSafe, UnwindSafe};

    fn header(kernel: &(impl Simulator + Unpin + UnwindSafe + RefUnwindSafe)) -> Option<String> {
        kernel.header(&Run::default().schedule).target
    }
    assert_eq!(header(&load(&text("gfx942", ""), 1).unwrap()).as_deref(), Some("gfx942"));
}
