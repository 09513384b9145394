//! The device's `malloc`. It always succeeds and never reuses an address, so `free` does nothing.

use trace_device::ones;

use super::{Context, Executed};
use crate::machine::{At, Stop, Unknown};

/// What a request of unknown size is given: the whole of the driver's default heap.
const UNKNOWN_SIZE_BYTES: u64 = 8 << 20;

pub(super) fn allocate(cx: &mut Context, at: At) -> Executed<()> {
    let registers = &mut cx.warp.registers;
    let size = at.step.data[0];
    for lane in ones(at.lanes) {
        let is_known = registers.unknown(size).of_lane(lane).is_known();
        let bytes = if is_known { registers.lane(size, lane) } else { UNKNOWN_SIZE_BYTES };
        let address = cx.memory.device.allocate_for_kernel(bytes);
        let address =
            address.ok_or_else(|| Stop::unsupported("`malloc` has been asked for over 64 GiB"))?;
        registers.set_all(at.step.outputs[0], 1 << lane, address, Unknown::NONE);
    }
    Ok(())
}
