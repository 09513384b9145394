//! Where output goes. A reader that has left is no error, a full disk is one, and a file is
//! replaced whole or not at all.

use std::fs;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use trace_collector::describe_io_error;
use trace_report::printable;

use crate::{interrupt, overwrite};

/// Prints a line on standard error, unless nobody is there to read it.
pub fn note(message: &str) {
    _ = writeln!(io::stderr(), "{}", printable(message));
}

pub fn error(message: &str) {
    note(&format!("error: {message}"));
}

/// Whether `path` stands for standard output.
pub fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

/// Lets `fill` write to the file `path`, or for `-` to standard output.
pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let written =
        if is_stdout(path) { buffered(io::stdout().lock(), fill) } else { replace(path, fill) };
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            let name =
                if is_stdout(path) { "standard output".into() } else { path.display().to_string() };
            Err(anyhow!("cannot write {name}: {}", describe_io_error(&error)))
        }
        _ => Ok(()),
    }
}

pub fn print(fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    write(Path::new("-"), fill)
}

/// Keeps other commands from changing `path` while the result lives, and waits for any that does.
pub fn lock(path: &Path) -> Result<fs::File> {
    // An output is renamed into place, so a lock on the file itself would not outlast a write.
    let folder = overwrite::resolved(path).with_file_name("");
    let locked = fs::create_dir_all(&folder).and_then(|()| {
        let folder = fs::File::open(&folder)?;
        folder.lock()?;
        Ok(folder)
    });
    locked.map_err(|error| anyhow!("cannot lock {}: {}", path.display(), describe_io_error(&error)))
}

/// Refuses to send binary data to a terminal.
pub fn keep_off_terminal(output: &Path) -> Result<()> {
    if is_stdout(output) && io::stdout().is_terminal() {
        bail!("a trace is binary; name a file, or redirect standard output");
    }
    Ok(())
}

fn buffered(
    out: impl Write,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    fill(&mut out)?;
    out.flush()
}

fn replace(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = interrupt::create_file(path)?;
    buffered(&mut file, fill)?;
    file.commit()
}
