//! Runs PTX on a CPU and records its trace.
