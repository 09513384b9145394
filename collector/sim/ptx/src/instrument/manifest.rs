//! The manifest that gives an instrumented kernel's numbers their meaning.

use rustc_hash::FxHashMap;
use trace_formats::buffer::{Manifest, ManifestInstruction, ManifestObject};
use trace_formats::{Header, Memory, ObjectKind, Site, TimeBase};

use crate::analysis::LaunchPlan;
use crate::layout::tensor_memory::TensorMemory;
use crate::program::Queue;

/// The number of the first flag that stands for `wgmma` groups. It lies above all shared memory.
pub(super) const WARPGROUP_FLAGS: u32 = 1 << 26;
/// The flags of one warpgroup.
pub(super) const WARPGROUP_RING: u32 = 8;
const WARPGROUP_THREADS: u32 = 128;
/// More than any device has. The driver decides where a kernel's own part of it begins and ends.
const SHARED_BYTES: u32 = 1 << 19;

/// The tables that grow as probes are written.
pub(super) struct Tables<'k> {
    launch: &'k LaunchPlan,
    manifest: Manifest,
    sites: FxHashMap<usize, u32>,
    /// Each instruction that leaves an `unknown` entry, with the reason.
    pub unrecorded: Vec<String>,
}

impl<'k> Tables<'k> {
    pub fn new(launch: &'k LaunchPlan) -> Self {
        Self {
            launch,
            manifest: Manifest::default(),
            sites: FxHashMap::default(),
            unrecorded: Vec::new(),
        }
    }

    pub fn add_site(&mut self, site: Site) -> u32 {
        self.manifest.sites.push(site);
        self.manifest.sites.len() as u32 - 1
    }

    pub fn site(&mut self, index: usize) -> u32 {
        if let Some(&site) = self.sites.get(&index) {
            return site;
        }
        let site = self.add_site(self.launch.program.listing.site(index));
        *self.sites.entry(index).or_insert(site)
    }

    /// The site of an `unknown` entry, whose text is the reason.
    pub fn reason(&mut self, index: usize, reason: &str) -> u32 {
        let mut site = self.launch.program.listing.site(index);
        self.unrecorded.push(format!("line {}: {reason}", site.line.unwrap_or_default()));
        site.text = reason.into();
        self.add_site(site)
    }

    /// The number of an instruction whose entries hold the values of the registers `operands`.
    pub fn instruction(&mut self, index: usize, operands: Vec<String>) -> u32 {
        self.manifest
            .instructions
            .push(ManifestInstruction::new(self.launch.program.listing.text(index), operands));
        self.manifest.instructions.len() as u32 - 1
    }

    /// `header` is that of a simulated run.
    pub fn finish(self, id: u32, mut header: Header) -> Manifest {
        let mut manifest = self.manifest;
        let facts = &self.launch.facts;
        let launch = &self.launch.config;
        let is_cluster = launch.cluster != [1; 3];
        header.producer =
            concat!("trace-analyze ", env!("CARGO_PKG_VERSION"), ", from an instrumented kernel")
                .into();
        header.schedule = None;
        header.launched_groups = None;
        header.assumptions = Vec::new();
        // A manifest has the site of every probe, whether or not a run reaches it.
        header.checkable = None;
        header.unchecked.push("the bounds of shared memory".into());
        header.unchecked.extend(facts.has_wgmma.then(|| "registers that a `wgmma` owns".into()));
        let mut time = TimeBase::default();
        time.hertz = is_cluster.then_some(1_000_000_000);
        header.time = Some(time);
        manifest.id = id;
        manifest.header = header;
        manifest.queues = Queue::table().into();
        manifest.group = Some(if is_cluster { "cluster" } else { "CTA" }.into());
        manifest.domain = Some("CTA".into());
        manifest.agent = Some("warp".into());
        manifest.memories.push(Memory::new("shared memory", SHARED_BYTES));
        manifest.memories.extend(
            facts
                .has_tensor_memory
                .then(|| Memory::new("tensor memory", TensorMemory::USUAL.bytes())),
        );
        let named = |kind, number, name: String| {
            let mut object = ManifestObject::new(kind);
            object.number = number;
            object.name = Some(name);
            object
        };
        manifest.objects.push(named(
            ObjectKind::PhaseBarrier { count: None },
            None,
            "mbarrier".into(),
        ));
        manifest.objects.push(named(ObjectKind::Flag { value: None }, None, "word".into()));
        let warpgroups =
            if facts.has_wgmma { launch.threads().div_ceil(WARPGROUP_THREADS) } else { 0 };
        manifest.objects.extend((0..warpgroups * WARPGROUP_RING).map(|flag| {
            let name = format!("wgmma groups of warpgroup {}", flag / WARPGROUP_RING);
            named(ObjectKind::Flag { value: None }, Some(WARPGROUP_FLAGS + flag), name)
        }));
        manifest
    }
}
