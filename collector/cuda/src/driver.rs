//! The calls into the CUDA driver. All unsafe code of the crate is here.
//!
//! cudarc's safe layer frees memory and contexts on drop, which waits for a kernel that hangs. So
//! this uses its raw bindings, and everything is freed at once with the context.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::marker::PhantomData;
use std::ptr;

use cudarc::driver::sys::{self, CUresult};
use trace_sim::{Error, Launch, TensorMap};

/// CUDA 12.0, which has every function that is called here. cudarc panics on one that is missing.
const OLDEST_DRIVER: i32 = 12000;
/// The versions to fall back on, newest first. All are tried, since an instruction may need any.
const OLDER_PTX: [&str; 14] = [
    "9.4", "9.3", "9.2", "9.1", "9.0", "8.8", "8.7", "8.6", "8.5", "8.4", "8.3", "8.2", "8.1",
    "8.0",
];
/// Every device gives a kernel this much shared memory.
const LEAST_SHARED_BYTES: u32 = 48 << 10;
/// Larger clusters need the function's consent.
const PORTABLE_CLUSTER: u32 = 8;
/// With it, a launch returns only when its kernel ends, and no timeout could fire.
const BLOCKING_LAUNCHES: &str = "CUDA_LAUNCH_BLOCKING";
const LOG_BYTES: usize = 1 << 12;
const USE_THE_SIMULATOR: &str =
    "`trace-analyze KERNEL` checks a kernel in the simulator, with no GPU";

/// Calls a function of the driver, and says what could not be done if it fails.
macro_rules! call {
    ($what:expr, $function:ident($($argument:expr),*)) => {{
        // SAFETY: the driver is loaded, and each caller passes pointers to live values of the sizes
        // that the function documents. None is kept after the call.
        let result = unsafe { sys::$function($($argument),*) };
        match result {
            CUresult::CUDA_SUCCESS => Ok(()),
            _ => Err(Error::new(format!("cannot {}: {result:?}", $what))),
        }
    }};
}

/// The first device, with its primary context current on this thread.
pub struct Device {
    ordinal: sys::CUdevice,
    on_one_thread: PhantomData<*const ()>,
}

pub struct Function(sys::CUfunction);

/// The value of one parameter.
pub enum Parameter {
    Bytes(Vec<u8>),
    Map(Box<sys::CUtensorMap>),
}

impl Parameter {
    pub fn address(address: u64) -> Self {
        Self::Bytes(address.to_le_bytes().into())
    }
}

/// Zeroed host memory that the device can write.
pub struct HostMemory<'d> {
    words: *const u64,
    count: usize,
    pub on_device: u64,
    device: PhantomData<&'d Device>,
}

impl HostMemory<'_> {
    /// Reads in rising order, so each ring's cursor is read before its records.
    pub fn snapshot(&self) -> Vec<u8> {
        // SAFETY: the allocation has `count` aligned words and lives as long as the device. The
        // device may be writing it, so the reads are volatile.
        (0..self.count)
            .flat_map(|index| unsafe { self.words.add(index).read_volatile() }.to_ne_bytes())
            .collect()
    }
}

impl Device {
    pub fn open() -> Result<Self, Error> {
        // SAFETY: it only loads the driver's library, whose initialisers need nothing of ours.
        if !unsafe { sys::is_culib_present() } {
            return Err(Error::new(format!("no NVIDIA driver was found; {USE_THE_SIMULATOR}")));
        }
        let without_gpu =
            |error: Error| Error::new(format!("{}; {USE_THE_SIMULATOR}", error.message));
        let mut version = 0;
        let mut ordinal = 0;
        let mut context = ptr::null_mut();
        if std::env::var_os(BLOCKING_LAUNCHES).is_some() {
            // SAFETY: the driver has started no thread yet, and none of this program's reads the
            // environment other than through `std`, which locks it.
            unsafe { std::env::remove_var(BLOCKING_LAUNCHES) };
        }
        call!("start the NVIDIA driver", cuInit(0)).map_err(without_gpu)?;
        call!("read the driver's version", cuDriverGetVersion(&mut version))?;
        if version < OLDEST_DRIVER {
            let found = format!(
                "the driver is for CUDA {}.{}, and recording needs 12.0",
                version / 1000,
                version % 1000 / 10
            );
            return Err(without_gpu(Error::new(found)));
        }
        call!("find a GPU", cuDeviceGet(&mut ordinal, 0)).map_err(without_gpu)?;
        call!("use the GPU", cuDevicePrimaryCtxRetain(&mut context, ordinal))?;
        let device = Self { ordinal, on_one_thread: PhantomData };
        call!("use the GPU", cuCtxSetCurrent(context)).map(|()| device)
    }

    /// Compilers stamp their own version on PTX, though it seldom needs that one. So if the driver
    /// is older, the stamp is lowered until the driver either takes the text or names an
    /// instruction that it lacks.
    pub fn load(&self, ptx: &str, name: &str) -> Result<Function, Error> {
        let too_new = format!("{:?}", CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
        let mut loaded = self.assemble(ptx, name);
        for version in OLDER_PTX {
            let version = &*format!(".version {version}");
            if loaded.as_ref().is_err_and(|error| error.message.contains(&too_new)) {
                let stamp = |line| {
                    if str::trim_start(line).starts_with(".version") { version } else { line }
                };
                loaded =
                    self.assemble(&ptx.lines().map(stamp).collect::<Vec<_>>().join("\n"), name);
            }
        }
        loaded
    }

    fn assemble(&self, ptx: &str, name: &str) -> Result<Function, Error> {
        use sys::CUjit_option::{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
        let text = |text: &str| {
            CString::new(text).map_err(|_| Error::new("the kernel's text holds a zero byte"))
        };
        let ptx = text(ptx)?;
        let name = text(name)?;
        let mut log = vec![0u8; LOG_BYTES];
        let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values: [*mut c_void; 2] =
            [log.as_mut_ptr().cast(), ptr::without_provenance_mut(LOG_BYTES)];
        let mut module = ptr::null_mut();
        let mut function = ptr::null_mut();
        let loaded = call!(
            "assemble the kernel",
            cuModuleLoadDataEx(
                &mut module,
                ptx.as_ptr().cast(),
                2,
                options.as_mut_ptr(),
                values.as_mut_ptr()
            )
        );
        loaded.map_err(|error| {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
            Error::new(
                log.lines().fold(error.message, |message, line| format!("{message}; {line}")),
            )
        })?;
        call!("find the kernel", cuModuleGetFunction(&mut function, module, name.as_ptr()))
            .map(|()| Function(function))
    }

    pub fn allocate(&self, bytes: u64) -> Result<u64, Error> {
        let mut address = 0;
        call!(format!("allocate {bytes} bytes"), cuMemAlloc_v2(&mut address, bytes as usize))
            .map(|()| address)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Error> {
        call!("fill the buffer", cuMemcpyHtoD_v2(address, bytes.as_ptr().cast(), bytes.len()))
    }

    pub fn host_memory(&self, bytes: u64) -> Result<HostMemory<'_>, Error> {
        let count = bytes.div_ceil(8) as usize;
        let mut memory = ptr::null_mut();
        let mut on_device = 0;
        let what = format!("allocate a debug buffer of {bytes} bytes");
        call!(what, cuMemHostAlloc(&mut memory, 8 * count, sys::CU_MEMHOSTALLOC_DEVICEMAP))?;
        // SAFETY: the driver has just allocated this many bytes, on a page boundary.
        unsafe { memory.cast::<u64>().write_bytes(0, count) };
        call!("map the debug buffer", cuMemHostGetDevicePointer_v2(&mut on_device, memory, 0))?;
        Ok(HostMemory { words: memory.cast(), count, on_device, device: PhantomData })
    }

    pub fn tensor_map(&self, map: &TensorMap, address: u64) -> Result<Parameter, Error> {
        use sys::CUtensorMapDataType::*;
        use sys::CUtensorMapSwizzle::*;
        let element = match map.element_bytes {
            1 => CU_TENSOR_MAP_DATA_TYPE_UINT8,
            2 => CU_TENSOR_MAP_DATA_TYPE_UINT16,
            4 => CU_TENSOR_MAP_DATA_TYPE_UINT32,
            _ => CU_TENSOR_MAP_DATA_TYPE_UINT64,
        };
        let swizzle = match map.swizzle_bytes {
            32 => CU_TENSOR_MAP_SWIZZLE_32B,
            64 => CU_TENSOR_MAP_SWIZZLE_64B,
            128 => CU_TENSOR_MAP_SWIZZLE_128B,
            _ => CU_TENSOR_MAP_SWIZZLE_NONE,
        };
        // The driver lists dimensions innermost first, and takes strides in bytes from the second
        // on.
        let mut sizes = [0u64; 5];
        let mut strides = [0u64; 5];
        let mut tile = [0u32; 5];
        sizes.iter_mut().zip(map.shape.iter().rev()).for_each(|(slot, &size)| *slot = size);
        tile.iter_mut().zip(map.tile.iter().rev()).for_each(|(slot, &size)| *slot = size);
        for (slot, stride) in strides.iter_mut().zip(map.strides.iter().rev().skip(1)) {
            *slot = stride.saturating_mul(map.element_bytes.into());
        }
        let mut encoded = Box::new(sys::CUtensorMap { opaque: [0; 16] });
        let rank = map.shape.len().min(5) as u32;
        let steps = [1u32; 5];
        call!(
            "make the tensor map",
            cuTensorMapEncodeTiled(
                &mut *encoded,
                element,
                rank,
                ptr::without_provenance_mut(address as usize),
                sizes.as_ptr(),
                strides.as_ptr(),
                tile.as_ptr(),
                steps.as_ptr(),
                sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
                swizzle,
                sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_NONE,
                sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE
            )
        )?;
        Ok(Parameter::Map(encoded))
    }

    /// Starts the kernel. `parameters` have the sizes that it declares, as a resolved launch's do.
    pub fn launch(
        &self,
        function: &Function,
        launch: &Launch,
        parameters: &mut [Parameter],
    ) -> Result<(), Error> {
        use sys::CUfunction_attribute::{
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES as SHARED,
            CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED as LARGE_CLUSTERS,
        };
        let mut shared_bytes = launch.shared_bytes;
        let ctas = launch.cluster.iter().product::<u32>();
        // A size that nobody stated is the most of any device, and this one may have less.

        while let Err(error) = call!(
            format!("give the kernel {shared_bytes} bytes of shared memory"),
            cuFuncSetAttribute(function.0, SHARED, shared_bytes as i32)
        ) {
            if !launch.assumes_shared_bytes || shared_bytes <= LEAST_SHARED_BYTES {
                return Err(error);
            }
            shared_bytes -= 1 << 10;
        }
        if ctas > PORTABLE_CLUSTER {
            call!(
                format!("allow clusters of {ctas}"),
                cuFuncSetAttribute(function.0, LARGE_CLUSTERS, 1)
            )?;
        }
        let mut value = sys::CUlaunchAttributeValue { pad: [0; 64] };
        let [x, y, z] = launch.cluster;
        value.clusterDim = sys::CUlaunchAttributeValue_union__bindgen_ty_1 { x, y, z };
        let id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
        let mut cluster = sys::CUlaunchAttribute { id, pad: [0; 4], value };
        let config = sys::CUlaunchConfig {
            gridDimX: launch.grid[0],
            gridDimY: launch.grid[1],
            gridDimZ: launch.grid[2],
            blockDimX: launch.block[0],
            blockDimY: launch.block[1],
            blockDimZ: launch.block[2],
            sharedMemBytes: shared_bytes,
            hStream: ptr::null_mut(),
            attrs: &mut cluster,
            numAttrs: (ctas > 1).into(),
        };
        let pointer = |parameter: &mut Parameter| match parameter {
            Parameter::Bytes(bytes) => bytes.as_mut_ptr().cast::<c_void>(),
            Parameter::Map(map) => ptr::from_mut(&mut **map).cast(),
        };
        let mut pointers: Vec<_> = parameters.iter_mut().map(pointer).collect();
        call!(
            "launch the kernel",
            cuLaunchKernelEx(&config, function.0, pointers.as_mut_ptr(), ptr::null_mut())
        )
    }

    /// Fails with the name of the error that stopped the kernel.
    pub fn has_finished(&self) -> Result<bool, Error> {
        // SAFETY: the null stream is that of the current context.
        match unsafe { sys::cuStreamQuery(ptr::null_mut()) } {
            CUresult::CUDA_SUCCESS => Ok(true),
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            error => Err(Error::new(format!("{error:?}"))),
        }
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        _ = call!("release the GPU", cuDevicePrimaryCtxRelease_v2(self.ordinal));
    }
}
