//! What a kernel's descriptor and its metadata say about it.

use std::ops::Range;

use trace_device::Needs;

use crate::arch::caches::Caches;
use crate::arch::target::Target;
use crate::code::{ArgumentMetadata, KernelMetadata};

const MAX_ARGUMENT_BYTES: u64 = 1 << 16;
/// No target has more user registers.
const MAX_USER_REGISTERS: u32 = 32;

/// A value that a kernel can ask to find in its first scalar registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UserValue {
    ScratchDescriptor,
    DispatchPacket,
    Arguments,
    /// A value that is left 0, in so many registers.
    Zero(usize),
}

/// How many registers these values take.
fn registers_of(values: &[UserValue]) -> u16 {
    let count = |value: &UserValue| match *value {
        UserValue::ScratchDescriptor => 4,
        UserValue::DispatchPacket | UserValue::Arguments => 2,
        UserValue::Zero(count) => count as u16,
    };
    values.iter().map(count).sum()
}

/// In the order of their registers, each with its directive.
const USER_VALUES: [(&str, UserValue); 7] = [
    ("user_sgpr_private_segment_buffer", UserValue::ScratchDescriptor),
    ("user_sgpr_dispatch_ptr", UserValue::DispatchPacket),
    ("user_sgpr_queue_ptr", UserValue::Zero(2)),
    ("user_sgpr_kernarg_segment_ptr", UserValue::Arguments),
    ("user_sgpr_dispatch_id", UserValue::Zero(2)),
    ("user_sgpr_flat_scratch_init", UserValue::Zero(2)),
    ("user_sgpr_private_segment_size", UserValue::Zero(1)),
];

#[derive(Clone)]
pub struct Descriptor {
    pub name: String,
    /// That of its first instruction.
    pub address: u64,
    pub named_barriers: usize,
    pub needs: Needs,
    pub target: Target,
    pub caches: Caches,
    /// How many each lane takes, or 0 if that is not stated.
    pub vector_registers: u64,
    pub static_lds_bytes: u32,
    pub arguments: Vec<ArgumentMetadata>,
    pub user_values: Vec<UserValue>,
    /// The words of the arguments that follow those values in registers.
    pub preloaded_words: Range<u64>,
    /// How many registers all that takes, if the kernel says.
    pub user_registers: Option<usize>,
    /// The axes whose workgroup ids follow the user registers.
    pub group_axes: Vec<usize>,
    pub has_group_info: bool,
    /// The last axis along which the kernel asks for its thread's position.
    pub last_thread_axis: usize,
}

impl Descriptor {
    /// `field` gives the descriptor's fields, by the names of their directives without `.amdhsa_`.
    pub fn read(
        name: &str,
        address: u64,
        mut target: Target,
        field: &dyn Fn(&str) -> Option<u32>,
        metadata: &KernelMetadata,
    ) -> Result<Self, String> {
        let end_of =
            |argument: &ArgumentMetadata| u64::from(argument.offset) + u64::from(argument.bytes);
        if metadata.arguments.iter().any(|argument| end_of(argument) > MAX_ARGUMENT_BYTES) {
            return Err("a kernel's arguments may take 64 KiB at most".into());
        }
        if let (Some(0), _) | (None, Some(64)) = (field("wavefront_size32"), metadata.lanes) {
            target.lanes = 64;
        }
        let static_lds_bytes = field("group_segment_fixed_size").unwrap_or(0);
        if static_lds_bytes > target.features.lds_bytes {
            let Target { name, features, .. } = &target;
            return Err(format!(
                "the kernel has more LDS than the {} bytes that {name} has",
                features.lds_bytes
            ));
        }

        let first_preloaded = u64::from(field("user_sgpr_kernarg_preload_offset").unwrap_or(0));
        let preloaded =
            field("user_sgpr_kernarg_preload_length").unwrap_or(0).min(MAX_USER_REGISTERS);
        let has_id = |&axis: &usize| {
            let directive = format!("system_sgpr_workgroup_id_{}", ["x", "y", "z"][axis]);
            field(&directive).map_or(axis == 0, |enabled| enabled == 1)
        };
        let enabled = USER_VALUES.into_iter().filter(|(directive, _)| field(directive) == Some(1));
        let is_split = match target.generation {
            9 => field("tg_split") == Some(1),
            _ if target.features.is_cdna5 => false,
            _ => field("workgroup_processor_mode") != Some(0),
        };
        Ok(Self {
            caches: Caches { family: target.features.caches, is_split },
            vector_registers: field("next_free_vgpr").unwrap_or(0).into(),
            name: name.into(),
            address,
            needs: Needs {
                shared_bytes: static_lds_bytes,
                local_bytes: field("private_segment_fixed_size").unwrap_or(0),
                most_threads: metadata.max_threads,
                // A first size of 1024 stands for any cluster.
                cluster: <[u32; 3]>::try_from(&metadata.cluster[..])
                    .ok()
                    .filter(|it| !it.contains(&0) && it[0] < 1024),
            },
            // They are allocated in fours.
            named_barriers: 4 * field("named_barrier_count").unwrap_or(0).min(4) as usize,
            target,
            static_lds_bytes,
            arguments: metadata.arguments.clone(),
            user_values: enabled.map(|(_, value)| value).collect(),
            preloaded_words: first_preloaded..first_preloaded + u64::from(preloaded),
            user_registers: field("user_sgpr_count")
                .map(|count| count.min(MAX_USER_REGISTERS) as usize),
            group_axes: (0..3).filter(has_id).collect(),
            has_group_info: field("system_sgpr_workgroup_info") == Some(1),
            last_thread_axis: field("system_vgpr_workitem_id").unwrap_or(0) as usize,
        })
    }

    /// Where the arguments lie that the caller passes.
    pub fn parameters(&self) -> Vec<Range<u32>> {
        let explicit = self.arguments.iter().filter(|argument| !argument.is_hidden());
        explicit.map(|it| it.offset..it.offset + it.bytes).collect()
    }

    /// The first of the two registers that point to the arguments when a wave starts.
    pub fn argument_pointer(&self) -> Option<u16> {
        let index = self.user_values.iter().position(|&value| value == UserValue::Arguments)?;
        Some(registers_of(&self.user_values[..index]))
    }

    /// The register that holds the first of the `preloaded_words`.
    pub fn first_preloaded_register(&self) -> u16 {
        registers_of(&self.user_values)
    }
}
