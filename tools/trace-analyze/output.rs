//! Where output goes. A reader that has left is no error, a full disk is one, and a file is
//! replaced whole or not at all.

use std::fs;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use trace_collector::describe_io_error;
use trace_formats::AtomicFile;
use trace_report::printable;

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
            let place =
                if is_stdout(path) { "standard output".into() } else { path.display().to_string() };
            Err(anyhow!("cannot write {place}: {}", describe_io_error(&error)))
        }
        _ => Ok(()),
    }
}

pub fn print(fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    write(Path::new("-"), fill)
}

/// Refuses an output that would take the place of one of the inputs.
pub fn keep_apart(output: &Path, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
    if let Some(target) = fs::canonicalize(output).ok().filter(|target| target.is_file())
        && inputs
            .into_iter()
            .any(|input| fs::canonicalize(input).is_ok_and(|input| input == target))
    {
        bail!("{} is an input, so it cannot also be an output", output.display());
    }
    Ok(())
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
    let mut file = AtomicFile::create(path)?;
    buffered(&mut file, fill)?;
    file.commit()
}
