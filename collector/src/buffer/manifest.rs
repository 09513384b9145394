//! Finds the manifest of a buffer, and makes the trace's header from the two.

use std::path::Path;

use trace_formats::Header;
use trace_formats::buffer::code::control;
use trace_formats::buffer::{Layout, Manifest};
use trace_sim::Sources;

use crate::file::in_any_case;
use crate::{Error, read_text};

const LARGEST_MANIFEST: u64 = 64 << 20;

/// All that is known of a run apart from its records.
pub struct Description {
    pub layout: Layout,
    pub manifest: Manifest,
    pub header: Header,
    pub sources: Sources,
}

/// A manifest as it lies in a buffer, without its padding.
pub fn trimmed(embedded: &[u8]) -> &[u8] {
    embedded.split(|&byte| byte == 0).next().unwrap_or_default().trim_ascii()
}

fn from_file(path: &Path) -> Result<Manifest, Error> {
    trace_sim::from_json_strictly(&read_text(path, LARGEST_MANIFEST)?)
        .map_err(|error| error.in_file(path))
}

impl Description {
    /// Uses the manifest that was `named`, or else the `embedded` one, or else one beside `dump`.
    pub fn new(
        layout: Layout,
        dump: &Path,
        embedded: &[u8],
        named: Option<&Path>,
    ) -> Result<Self, Error> {
        let beside = dump.with_extension("manifest.json");
        let beside = in_any_case(&beside).unwrap_or(beside);
        let manifest = match named {
            Some(path) => from_file(path)?,
            None if !embedded.is_empty() => trace_sim::from_json_strictly(&trace_formats::decode(
                embedded,
            ))
            .map_err(|error| Error::new(format!("the manifest in the buffer is wrong: {error}")))?,
            None if beside.is_file() => from_file(&beside)?,
            None if layout.manifest_id == 0 => Manifest::default(),
            None => {
                let problem = "the buffer cannot be read without its manifest";
                let beside = beside.display();
                return Err(Error::new(format!(
                    "{problem}; put that at {beside}, or pass it to `collect --manifest`"
                )));
            }
        };
        if layout.manifest_id != 0 && layout.manifest_id != manifest.id {
            let wanted = layout.manifest_id;
            let found = manifest.id;
            return Err(Error::new(format!(
                "the buffer needs the manifest with id {wanted}, and this one has id {found}"
            )));
        }
        Ok(Self {
            header: header(&layout, &manifest),
            layout,
            manifest,
            sources: Sources::beside(dump),
        })
    }

    pub fn has(&self, flag: u32) -> bool {
        self.layout.flags & flag != 0
    }
}

fn header(layout: &Layout, manifest: &Manifest) -> Header {
    let mut header = manifest.header.clone();
    if header.producer.is_empty() {
        header.producer =
            concat!("trace-analyze ", env!("CARGO_PKG_VERSION"), ", from a debug buffer").into();
    }
    header.knows.accesses &= layout.flags & control::LACKS_ACCESSES == 0;
    header.knows.returns &= layout.flags & control::LACKS_RETURNS == 0;
    header.knows.completions &= layout.flags & control::LACKS_COMPLETIONS == 0;
    header.time = (layout.clock_bits != 0).then(|| header.time.unwrap_or_default());
    if layout.launched_groups != 0 {
        header.launched_groups = Some(layout.launched_groups.into());
    }
    header
}
