//! What the device says about itself, as one structure or attribute by attribute.

use super::Call;
use super::context::require_device;
use crate::Target;
use crate::library::Api;
use crate::status::Answer;
use crate::target::{MEMORY_BYTES, MOST_THREADS, MULTIPROCESSORS};

/// `cudaDeviceProp` of CUDA 12 after its name, UUID and LUID. A field is an `int`, or with `:` a
/// `size_t`. One with `?` is gone from CUDA 13. A number stands for so many that are all 0.
const FIELDS: &str = "1 :totalGlobalMem :sharedMemPerBlock regsPerBlock warpSize :memPitch \
    maxThreadsPerBlock maxBlockX maxBlockY maxBlockZ maxGridX maxGridY maxGridZ ?clockRate \
    :totalConstMem major minor :textureAlignment :texturePitchAlignment ?deviceOverlap \
    multiProcessorCount ?kernelExecTimeoutEnabled integrated canMapHostMemory ?computeMode 2 \
    ?maxTexture1DLinear 37 :surfaceAlignment concurrentKernels 5 asyncEngineCount \
    unifiedAddressing ?memoryClockRate memoryBusWidth l2CacheSize persistingL2CacheMaxSize \
    maxThreadsPerMultiProcessor streamPrioritiesSupported globalL1CacheSupported \
    localL1CacheSupported :sharedMemPerMultiprocessor regsPerMultiprocessor managedMemory 3 \
    ?singleToDoublePrecisionPerfRatio pageableMemoryAccess concurrentManagedAccess \
    computePreemptionSupported canUseHostPointerForRegisteredMem cooperativeLaunch \
    ?cooperativeMultiDeviceLaunch :sharedMemPerBlockOptin 2 maxBlocksPerMultiProcessor \
    accessPolicyMaxWindowSize :reservedSharedMemPerBlock hostRegisterSupported 3 \
    memoryPoolsSupported 6 clusterLaunch 64";
/// What `hipDeviceProp_tR0600` has after those, and then after the name of the architecture.
const HIP_FIELDS: [&str; 2] = ["32", ":sharedMemPerMultiprocessor clockRate hipFeatures 10"];
/// `hipDeviceProp_t` of HIP 5 after its name, and then after the name of the architecture.
const HIP_5_FIELDS: [&str; 2] = [
    ":totalGlobalMem :sharedMemPerBlock regsPerBlock warpSize maxThreadsPerBlock maxBlockX \
    maxBlockY maxBlockZ maxGridX maxGridY maxGridZ clockRate memoryClockRate memoryBusWidth \
    :totalConstMem major minor multiProcessorCount l2CacheSize maxThreadsPerMultiProcessor 1 \
    clockRate hipFeatures concurrentKernels 3 :sharedMemPerMultiprocessor 1 canMapHostMemory 1",
    "1 cooperativeLaunch 13 :memPitch :textureAlignment :texturePitchAlignment 9 managedMemory 1 \
    concurrentManagedAccess 2",
];

/// Each property that is not 0, with its number as an attribute in CUDA and in HIP.
const ATTRIBUTES: [(&str, u32, u32); 50] = [
    ("maxThreadsPerBlock", 1, 56),
    ("maxBlockX", 2, 26),
    ("maxBlockY", 3, 27),
    ("maxBlockZ", 4, 28),
    ("maxGridX", 5, 29),
    ("maxGridY", 6, 30),
    ("maxGridZ", 7, 31),
    ("sharedMemPerBlock", 8, 74),
    ("totalConstMem", 9, 83),
    ("warpSize", 10, 87),
    ("memPitch", 11, 58),
    ("regsPerBlock", 12, 71),
    ("clockRate", 13, 5),
    ("clockRate", NONE, 10_000),
    ("clockRate", NONE, 10_017),
    ("textureAlignment", 14, 81),
    ("deviceOverlap", 15, 12),
    ("multiProcessorCount", 16, 63),
    ("multiProcessorCount", NONE, 10_015),
    ("canMapHostMemory", 19, 3),
    ("surfaceAlignment", 30, 79),
    ("concurrentKernels", 31, 8),
    ("memoryClockRate", 36, 60),
    ("memoryBusWidth", 37, 59),
    ("l2CacheSize", 38, 19),
    ("maxThreadsPerMultiProcessor", 39, 57),
    ("asyncEngineCount", 40, 2),
    ("unifiedAddressing", 41, 85),
    ("texturePitchAlignment", 51, 82),
    ("major", 75, 23),
    ("minor", 76, 61),
    ("streamPrioritiesSupported", 78, 78),
    ("globalL1CacheSupported", 79, 14),
    ("localL1CacheSupported", 80, 20),
    ("sharedMemPerMultiprocessor", 81, 76),
    ("sharedMemPerMultiprocessor", NONE, 10_002),
    ("regsPerMultiprocessor", 82, 72),
    ("managedMemory", 83, 24),
    ("concurrentManagedAccess", 89, 9),
    ("canUseHostPointerForRegisteredMem", 91, 4),
    ("cooperativeLaunch", 95, 10),
    ("sharedMemPerBlockOptin", 97, 75),
    ("hostRegisterSupported", 99, 90),
    ("maxBlocksPerMultiProcessor", 106, 25),
    ("persistingL2CacheMaxSize", 108, 70),
    ("accessPolicyMaxWindowSize", 109, 1),
    ("reservedSharedMemPerBlock", 111, 73),
    ("memoryPoolsSupported", 115, 88),
    ("clusterLaunch", 120, NONE),
    ("clusterLaunch", 127, NONE),
];
const NONE: u32 = u32::MAX;

pub(super) fn name(target: &Target) -> String {
    format!("trace-analyze {target}")
}

fn value(target: &Target, property: &str) -> u64 {
    let limits = target.limits();
    let value = match property {
        "totalGlobalMem" => return MEMORY_BYTES,
        "major" => target.version()[0],
        "minor" => target.version()[1],
        "warpSize" => target.warp_size(),
        "multiProcessorCount" => MULTIPROCESSORS,
        "maxThreadsPerBlock" | "maxBlockX" | "maxBlockY" => MOST_THREADS,
        "maxBlockZ" if target.is_amd() => MOST_THREADS,
        "maxBlockZ" => 64,
        "maxGridX" | "memPitch" => i32::MAX as u32,
        "maxGridY" | "maxGridZ" => u16::MAX.into(),
        "sharedMemPerBlock" => limits.usual_block_bytes,
        "sharedMemPerBlockOptin" => limits.block_bytes(),
        "sharedMemPerMultiprocessor" => limits.shared_bytes,
        "reservedSharedMemPerBlock" => limits.reserved_bytes,
        "maxThreadsPerMultiProcessor" => limits.threads,
        "maxBlocksPerMultiProcessor" => limits.blocks,
        "totalConstMem" | "regsPerBlock" | "regsPerMultiprocessor" => 1 << 16,
        // In kilohertz. Programs that wait for some milliseconds of it then end soon.
        "clockRate" | "memoryClockRate" => 100_000,
        "textureAlignment" | "surfaceAlignment" | "memoryBusWidth" => 512,
        "texturePitchAlignment" => 32,
        "l2CacheSize" | "persistingL2CacheMaxSize" | "accessPolicyMaxWindowSize" => 4 << 20,
        "asyncEngineCount" => 2,
        "clusterLaunch" => matches!(target, Target::Nvidia(90..)).into(),
        // Atomics, doubles, votes, shuffles and fences.
        "hipFeatures" => 0x1_1fff,
        _ => ATTRIBUTES.iter().any(|&(name, ..)| name == property).into(),
    };
    value.into()
}

pub(super) fn attribute(call: &mut Call) -> Answer {
    let result = call.word()?;
    let number = call.int()?;
    require_device(call)?;
    let is_it = |it: &&(_, u32, u32)| number == if call.api == Api::Hip { it.2 } else { it.1 };
    let value = ATTRIBUTES.iter().find(is_it).map_or(0, |(name, ..)| value(&call.target(), name));
    call.host.put(result, value as u32)
}

fn append(bytes: &mut Vec<u8>, fields: &str, target: &Target, is_cuda_13: bool) {
    for field in fields.split(' ').filter(|field| !(is_cuda_13 && field.starts_with('?'))) {
        if let Ok(count) = field.parse::<usize>() {
            bytes.resize(bytes.len() + 4 * count, 0);
            continue;
        }
        let size = if field.starts_with(':') { 8 } else { 4 };
        bytes.resize(bytes.len().next_multiple_of(size), 0);
        bytes.extend(&value(target, field.trim_start_matches([':', '?'])).to_le_bytes()[..size]);
    }
}

fn padded(text: String, bytes: usize) -> impl Iterator<Item = u8> {
    text.into_bytes().into_iter().chain(std::iter::repeat(0)).take(bytes)
}

fn bytes_of(target: &Target, is_cuda_13: bool) -> Vec<u8> {
    let mut bytes = Vec::from_iter(padded(name(target), 256 + 16 + 8));
    append(&mut bytes, FIELDS, target, is_cuda_13);
    if target.is_amd() {
        append(&mut bytes, HIP_FIELDS[0], target, false);
        bytes.extend(padded(target.to_string(), 256));
        append(&mut bytes, HIP_FIELDS[1], target, false);
    }
    bytes
}

fn bytes_of_hip_5(target: &Target) -> Vec<u8> {
    let mut bytes = Vec::from_iter(padded(name(target), 256));
    append(&mut bytes, HIP_5_FIELDS[0], target, false);
    bytes.extend(padded(target.to_string(), 256));
    append(&mut bytes, HIP_5_FIELDS[1], target, false);
    bytes
}

pub(super) fn structure(call: &mut Call) -> Answer {
    let result = call.word()?;
    require_device(call)?;
    // HIP 6 keeps the old structure under the plain name and under `R0000`.
    let bytes = if call.api == Api::Hip && !call.stem.ends_with("R0600") {
        bytes_of_hip_5(&call.target())
    } else {
        bytes_of(&call.target(), call.thread.library.is_cuda_13())
    };
    call.host.write(result, &bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sizes and offsets are those that a C compiler gives the vendors' headers.
    #[test]
    fn the_structures_are_laid_out_as_in_the_headers() {
        for (target, is_cuda_13, size, count_at, optin_at) in [
            (Target::Nvidia(90), true, 1008, 384, 672),
            (Target::Nvidia(90), false, 1032, 388, 696),
            (Target::usual_amd(), false, 1472, 388, 696),
        ] {
            let bytes = bytes_of(&target, is_cuda_13);
            let int = |at: usize| u32::from_le_bytes(bytes[at..][..4].try_into().unwrap());
            let expected = (size, MULTIPROCESSORS, target.limits().block_bytes());
            assert_eq!((bytes.len(), int(count_at), int(optin_at)), expected);
        }
    }

    /// The offsets are those of HIP 5.2.3's header.
    #[test]
    fn the_structure_of_hip_5_is_laid_out_as_in_its_header() {
        let bytes = bytes_of_hip_5(&Target::usual_amd());
        let int = |at: usize| u32::from_le_bytes(bytes[at..][..4].try_into().unwrap());
        assert_eq!(bytes.len(), 792);
        assert_eq!((int(276), int(336)), (64, MULTIPROCESSORS));
        assert!(bytes[396..].starts_with(b"gfx942\0"));
        assert_eq!((int(656), int(720), int(772), int(780)), (1, 512, 1, 1));
    }
}
