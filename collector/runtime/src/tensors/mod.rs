//! The device of the Python package, whose kernels run on the memory of tensors.
//!
//! PyTorch reads and writes that memory between launches, so nothing of it is kept here. Each
//! launch names the buffers that it can reach, and its results are written back to them.
//!
//! A connection starts with one byte and the memory file of its process, and is greeted. Then each
//! line of JSON is a [`Request`], and is answered by a line. The first connection keeps the run
//! open.

mod buffers;
mod launch;
mod protocol;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use self::launch::Launcher;
use self::protocol::{Greeting, Reply, Request};
use crate::device::STACK_BYTES;
use crate::host::Host;
use crate::{Ending, Lack, Observer, system};

const TICK: Duration = Duration::from_millis(2);

/// What holds for a whole run.
#[derive(Clone, Debug)]
pub struct Terms {
    /// The name under which the observer hears of what concerns no one kernel.
    pub program: PathBuf,
    /// The most instructions of a launch that is computed.
    pub step_limit: u64,
    /// The threads that may compute it.
    pub threads: usize,
    /// The package must describe each launch in a file beside its kernel.
    pub wants_launch_files: bool,
}

/// What all connections share.
#[derive(Clone)]
struct Service {
    terms: Terms,
    observer: Arc<dyn Observer>,
}

/// Serves the connections of `listener`, until the first one closes or `stop` is set.
pub fn serve(
    listener: UnixListener,
    terms: Terms,
    observer: Arc<dyn Observer>,
    stop: &AtomicBool,
) -> io::Result<Ending> {
    let service = Service { terms, observer };
    let first = service.start(listener.accept()?.0)?;
    thread::Builder::new().spawn(move || {
        // A process that cannot be served loses its connection, and fails.
        listener.incoming().flatten().for_each(|socket| _ = service.start(socket));
    })?;
    while !first.is_finished() && !stop.load(Relaxed) {
        thread::sleep(TICK);
    }
    Ok(if stop.load(Relaxed) { Ending::Interrupted } else { Ending::Exited(ExitStatus::default()) })
}

/// Answers the lines of one connection, from a process whose memory is a file. It is for fuzzers.
pub fn answer_requests(
    requests: &[u8],
    memory: File,
    terms: Terms,
    observer: Arc<dyn Observer>,
) -> io::Result<()> {
    Service { terms, observer }.converse(Host::new(0, memory, 0), requests, io::sink())
}

impl Service {
    fn start(&self, socket: UnixStream) -> io::Result<JoinHandle<()>> {
        let service = self.clone();
        thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            let served = catch_unwind(AssertUnwindSafe(|| service.answer_all(&socket)));
            // Any other error says that the process has gone, which its parent reports.
            let is_garbled = |error: io::Error| error.kind() == io::ErrorKind::InvalidData;
            if served.map_or(true, |result| result.is_err_and(is_garbled)) {
                service.observer.lacks(&service.terms.program, Lack::Internal);
            }
        })
    }

    fn answer_all(&self, socket: &UnixStream) -> io::Result<()> {
        let process = system::own_peer(socket)?;
        let memory = system::receive_with_file(socket, &mut [0])?;
        self.converse(Host::new(process, memory, 0), socket, socket)
    }

    fn converse(&self, host: Host, requests: impl Read, mut replies: impl Write) -> io::Result<()> {
        let mut launcher = Launcher::new(self, Arc::new(host));
        send(&mut replies, &Greeting { wants_launch_files: self.terms.wants_launch_files })?;
        for line in BufReader::new(requests).lines() {
            send(&mut replies, &self.answer(serde_json::from_str(&line?)?, &mut launcher))?;
        }
        Ok(())
    }

    fn answer(&self, request: Request, launcher: &mut Launcher) -> Reply {
        let lack = match request {
            Request::Launch(launch) => return launcher.launch(&launch),
            Request::Unchecked { file, what } => {
                self.observer.unchecked(&file, what);
                return Reply::default();
            }
            Request::UnknownResults(cause) => Lack::UnknownResults(cause),
            Request::ScriptFailed(reason) => Lack::ScriptFailed(reason),
            Request::NoLaunch(target) => Lack::NoLaunch(target),
            Request::Refused { kernel, reason } => Lack::Refused(kernel, reason),
        };
        self.observer.lacks(&self.terms.program, lack);
        Reply::default()
    }
}

fn send(socket: &mut impl Write, message: &impl serde::Serialize) -> io::Result<()> {
    socket.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}
