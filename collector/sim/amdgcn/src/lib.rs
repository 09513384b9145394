//! Runs AMDGCN assembly on a CPU and records its trace.
