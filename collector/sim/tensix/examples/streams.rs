//! Prints the instructions that each Tensix thread executes, to compare with another simulator.
//!
//!     cargo run -p trace-sim-tensix --example streams -- INPUT [SCHEDULE]

use std::error::Error;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use trace_sim::Run;
use trace_sim_tensix::Program;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let input = arguments.next().ok_or("usage: streams INPUT [SCHEDULE]")?;
    let run = Run::new(arguments.next().as_deref().unwrap_or("fair").parse()?);
    let mut out = BufWriter::new(io::stdout().lock());
    for snapshot in Program::load(Path::new(&input), run.step_limit)?.snapshots(&run) {
        let (x, y) = snapshot.tile;
        for (thread, words) in snapshot.instructions.iter().enumerate() {
            writeln!(out, "tile {x} {y} thread {thread} count {}", words.len())?;
            words.iter().try_for_each(|word| writeln!(out, "{word:08x}"))?;
        }
    }
    Ok(out.flush()?)
}
