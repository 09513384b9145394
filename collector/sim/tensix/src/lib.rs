//! Runs Tensix programs on a CPU and records their trace.
