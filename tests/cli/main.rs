//! End-to-end tests of the command. They form one binary, because each binary costs a link.

mod collect;
mod folders;
mod settings;
mod support;
