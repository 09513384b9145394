//! What an `.amdhsa_kernel` block and the metadata say about one kernel.

use trace_device::flow::Pc;
use trace_sim::Error;

use crate::arch::caches::{Caches, Family};
use crate::arch::target::Target;
use crate::text::{ArgumentMetadata, Assembly, KernelBlock, KernelMetadata, Symbol};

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

pub struct Descriptor {
    pub name: String,
    pub entry: Pc,
    pub target: Target,
    pub caches: Caches,
    /// How many each lane takes, or 0 if that is not stated.
    pub vector_registers: u64,
    pub static_lds_bytes: u32,
    pub arguments: Vec<ArgumentMetadata>,
    pub user_values: Vec<UserValue>,
    /// The words of the arguments that follow those values in registers.
    pub preloaded_words: std::ops::Range<u64>,
    /// How many registers all that takes, if the kernel says.
    pub user_registers: Option<usize>,
    /// The axes whose workgroup ids follow the user registers.
    pub group_axes: Vec<usize>,
    pub has_group_info: bool,
    /// The last axis along which the kernel asks for its thread's position.
    pub last_thread_axis: usize,
}

impl Descriptor {
    pub fn read(
        assembly: &Assembly,
        block: &KernelBlock,
        metadata: &KernelMetadata,
    ) -> Result<Self, Error> {
        let fault = |problem: String| Error::at(block.line, 1, problem);
        let field = |name: &str| assembly.field(block, name);
        let Some(&Symbol::Code(label)) = assembly.symbols.get(block.name) else {
            return Err(fault(format!("the kernel `{}` has no label in the code", block.name)));
        };
        let end_of =
            |argument: &ArgumentMetadata| u64::from(argument.offset) + u64::from(argument.bytes);
        if metadata.arguments.iter().any(|argument| end_of(argument) > MAX_ARGUMENT_BYTES) {
            return Err(fault("a kernel's arguments may take 64 KiB at most".into()));
        }
        let (id, line) = assembly
            .target
            .ok_or_else(|| Error::new("the file has no `.amdgcn_target` directive"))?;
        let mut target = Target::parse(id).map_err(|problem| Error::at(line, 1, problem))?;
        if let (Some(0), _) | (None, Some(64)) = (field("wavefront_size32"), metadata.lanes) {
            target.lanes = 64;
        }
        let static_lds_bytes = field("group_segment_fixed_size").unwrap_or(0);
        if static_lds_bytes > target.max_lds_bytes() {
            let name = &target.name;
            return Err(fault(format!(
                "the kernel has {static_lds_bytes} bytes of LDS, more than {name} has"
            )));
        }

        let first_preloaded = u64::from(field("user_sgpr_kernarg_preload_offset").unwrap_or(0));
        let preloaded =
            field("user_sgpr_kernarg_preload_length").unwrap_or(0).min(MAX_USER_REGISTERS);
        // Older compilers put a trap before a kernel that needs its arguments preloaded. The
        // hardware skips it.
        let first = assembly.statements.get(label).map_or("", |statement| statement.text);
        let skips_first = preloaded > 0 && (first.starts_with("s_trap") || first == "s_endpgm");
        let has_id = |&axis: &usize| {
            let directive = format!("system_sgpr_workgroup_id_{}", ["x", "y", "z"][axis]);
            field(&directive).map_or(axis == 0, |enabled| enabled == 1)
        };
        let enabled = USER_VALUES.into_iter().filter(|(directive, _)| field(directive) == Some(1));
        let is_split = match target.generation {
            9 => field("tg_split") == Some(1),
            // gfx1250 has one cache for both halves of a WGP.
            _ if target.name.starts_with("gfx125") => false,
            _ => field("workgroup_processor_mode") != Some(0),
        };
        Ok(Self {
            caches: Caches { family: Family::of(&target), is_split },
            vector_registers: field("next_free_vgpr").unwrap_or(0).into(),
            name: block.name.into(),
            entry: label + usize::from(skips_first),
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
