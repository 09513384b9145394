//! Records an unmodified tt-metal program, through a library that stands between it and ttsim.

mod kernels;
mod session;

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, path};

use tempfile::TempDir;
use trace_formats::AtomicFile;
use trace_sim::Error;

use self::kernels::Cache;
use self::session::Session;
use crate::input::host_log::{self, END};
use crate::input::recording;

const PASSTHROUGH: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/passthrough.so"));
/// What tt-metal looks for beside the simulator. It needs the first.
const DESCRIPTORS: [&str; 2] = ["soc_descriptor.yaml", "cluster_descriptor.yaml"];
const LIBRARY: &str = "libttsim.so";

/// A recording in progress. [`prepare`](Self::prepare) a command, run it, and then
/// [`save`](Self::save).
///
/// It works in a folder beside the output. If this process is killed, that folder keeps a usable
/// `.tthost` file for each time that the program opened the device.
#[derive(Debug)]
pub struct Capture {
    ttsim: PathBuf,
    output: PathBuf,
    spool: TempDir,
}

fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::new(error.to_string()).in_file(path)
}

impl Capture {
    /// Sets up a recording of the simulator library `ttsim` that will be saved as `output`.
    pub fn new(ttsim: &Path, output: &Path) -> Result<Self, Error> {
        if PASSTHROUGH.is_empty() {
            return Err(Error::new(
                "this build cannot record, because its target has no shared libraries",
            ));
        }
        let ttsim = path::absolute(ttsim).map_err(at(ttsim))?;
        let output = output.to_owned();
        if !fs::metadata(&ttsim).map_err(at(&ttsim))?.is_file() {
            return Err(Error::new(
                "this is a folder; name ttsim's library, such as libttsim_wh.so",
            )
            .in_file(ttsim));
        }
        let folder = path::absolute(&output).map_err(at(&output))?.with_file_name("");
        let prefix = format!("{}.recording-", recording::name_of(&output));
        let spool =
            fs::create_dir_all(&folder).and_then(|()| TempDir::with_prefix_in(prefix, &folder));
        let spool = spool.map_err(at(&folder))?;
        fs::write(spool.path().join(LIBRARY), PASSTHROUGH).map_err(at(spool.path()))?;
        for name in DESCRIPTORS {
            match fs::copy(ttsim.with_file_name(name), spool.path().join(name)) {
                Err(error) if name == DESCRIPTORS[0] => {
                    return Err(Error::new(format!("tt-metal needs {name} beside it: {error}"))
                        .in_file(ttsim));
                }
                _ => {}
            }
        }
        Ok(Self { ttsim, output, spool })
    }

    /// Makes `command` use the recorder, which ends it if it polls in vain for longer than
    /// `timeout`.
    pub fn prepare(&self, command: &mut Command, timeout: Duration) {
        command.env("TT_METAL_SIMULATOR", self.spool.path().join(LIBRARY));
        command.env("TT_METAL_SLOW_DISPATCH_MODE", "1").env("TT_METAL_RISCV_DEBUG_INFO", "1");
        // ttsim ends a program that uses this instruction.
        command.env("TT_METAL_DISABLE_SFPLOADMACRO", "1");
        command
            .env("TRACE_ANALYZE_TTSIM", &self.ttsim)
            .env("TRACE_ANALYZE_SPOOL", self.spool.path());
        command.env("TRACE_ANALYZE_TIMEOUT_MS", timeout.as_millis().to_string());
    }

    /// Saves a recording for each opening of the device that launched a kernel, and returns their
    /// paths.
    ///
    /// The kernels' ELF files are copied from tt-metal's cache. `ran_to_its_end` says that the
    /// program was not cut short, even if it never closed the device. A recording that cannot be
    /// read is saved too. If none can, the error says why, and where the first lies.
    pub fn save(mut self, ran_to_its_end: bool) -> Result<Vec<PathBuf>, Error> {
        let spooled = (1..).map(|number| self.spool.path().join(format!("{number}.tthost")));
        let spooled: Vec<_> = spooled.take_while(|path| path.exists()).collect();
        let end_status = u64::from(!ran_to_its_end);
        let cache = Cache::read(&caches());
        // From here on a failure must not cost what was recorded.
        self.spool.disable_cleanup(true);
        let mut saved = Vec::new();
        let mut idle = None;
        for raw in &spooled {
            let packed = raw.with_extension("zst");
            compress(raw, &packed, end_status).map_err(at(raw))?;
            match Session::read(packed, &cache) {
                session if session.is_idle() => idle = Some(session),
                session => saved.push(self.keep(session, saved.len() + 1)?),
            }
        }
        // An unknown release looks idle as well, so one such session is kept if there is no other.
        let is_idle = saved.is_empty();
        if let Some(session) = idle.filter(|_| is_idle) {
            saved.push(self.keep(session, 1)?);
        }
        self.spool.disable_cleanup(false);
        if saved.iter().any(|(_, refusal)| refusal.is_none()) {
            return Ok(saved.into_iter().map(|(path, _)| path).collect());
        }
        let Some((path, Some(refusal))) = saved.first() else {
            return Err(Error::new("the program never opened the device, so nothing was recorded"));
        };
        let why = match is_idle && !ran_to_its_end {
            true => {
                "the program stopped before any launch that can be checked; see its output above"
            }
            false => refusal,
        };
        Err(Error::new(format!("{why}. The recording is kept as {}", path.display())))
    }

    /// Saves a session, and returns its path with the reason why it cannot be read, if any.
    fn keep(&self, session: Session, number: usize) -> Result<(PathBuf, Option<String>), Error> {
        let numbered = || format!("{}.{number}.tthost.zst", recording::name_of(&self.output));
        let path =
            if number == 1 { self.output.clone() } else { self.output.with_file_name(numbered()) };
        session.save(&path).map_err(at(&path))?;
        Ok((path, session.refusal()))
    }
}

/// The folders in which tt-metal may have left its builds.
fn caches() -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    match (variable("TT_METAL_CACHE"), variable("HOME")) {
        (Some(chosen), _) => vec![chosen],
        (None, Some(home)) if home.exists() => vec![home.join(".cache/tt-metal-cache")],
        _ => vec![env::temp_dir().join("tt-metal-cache")],
    }
}

/// Copies the whole records, which after a kill in mid-write are not all, and adds an end record
/// with `end_status`.
fn compress(raw: &Path, packed: &Path, end_status: u64) -> io::Result<()> {
    let mut reader = BufReader::new(File::open(raw)?);
    let mut out = zstd::Encoder::new(AtomicFile::create(packed)?, 3)?;
    out.include_checksum(true)?;
    io::copy(&mut reader.by_ref().take(16), &mut out)?;
    let mut write = |kind: u32, address: u64, bytes: &[u8]| {
        let header =
            [&kind.to_le_bytes()[..], &(bytes.len() as u32).to_le_bytes(), &address.to_le_bytes()];
        header.into_iter().chain([bytes]).try_for_each(|part| out.write_all(part))
    };
    let mut bytes = Vec::new();
    loop {
        match host_log::read_record(&mut reader, &mut bytes) {
            Ok((END, _)) => break,
            Ok((kind, address)) => write(kind, address, &bytes)?,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break,
            Err(error) => return Err(error),
        }
    }
    write(END, end_status, &[])?;
    out.finish()?.commit()
}
