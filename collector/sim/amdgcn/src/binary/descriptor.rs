//! The 64 bytes of a kernel descriptor, by the names of the directives that give its fields. The
//! layout is that of LLVM's AMDGPU guide.

use crate::arch::target::Target;

pub const BYTES: usize = 64;
/// Where it holds the distance from itself to the kernel's first instruction.
pub const ENTRY_OFFSET: usize = 16;

const RSRC3: usize = 44;
const RSRC1: usize = 48;
const RSRC2: usize = 52;
const PROPERTIES: usize = 56;

/// A field, named without its `.amdhsa_`.
pub fn field(descriptor: &[u8; BYTES], name: &str, target: &Target) -> Option<u32> {
    let (word, first, count) = match name {
        "group_segment_fixed_size" => (0, 0, 32),
        "private_segment_fixed_size" => (4, 0, 32),
        "next_free_vgpr" => {
            let is_narrow = field(descriptor, "wavefront_size32", target) == Some(1);
            let granule = match target.features {
                features if features.is_cdna5 => 16,
                features if features.has_unified_registers || is_narrow => 8,
                _ => 4,
            };
            return Some(granule * (1 + u32::from(descriptor[RSRC1] & 63)));
        }
        "tg_split" if target.features.has_unified_registers => (RSRC3, 16, 1),
        "named_barrier_count" if target.features.is_cdna5 => (RSRC3, 14, 3),
        "workgroup_processor_mode" => (RSRC1, 29, 1),
        "user_sgpr_count" => (RSRC2, 1, if target.features.is_cdna5 { 6 } else { 5 }),
        "system_sgpr_workgroup_id_x" => (RSRC2, 7, 1),
        "system_sgpr_workgroup_id_y" => (RSRC2, 8, 1),
        "system_sgpr_workgroup_id_z" => (RSRC2, 9, 1),
        "system_sgpr_workgroup_info" => (RSRC2, 10, 1),
        "system_vgpr_workitem_id" => (RSRC2, 11, 2),
        "user_sgpr_private_segment_buffer" => (PROPERTIES, 0, 1),
        "user_sgpr_dispatch_ptr" => (PROPERTIES, 1, 1),
        "user_sgpr_queue_ptr" => (PROPERTIES, 2, 1),
        "user_sgpr_kernarg_segment_ptr" => (PROPERTIES, 3, 1),
        "user_sgpr_dispatch_id" => (PROPERTIES, 4, 1),
        "user_sgpr_flat_scratch_init" => (PROPERTIES, 5, 1),
        "user_sgpr_private_segment_size" => (PROPERTIES, 6, 1),
        "wavefront_size32" if !target.features.is_cdna5 => (PROPERTIES, 10, 1),
        "user_sgpr_kernarg_preload_length" => (PROPERTIES, 16, 7),
        "user_sgpr_kernarg_preload_offset" => (PROPERTIES, 23, 9),
        _ => return None,
    };
    let word = u32::from_le_bytes(*descriptor[word..].first_chunk()?);
    Some(word >> first & u32::MAX >> (32 - count))
}
