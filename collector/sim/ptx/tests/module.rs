//! One module on one device memory, as a program that launches many kernels uses them.

use trace_device::run::{Progress, RunOptions, Schedule, Stores};
use trace_device::{Contents, DeviceMemory, Discard, Launch, LaunchConfig, Module, Purpose, Taint};
use trace_formats::{Activity, AgentId, Batch, MemoryTrace, Op, Source, Step};
use trace_sim_ptx::load_module;

/// An entry that starts with the thread's number in `t` and its two parameters in `a` and `b`.
fn entry(name: &str, code: &str) -> String {
    format!(
        ".entry {name}(.param .u64 first, .param .u64 second) {{
        .reg .pred p; .reg .b32 t, r, s; .reg .b64 a, b, d; .shared .align 128 .b8 tile[4096];
        mov.u32 t, %tid.x; ld.param.u64 a, [first]; ld.param.u64 b, [second];
        {code}; }}\n"
    )
}

struct Device {
    memory: DeviceMemory,
    module: Module,
}

impl Device {
    fn new(text: &str) -> Self {
        let text = format!(".version 8.8 .target sm_90 .address_size 64\n{text}");
        let mut memory = DeviceMemory::default();
        let module = load_module(&text.replace("; ", ";\n"), "test.ptx".as_ref(), &mut memory);
        Self { module: module.unwrap(), memory }
    }

    fn buffer(&mut self, contents: Contents) -> u64 {
        self.memory.allocate("buffer", 4096, contents, Purpose::Buffer).unwrap()
    }

    fn launch_with(&mut self, name: &str, config: LaunchConfig, arguments: &[Vec<u8>]) -> Launch {
        let kernel = self.module.kernel(name).unwrap();
        let config = config.with_arguments(&*kernel, arguments);
        Launch::new(kernel, config, &mut self.memory).unwrap()
    }

    fn launch(&mut self, name: &str, [ctas, threads]: [u32; 2], arguments: [u64; 2]) -> Launch {
        let config = LaunchConfig::new([ctas, 1, 1], [threads, 1, 1]);
        self.launch_with(name, config, &arguments.map(|value| value.to_le_bytes().to_vec()))
    }

    fn run_with(&mut self, launch: &Launch, options: &RunOptions) -> MemoryTrace {
        let mut trace = MemoryTrace::new(launch.header(&Schedule::default()));
        launch.run_group(0, options, &mut self.memory, &mut trace).unwrap();
        trace
    }

    fn run(&mut self, name: &str, threads: u32, arguments: [u64; 2]) -> MemoryTrace {
        let launch = self.launch(name, [1, threads], arguments);
        self.run_with(&launch, &RunOptions::default())
    }

    fn word(&self, address: u64) -> Option<u64> {
        let (value, taint) = self.memory.read_number(address, 4);
        taint.is_known().then_some(value)
    }
}

/// Whether the first warp ran to its end.
fn exits(trace: &MemoryTrace) -> bool {
    let mut stream = trace.stream(0, AgentId(0));
    let mut batch = Batch::default();
    while stream.next_batch(&mut batch).unwrap() {
        while let Some(step) = batch.next_step().unwrap() {
            if matches!(step, Step::Event(event, _) if event.op == Op::Exit) {
                return true;
            }
        }
    }
    false
}

const READ_BACK: RunOptions = RunOptions {
    schedule: Schedule::DEFAULTS[0],
    step_limit: RunOptions::STEP_LIMIT,
    timings: false,
    stores: Stores::ReadBack,
    tracking: trace_device::global::Tracking::None,
};

#[test]
fn a_second_launch_sees_what_the_first_wrote() {
    let code = "mad.wide.u32 d, t, 4, a; ld.global.u32 r, [d]; add.u32 r, r, %ntid.x; \
                st.global.u32 [d], r";
    let mut device = Device::new(&entry("add_block_size", code));
    let buffer = device.buffer(Contents::zero());
    device.run("add_block_size", 32, [buffer, 0]);
    device.run("add_block_size", 64, [buffer, 0]);
    let words = [0, 31, 32, 63, 64].map(|index| device.word(buffer + 4 * index));
    assert_eq!(words, [96, 96, 64, 64, 0].map(Some));
}

#[test]
fn entries_and_the_host_share_the_variables() {
    let variables = ".global .u32 total = 5; .const .u32 step; .global .u32 unnamed[4];\n";
    let add = entry("add", "ld.const.u32 r, [step]; red.global.add.u32 [total], r");
    let read = entry("read", "ld.global.u32 r, [total]; st.global.u32 [a], r");
    let mut device = Device::new(&format!("{variables}{add}{read}"));
    assert_eq!(device.module.variable("unnamed").unwrap().addresses.clone().count(), 16);
    let step = device.module.variable("step").unwrap().addresses.start;
    device.memory.write(step, &3u32.to_le_bytes(), Taint::KNOWN);
    let buffer = device.buffer(Contents::unknown());
    device.run("add", 32, [0, 0]);
    device.run("read", 1, [buffer, 0]);
    assert_eq!(device.word(buffer), Some(5 + 32 * 3));
}

#[test]
fn two_modules_have_constants_of_their_own() {
    let text = |value: u32| {
        let read = entry("read", "ld.const.u32 r, [value]; st.global.u32 [a], r");
        format!(".const .u32 value = {value};\n{read}")
    };
    let mut device = Device::new(&text(1));
    let second = load_module(&text(2), "second.ptx".as_ref(), &mut device.memory).unwrap();
    let buffer = device.buffer(Contents::unknown());
    device.run("read", 1, [buffer, 0]);
    device.module = second;
    device.run("read", 1, [buffer + 4, 0]);
    assert_eq!([device.word(buffer), device.word(buffer + 4)], [Some(1), Some(2)]);
}

#[test]
fn a_group_that_is_parked_at_a_poll_goes_on_when_another_sets_the_flag() {
    let code = "setp.eq.u32 p, %ctaid.x, 1; @p st.release.gpu.global.u32 [a], 7; @p ret; \
                again: ld.acquire.gpu.global.u32 r, [a]; setp.eq.u32 p, r, 0; @p bra again; \
                st.global.u32 [b], r";
    let mut device = Device::new(&entry("handoff", code));
    let flag = device.buffer(Contents::zero());
    let result = device.buffer(Contents::zero());
    let launch = device.launch("handoff", [2, 32], [flag, result]);
    let options = RunOptions::default();
    let mut trace = MemoryTrace::new(launch.header(&options.schedule));
    let mut waiter = launch.start(0, &options, &device.memory, &mut trace);
    assert_eq!(waiter.resume(&mut device.memory), Progress::Parked);
    assert_eq!(waiter.resume(&mut device.memory), Progress::Parked);
    assert_eq!(device.word(result), Some(0));
    launch.run_group(1, &options, &mut device.memory, &mut Discard).unwrap();
    assert_eq!(waiter.resume(&mut device.memory), Progress::Ended);
    waiter.finish(&device.memory).unwrap();
    assert_eq!(device.word(result), Some(7));
    assert!(exits(&trace));
}

/// Stores through `a`, and traps unless it then reads that through `b`.
const STORE_THEN_LOAD: &str = "st.global.u32 [a+8], 9; ld.global.u32 r, [b]; \
                               setp.ne.u32 p, r, 9; @p trap";

#[test]
fn a_store_through_one_argument_is_read_through_its_alias() {
    let mut device = Device::new(&entry("alias", STORE_THEN_LOAD));
    let one = device.buffer(Contents::zero());
    let other = device.buffer(Contents::zero());
    let apart = device.launch("alias", [1, 1], [one, other + 8]);
    assert!(!exits(&device.run_with(&apart, &READ_BACK)));
    let aliased = device.launch("alias", [1, 1], [one, one + 8]);
    assert!(exits(&device.run_with(&aliased, &READ_BACK)));
}

#[test]
fn an_argument_may_point_at_a_variable() {
    let code = format!("mov.u64 a, table; {STORE_THEN_LOAD}");
    let mut device = Device::new(&format!(".global .u32 table[4] = {{0}};{}", entry("k", &code)));
    let table = device.module.variable("table").unwrap().addresses.start;
    let launch = device.launch("k", [1, 1], [0, table + 8]);
    assert!(exits(&device.run_with(&launch, &READ_BACK)));
}

#[test]
fn a_pointer_in_a_structure_may_alias_an_argument() {
    for load in ["ld.param.u64 a, [pair+8]", "mov.u64 a, pair; ld.param.u64 a, [a+8]"] {
        let mut device = Device::new(&format!(
            ".entry k(.param .align 8 .b8 pair[16], .param .u64 second) {{
            .reg .pred p; .reg .b32 r; .reg .b64 a, b;
            {load}; ld.param.u64 b, [second]; {STORE_THEN_LOAD}; }}"
        ));
        let buffer = device.buffer(Contents::zero());
        let pair = [3, buffer].map(u64::to_le_bytes).concat();
        let arguments = [pair, (buffer + 8).to_le_bytes().to_vec()];
        let launch = device.launch_with("k", LaunchConfig::new([1; 3], [1; 3]), &arguments);
        assert!(exits(&device.run_with(&launch, &READ_BACK)), "{load}");
    }
}

#[test]
fn a_store_that_is_not_computed_leaves_nothing_stale() {
    let wmma = "wmma.store.d.sync.aligned.row.m16n16k16.global.f32 [a], {r, r, r, r, r, r, r, r}";
    for code in [
        "cp.async.bulk.global.shared::cta.bulk_group [a], [tile], 64",
        &format!("ld.global.u32 r, [b]; setp.lt.u32 p, t, 32; @p {wmma}"),
        "ld.global.u32 r, [b]; st.global.u32 [a], r",
        "ld.global.u32 r, [b]; mad.wide.u32 d, r, 4, a; st.global.u32 [d], 1",
        "ld.global.u32 r, [b]; setp.eq.u32 p, r, 0; @p st.global.u32 [a], 1",
    ] {
        let mut device = Device::new(&entry("k", code));
        let target = device.buffer(Contents::zero());
        let bystander = device.buffer(Contents::zero());
        let unknown = device.buffer(Contents::unknown());
        assert!(exits(&device.run("k", 32, [target, unknown])), "{code}");
        assert_eq!([device.word(target), device.word(bystander)], [None, Some(0)], "{code}");
    }
}

#[test]
fn a_store_to_an_unknown_element_of_a_variable_leaves_nothing_stale() {
    let code = "ld.global.u32 r, [a]; mov.u64 d, table; mad.wide.u32 d, r, 4, d; \
                st.global.u32 [d], 1";
    let mut device = Device::new(&format!(".global .u32 table[4] = {{0}};{}", entry("k", code)));
    let unknown = device.buffer(Contents::unknown());
    device.run("k", 1, [unknown, 0]);
    assert_eq!(device.word(device.module.variable("table").unwrap().addresses.start), None);
}

#[test]
fn the_log_has_each_instruction_with_what_it_wrote() {
    let code = "ld.global.u32 s, [b]; setp.eq.u32 p, t, 1; @p add.u32 r, t, 4; add.u32 s, s, r; \
                st.global.u32 [a], s; mov.u64 d, 1; ret";
    let mut device = Device::new(&entry("k", code));
    let unknown = device.buffer(Contents::unknown());
    let launch = device.launch("k", [1, 2], [unknown, unknown]);
    let options = RunOptions::default();
    let mut log = Vec::new();
    let mut sink = Discard;
    let mut group = launch.start(0, &options, &device.memory, &mut sink);
    group.log_to(&mut log);
    group.resume(&mut device.memory);
    group.finish(&device.memory).unwrap();
    let log = String::from_utf8(log).unwrap();
    let expected = [
        "agent 0  line 10  lanes 0x3  ld.global.u32 s, [b]  ->  s = ?",
        "agent 0  line 11  lanes 0x3  setp.eq.u32 p, t, 1  ->  p = [0x0 0x1]",
        "agent 0  line 12  lanes 0x2  @p add.u32 r, t, 4  ->  r = 0x5",
        "agent 0  line 13  lanes 0x3  add.u32 s, s, r  ->  s = ?",
        "agent 0  line 14  lanes 0x3  st.global.u32 [a], s",
        "agent 0  line 15  lanes 0x3  mov.u64 d, 1  ->  d is not needed",
        "agent 0  line 16  lanes 0x3  ret",
    ];
    assert_eq!(log.lines().skip(3).collect::<Vec<_>>(), expected);
}

#[test]
fn a_checkable_instruction_has_a_site_exactly_if_it_ran() {
    let code = "setp.eq.u32 p, t, 99; @p st.shared.u32 [tile], t; cp.async.wait_group 0; \
                st.global.u32 [a], t; bar.sync 0";
    let mut device = Device::new(&(entry("before", "ret") + &entry("k", code)));
    let trace = device.run("k", 32, [0, 0]);
    // The first entry has 4 instructions, and each starts with 3.
    let checkable = trace.header().checkable.iter().flatten().map(|it| it.instruction);
    assert_eq!(checkable.collect::<Vec<_>>(), [8, 9, 11]);
    let group = trace.group(0).unwrap();
    let sites: Vec<_> = group.sites.iter().map(|site| site.instruction).collect();
    assert_eq!(sites, [9, 11, 12].map(Some), "the last is the closing brace");
}

#[test]
fn counting_bank_conflicts_changes_no_event() {
    let code = "mov.u32 s, tile; mad.lo.u32 s, t, 128, s; mov.u32 r, 0; \
                again: st.shared.u32 [s], t; st.shared.u32 [tile], t; \
                add.u32 r, r, 1; setp.lt.u32 p, r, 3; @p bra again; \
                mov.u32 r, %clock; st.global.u32 [a], r";
    let mut device = Device::new(&entry("k", code));
    let buffer = device.buffer(Contents::zero());
    let launch = device.launch("k", [1, 32], [buffer, 0]);
    device.run_with(&launch, &RunOptions::default());
    let untimed = device.word(buffer);
    let trace = device.run_with(&launch, &RunOptions { timings: true, ..RunOptions::default() });
    assert_eq!(device.word(buffer), untimed);
    let mut timings = Vec::new();
    trace.timings(0, &mut |chunk| timings.extend_from_slice(chunk)).unwrap();
    let stalls = timings.iter().filter(|timing| timing.activity == Activity::Stall);
    assert_eq!(stalls.map(|timing| timing.cycles).collect::<Vec<_>>(), [Some(31 * 2); 3]);
}
