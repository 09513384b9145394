//! A launch file for a fixed kernel or fixed Tensix programs, and after a zero byte the value of an
//! option.
#![no_main]

use trace_check::stalls::Limit;
use trace_check::{Schedules, Selector, Shard};
use trace_collector::Groups;
use trace_fuzz::{check, dice, halves, options, save};

const KERNEL: &[u8] = include_bytes!("../../samples/nvidia/cluster_rounds.ptx");
const PROGRAM: &[u8] = include_bytes!("../../samples/tensix/elf/fpu_sfpu.trisc1.elf");

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (launch, value) = halves(input);
    let value = String::from_utf8_lossy(value);
    let mut options = options();
    _ = (
        value.parse::<Limit>(),
        value.parse::<Selector>(),
        value.parse::<Shard>(),
        value.parse::<Groups>(),
    );
    if let Ok(schedule) = value.parse() {
        assert_eq!(Ok(schedule), trace_collector::Schedule::to_string(&schedule).parse());
        options.schedules = Schedules::Only(schedule);
    }
    options
        .launch
        .arguments
        .extend(value.split_once('=').map(|(name, value)| (name.into(), value.into())));

    let launch_path = save("kernel.launch.json", launch);
    if String::from_utf8_lossy(launch).contains("programs") {
        save("math.elf", PROGRAM);
        check(&launch_path, &options, dice(input));
    } else {
        check(&save("kernel.ptx", KERNEL), &options, dice(input));
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    trace_fuzz::mutate(data, size, most, seed)
});
