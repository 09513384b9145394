//! What an earlier release made public in terms of types that are deprecated.

#![allow(deprecated)]

use std::io;

use trace_formats::Sink;
use trace_sim::{Global, Run};

use crate::Kernel;

impl Kernel {
    /// Runs a group as [`run_group`](trace_sim::Simulator::run_group) does, and returns global
    /// memory as it stands at the end, or when the group hangs.
    /// [`Launch::address`](trace_sim::Launch::address) gives each buffer's address.
    pub fn run_to_memory(&self, index: u64, run: &Run, sink: &mut dyn Sink) -> io::Result<Global> {
        self.file_launch.run_to_memory(index, run, sink).map(Global::of)
    }
}
