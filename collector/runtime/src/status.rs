//! What a call returns. CUDA's runtime, its driver and HIP agree on nearly all the numbers.

/// A call's failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status(pub u32);

pub(crate) type Answer<T = ()> = Result<T, Status>;

macro_rules! statuses {
    ($($constant:ident = $number:literal, $name:literal, $text:literal;)*) => {
        impl Status {
            $(pub const $constant: Self = Self($number);)*

            /// The end of its name in the runtime, and its description.
            pub fn words(self) -> (&'static str, &'static str) {
                match self {
                    $(Self::$constant => ($name, $text),)*
                    _ => ("Unknown", "unknown error"),
                }
            }
        }
    };
}

statuses! {
    INVALID_VALUE = 1, "InvalidValue", "invalid argument";
    OUT_OF_MEMORY = 2, "MemoryAllocation", "out of memory";
    NOT_INITIALISED = 3, "InitializationError", "initialization error";
    INVALID_CONFIGURATION = 9, "InvalidConfiguration", "invalid configuration argument";
    INVALID_PITCH = 12, "InvalidPitchValue", "invalid pitch argument";
    INVALID_SYMBOL = 13, "InvalidSymbol", "invalid device symbol";
    MISSING_CONFIGURATION = 52, "MissingConfiguration",
        "__global__ function call is not configured";
    INVALID_FUNCTION = 98, "InvalidDeviceFunction", "invalid device function";
    INVALID_DEVICE = 101, "InvalidDevice", "invalid device ordinal";
    NO_CODE = 209, "NoKernelImageForDevice",
        "no kernel image is available for execution on the device";
    FILE_NOT_FOUND = 301, "FileNotFound", "file not found";
    INVALID_HANDLE = 400, "InvalidResourceHandle", "invalid resource handle";
    ILLEGAL_STATE = 401, "IllegalState", "the operation cannot be performed in the present state";
    NOT_FOUND = 500, "SymbolNotFound", "named symbol not found";
    NOT_READY = 600, "NotReady", "device not ready";
    TIMED_OUT = 702, "LaunchTimeout", "the launch timed out and was terminated";
    ASSERTION = 710, "Assert", "device-side assert triggered";
    ALREADY_REGISTERED = 712, "HostMemoryAlreadyRegistered", "the memory is already mapped";
    NOT_REGISTERED = 713, "HostMemoryNotRegistered", "the memory is not registered";
    LAUNCH_FAILED = 719, "LaunchFailure", "unspecified launch failure";
    NOT_SUPPORTED = 801, "NotSupported", "operation not supported";
    WHILE_CAPTURING = 900, "StreamCaptureUnsupported",
        "operation not permitted when stream is capturing";
    GRAPH_UPDATE_FAILED = 910, "GraphExecUpdateFailure", "the graph update was not performed";
}

impl Status {
    /// The driver's number for it.
    pub fn in_driver(self) -> Self {
        match self {
            Self::INVALID_CONFIGURATION | Self::INVALID_PITCH => Self::INVALID_VALUE,
            Self::INVALID_SYMBOL => Self::NOT_FOUND,
            Self::INVALID_FUNCTION => Self::INVALID_HANDLE,
            status => status,
        }
    }
}

/// Fails with `status` unless `condition` holds.
pub(crate) fn require(condition: bool, status: Status) -> Answer {
    if condition { Ok(()) } else { Err(status) }
}
