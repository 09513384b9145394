//! What each kind of finding means, for `explain` and for SARIF's rules.

use trace_analyzer::Kind;

/// One kind of finding in words.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// One line.
    pub summary: &'static str,
    /// What goes wrong, and how it shows on a device.
    pub meaning: &'static str,
    /// The usual repair.
    pub fix: &'static str,
}

/// Describes a kind of finding.
pub fn explain(kind: Kind) -> Explanation {
    let (summary, meaning, fix) = match kind {
        Kind::PostGetDrift => (
            "Posts and gets, or arrivals and bytes, do not balance.",
            "Something is left on a semaphore, buffer or barrier at the end or when it is \
             initialised again, a get can find zero, or a post can pass the depth. The run may \
             finish, but the next wait, or the next kernel, then passes too early or never.",
            "Give every post exactly one get on every path, and guard each with its wait.",
        ),
        Kind::WaitNeverFires => (
            "Nothing can satisfy a wait.",
            "Every agent that could end the wait has exited or is itself stuck, so the kernel \
             hangs. A deadlock cycle is one finding, and agents that are stuck only in \
             consequence are listed under it.",
            "Supply the missing post or arrival, correct the count or the condition, or take \
             locks in one order.",
        ),
        Kind::SplitGeneration => (
            "Agents can disagree on which generation of a barrier they mean.",
            "An agent can arrive for the next phase before this one has ended, pass on a stale \
             phase, be lapped, or compute another slot or parity than its peers. Most runs pass. \
             The others read data too early or hang.",
            "Keep every agent within one phase of the others, and order each read of a phase \
             counter before its update.",
        ),
        Kind::WriteAfterRead => (
            "A write is not ordered after a read of the same bytes.",
            "The reader can get the new data in place of the old. A read lasts until it is waited \
             for, so a barrier does not protect a read that is still in flight. A slot that is \
             released before it is read, and a loop whose next round starts too soon, give this \
             race too.",
            "Wait for the read to complete, then synchronise the reader with the writer before \
             the write. Release a slot only after reading it.",
        ),
        Kind::ReadAfterWrite => (
            "A read is not ordered after a write of the same bytes.",
            "The reader can get stale data. A barrier or a signal publishes only the writes that \
             are complete, and only those of the threads that take part in it.",
            "Wait for the write to complete, then synchronise the writer with the reader before \
             the read.",
        ),
        Kind::WriteAfterWrite => (
            "Two writes of the same bytes are not ordered.",
            "Either value can remain. Stores that write equal values are no finding. Those of one \
             instruction are a warning where the values cannot be told apart.",
            "Synchronise the writers, let only one of them write, or use an atomic.",
        ),
        Kind::BadInit => (
            "An object is used before or while it is initialised, or its depth does not fit its \
             use.",
            "An arrival, post or wait can meet the object's old state, or be wiped out by the \
             initialisation.",
            "Initialise once, with the depth that the protocol needs, and synchronise before the \
             first use.",
        ),
        Kind::MutexMisuse => (
            "A mutex is held at exit, or freed by an agent that does not hold it.",
            "Whoever takes it next hangs, or two agents enter the section that it guards.",
            "Free the mutex in the agent that took it, on every path.",
        ),
        Kind::BarrierMisuse => (
            "A barrier gets counts that differ, or threads diverge at it.",
            "The hardware's behaviour is undefined: the barrier can open early or never.",
            "Pass one count everywhere, and move the barrier out of code that only some lanes \
             run.",
        ),
        Kind::MissingProxyFence => (
            "An ordinary access and an asynchronous one are ordered, but by no proxy fence.",
            "Bulk copies and matrix units reach memory by another path than ordinary stores. A \
             barrier does not order the two paths, so the unit can read stale data.",
            "Put a proxy fence between the ordinary access and the asynchronous operation.",
        ),
        Kind::AccessAfterExit => (
            "An agent touches memory whose owner may have exited.",
            "A block's shared memory goes away with its last thread, even while another block of \
             the cluster still uses it.",
            "Make the owner wait at a cluster barrier until the remote accesses are complete.",
        ),
        Kind::RegisterHazard => (
            "A register is used while an asynchronous operation owns it.",
            "A load or a matrix operation that has not been waited for can still read or write \
             the register. On AMD's gfx9 some results have no interlock, and need wait states.",
            "Wait for the operation, or add the wait states, before the register is used.",
        ),
        Kind::OutOfBounds => (
            "An access passes the end of its memory.",
            "The device faults, drops the write or returns other data.",
            "Correct the index, or launch the kernel with the dynamic shared memory that it \
             needs.",
        ),
        Kind::RoundingRace => (
            "One store writes copies of a value that differ only by rounding.",
            "Threads that add the same numbers in different orders each store their sum to one \
             word. Any of them can remain, so the last bits of the result can change from run to \
             run. Compilers emit this for reductions, and it is a warning.",
            "If results must be reproducible, let one thread store. Otherwise allow the kind.",
        ),
        Kind::TrailingLane => (
            "A read or an arrival is at risk only if lanes that run together fall apart.",
            "One lane would have to trail another past an aligned matrix instruction, or within \
             one instruction. The manual promises no order there, but production kernels rely on \
             it, so this is a warning.",
            "Synchronise the lanes, as the finding's help says, or allow the kind.",
        ),
        Kind::UninitRead => (
            "A value that nothing has written is used.",
            "It comes from shared memory, or from a buffer that the launch says has no contents, \
             and reaches a store, an address or a branch. The kernel then computes with whatever \
             an earlier user left there. It is a warning.",
            "Write or clear each element before it is read, ragged edges and halos included.",
        ),
        Kind::UndefinedUse => (
            "An operand or an order leaves an instruction undefined.",
            "The manual forbids it: a size, a count or an alignment, a wait on another block's \
             barrier, a barrier that data has overwritten, or tensor memory that is used or freed \
             wrongly. A device may fault, hang or corrupt data. Where working programs do the \
             same, it is a warning.",
            "Follow the finding's help, which states the manual's rule.",
        ),
        Kind::WarpSyncMisuse => (
            "A mask of lanes does not fit those that run an operation.",
            "A lane is missing from its own mask, which is undefined. Or it uses a value from a \
             lane that has exited or lies outside the mask, and gets whatever that register \
             holds, which is a warning.",
            "Name exactly the lanes that take part. Keep idle lanes running, with a neutral value.",
        ),
        Kind::MissingFence => (
            "A fence that the manual asks for is missing.",
            "Matrix units and tensor maps have fences of their own, which keep the compiler and \
             the device from moving work past a synchronisation. Much compiler output omits them, \
             so this kind is off until `--warn` or `--deny` names it.",
            "Add the fence that the finding's help names.",
        ),
        _ => (kind.name(), kind.name(), "Follow the finding's help."),
    };
    Explanation { summary, meaning, fix }
}
