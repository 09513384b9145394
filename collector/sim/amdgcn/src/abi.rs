//! The HSA calling convention: the kernel's arguments in memory, and the registers that a wave
//! starts with.

use trace_sim::{Contents, Global, Launch, LaunchFile, Parameter, ParameterKind, Signature, Value};

use crate::machine::registers::{EXEC, Row, Scalar, TTMP};
use crate::machine::{Mask, PRIVATE_APERTURE, SCRATCH_BUFFER, SHARED_APERTURE, Wave};
use crate::target::Target;
use crate::text::{ArgumentInfo, Descriptor, KernelInfo, Module};

pub const MAX_ARGUMENT_BYTES: u64 = 1 << 16;

/// What every wave of a launch starts with.
pub struct Abi {
    user_registers: Vec<u32>,
    /// The axes whose workgroup ids follow the user registers.
    group_axes: Vec<usize>,
    group_info: bool,
}

fn is_hidden(argument: &ArgumentInfo) -> bool {
    argument.kind.starts_with("hidden_")
}

/// Stands in for missing metadata: the launch file's arguments, each aligned to its size.
pub fn natural_layout(file: &LaunchFile) -> KernelInfo {
    let mut end = 0u32;
    let arguments = file.args.iter().flatten().map(|argument| {
        let bytes = if let Value::Scalar(bytes) = &argument.value { bytes.len() as u32 } else { 8 };
        let offset = end.next_multiple_of(bytes.clamp(1, 8));
        end = offset + bytes;
        ArgumentInfo { offset, bytes, ..ArgumentInfo::default() }
    });
    KernelInfo { arguments: arguments.collect(), ..KernelInfo::default() }
}

pub fn signature(name: &str, info: &KernelInfo) -> Signature {
    let mut signature = Signature::new(name);
    for argument in info.arguments.iter().filter(|argument| !is_hidden(argument)) {
        let kind = match (argument.kind.as_str(), argument.bytes) {
            ("global_buffer", _) => ParameterKind::Pointer,
            ("by_value", 1 | 2 | 4 | 8) => ParameterKind::Integer,
            _ => ParameterKind::Opaque,
        };
        signature.parameters.push(Parameter::new(&argument.name, kind, argument.bytes));
    }
    signature.block = info.required_block[..].try_into().ok();
    signature.max_threads = info.max_threads;
    signature.cluster = Some([1; 3]);
    signature
}

fn hidden_value(kind: &str, launch: &Launch) -> u64 {
    let axis = ["_x", "_y", "_z"].iter().position(|suffix| kind.ends_with(suffix));
    match (kind.strip_prefix("hidden_").unwrap_or(kind), axis) {
        (kind, Some(axis)) if kind.starts_with("block_count") => launch.grid[axis].into(),
        (kind, Some(axis)) if kind.starts_with("group_size") => launch.block[axis].into(),
        ("grid_dims", _) => dimensions(launch),
        ("dynamic_lds_size", _) => launch.shared_bytes.into(),
        ("shared_base", _) => SHARED_APERTURE >> 32,
        ("private_base", _) => PRIVATE_APERTURE >> 32,
        _ => 0,
    }
}

fn dimensions(launch: &Launch) -> u64 {
    (1..3)
        .rfind(|&axis| launch.grid[axis] > 1 || launch.block[axis] > 1)
        .map_or(1, |axis| axis as u64 + 1)
}

fn put(segment: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    segment.resize(segment.len().max(offset + bytes.len()), 0);
    segment[offset..][..bytes.len()].copy_from_slice(bytes);
}

/// Places `segment` in memory. Wide loads may read past its end.
fn place(global: &mut Global, segment: Vec<u8>) -> u64 {
    global.allocate(segment.len() as u64 + 256, Contents::known(segment, Some(vec![0])))
}

fn argument_segment(info: &KernelInfo, launch: &Launch) -> Vec<u8> {
    let mut segment = Vec::new();
    let mut explicit = 0..;
    for argument in &info.arguments {
        let bytes = match if is_hidden(argument) { None } else { explicit.next() } {
            Some(index) => launch.argument_bytes(index),
            None => hidden_value(&argument.kind, launch).to_le_bytes()
                [..argument.bytes.min(8) as usize]
                .into(),
        };
        put(&mut segment, argument.offset as usize, &bytes);
    }
    segment
}

/// An `hsa_kernel_dispatch_packet_t`.
fn dispatch_packet(launch: &Launch, lds_bytes: u32, arguments: u64) -> Vec<u8> {
    let mut packet = Vec::new();
    put(&mut packet, 2, &[dimensions(launch) as u8]);
    for axis in 0..3 {
        put(&mut packet, 4 + 2 * axis, &(launch.block[axis] as u16).to_le_bytes());
        put(
            &mut packet,
            12 + 4 * axis,
            &launch.block[axis].wrapping_mul(launch.grid[axis]).to_le_bytes(),
        );
    }
    put(&mut packet, 28, &lds_bytes.to_le_bytes());
    put(&mut packet, 40, &arguments.to_le_bytes());
    packet
}

impl Abi {
    pub fn new(
        (module, descriptor, info): (&Module, &Descriptor, &KernelInfo),
        launch: &Launch,
        lds_bytes: u32,
        global: &mut Global,
    ) -> Self {
        let field = |name: &str| module.field(descriptor, name);
        let arguments = place(global, argument_segment(info, launch));
        let packet = place(global, dispatch_packet(launch, lds_bytes, arguments));
        let mut user_registers = Vec::new();
        for (name, value, count) in [
            ("private_segment_buffer", SCRATCH_BUFFER, 4),
            ("dispatch_ptr", packet, 2),
            ("queue_ptr", 0, 2),
            ("kernarg_segment_ptr", arguments, 2),
            ("dispatch_id", 0, 2),
            ("flat_scratch_init", 0, 2),
            ("private_segment_size", 0, 1),
        ] {
            if field(&format!("user_sgpr_{name}")) == Some(1) {
                user_registers.extend(&[value as u32, (value >> 32) as u32, 0, 0][..count]);
            }
        }
        let first = u64::from(field("user_sgpr_kernarg_preload_offset").unwrap_or(0));
        let preloaded = first
            ..first + u64::from(field("user_sgpr_kernarg_preload_length").unwrap_or(0).min(32));
        user_registers
            .extend(preloaded.map(|word| global.read_number(arguments + 4 * word, 4).0 as u32));
        user_registers.resize(
            field("user_sgpr_count").map_or(user_registers.len(), |n| n.min(32) as usize),
            0,
        );
        let enabled = |axis: &usize| {
            field(&format!("system_sgpr_workgroup_id_{}", ["x", "y", "z"][*axis]))
                .map_or(*axis == 0, |on| on == 1)
        };
        let group_info = field("system_sgpr_workgroup_info") == Some(1);
        Self { user_registers, group_axes: (0..3).filter(enabled).collect(), group_info }
    }

    /// Sets the registers of wave `index` of the workgroup at `position`.
    pub fn start(
        &self,
        wave: &mut Wave,
        index: u32,
        position: [u32; 3],
        launch: &Launch,
        target: &Target,
    ) {
        let waves = launch.threads().div_ceil(target.lanes);
        let ids = self.group_axes.iter().map(|&axis| position[axis]);
        let info = self.group_info.then_some(u32::from(index == 0) << 31 | index << 6 | waves);
        // The wave's scratch offset comes last. Each wave has its own scratch here, so it is 0.
        let scalars = self.user_registers.iter().copied().chain(ids).chain(info).chain([0]);
        (0..)
            .zip(scalars)
            .for_each(|(register, value)| wave.set_scalar(register, Scalar::known(value)));
        if target.generation >= 12 {
            for (register, value) in [
                (6, 0),
                (7, position[2] << 16 | position[1] & 0xffff),
                (8, index << 25),
                (9, position[0]),
            ] {
                wave.set_scalar(TTMP + register, Scalar::known(value));
            }
        }
        let first = index * target.lanes;
        let active = u64::MAX >> (64 - (launch.threads() - first).min(target.lanes));
        wave.set_scalar(EXEC, Scalar::known(active as u32));
        wave.set_scalar(EXEC + 1, Scalar::known((active >> 32) as u32));
        for register in 0..if target.packs_thread_ids() { 1 } else { 3 } {
            let row = Row::known(std::array::from_fn(|lane| {
                match launch.thread_position(first + lane as u32) {
                    [x, y, z] if target.packs_thread_ids() => x | y << 10 | z << 20,
                    ids => ids[usize::from(register)],
                }
            }));
            wave.set_vector(register, &row, Mask::known(active));
        }
    }
}
