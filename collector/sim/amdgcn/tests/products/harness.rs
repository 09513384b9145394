//! Runs a few instructions on given registers, as a launch of a program does.

use trace_device::compute::{End, Surroundings};
use trace_device::{Bytes, DeviceMemory, Launch, LaunchConfig, Taint};

/// The registers that are given and returned.
const REGISTERS: std::ops::Range<usize> = 4..128;

#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub name: &'static str,
    pub lanes: usize,
}

impl Target {
    pub fn generation(self) -> usize {
        self.name[3..self.name.len() - 2].parse().unwrap()
    }
}

/// Each lane's vector registers, as one string of bits.
#[derive(Clone, Debug, PartialEq)]
pub struct Registers(Vec<Vec<bool>>);

impl Registers {
    pub fn new(target: Target) -> Self {
        Self(vec![vec![false; 32 * REGISTERS.end]; target.lanes])
    }

    /// Item `item` of those with `bits` bits that start at `register`.
    pub fn set(&mut self, lane: usize, register: usize, item: usize, bits: usize, value: u64) {
        let field = &mut self.0[lane][32 * register + item * bits..][..bits];
        field.iter_mut().zip(0..).for_each(|(bit, place)| *bit = value >> place & 1 == 1);
    }

    pub fn get(&self, lane: usize, register: usize, item: usize, bits: usize) -> u64 {
        let field = &self.0[lane][32 * register + item * bits..][..bits];
        field.iter().rev().fold(0, |value, &bit| value << 1 | u64::from(bit))
    }
}

pub struct Alone(pub DeviceMemory);

impl Surroundings for Alone {
    fn memory(&mut self) -> &mut DeviceMemory {
        &mut self.0
    }

    fn wait_for_change(&mut self) -> bool {
        false
    }
}

fn text(target: Target, code: &str) -> String {
    let generation = target.generation();
    let [word, pair] = if generation < 11 { ["dword", "dwordx2"] } else { ["b32", "b64"] };
    let wait = match generation {
        12 => "s_wait_loadcnt_dscnt 0x0\ns_wait_kmcnt 0x0",
        _ => "s_waitcnt vmcnt(0) lgkmcnt(0)",
    };
    let each = |line: &dyn Fn(usize) -> String| String::from_iter(REGISTERS.map(line));
    let loads = each(&|it| format!("global_load_{word} v{it}, v1, s[2:3] offset:{}\n", 4 * it));
    let stores = each(&|it| format!("global_store_{word} v1, v{it}, s[2:3] offset:{}\n", 4 * it));
    let size = format!(".amdhsa_wavefront_size32 {}", u32::from(target.lanes == 32));
    let size = if generation == 9 { "" } else { &size };
    format!(
        ".amdgcn_target \"amdgcn-amd-amdhsa--{}\"
        test:
        s_load_{pair} s[2:3], s[0:1], 0x0\n{wait}
        v_lshlrev_b32 v1, 9, v0\n{loads}{wait}\n{code}\n{wait}\n{stores}s_endpgm
        .amdhsa_kernel test
        .amdhsa_user_sgpr_kernarg_segment_ptr 1\n{size}
        .end_amdhsa_kernel\n",
        target.name
    )
}

/// The registers after `code`, unless any is unknown.
pub fn run(target: Target, code: &str, given: &Registers) -> Option<Registers> {
    let mut memory = DeviceMemory::lasting();
    let module = trace_sim_amdgcn::load_module(&text(target, code), "k.s".as_ref(), &mut memory);
    let kernel = module.unwrap_or_else(|error| panic!("{code}: {error}")).kernels[0].clone();
    let start = memory.allocate_buffer("registers", 512 * 64).unwrap();
    let words = || (0..target.lanes).flat_map(|lane| REGISTERS.map(move |it| (lane, it)));
    let address = |lane, register| start + (512 * lane + 4 * register) as u64;
    for (lane, register) in words() {
        let word = given.get(lane, register, 0, 32) as u32;
        memory.write(address(lane, register), &word.to_le_bytes(), Taint::KNOWN);
    }
    let mut config = LaunchConfig::new([1; 3], [target.lanes as u32, 1, 1]);
    config.shared_bytes = 1024;
    config.parameters = Bytes::zeroed(8);
    config.parameters.write(0, &start.to_le_bytes(), Taint::KNOWN);
    let launch = Launch::new(kernel, config, &mut memory).unwrap();
    let mut alone = Alone(memory);
    assert_eq!(launch.compute(1 << 20, 1, &mut alone).end, End::Exited, "{target:?}: {code}");
    let mut after = Registers::new(target);
    for (lane, register) in words() {
        let (word, taint) = alone.0.read_number(address(lane, register), 4);
        after.set(lane, register, 0, 32, taint.is_known().then_some(word)?);
    }
    Some(after)
}
