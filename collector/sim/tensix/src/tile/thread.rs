//! What one Tensix thread has to itself.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::config::ThreadConfig;
use super::dest::DestRwc;
use super::frontend::Frontend;
use super::wait_gate::WaitGate;
use crate::memory::Word;
use crate::trace::{Issuer, Sequence, WorkQueue};

/// An unpack or a pack.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub who: Issuer,
    pub sequence: Sequence,
    /// Its number among the thread's instructions, from 1.
    pub number: u64,
    /// The address in L1 that the unit was pointed at.
    pub address: u32,
}

/// The transfers of one unit.
#[derive(Debug)]
pub struct Transfers {
    pub last: Transfer,
    /// The last at each address, until the page there is pushed or popped.
    pub by_address: BTreeMap<u32, Transfer>,
}

pub struct Thread {
    pub frontend: Frontend,
    pub wait_gate: WaitGate,
    pub gprs: [Word; 64],
    pub config: ThreadConfig,
    pub dest_rwc: DestRwc,
    /// For each unpacker, the context of an unpack that names none.
    pub context_counters: [usize; 2],
    pub transfers: FxHashMap<WorkQueue, Transfers>,
    /// For each Src, the FPU's work that released a bank last.
    pub last_releases: [Sequence; 2],
    /// How many edges from its core's stores it has yet to receive.
    pub unreceived_stores: u32,
    pub last_fpu_work: Sequence,
    pub last_sfpu_work: Sequence,
    /// Every word that it has executed, if someone has asked for them.
    pub history: Option<Vec<u32>>,
}

impl Default for Thread {
    fn default() -> Self {
        Self {
            frontend: Frontend::default(),
            wait_gate: WaitGate::default(),
            gprs: [Word::new(0); 64],
            config: ThreadConfig::default(),
            dest_rwc: DestRwc::default(),
            context_counters: [0; 2],
            transfers: FxHashMap::default(),
            last_releases: [0; 2],
            unreceived_stores: 0,
            last_fpu_work: 0,
            last_sfpu_work: 0,
            history: None,
        }
    }
}

impl Thread {
    pub fn add_transfer(&mut self, unit: WorkQueue, transfer: Transfer) {
        let first = || Transfers { last: transfer, by_address: BTreeMap::new() };
        let transfers = self.transfers.entry(unit).or_insert_with(first);
        transfers.last = transfer;
        transfers.by_address.insert(transfer.address, transfer);
    }
}
