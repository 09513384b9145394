//! Runs one launch of a PTX kernel on an NVIDIA GPU, and brings back its debug buffer.
//!
//! The driver is loaded when [`run`] is called, so building needs no CUDA. The buffer lies in host
//! memory, where it can be read while the kernel hangs.

mod driver;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use driver::{Device, HostMemory, Parameter};
use trace_device::stand_in;
use trace_sim::{Buffer, Contents, Error, Launch, Value};

const POLL: Duration = Duration::from_millis(2);
/// A kernel that records nothing for this long after its time is up is taken to hang.
const SETTLING: Duration = Duration::from_millis(500);
/// Buffers are filled in pieces of this size, which every element's size divides.
const PIECE_BYTES: u64 = 1 << 20;

/// How a launch ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum End {
    /// The kernel returned.
    Finished,
    /// Its time was up, and its buffer had stopped changing.
    Hung,
    /// Its time was up while it was still recording.
    Running,
    /// The device stopped it, with this error.
    Failed(String),
}

/// What a launch left.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Recording {
    /// The bytes of the buffer.
    pub dump: Vec<u8>,
    /// How the launch ended.
    pub end: End,
}

/// Launches the kernel on the first device, and waits until it ends, `timeout` passes or `stop` is
/// set.
///
/// The argument at the position `buffer` is the debug buffer. Other buffers hold what the launch
/// says, or else the simulator's arbitrary values. A kernel that has not ended runs on until the
/// process does. It takes `CUDA_LAUNCH_BLOCKING` out of the environment.
pub fn run(
    ptx: &str,
    launch: &Launch,
    buffer: usize,
    timeout: Duration,
    stop: &AtomicBool,
) -> Result<Recording, Error> {
    let Some(Value::Pointer(Buffer { bytes, .. })) =
        launch.args.get(buffer).map(|argument| &argument.value)
    else {
        return Err(Error::new(format!("argument {buffer} is not a buffer")));
    };
    refuse_partly_stated(launch)?;
    let device = Device::open()?;
    let function = device.load(ptx, &launch.kernel)?;
    let memory = device.host_memory(*bytes)?;
    let mut parameters = Vec::new();
    for (position, argument) in launch.args.iter().enumerate() {
        let parameter = if position == buffer {
            Ok(Parameter::address(memory.on_device))
        } else {
            parameter(&device, &argument.value)
        };
        parameters.push(
            parameter
                .map_err(|error| Error::new(format!("`{}`: {}", argument.name, error.message)))?,
        );
    }
    device.launch(&function, launch, &mut parameters)?;
    let recording = watch(&device, &memory, timeout, stop);
    // Releasing the device would wait for the kernel.
    if matches!(recording.end, End::Hung | End::Running) {
        std::mem::forget(device);
    }
    Ok(recording)
}

/// A device cannot run on unknown bytes, and this launcher fills in no structure or variable.
fn refuse_partly_stated(launch: &Launch) -> Result<(), Error> {
    let structure = launch.args.iter().find(|it| matches!(it.value, Value::Structure(_)));
    let problem = match (structure, launch.symbols.first()) {
        (Some(it), _) => format!("`{}` is a structure that is not given by `values`", it.name),
        (_, Some(it)) => format!("the launch sets `{}` under `symbols`", it.name),
        (None, None) => return Ok(()),
    };
    Err(Error::new(format!(
        "{problem}, which cannot be passed to a GPU; \
         use `trace-analyze instrument`, and launch the kernel from your own program"
    )))
}

fn parameter(device: &Device, value: &Value) -> Result<Parameter, Error> {
    match value {
        Value::Scalar(bytes) => Ok(Parameter::Bytes(bytes.clone())),
        Value::Pointer(buffer) => upload(device, buffer).map(Parameter::address),
        Value::TensorMap(map) if map.corners.is_some() => {
            Err(Error::new("an `im2col` tensor map cannot be passed to a GPU"))
        }
        Value::TensorMap(map) => device.tensor_map(map, upload(device, &map.buffer)?),
        _ => Err(Error::new("this kind of argument cannot be passed")),
    }
}

/// Allocates and fills a buffer, and returns its address. An empty one is a null pointer.
fn upload(device: &Device, buffer: &Buffer) -> Result<u64, Error> {
    if buffer.within.is_some() || buffer.start > 0 {
        return Err(Error::new("a pointer with `within` or `start` cannot be passed to a GPU"));
    } else if buffer.bytes == 0 {
        return Ok(0);
    }
    let (start, fill) = match &buffer.contents {
        Contents::Known { start, fill } => (&start[..], fill.as_deref()),
        _ => (&[][..], None),
    };
    let size = buffer.bytes.min(PIECE_BYTES) as usize;
    let piece: Vec<u8> = match fill {
        Some(fill) => fill.iter().copied().cycle().take(size).collect(),
        None => (0..).flat_map(|word| stand_in(word).to_le_bytes()).take(size).collect(),
    };
    let address = device.allocate(buffer.bytes)?;
    for offset in (0..buffer.bytes).step_by(size) {
        device.write(address + offset, &piece[..size.min((buffer.bytes - offset) as usize)])?;
    }
    if !start.is_empty() {
        device.write(address, start)?;
    }
    Ok(address)
}

fn watch(device: &Device, memory: &HostMemory, timeout: Duration, stop: &AtomicBool) -> Recording {
    let wait = |limit: Duration, stop: &AtomicBool| {
        let start = Instant::now();
        loop {
            match device.has_finished() {
                Ok(true) => return Some(End::Finished),
                Err(error) => return Some(End::Failed(error.message)),
                Ok(false) if start.elapsed() >= limit || stop.load(Relaxed) => return None,
                Ok(false) => std::thread::sleep(POLL),
            }
        }
    };
    if let Some(end) = wait(timeout, stop) {
        return Recording { dump: memory.snapshot(), end };
    }
    let earlier = memory.snapshot();
    let end = wait(SETTLING, &AtomicBool::new(false));
    let dump = memory.snapshot();
    Recording { end: end.unwrap_or(if dump == earlier { End::Hung } else { End::Running }), dump }
}
