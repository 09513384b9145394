//! What a program loads: a fatbin, a cubin or PTX for CUDA, and a bundle or a code object for HIP.
#![no_main]

use trace_fuzz::process::run_script;

const CUDA: &str = "libcuda.so.1
    text 512 add
    cuModuleLoadData 256 65536
    cuModuleGetFunction 264 *256 512";
const HIP: &str = "libamdhip64.so.6
    text 512 add
    hipModuleLoadData 256 65536
    hipModuleGetFunction 264 *256 512";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    run_script(CUDA, input);
    run_script(HIP, input);
});
