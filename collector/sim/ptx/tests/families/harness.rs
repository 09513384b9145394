//! Wraps a few instructions in a kernel, runs it, and answers questions about the run.

use std::ops::Range;

use trace_formats::{Access, AccessKind, AgentId, Batch, Event, Group, MemoryTrace, Op, SiteId};
use trace_formats::{Source, Step};
use trace_sim::{LaunchFile, Run, Simulator};
use trace_sim_ptx::Kernel;

pub use crate::ranges::{merged, strided};

/// How many words of `in` are stated, and how many of `out` are read back.
const WORDS: u32 = 2048;

/// Where `bar` points in shared memory.
pub const BAR: u32 = 32_000;

/// What word `index` of the buffer `in` holds.
pub fn input(index: u32) -> u32 {
    1000 + index
}

/// A checked memory, with the rank of its CTA.
#[derive(Clone, Copy)]
pub enum Memory {
    Shared(u32),
    Tensor(u32),
}

/// A launch. The code that it runs starts with these registers:
///
/// | Register | Holds |
/// |---|---|
/// | `t`, `rank` | The thread's number in its CTA, and the CTA's in its cluster |
/// | `first`, `leader` | Whether it is thread 0 of its CTA, and of the cluster |
/// | `smem`, `bar` | The shared address of `tile`, which is at offset 0, and that of [`BAR`] |
/// | `in`, `out` | A buffer that holds [`input`], and one of zeros |
/// | `map` | The generic address of the tensor map, if there is one |
/// | `r` | 0. Each thread that reaches the end stores it in its own word of `results`. |
///
/// `p`, `q` (predicates), `h` (16 bits), `a`, `b`, `c`, `x0` to `x15` (32), `d` and `e` (64) are
/// free.
pub struct Launch {
    threads: u32,
    ctas: u32,
    clusters: u32,
    declarations: String,
    tensor_map: Option<String>,
}

impl Launch {
    pub fn warps(count: u32) -> Self {
        Self {
            threads: 32 * count,
            ctas: 1,
            clusters: 1,
            declarations: String::new(),
            tensor_map: None,
        }
    }

    pub fn ctas(self, ctas: u32) -> Self {
        Self { ctas, ..self }
    }

    /// The clusters in the grid. Only the first is run.
    pub fn clusters(self, clusters: u32) -> Self {
        Self { clusters, ..self }
    }

    pub fn declare(self, declarations: &str) -> Self {
        Self { declarations: declarations.into(), ..self }
    }

    /// Adds a map of 4-byte elements that hold [`input`]. `keys` are those of a launch file.
    pub fn tensor_map(self, keys: &str) -> Self {
        Self { tensor_map: Some(keys.into()), ..self }
    }

    fn text(&self, code: &str) -> String {
        let Self { declarations, threads, .. } = self;
        let (map_parameter, map_address) = match self.tensor_map {
            Some(_) => (
                ", .param .align 64 .b8 the_map[128]",
                "mov.b64 map, the_map; cvta.param.u64 map, map;",
            ),
            None => ("", ""),
        };
        let text = format!(
            ".version 8.8\n.target sm_100a\n.address_size 64\n{declarations}
            .entry test(.param .u64 the_results, .param .u64 the_out, .param .u64 the_in
                {map_parameter}) {{
                .reg .pred p, q, first, leader; .reg .b16 h;
                .reg .b32 a, b, c, r, t, rank, smem, bar, x<16>;
                .reg .b64 d, e, in, out, map, results;
                .shared .align 1024 .b8 tile[32768];
                mov.u32 t, %tid.x; mov.u32 rank, %cluster_ctarank; mov.u32 r, 0;
                setp.eq.u32 first, t, 0; setp.eq.and.u32 leader, rank, 0, first;
                mov.u32 smem, tile; add.u32 bar, smem, {BAR};
                ld.param.u64 in, [the_in]; ld.param.u64 out, [the_out]; {map_address}
                {code};
                ld.param.u64 results, [the_results]; mad.lo.u32 t, rank, {threads}, t;
                mad.wide.u32 results, t, 4, results; st.global.u32 [results], r;
            }}"
        );
        text.replace("; ", ";\n")
    }

    fn file(&self) -> LaunchFile {
        let Self { threads, ctas, clusters, .. } = self;
        let values: Vec<_> = (0..WORDS).map(input).collect();
        let contents = format!(r#""element": "u32", "values": {values:?}"#);
        let zeros = r#"{"type": "ptr", "bytes": 65536, "fill": "zero"}"#;
        let map = self.tensor_map.as_ref().map_or(String::new(), |keys| {
            format!(r#", {{"type": "tensormap", "element_bytes": 4, {keys}, {contents}}}"#)
        });
        let grid = ctas * clusters;
        let json = format!(
            r#"{{"kernel": "test", "grid": [{grid}], "cluster": [{ctas}], "block": [{threads}],
                "shared_bytes": 0,
                "args": [{zeros}, {zeros}, {{"type": "ptr", {contents}}} {map}]}}"#
        );
        LaunchFile::parse(&json).unwrap()
    }

    /// How many instructions of `code` a report counts as checked.
    pub fn checked_instructions(&self, code: &str) -> usize {
        let kernel = Kernel::load(&self.text(code), "test.ptx".as_ref(), &self.file()).unwrap();
        kernel.header(&Run::default().schedule).checkable.unwrap().len()
    }

    /// Runs `code`, which the simulator must be able to follow to its end.
    #[track_caller]
    pub fn run(&self, code: &str) -> Ran {
        let ran = self.try_run(code);
        assert_eq!(ran.stops(), [""; 0], "{code}");
        assert!(ran.warps.iter().flat_map(|warp| &warp.events).all(|event| event.returned));
        ran
    }

    #[track_caller]
    pub fn try_run(&self, code: &str) -> Ran {
        let kernel = Kernel::load(&self.text(code), "test.ptx".as_ref(), &self.file()).unwrap();
        let run = Run::default();
        let mut trace = MemoryTrace::new(kernel.header(&run.schedule));
        let memory = kernel.run_to_memory(0, &run, &mut trace).unwrap();
        let words = |argument, count: u32| {
            let start = kernel.launch().address(argument);
            let word = |index| memory.read_number(start + 4 * u64::from(index), 4);
            let words = (0..count).map(word);
            words.map(|(value, taint)| taint.is_known().then_some(value as u32)).collect()
        };
        let group = trace.group(0).unwrap();
        let warps = (0..group.agents.len() as u32).map(|warp| Warp::read(&trace, warp)).collect();
        Ran { results: words(0, self.threads * self.ctas), out: words(1, WORDS), group, warps }
    }
}

/// Runs `code` in one warp.
#[track_caller]
pub fn run(code: &str) -> Ran {
    Launch::warps(1).run(code)
}

#[derive(Default)]
struct Warp {
    accesses: Vec<Access>,
    events: Vec<Event>,
}

impl Warp {
    /// An arrival and a wait of one instruction mean the same as a meeting, and become one.
    fn add_event(&mut self, event: Event) {
        if let Some(last) = self.events.last_mut()
            && let Op::Arrive { expected } = last.op
            && event.op == Op::Await
            && event.site == last.site
        {
            last.op = Op::Meet { expected };
            last.returned = event.returned;
        } else {
            self.events.push(event);
        }
    }

    fn read(trace: &MemoryTrace, agent: u32) -> Self {
        let mut warp = Self::default();
        let mut stream = trace.stream(0, AgentId(agent));
        let mut batch = Batch::default();
        let mut defined = Vec::new();
        while stream.next_batch(&mut batch).unwrap() {
            defined.extend_from_slice(batch.definitions());
            while let Some(step) = batch.next_step().unwrap() {
                let performed = match step {
                    Step::Accesses(ids) => ids.iter().map(|&id| id as usize).collect(),
                    Step::Store(id, _) => vec![id.index()],
                    Step::Event(event, _) => {
                        warp.add_event(*event);
                        match event.op {
                            Op::Transfer { write, read, .. } => {
                                write.into_iter().chain(read).map(|id| id.index()).collect()
                            }
                            _ => Vec::new(),
                        }
                    }
                    _ => Vec::new(),
                };
                warp.accesses.extend(performed.into_iter().map(|index| defined[index].clone()));
            }
        }
        warp
    }
}

/// What a run left. An instruction is named by any part of its text, and warps are numbered
/// through the cluster.
pub struct Ran {
    /// Each thread's `r`, where it is known.
    pub results: Vec<Option<u32>>,
    /// The first words of `out`, where they are known.
    pub out: Vec<Option<u32>>,
    pub group: Group,
    warps: Vec<Warp>,
}

impl Ran {
    fn is_at(&self, site: SiteId, instruction: &str) -> bool {
        self.group.sites[site.index()].text.contains(instruction)
    }

    /// Why warps could not be followed.
    pub fn stops(&self) -> Vec<&str> {
        let reason = |event: &Event| match event.op {
            Op::Unknown { reason } => Some(self.group.texts[reason.index()].as_str()),
            _ => None,
        };
        self.warps.iter().flat_map(|warp| &warp.events).filter_map(reason).collect()
    }

    pub fn events(&self, warp: usize, instruction: &str) -> Vec<Event> {
        let events = self.warps[warp].events.iter().copied();
        events.filter(|event| self.is_at(event.site, instruction)).collect()
    }

    /// The only event of an instruction.
    #[track_caller]
    pub fn event(&self, warp: usize, instruction: &str) -> Event {
        let events = self.events(warp, instruction);
        assert_eq!(events.len(), 1, "{instruction}: {events:?}");
        events[0]
    }

    pub fn ops(&self, warp: usize, instruction: &str) -> Vec<Op> {
        self.events(warp, instruction).iter().map(|event| event.op).collect()
    }

    /// The CTA that holds an event's object.
    pub fn owner(&self, event: &Event) -> Option<u32> {
        self.group.objects[event.object?.index()].owner
    }

    /// The CTA whose mbarrier each of an instruction's copies signals, and the bytes it counts.
    pub fn transfers(&self, warp: usize, instruction: &str) -> Vec<(u32, u32)> {
        let transfer = |event: &Event| match event.op {
            Op::Transfer { bytes, .. } => Some((self.owner(event)?, bytes)),
            _ => None,
        };
        self.events(warp, instruction).iter().filter_map(transfer).collect()
    }

    pub fn accesses(&self, warp: usize, instruction: &str, memory: Memory) -> Vec<&Access> {
        let (name, cta) = match memory {
            Memory::Shared(cta) => ("shared memory", cta),
            Memory::Tensor(cta) => ("tensor memory", cta),
        };
        let is_wanted = |access: &&Access| {
            let memory = &self.group.memories[access.memory.index()];
            memory.name.starts_with(name)
                && memory.owner == Some(cta)
                && self.is_at(access.site, instruction)
        };
        self.warps[warp].accesses.iter().filter(is_wanted).collect()
    }

    /// The first access of an instruction in warp 0 to its own shared memory.
    #[track_caller]
    pub fn access(&self, instruction: &str) -> &Access {
        self.accesses(0, instruction, Memory::Shared(0))[0]
    }

    pub fn reads(&self, warp: usize, instruction: &str, memory: Memory) -> Vec<Range<u32>> {
        bytes_of(self.accesses(warp, instruction, memory), AccessKind::Read)
    }

    pub fn writes(&self, warp: usize, instruction: &str, memory: Memory) -> Vec<Range<u32>> {
        bytes_of(self.accesses(warp, instruction, memory), AccessKind::Write)
    }

    /// Each thread's `r` is known, and is `expected` of its number in the cluster.
    #[track_caller]
    pub fn expect_results(&self, expected: impl Fn(u32) -> u32) {
        let expected: Vec<_> = (0..self.results.len() as u32).map(expected).map(Some).collect();
        assert_eq!(self.results, expected);
    }

    /// `out` starts with these known words.
    #[track_caller]
    pub fn expect_out(&self, expected: impl IntoIterator<Item = u32>) {
        let expected: Vec<_> = expected.into_iter().map(Some).collect();
        assert_eq!(self.out[..expected.len()], expected);
    }
}

fn bytes_of(accesses: Vec<&Access>, kind: AccessKind) -> Vec<Range<u32>> {
    let of_kind = accesses.into_iter().filter(|access| access.kind == kind);
    merged(of_kind.flat_map(|access| {
        let spans = access.footprint.spans().iter();
        spans.map(|span| (access.base.wrapping_add(span.offset), span.bytes))
    }))
}

/// A list of `count` registers in braces.
pub fn registers(count: u32) -> String {
    let names: Vec<_> = (0..count).map(|index| format!("x{index}")).collect();
    format!("{{{}}}", names.join(", "))
}

pub const CLUSTER_SYNC: &str = "barrier.cluster.arrive; barrier.cluster.wait";

/// Code that makes each CTA's `bar` an mbarrier whose first phase waits for `bytes` alone.
pub fn expect_bytes(bytes: u32) -> String {
    format!(
        "@first mbarrier.init.shared.b64 [bar], 1;
        @first mbarrier.arrive.expect_tx.shared.b64 _, [bar], {bytes}; {CLUSTER_SYNC}"
    )
}

/// Code that waits for the first phase of `bar`.
pub const WAIT: &str =
    "{ again: mbarrier.try_wait.parity.shared.b64 q, [bar], 0; @!q bra again; } mov.u32 c, 0";

/// Code with which one warp copies the start of shared memory to `out`.
pub fn copy_out(words: u32) -> String {
    format!(
        "{{ mov.u32 c, t; next: mad.lo.u32 a, c, 4, smem; ld.shared.u32 b, [a];
        mad.wide.u32 d, c, 4, out; st.global.u32 [d], b;
        add.u32 c, c, 32; setp.lt.u32 q, c, {words}; @q bra next; }} mov.u32 c, 0"
    )
}
