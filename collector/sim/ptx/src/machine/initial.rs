//! What a warp's registers hold when it starts.

use trace_device::Taint;

use super::registers::Registers;
use super::{Mask, Unknown};
use crate::analysis::LaunchPlan;
use crate::arithmetic::{LANES, Row};
use crate::layout::address::RANK_SHIFT;
use crate::program::{Initial, MULTIPROCESSORS, Reg, Special};

/// Where a warp stands in its launch.
#[derive(Clone, Copy)]
pub(super) struct WarpPosition {
    /// The index of its cluster in the grid.
    pub cluster: u64,
    /// The rank of its CTA in that.
    pub rank: u32,
    /// Its number in the CTA.
    pub number: u32,
}

pub(super) fn registers(plan: &LaunchPlan, position: WarpPosition, live: Mask) -> Registers {
    let declared = &plan.program.registers;
    let mut registers = Registers::new(declared.len(), live);
    let own_shared = |offset: i64| (position.rank << RANK_SHIFT).wrapping_add(offset as u32).into();
    for (register, declared) in (0..).map(Reg).zip(declared).filter(|(_, it)| it.is_fixed) {
        let value = match declared.initial {
            Initial::Constant(value) => value,
            Initial::Shared(offset, _) => own_shared(offset),
            Initial::DynamicShared(offset) => {
                own_shared(offset.wrapping_add(plan.dynamic_shared.start.into()))
            }
            Initial::Special(Special::Thread(axis)) => {
                let ids = thread_ids(plan.config.block, position.number, axis);
                registers.set(register, live, &ids, Unknown::NONE);
                continue;
            }
            Initial::Special(special @ (Special::Lane | Special::LaneMask { .. })) => {
                let value = |lane| special_value(plan, special, position, lane as u32).into();
                registers.set(register, live, &std::array::from_fn(value), Unknown::NONE);
                continue;
            }
            Initial::Special(special) => {
                let value = special_value(plan, special, position, 0).into();
                registers.set_all(register, Mask::MAX, value, Unknown::NONE);
                continue;
            }
            Initial::Unknown => {
                registers.forget(&[register], live, Taint::UNMODELLED);
                continue;
            }
            Initial::StandIn(bits, taint) => {
                registers.set_all(register, live, bits, Unknown::new(live, taint));
                continue;
            }
            Initial::OfLaunch(_) => unreachable!("a plan holds the launch's values"),
        };
        registers.set_all(register, live, value, Unknown::NONE);
    }
    registers
}

/// Those of the lanes of warp `number`, along one axis of `block`.
fn thread_ids(block: [u32; 3], number: u32, axis: usize) -> Row {
    let first = number * LANES as u32;
    let mut ids = [first % block[0], first / block[0] % block[1], first / block[0] / block[1]];
    if ids[0] + LANES as u32 <= block[0] {
        let step = u64::from(axis == 0);
        return std::array::from_fn(|lane| u64::from(ids[axis]) + step * lane as u64);
    }
    std::array::from_fn(|_| {
        let own = ids[axis];
        ids = match ids {
            [x, y, z] if x + 1 < block[0] => [x + 1, y, z],
            [_, y, z] if y + 1 < block[1] => [0, y + 1, z],
            [_, _, z] => [0, 0, z + 1],
        };
        own.into()
    })
}

fn special_value(plan: &LaunchPlan, special: Special, position: WarpPosition, lane: u32) -> u32 {
    let WarpPosition { cluster, rank, number } = position;
    let config = &plan.config;
    let [x, y, z] = config.cluster;
    let in_cluster = [rank % x, rank / x % y, rank / x / y];
    match special {
        Special::Thread(axis) => config.thread_position(number * LANES as u32 + lane)[axis],
        Special::Lane => lane,
        Special::LaneMask { below, own, above } => {
            let own_bit = 1u32 << lane;
            let lower = own_bit - 1;
            let higher = !(lower | own_bit);
            lower * u32::from(below) + own_bit * u32::from(own) + higher * u32::from(above)
        }
        Special::Warp => number,
        Special::Cta(axis) => {
            config.group_position(cluster)[axis] * config.cluster[axis] + in_cluster[axis]
        }
        Special::Cluster(axis) => config.group_position(cluster)[axis],
        Special::CtaInCluster(axis) => in_cluster[axis],
        Special::Rank => rank,
        Special::Multiprocessor => {
            let count = config.multiprocessors.unwrap_or(MULTIPROCESSORS);
            ((cluster % u64::from(count)) as u32 * x * y * z + rank) % count
        }
        Special::SharedBytes => plan.dynamic_shared.end,
    }
}

#[cfg(test)]
mod tests {
    use trace_device::LaunchConfig;

    use super::*;

    #[test]
    fn counted_thread_ids_are_the_divided_ones() {
        for block in [[256, 1, 1], [5, 3, 7], [1, 1, 40], [48, 2, 2]] {
            let config = LaunchConfig::new([1; 3], block);
            for (number, axis) in (0..4).flat_map(|number| (0..3).map(move |axis| (number, axis))) {
                let id = |lane| u64::from(config.thread_position(number * 32 + lane as u32)[axis]);
                assert_eq!(thread_ids(block, number, axis), std::array::from_fn(id));
            }
        }
    }
}
