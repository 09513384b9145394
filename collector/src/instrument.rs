//! Makes a PTX kernel record itself, and runs it on a GPU. `docs/recording.md` is the manual.

use std::io::Write;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use trace_cuda::End;
use trace_formats::Site;
use trace_formats::buffer::code::{first_word, kind};
use trace_formats::buffer::{CONTROL_BYTES, Layout, RECORD_BYTES};
use trace_sim::Launch;
pub use trace_sim_ptx::{Instrumented, Probes};

use crate::buffer::Dumps;
use crate::detect::{self, Kind};
use crate::file::InputFile;
use crate::launches::KernelText;
use crate::{Error, Groups, LaunchOptions, describe_io_error};

/// Rewrites the PTX kernel at `path` so that the chosen groups of its launch record themselves.
pub fn instrument(
    path: &Path,
    options: &LaunchOptions,
    groups: &Groups,
    probes: &Probes,
) -> Result<Instrumented, Error> {
    let rewrite = || {
        let file = InputFile::new(path)?;
        if !matches!(detect::kind(&file)?, Kind::Ptx) {
            return Err(Error::new(
                "only PTX can be instrumented; `trace-analyze header` prints recorders for other \
                 targets",
            ));
        }
        let ptx = KernelText::read(&file, Kind::Ptx)?;
        let launch = ptx.launches(options)?.only_launch_file()?;
        let kernel = trace_sim_ptx::Kernel::load(&ptx.text, path, &launch)?;
        kernel.instrument(&groups.choose(kernel.launch().group_count())?, probes)
    };
    rewrite().map_err(|error| error.in_file(path))
}

/// The text of a launch file that states all of `launch`.
pub fn launch_file(launch: &Launch) -> String {
    trace_sim::internal::stated_text(launch)
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// Runs an instrumented kernel on the first NVIDIA GPU, until it ends, `timeout` passes or `stop`
/// is set. Returns its buffer, and a sentence on how it ended unless it finished.
pub fn record_on_gpu(
    kernel: &Instrumented,
    timeout: Duration,
    stop: &AtomicBool,
) -> Result<(Dumps, Option<String>), Error> {
    let recording = trace_cuda::run(&kernel.ptx, &kernel.launch, kernel.parameter, timeout, stop)?;
    let mut dump = recording.dump;
    let mut manifest = kernel.manifest.clone();
    let ending = match &recording.end {
        End::Finished => None,
        End::Hung => Some("the kernel has not ended, and has stopped recording".to_owned()),
        End::Failed(error) => Some(format!("the kernel failed with {error}")),
        _ => {
            Some("the kernel was still running when its time was up; raise `--timeout`".to_owned())
        }
    };
    let Ok(mut layout) = Layout::parse(&dump) else {
        let ending = ending.map(|ending| format!("; {ending}")).unwrap_or_default();
        return Err(Error::new(format!("none of the chosen groups has recorded anything{ending}")));
    };
    manifest.header.assumptions.clone_from(&kernel.launch.assumptions);
    // Groups that record nothing may be the ones that hang or fail.
    manifest.header.gaps.extend(ending.clone());
    if let Some(ending) = ending.as_ref().filter(|_| recording.end != End::Hung) {
        interrupt(&mut dump, &kernel.layout, manifest.sites.len() as u32);
        manifest.sites.push(Site::new(ending));
    }
    let mut manifest = serde_json::to_vec(&manifest).expect("a manifest is plain data");
    manifest.resize(manifest.len().next_multiple_of(RECORD_BYTES), 0);
    layout.manifest_bytes = manifest.len() as u32;
    let save = || {
        let mut file = tempfile::NamedTempFile::new()?;
        [&layout.to_bytes()[..], &manifest, &dump[CONTROL_BYTES..]]
            .iter()
            .try_for_each(|part| file.write_all(part))?;
        Ok(file)
    };
    let file = save().map_err(|error| {
        Error::new(format!("cannot keep the dump: {}", describe_io_error(&error)))
    })?;
    Ok((Dumps::open(&[file.path()], None)?, ending))
}

/// Ends the ring of each warp that has not exited with an `unknown` entry, so that no wait counts
/// as stuck.
fn interrupt(dump: &mut [u8], layout: &Layout, site: u32) {
    let rings = (0..layout.groups)
        .flat_map(|group| (0..layout.domains * layout.agents).map(move |ring| (group, ring)));
    for (group, ring) in rings {
        let agent = ring % layout.agents;
        let ring = &mut dump[layout.ring_offset(group, ring / layout.agents, agent) as usize..];
        let cursor = number(&ring[..8]);
        let exited = number(&ring[8..12]);
        let lanes = if layout.threads == 0 {
            layout.lanes
        } else {
            layout.lanes.min(layout.threads - agent * layout.lanes)
        };
        if exited.count_ones() < lanes {
            let slot = cursor % u64::from(layout.capacity);
            let lap = cursor / u64::from(layout.capacity);
            let record =
                [first_word(kind::UNKNOWN, 0, 0, lap as u8), site, 0, 0].map(u32::to_le_bytes);
            ring[(1 + layout.tallies as usize + slot as usize) * RECORD_BYTES..][..RECORD_BYTES]
                .copy_from_slice(record.as_flattened());
            ring[..8].copy_from_slice(&cursor.wrapping_add(1).to_le_bytes());
        }
    }
}
