//! The `trace-analyze` command.

fn main() {}
