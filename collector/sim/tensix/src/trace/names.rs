//! The objects and queues of a tile, and what reports call them.

use trace_formats::Queue;

use crate::arch::{CoreId, SEMAPHORE_NAMES, Xy};

/// Tells a tile's parts from those of others. The one tile of a launch file has no position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TileName(pub Option<Xy>);

impl TileName {
    /// The name of one of its parts in reports.
    pub fn qualify(self, part: &str) -> String {
        self.0.map_or_else(|| part.into(), |xy| format!("{part} of {xy}"))
    }
}

/// Something of one tile that agents synchronise through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SyncObject {
    Semaphore(usize),
    Mutex(u32),
    /// An index that the chip has no mutex for, on which a thread waits for ever.
    MissingMutex(u32),
    Mailbox {
        from: CoreId,
        to: CoreId,
    },
    /// A circular buffer, between two zeroings of its counters.
    CircularBuffer {
        number: usize,
        generation: u32,
    },
    /// A word of L1 that is polled or added to.
    L1Flag(u32),
    /// The bytes of one write to the firmware's flags.
    FirmwareFlag {
        address: u32,
        bytes: u32,
    },
    /// What orders a thread after its core.
    InstructionFifo(usize),
    /// What orders a thread after its core's stores to configuration and registers.
    CoreStores(usize),
    /// What orders a core after its thread.
    ThreadIdle(usize),
    SrcValid {
        src: usize,
        bank: usize,
    },
    SrcFree {
        src: usize,
        bank: usize,
    },
    Reset(CoreId),
    NocCounter {
        noc: usize,
        offset: u32,
    },
}

impl SyncObject {
    pub(super) fn name_on(self, tile: TileName) -> String {
        if self.is_internal() { self.name() } else { tile.qualify(&self.name()) }
    }

    pub fn name(self) -> String {
        let src_name = |src: usize| ["SrcA", "SrcB"][src];
        match self {
            Self::Semaphore(index) => SEMAPHORE_NAMES[index].into(),
            Self::Mutex(0) => "mutex REG_RMW".into(),
            Self::Mutex(3) => "mutex THREAD2_ADC".into(),
            Self::Mutex(4) => "mutex SFPU".into(),
            Self::Mutex(index) => format!("mutex {index}"),
            Self::MissingMutex(index) => format!("mutex {index} (which this chip does not have)"),
            Self::Mailbox { from, to } => {
                format!("the mailbox from {} to {}", from.name(), to.name())
            }
            Self::CircularBuffer { number, .. } => format!("circular buffer {number}"),
            Self::L1Flag(address) => format!("L1 semaphore {address:#x}"),
            Self::FirmwareFlag { address, .. } => format!("firmware flag {address:#x}"),
            Self::InstructionFifo(thread) => format!("the instruction queue of T{thread}"),
            Self::CoreStores(thread) => format!("the stores of T{thread}'s core"),
            Self::ThreadIdle(thread) => format!("the progress of T{thread}"),
            Self::SrcValid { src, bank } => format!("the data in {} bank {bank}", src_name(src)),
            Self::SrcFree { src, bank } => format!("the release of {} bank {bank}", src_name(src)),
            Self::Reset(core) => format!("the reset of {}", core.name()),
            Self::NocCounter { noc, offset } => match offset & 0xFF {
                0x00 => format!("NoC {noc}'s count of finished atomics"),
                0x04 => format!("NoC {noc}'s count of acknowledged writes"),
                0x08 => format!("NoC {noc}'s count of finished reads"),
                0x28 | 0x2C => format!("NoC {noc}'s count of sent writes"),
                _ => format!("NoC {noc}'s counter at {offset:#x}"),
            },
        }
    }

    /// Whether only its own tile can reach it, and kernels do not name it. Its name then needs no
    /// tile.
    fn is_internal(self) -> bool {
        use SyncObject::*;
        matches!(
            self,
            InstructionFifo(_)
                | CoreStores(_)
                | ThreadIdle(_)
                | SrcValid { .. }
                | SrcFree { .. }
                | Reset(_)
                | NocCounter { .. }
        )
    }

    /// Whether a wait on it is a stall worth showing, and not just an agent with no work.
    pub(super) fn is_timed(self) -> bool {
        use SyncObject::*;
        !matches!(self, InstructionFifo(_) | CoreStores(_) | FirmwareFlag { .. } | Reset(_))
    }
}

/// A unit or a route of the NoC, on which an agent's work finishes later than it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WorkQueue {
    Unpacker(usize),
    Packer,
    /// The FPU and the SFPU. One thread's work on them is taken to finish in order.
    Math,
    /// A core's stores to configuration and to its thread's registers.
    CoreStores,
    /// The second cycle of a WRCFG.
    ConfigUnit,
    MopExpander,
    NocReads {
        noc: usize,
        transaction: u32,
    },
    /// The reading of what writes send. A channel of `None` is not static, and keeps no order.
    NocSources {
        noc: usize,
        channel: Option<u32>,
    },
    /// The arrival of writes and atomics.
    NocArrivals {
        noc: usize,
        channel: Option<u32>,
        to: Xy,
    },
}

impl WorkQueue {
    /// Whether the model knows how long a wait for it takes.
    pub(super) fn is_timed(self) -> bool {
        !matches!(self, Self::CoreStores | Self::ConfigUnit | Self::MopExpander)
    }

    pub(super) fn describe(self) -> Queue {
        let on = |channel: Option<u32>| {
            channel.map(|vc| format!(" on virtual channel {vc}")).unwrap_or_default()
        };
        let (name, wait, in_order) = match self {
            Self::Unpacker(index) => {
                (format!("unpacker {index}"), format!("STALLWAIT on UNPACK{index}"), true)
            }
            Self::Packer => ("the packer".into(), "STALLWAIT on PACK".into(), true),
            Self::Math => ("the FPU and SFPU".into(), "STALLWAIT on MATH | WAIT_SFPU".into(), true),
            Self::CoreStores => ("stores to Tensix".into(), "STALLWAIT on TRISC_CFG".into(), true),
            Self::ConfigUnit => ("the configuration unit".into(), "NOP".into(), false),
            Self::MopExpander => ("the MOP expander".into(), "mop_sync()".into(), true),
            Self::NocReads { noc, transaction: 0 } => {
                (format!("NoC {noc} reads"), "noc_async_read_barrier()".into(), false)
            }
            Self::NocReads { noc, transaction } => (
                format!("NoC {noc} reads with id {transaction}"),
                format!("noc_async_read_barrier_with_trid({transaction})"),
                false,
            ),
            Self::NocSources { noc, channel } => (
                format!("NoC {noc} writes{}", on(channel)),
                "noc_async_writes_flushed()".into(),
                true,
            ),
            Self::NocArrivals { noc, channel, to } => (
                format!("NoC {noc} writes to {to}{}", on(channel)),
                "noc_async_write_barrier()".into(),
                channel.is_some(),
            ),
        };
        let mut queue = Queue::new(name);
        queue.wait = Some(wait);
        queue.in_order = in_order;
        queue.atomic_wait =
            matches!(self, Self::NocArrivals { .. }).then(|| "noc_async_atomic_barrier()".into());
        queue
    }
}
