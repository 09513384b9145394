//! Checks a launch file against its kernel, and fills in what it leaves out.
//!
//! Invariant: every value that neither the user nor the kernel gave is listed as an assumption.

use trace_device::run::MOST_LAUNCHES;
use trace_device::volume;

use super::aliases;
use super::bind::Bound;
use super::{Argument, Buffer, Contents, Guess, Launch, LaunchFile, Signature, Symbol};
use crate::Error;

const MAX_THREADS: u64 = 1024;
const MAX_CLUSTER: u64 = 16;
const ASSUMED_THREADS: u32 = 256;

impl LaunchFile {
    /// The whole launch of the kernel with this signature.
    pub fn resolve(&self, kernel: &Signature) -> Result<Launch, Error> {
        let mut assumptions = self.assumptions.clone();
        let cluster =
            self.sizes("cluster", self.cluster, kernel.cluster, MAX_CLUSTER)?.unwrap_or([1; 3]);
        let max_threads = kernel.max_threads.map_or(MAX_THREADS, u64::from).min(MAX_THREADS);
        let block =
            self.sizes("block", self.block, kernel.block, max_threads)?.unwrap_or_else(|| {
                let block = assumed_block(kernel);
                assumptions.push(match block {
                    [threads, 1, 1] => format!("a block of {threads} threads"),
                    [x, y, _] => format!("a block of {x} x {y} threads"),
                });
                block
            });
        let grid = self.sizes("grid", self.grid, None, u64::MAX)?.unwrap_or_else(|| {
            assumptions.push("a grid of one group".into());
            cluster
        });
        if (0..3).any(|axis| !grid[axis].is_multiple_of(cluster[axis])) {
            return Err(self.error(
                "grid",
                format!("the grid {grid:?} is not a multiple of the cluster {cluster:?}"),
            ));
        }
        let shared_bytes = self.shared_bytes.unwrap_or(kernel.assumed_shared_bytes);
        if self.shared_bytes.is_none() && shared_bytes > 0 {
            assumptions.push(format!(
                "{shared_bytes} bytes of dynamic shared memory, the most that there can be"
            ));
        }
        let Bound { mut args, integers, has_assumed_buffer, has_raised_integer } =
            self.bind(kernel, &mut assumptions)?;
        let mut symbols = self.fitted_symbols(kernel, &mut assumptions)?;
        let mut guesses = self.guessed_sizes(kernel);
        guesses.extend(integers);
        let owners = args.clone();
        for buffer in buffers(&mut args, &mut symbols) {
            aliases::fit(buffer, &owners).map_err(|problem| self.error("args", problem))?;
        }
        // A stride of 256 beside tiles of another size makes overlaps up, as does a lowered one.
        let is_assumed = |guess: &Guess| !matches!(guess, Guess::DynamicShared | Guess::Contents);
        let has_stated_addresses =
            !guesses.iter().any(is_assumed) && (self.assumptions.is_empty() || self.exact);
        // An option that asks for more work than the file does cannot make its buffers larger.
        let outgrows = |(sizes, written): ([u32; 3], Option<[u32; 3]>)| {
            written.is_some_and(|written| (0..3).any(|axis| sizes[axis] > written[axis]))
        };
        let outgrows_buffers =
            has_raised_integer || [grid, block].into_iter().zip(self.written_sizes).any(outgrows);
        let unknown = buffers(&mut args, &mut symbols).filter(|it| takes_fill(it));
        match self.fill {
            Some(fill) => {
                unknown.for_each(|buffer| buffer.contents = fill.contents());
                assumptions.push(format!("the buffers with no stated contents are filled: {fill}"));
            }
            None => guesses.extend(unknown.take(1).map(|_| Guess::Contents)),
        }
        Ok(Launch {
            kernel: kernel.name.clone(),
            label: self.label.clone(),
            grid,
            block,
            cluster,
            shared_bytes,
            assumes_shared_bytes: self.shared_bytes.is_none(),
            cooperative: self.cooperative,
            resident: self.count("resident", self.resident, u32::MAX.into())?,
            repeat: self
                .count("repeat", self.repeat.map(u64::from), MOST_LAUNCHES.into())?
                .unwrap_or(1) as u32,
            args,
            symbols,
            assumptions,
            guesses,
            has_stated_addresses,
            has_stated_bounds: self.grid.is_some() && !has_assumed_buffer && !outgrows_buffers,
            signature: kernel.clone(),
        })
    }

    fn count(&self, key: &str, stated: Option<u64>, most: u64) -> Result<Option<u64>, Error> {
        if stated.is_some_and(|count| !(1..=most).contains(&count)) {
            return Err(self.error(key, format!("`{key}` must be from 1 to {most}")));
        }
        Ok(stated)
    }

    fn guessed_sizes(&self, kernel: &Signature) -> Vec<Guess> {
        let mut guesses = Vec::new();
        if self.block.or(kernel.block).is_none() {
            let axes = kernel.reads_thread_axes.iter().rposition(|&reads| reads).unwrap_or(0) + 1;
            let max_threads = kernel.max_threads.filter(|most| (1..1024).contains(most));
            guesses.push(Guess::Block { axes, max_threads });
        }
        if kernel.uses_clusters && self.cluster.or(kernel.cluster).is_none() {
            guesses.push(Guess::Cluster);
        }
        if kernel.may_lack_dynamic_shared && self.shared_bytes.is_none() {
            guesses.push(Guess::DynamicShared);
        }
        guesses
    }

    fn sizes(
        &self,
        key: &str,
        stated: Option<[u32; 3]>,
        required: Option<[u32; 3]>,
        most: u64,
    ) -> Result<Option<[u32; 3]>, Error> {
        let Some(sizes) = stated.or(required) else { return Ok(None) };
        let problem = match required {
            Some(required) if required != sizes => format!("the kernel requires {required:?}"),
            _ if volume(sizes) == 0 => "no size may be 0".into(),
            _ if volume(sizes) > most => format!("it may hold {most} at most"),
            _ => return Ok(Some(sizes)),
        };
        Err(self.error(key, format!("the {key} is {sizes:?}, but {problem}")))
    }
}

/// As many threads as the kernel was compiled for, in about a square if it reads x and y.
fn assumed_block(kernel: &Signature) -> [u32; 3] {
    let bound = kernel.max_threads.filter(|most| (1..1024).contains(most));
    let threads = bound.unwrap_or(ASSUMED_THREADS);
    // Code that reads all three axes mostly does so to rank the threads of a block of any shape.
    let is_flat = matches!(kernel.reads_thread_axes, [_, true, false]);
    let width = threads.isqrt().next_power_of_two();
    if is_flat && threads.is_multiple_of(width) {
        [width, threads / width, 1]
    } else {
        [threads, 1, 1]
    }
}

fn buffers<'a>(
    args: &'a mut [Argument],
    symbols: &'a mut [Symbol],
) -> impl Iterator<Item = &'a mut Buffer> {
    let fields = symbols.iter_mut().flat_map(|symbol| &mut symbol.fields);
    let values = args.iter_mut().map(|it| &mut it.value).chain(fields.map(|it| &mut it.value));
    values.flat_map(|value| value.buffers_mut())
}

/// Whether a buffer has contents of its own that nobody has stated.
fn takes_fill(buffer: &Buffer) -> bool {
    let is_unknown = buffer.contents == Contents::Unknown && !buffer.is_unwritten;
    buffer.bytes > 0 && is_unknown && buffer.within.is_none()
}
