//! End-to-end tests of the command. They form one binary, because each binary costs a link.

mod collect;
mod folders;
mod html;
mod profiles;
mod settings;
mod stalls;
mod support;
mod tensix;
