//! The fences that the manual wants around a synchronisation by which one warp hands tensor memory
//! to another: `tcgen05.fence::before_thread_sync` or a commit before it, and `after_thread_sync`
//! after it.

use trace_device::Misuse;
use trace_formats::Misused;

use super::At;
use super::trace::Trace;
use crate::program::Pc;

/// What a signal carries if its warp has used tensor memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Handoff {
    /// `None` for a commit, which even its own warp waits for as another would.
    warp: Option<usize>,
    /// The signal, if no fence lay between that use and it.
    unfenced: Option<Pc>,
}

/// One warp's part.
#[derive(Default)]
pub(crate) struct Handoffs {
    /// It has used tensor memory since its last wait.
    has_used: bool,
    /// It has done so since its last fence or commit.
    is_unfenced: bool,
    /// The wait that has brought a handoff, until a fence follows.
    received_at: Option<Pc>,
    unfenced_signal: Option<Pc>,
}

impl Handoffs {
    pub fn fence(&mut self, is_before: bool) {
        if is_before {
            self.is_unfenced = false;
        } else {
            self.received_at = None;
        }
    }

    #[inline]
    pub fn signal(&self, at: At) -> Option<Handoff> {
        let unfenced = self.is_unfenced.then_some(at.pc);
        self.has_used.then_some(Handoff { warp: Some(at.warp), unfenced })
    }

    pub fn commit(&mut self) -> Handoff {
        self.is_unfenced = false;
        Handoff { warp: None, unfenced: None }
    }

    /// Notes that the wait `at` has passed after signals that carried `handoffs`.
    #[inline]
    pub fn receive(&mut self, at: At, handoffs: &[Handoff]) {
        self.has_used = false;
        for handoff in handoffs.iter().filter(|it| it.warp != Some(at.warp)) {
            self.received_at = Some(at.pc);
            self.unfenced_signal = self.unfenced_signal.or(handoff.unfenced);
        }
    }

    /// Notes a use of tensor memory, and records the fences that it lacks.
    pub fn note_use(&mut self, trace: &mut Trace, at: At) {
        self.has_used = true;
        self.is_unfenced = true;
        if let Some(wait) = self.received_at.take() {
            let what = "uses tensor memory that was handed to it, with no fence after the wait";
            let misuse = Misuse::new(Misused::Fence, what, "tcgen05.fence::after_thread_sync");
            let misuse = misuse.with(trace.site_of(wait), "it waits here");
            trace.misuse(at, misuse);
        }
        if let Some(signal) = self.unfenced_signal.take() {
            let what = "is handed tensor memory by a warp that has no fence before its signal";
            let misuse = Misuse::new(Misused::Fence, what, "tcgen05.fence::before_thread_sync");
            let misuse = misuse.with(trace.site(at), "the memory is used here");
            trace.misuse(trace.elsewhere(at, signal), misuse);
        }
    }
}
