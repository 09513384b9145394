//! What each function of CUDA's runtime, CUDA's driver and HIP does, a file for each family.
//!
//! A function is found by its *stem*: its name without the vendor's prefix, and without the
//! suffixes for a version and for per-thread streams. Most stems mean the same in all three.
//!
//! Invariant: a function that is not implemented fails, and the observer is told its name.

mod call;
mod context;
mod copy;
mod entry_points;
mod function;
mod graph;
mod launch;
mod memory;
mod module;
mod properties;
mod stream;
mod tensor_map;

use std::io;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::call::Call;
use self::launch::Configuration;
use crate::Lack;
use crate::device::Device;
use crate::library::{Api, Library};
use crate::status::{Answer, Status};
use crate::wire::{Connection, Request};

type Handler = fn(&mut Call) -> Answer;

const FAMILIES: [fn(&str, Api) -> Option<Handler>; 10] = [
    launch::handler,
    stream::handler,
    copy::handler,
    memory::handler,
    context::handler,
    function::handler,
    module::handler,
    graph::handler,
    tensor_map::handler,
    entry_points::handler,
];

/// One thread of the program, as one library sees it.
pub(crate) struct Thread {
    connection: Connection,
    library: Library,
    id: u64,
    device: Arc<Device>,
    last_error: Option<Status>,
    /// The stack of `<<<...>>>`.
    configurations: Vec<Configuration>,
    /// The stack of the driver's contexts.
    contexts: Vec<u64>,
    /// Where texts lie that it has been handed.
    texts: FxHashMap<String, u64>,
}

impl Thread {
    pub fn new(connection: Connection, library: Library, id: u64, device: Arc<Device>) -> Self {
        let (last_error, configurations, contexts, texts) = Default::default();
        Self { connection, library, id, device, last_error, configurations, contexts, texts }
    }

    /// Answers its calls until it ends.
    pub fn serve(&mut self) -> io::Result<()> {
        loop {
            let request = self.connection.next_request()?;
            if request.name().is_empty() {
                self.device
                    .serve_callbacks(|it| self.connection.call(it.function, it.arguments).is_ok());
                return Ok(());
            }
            let value = self.answer(&request);
            self.connection.finish(value, self.device.is_used())?;
        }
    }

    fn answer(&mut self, request: &Request) -> u64 {
        let api = self.library.api;
        let device = self.device.clone();
        let mut call = Call::new(self, &device, request);
        // Compilers emit these calls, in every process and whether or not it uses the device.
        let is_registration = module::is_registration(call.stem);
        let answer = match FAMILIES.iter().find_map(|family| family(call.stem, api)) {
            None => Err(call.unsupported("")),
            Some(handler) if is_registration || context::is_about_errors(call.stem) => {
                handler(&mut call)
            }
            Some(_) if device.is_forked_too_late => {
                device.lacks(Lack::Forked);
                Err(Status::NOT_INITIALISED)
            }
            Some(handler) => {
                device.mark_used();
                handler(&mut call)
            }
        };
        let returned = call.returned;
        let printed = std::mem::take(&mut device.lock().output);
        for (output, text) in printed {
            self.connection.print(output, &text);
        }
        let Err(status) = answer else { return returned };
        if status != Status::NOT_READY {
            self.last_error = Some(status);
        }
        (if api == Api::Driver { status.in_driver() } else { status }).0.into()
    }
}

/// For a function that changes nothing that is simulated, such as a hint.
fn succeed(_: &mut Call) -> Answer {
    Ok(())
}
