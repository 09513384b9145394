//! End-to-end tests of the command. They form one binary, because each binary costs a link.

mod bad_input;
mod baseline;
mod collect;
mod commands;
mod damage;
mod folders;
mod hardware;
mod host;
mod html;
mod instrument;
mod kernels;
mod limits;
mod long_dumps;
mod profiles;
mod ptx;
mod record_gpu;
mod reports;
mod samples;
mod saved;
mod settings;
mod snapshots;
mod stalls;
mod stored;
mod support;
mod tensix;
mod twins;
