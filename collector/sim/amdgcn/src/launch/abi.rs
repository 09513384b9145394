//! The HSA calling convention: the kernel's arguments in memory, and the registers that a wave
//! starts with.

use std::ops::Range;

use trace_device::flow::Pc;
use trace_device::{Contents, DeviceMemory, LaunchConfig, Purpose, Taint};
use trace_formats::AgentId;

use super::descriptor::{Descriptor, UserValue};
use crate::arch::addresses::{HOSTCALL_BUFFER, PRIVATE_APERTURE, SCRATCH_BUFFER, SHARED_APERTURE};
use crate::arch::registers::{CLUSTER_STATE, EXEC, RegisterRange, TTMP};
use crate::state::value::{Scalar32, Scalar64, Vector};
use crate::state::wave::Wave;

/// Wide loads may read this far past the end of a segment, and find zeros.
const PADDING_BYTES: u64 = 256;

/// The hidden arguments of services that are not modelled: the buffered `printf`, a heap whose
/// functions have no names, and launches from a kernel.
const SERVICE_ARGUMENTS: [&str; 4] =
    ["hidden_printf_buffer", "hidden_heap_v1", "hidden_default_queue", "hidden_completion_action"];
/// Where those point in a program. Nothing lies there, so whoever runs it can tell that a service
/// was asked for, and not take that for the kernel's own fault.
///
/// It is for this workspace, and no part of the stable API.
pub const HOST_SERVICES: Range<u64> = 0x6000_0000_0000..0x6000_1000_0000;
/// It points to the `mg_info` of ROCm's device libraries.
const GRID_BARRIER: &str = "hidden_multigrid_sync_arg";
/// Where that has the count of workgroups, after the word that they count their arrivals in.
const GRID_BARRIER_COUNT: usize = 40;

fn hidden_value(kind: &str, config: &LaunchConfig) -> u64 {
    let axis = ["_x", "_y", "_z"].iter().position(|suffix| kind.ends_with(suffix));
    match (kind.strip_prefix("hidden_").unwrap_or(kind), axis) {
        (kind, Some(axis)) if kind.starts_with("block_count") => {
            (config.grid[axis] / config.cluster[axis]).into()
        }
        (kind, Some(axis)) if kind.starts_with("group_size") => config.block[axis].into(),
        ("grid_dims", _) => dimensions(config),
        ("dynamic_lds_size", _) => config.shared_bytes.into(),
        ("hostcall_buffer", _) => HOSTCALL_BUFFER,
        ("shared_base", _) => SHARED_APERTURE >> 32,
        ("private_base", _) => PRIVATE_APERTURE >> 32,
        _ => 0,
    }
}

fn dimensions(config: &LaunchConfig) -> u64 {
    let last = (1..3).rfind(|&axis| config.grid[axis] > 1 || config.block[axis] > 1);
    last.map_or(1, |axis| axis as u64 + 1)
}

/// Bytes that the runtime gives to a kernel.
#[derive(Default)]
struct Segment {
    bytes: Vec<u8>,
    taints: Vec<Taint>,
}

impl Segment {
    fn put(&mut self, offset: usize, bytes: &[u8], taint: Taint) {
        let end = offset + bytes.len();
        self.bytes.resize(self.bytes.len().max(end), 0);
        self.taints.resize(self.bytes.len(), Taint::KNOWN);
        self.bytes[offset..end].copy_from_slice(bytes);
        self.taints[offset..end].fill(taint);
    }

    fn place(&self, name: &str, memory: &mut DeviceMemory) -> Result<u64, String> {
        let size = self.bytes.len() as u64 + PADDING_BYTES;
        let start = memory
            .allocate(name, size, Contents::new(&self.bytes[..], [0]), Purpose::Module)
            .ok_or_else(|| format!("device memory has no room for {name}"))?;
        for ((address, &byte), &taint) in (start..).zip(&self.bytes).zip(&self.taints) {
            if !taint.is_known() {
                memory.write(address, &[byte], taint);
            }
        }
        Ok(start)
    }
}

/// The kernarg segment: the caller's parameters, and the hidden ones.
fn argument_segment(descriptor: &Descriptor, config: &LaunchConfig) -> Segment {
    let mut segment = Segment::default();
    // A parameter that the caller left out is unknown, as is any byte past the end of the rest.
    let explicit = descriptor.arguments.iter().filter(|argument| !argument.is_hidden());
    let declared = explicit.map(|argument| argument.offset + argument.bytes).max().unwrap_or(0);
    for offset in 0..config.parameters.size().max(declared as usize) {
        let (byte, taint) = config.parameters.read_number(offset as u64, 1);
        segment.put(offset, &[byte as u8], taint);
    }
    for argument in descriptor.arguments.iter().filter(|argument| argument.is_hidden()) {
        let value = hidden_value(&argument.kind, config).to_le_bytes();
        segment.put(
            argument.offset as usize,
            &value[..argument.bytes.min(8) as usize],
            Taint::KNOWN,
        );
    }
    segment
}

/// Gives a program's launch its barrier for the grid, and its pointers to the host's services.
fn add_services(
    segment: &mut Segment,
    descriptor: &Descriptor,
    config: &LaunchConfig,
    memory: &mut DeviceMemory,
) -> Result<(), String> {
    for argument in descriptor.arguments.iter().filter(|argument| argument.bytes == 8) {
        let offset = argument.offset as usize;
        if SERVICE_ARGUMENTS.contains(&&*argument.kind) {
            segment.put(offset, &HOST_SERVICES.start.to_le_bytes(), Taint::KNOWN);
        } else if argument.kind == GRID_BARRIER && config.is_cooperative {
            let mut barrier = Segment::default();
            let count = config.group_count() as u32;
            barrier.put(GRID_BARRIER_COUNT, &count.to_le_bytes(), Taint::KNOWN);
            let address = barrier.place("the grid's barrier", memory)?;
            segment.put(offset, &address.to_le_bytes(), Taint::KNOWN);
        }
    }
    Ok(())
}

/// An `hsa_kernel_dispatch_packet_t`.
fn dispatch_packet(config: &LaunchConfig, lds_bytes: u32, arguments: u64) -> Segment {
    let mut packet = Segment::default();
    let mut put = |offset, bytes: &[u8]| packet.put(offset, bytes, Taint::KNOWN);
    put(2, &[dimensions(config) as u8]);
    for axis in 0..3 {
        put(4 + 2 * axis, &(config.block[axis] as u16).to_le_bytes());
        put(12 + 4 * axis, &config.block[axis].wrapping_mul(config.grid[axis]).to_le_bytes());
    }
    put(28, &lds_bytes.to_le_bytes());
    put(40, &arguments.to_le_bytes());
    packet
}

/// Places a launch's arguments and dispatch packet in `memory`, and returns the user registers that
/// each of its waves starts with.
pub fn place_arguments(
    descriptor: &Descriptor,
    config: &LaunchConfig,
    memory: &mut DeviceMemory,
) -> Result<Vec<Scalar32>, String> {
    let lds_bytes = descriptor.static_lds_bytes + config.shared_bytes;
    let mut segment = argument_segment(descriptor, config);
    if memory.is_lasting() {
        add_services(&mut segment, descriptor, config, memory)?;
    }
    let arguments = segment.place("the kernel's arguments", memory)?;
    let mut registers = Vec::new();
    for &value in &descriptor.user_values {
        let (bits, count) = match value {
            UserValue::ScratchDescriptor => (SCRATCH_BUFFER, 4),
            UserValue::DispatchPacket => (
                dispatch_packet(config, lds_bytes, arguments)
                    .place("the dispatch packet", memory)?,
                2,
            ),
            UserValue::Arguments => (arguments, 2),
            UserValue::Zero(count) => (0, count),
        };
        registers.extend((0..count as u16).map(|word| Scalar64::known(bits).word(word)));
    }
    for word in descriptor.preloaded_words.clone() {
        let (bits, taint) = memory.read_number(arguments + 4 * word, 4);
        registers.push(Scalar32::tainted(bits as u32, taint));
    }
    registers.resize(descriptor.user_registers.unwrap_or(registers.len()), Scalar32::known(0));
    Ok(registers)
}

/// What the waves of a launch start from.
pub struct Start<'a> {
    pub descriptor: &'a Descriptor,
    pub config: &'a LaunchConfig,
    pub user_registers: &'a [Scalar32],
    pub first: Pc,
    /// How many vector registers each needs.
    pub vectors: usize,
}

impl Start<'_> {
    /// The waves of the workgroup or the cluster at `position`, before their first instruction.
    pub fn waves(&self, position: [u32; 3]) -> Vec<Wave> {
        let count = self.config.threads().div_ceil(self.descriptor.target.lanes);
        let all = 0..count * self.config.blocks_in_group() as u32;
        all.map(|agent| self.wave(AgentId(agent), count, position)).collect()
    }

    fn wave(&self, agent: AgentId, waves: u32, position: [u32; 3]) -> Wave {
        let Self { descriptor, config, .. } = *self;
        let target = &descriptor.target;
        let (member, index) = (agent.0 / waves, agent.0 % waves);
        let mut wave = Wave::new(agent, target, self.first, self.vectors);
        wave.member = member as usize;
        let registers = &mut wave.registers;
        let [width, height, _] = config.cluster;
        let within = [member % width, member / width % height, member / width / height];
        let ids =
            descriptor.group_axes.iter().map(|&it| position[it] * config.cluster[it] + within[it]);
        let info =
            descriptor.has_group_info.then_some(u32::from(index == 0) << 31 | index << 6 | waves);
        // The wave's scratch offset comes last. Each wave has its own scratch here, so it is 0.
        let system = ids.chain(info).chain([0]).map(Scalar32::known);
        for (register, value) in (0..).zip(self.user_registers.iter().copied().chain(system)) {
            registers.set_scalar(register, value);
        }
        if target.generation >= 12 {
            let [x, y, z] = position;
            let last_member = config.blocks_in_group() as u32 - 1;
            let nibbles =
                within.into_iter().chain(config.cluster.map(|size| size - 1)).chain([last_member]);
            let cluster = nibbles.zip(0..).map(|(value, place)| value << (4 * place)).sum();
            for (register, value) in
                (TTMP + 6..).zip([cluster, z << 16 | y & 0xffff, index << 25, x])
            {
                registers.set_scalar(register, Scalar32::known(value));
            }
            // A cluster's id is other than 0. The rest of the register is not modelled.
            let bits = u32::from(last_member > 0) << 6 | member << 21;
            let state = Scalar32 {
                bits,
                unknown: !(15 << 6 | 15 << 21),
                taint: Taint::UNMODELLED,
                value_number: 0,
            };
            registers.set_scalar(CLUSTER_STATE, state);
        }
        let first_thread = index * target.lanes;
        let active = u64::MAX >> (64 - (config.threads() - first_thread).min(target.lanes));
        registers.set_scalars(RegisterRange::new(EXEC, 2), Scalar64::known(active));
        let is_packed = target.features.packs_thread_ids;
        for register in 0..if is_packed { 1 } else { 3 } {
            let id_of = |lane: usize| match config.thread_position(first_thread + lane as u32) {
                [x, y, z] if is_packed => x | y << 10 | z << 20,
                ids => ids[usize::from(register)],
            };
            registers.set_vector(
                register,
                &Vector::known(std::array::from_fn(id_of)),
                Scalar64::known(active),
            );
        }
        wave
    }
}
