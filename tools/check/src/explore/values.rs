//! Other values for the parts of a launch that were assumed.

use trace_collector::{Fill, Guess, LaunchOptions};

/// The arguments that are also varied one at a time.
const VARIED_ALONE: usize = 8;
/// The usual sizes of a block, the commonest first.
const BLOCKS: [u32; 14] = [128, 256, 64, 512, 32, 1024, 192, 384, 96, 160, 224, 320, 640, 768];
/// The usual bounds on a count that indexes shared memory.
const CAPACITIES: [u64; 7] = [32, 128, 64, 16, 8, 512, 1024];

/// An integer argument that was assumed.
struct Integer<'g> {
    key: &'g str,
    value: u64,
    multiple_of: u64,
}

fn integers(guesses: &[Guess]) -> Vec<Integer<'_>> {
    fn integer(guess: &Guess) -> Option<Integer<'_>> {
        let Guess::Integer { key, value, multiple_of, .. } = guess else { return None };
        Some(Integer { key, value: *value, multiple_of: *multiple_of })
    }
    guesses.iter().filter_map(integer).collect()
}

/// Gives each of `integers` the value that `choose` makes of its assumed one, or the next multiple
/// that the kernel allows.
fn setting(integers: &[Integer], choose: impl Fn(u64) -> u64) -> LaunchOptions {
    let mut options = LaunchOptions::default();
    for integer in integers {
        let value = choose(integer.value).next_multiple_of(integer.multiple_of);
        if value != integer.value {
            options.arguments.push((integer.key.into(), value.to_string()));
        }
    }
    options
}

/// All integers together for each of `choices`, then each alone.
fn settings<F: Fn(u64) -> u64>(guesses: &[Guess], choices: &[F]) -> Vec<LaunchOptions> {
    let integers = integers(guesses);
    let alone = integers.chunks(1).take(VARIED_ALONE);
    let mut all = Vec::new();
    for chosen in [&integers[..]].into_iter().chain(alone) {
        for options in choices.iter().map(|choose| setting(chosen, choose)) {
            if !options.arguments.is_empty() && !all.contains(&options) {
                all.push(options);
            }
        }
    }
    all
}

/// The arguments under which kernels tend to go wrong.
pub(super) fn telling_arguments(guesses: &[Guess]) -> Vec<LaunchOptions> {
    let choices: [fn(u64) -> u64; 5] = [
        // Enough trips to wrap a ring twice. It comes first, as it shows whether there is a bound.
        |assumed| assumed * 16,
        // A ragged end, after the assumed trips and before them.
        |assumed| assumed + 37,
        |assumed| assumed.saturating_sub(37),
        |_| 1,
        |_| 0,
    ];
    settings(guesses, &choices)
}

/// Whether `options` gives some argument more than was assumed.
pub(super) fn raises_an_argument(guesses: &[Guess], options: &LaunchOptions) -> bool {
    let is_raised = |integer: &Integer| {
        let given = options.arguments.iter().find(|(key, _)| key == integer.key);
        given.is_some_and(|(_, text)| text.parse().is_ok_and(|value: u64| value > integer.value))
    };
    integers(guesses).iter().any(is_raised)
}

/// Equal data and distinct data, for buffers of unknown contents.
pub(super) fn telling_contents(guesses: &[Guess]) -> Vec<LaunchOptions> {
    let fills = Fill::ALL.iter().filter(|_| guesses.contains(&Guess::Contents));
    fills.map(|&fill| with(|options| options.fill = Some(fill))).collect()
}

/// No dynamic shared memory, for a kernel that may have been written for none.
pub(super) fn telling_sizes(guesses: &[Guess]) -> Option<LaunchOptions> {
    guesses.contains(&Guess::DynamicShared).then(|| with(|options| options.shared_bytes = Some(0)))
}

fn with(change: impl FnOnce(&mut LaunchOptions)) -> LaunchOptions {
    let mut options = LaunchOptions::default();
    change(&mut options);
    options
}

/// The launches that the kernel may have been written for, if not for the assumed one with `shown`
/// over it. The likeliest come first.
pub(super) fn plausible_launches(guesses: &[Guess], shown: &LaunchOptions) -> Vec<LaunchOptions> {
    let shapes = shapes(guesses);
    let capacities = CAPACITIES.map(|capacity| move |_| capacity);
    let mut all = vec![LaunchOptions::default()];
    all.extend(shapes.iter().map(|shape| shown.with(shape)));
    all.extend(telling_arguments(guesses));
    all.extend(settings(guesses, &capacities));
    // The block and a count may both be wrong.
    let small = setting(&integers(guesses), |_| CAPACITIES[0]);
    if !small.arguments.is_empty() {
        all.extend(shapes.iter().map(|shape| small.with(shape)));
    }
    all.retain(|options| options != shown);
    all
}

fn shapes(guesses: &[Guess]) -> Vec<LaunchOptions> {
    let mut blocks = Vec::new();
    let mut clusters = Vec::new();
    for guess in guesses {
        match *guess {
            Guess::Block { axes, max_threads, .. } => blocks = self::blocks(axes, max_threads),
            Guess::Cluster => clusters = vec![[2, 1, 1], [4, 1, 1], [2, 2, 1], [8, 1, 1]],
            _ => {}
        }
    }
    let of_block = |block| with(|options| options.block = Some(block));
    let of_cluster = |cluster| with(|options| options.cluster = Some(cluster));
    let mut all: Vec<_> = clusters.iter().copied().map(of_cluster).collect();
    all.extend(blocks.iter().copied().map(of_block));
    if let Some(&pair) = clusters.first() {
        all.extend(blocks.iter().map(|&block| of_block(block).with(&of_cluster(pair))));
    }
    all
}

fn blocks(axes: usize, max_threads: Option<u32>) -> Vec<[u32; 3]> {
    let mut blocks = Vec::new();
    for threads in BLOCKS {
        // A bound below the hardware's was written for this kernel, which is launched near it.
        if max_threads.is_some_and(|most| threads > most || threads < most / 2) {
            continue;
        }
        // Code that works for any shape reads all axes, and is often launched along one.
        blocks.push([threads, 1, 1]);
        let widths = [16, 32, 8, 64, 4, 128].into_iter().filter(|_| axes > 1);
        for width in widths.filter(|&width| width < threads && threads.is_power_of_two()) {
            let rest = threads / width;
            blocks.push([width, rest, 1]);
            let depths = [2, 4, 8].into_iter().filter(|&depth| axes > 2 && depth < rest);
            blocks.extend(depths.map(|depth| [width, rest / depth, depth]));
        }
    }
    blocks
}
