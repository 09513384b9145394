//! Runs a command on the stand-ins, and leaves no process or file behind.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{self, Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{env, io, thread};

use tempfile::TempDir;

use crate::server::Server;
use crate::{Observer, Target, library, system};

const TICK: Duration = Duration::from_millis(5);
/// A socket's whole path must fit in 108 bytes.
const LONGEST_FOLDER: usize = 64;

/// What the user says about the device.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The device to pretend, if not the one that the program's code is for.
    pub target: Option<Target>,
    /// The instructions that one launch may take to be computed.
    pub step_limit: u64,
    /// The threads that may compute it.
    pub threads: usize,
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// By itself.
    Exited(ExitStatus),
    /// It was told to stop. A launch may still be at work.
    Interrupted,
}

/// Runs `command` until it ends or `stop` is set. It then ends **every** child of this process.
pub fn run(
    command: &mut Command,
    settings: Settings,
    observer: Arc<dyn Observer>,
    stop: &AtomicBool,
) -> io::Result<Ending> {
    let folder = private_folder()?;
    library::install(folder.path(), command)?;
    system::adopt_descendants(command);
    let server = Server::start(folder.path(), settings, observer)?;
    let status = command.spawn().and_then(|mut child| {
        while !stop.load(Relaxed) && child.try_wait()?.is_none() {
            server.tidy();
            thread::sleep(TICK);
        }
        child.try_wait()
    });
    if !stop.load(Relaxed) {
        server.note_survivors();
    }
    end_children();
    server.close();
    while !server.tidy() && !stop.load(Relaxed) {
        thread::sleep(TICK);
    }
    Ok(status?.filter(|_| !stop.load(Relaxed)).map_or(Ending::Interrupted, Ending::Exited))
}

fn private_folder() -> io::Result<TempDir> {
    let usual = std::path::absolute(env::temp_dir())?;
    // The loader splits its lists of paths at colons and spaces.
    let fits = |path: &str| path.len() <= LONGEST_FOLDER && !path.contains([':', ' ', ';']);
    let parent = if usual.to_str().is_some_and(fits) { &usual } else { Path::new("/tmp") };
    let private = Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix("trace-analyze-").permissions(private).tempdir_in(parent)
}

/// The children of each one that ends become this process's, and are ended in turn.
fn end_children() {
    let parent_of = |process: u32| {
        let status = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
        status.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse::<u32>().ok()
    };
    loop {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let children: Vec<u32> =
            processes.filter(|&it| parent_of(it) == Some(process::id())).collect();
        if children.is_empty() {
            return;
        }
        children.into_iter().for_each(system::end_child);
    }
}
