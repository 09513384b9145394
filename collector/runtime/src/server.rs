//! Accepts the connections of a command's processes, and gives each process a device.

use std::fs::{self, File};
use std::os::unix::net::{UnixListener, UnixStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, io, thread};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::api::Thread;
use crate::device::{Device, Modules};
use crate::host::Host;
use crate::library::Library;
use crate::wire::{Connection, Hello};
use crate::{Lack, Observer, Settings, system};

pub(crate) struct Server {
    settings: Settings,
    observer: Arc<dyn Observer>,
    socket: PathBuf,
    is_closed: AtomicBool,
    /// Those of the processes that live, and of others that are still at work.
    devices: Mutex<Vec<Arc<Device>>>,
    /// What processes that have gone had registered, for the children that they forked.
    legacies: Mutex<FxHashMap<u32, Modules>>,
}

impl Server {
    /// Listens in `folder`, which only the user can enter.
    pub fn start(
        folder: &Path,
        settings: Settings,
        observer: Arc<dyn Observer>,
    ) -> io::Result<Arc<Self>> {
        let socket = folder.join("socket");
        let listener = UnixListener::bind(&socket)?;
        let (is_closed, devices, legacies) = Default::default();
        let server = Arc::new(Self { settings, observer, socket, is_closed, devices, legacies });
        let own = server.clone();
        thread::Builder::new().spawn(move || {
            for socket in listener.incoming().take_while(|_| !own.is_closed.load(Relaxed)).flatten()
            {
                let server = own.clone();
                // A thread that cannot be served loses its connection, and its process ends.
                _ = thread::Builder::new().spawn(move || server.serve(socket));
            }
        })?;
        Ok(server)
    }

    fn serve(&self, socket: UnixStream) -> io::Result<()> {
        let process = system::own_peer(&socket)?;
        let (connection, hello, memory) = Connection::accept(socket)?;
        let library = Library::ALL.get(hello.library as usize).ok_or(io::ErrorKind::InvalidData)?;
        let device = self.device_of(process, &hello, memory);
        let mut thread = Thread::new(connection, *library, hello.thread, device.clone());
        catch_unwind(AssertUnwindSafe(|| thread.serve())).unwrap_or_else(|_| {
            device.lacks(Lack::Internal);
            Ok(())
        })
    }

    fn device_of(&self, process: u32, hello: &Hello, memory: File) -> Arc<Device> {
        let mut devices = self.devices.lock();
        let of_process = |process| devices.iter().rfind(|it| u64::from(it.host.process) == process);
        if let Some(device) = of_process(process.into()).filter(|it| it.host.is_alive()) {
            return device.clone();
        }
        let is_forked_too_late = hello.forked_from != 0 && hello.had_used_device != 0;
        let modules = match of_process(hello.forked_from) {
            Some(parent) => parent.registered(),
            None => {
                self.legacies.lock().get(&(hello.forked_from as u32)).cloned().unwrap_or_default()
            }
        };
        let host = Host::new(process, memory, hello.own_address);
        let observer = self.observer.clone();
        let settings = self.settings.clone();
        let device =
            Device::new(host, executable(process), settings, observer, modules, is_forked_too_late);
        devices.push(device.clone());
        device
    }

    /// Lets go of the devices of the processes that have gone. Returns whether none is left.
    pub fn tidy(&self) -> bool {
        let mut devices = self.devices.lock();
        for device in devices.extract_if(.., |it| !it.host.is_alive() && it.close()) {
            self.legacies.lock().insert(device.host.process, device.registered());
        }
        devices.is_empty()
    }

    /// Says which processes still use a device.
    pub fn note_survivors(&self) {
        let devices = self.devices.lock();
        let survivors = devices.iter().filter(|it| it.host.is_alive() && it.is_used());
        survivors.for_each(|device| device.lacks(Lack::LeftRunning));
    }

    /// Accepts no more.
    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
        _ = UnixStream::connect(&self.socket);
    }
}

/// The program of a process, from the working directory if it lies below that.
fn executable(process: u32) -> PathBuf {
    let path = fs::read_link(format!("/proc/{process}/exe")).unwrap_or_else(|_| "program".into());
    let path = script(process, &path).unwrap_or(path);
    let below = env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
    below.unwrap_or(&path).into()
}

/// The file that a process was given to run, if it is Python.
fn script(process: u32, executable: &Path) -> Option<PathBuf> {
    executable.file_name()?.to_str()?.strip_prefix("python")?;
    let words = fs::read_to_string(format!("/proc/{process}/cmdline")).ok()?;
    let first = words.split('\0').skip(1).find(|word| !word.starts_with('-'))?;
    let path = fs::read_link(format!("/proc/{process}/cwd")).ok()?.join(first);
    path.is_file().then_some(path)
}
