//! A fix as a sentence.

use std::fmt::{self, Display, Formatter};

use super::{Advice, Fix, Insertion, Primitive};
use crate::draft::{counted, locate};

impl Display for Fix {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let site = &self.site;
        match &self.advice {
            Advice::AddBetween { wait, step, after, before } => {
                f.write_str("add ")?;
                wait.iter().try_for_each(|wait| write!(f, "{wait} and then "))?;
                write!(f, "{step} between {} and {}", locate(after), locate(before))
            }
            Advice::WaitBeforeRelease { wait, release, .. } => {
                write!(f, "add {wait} before {}", locate(release))
            }
            Advice::WaitWithCount { wait, existing: None, deadline, .. } => {
                write!(f, "add {wait} before {}", locate(deadline))
            }
            Advice::WaitWithCount { wait, existing: Some(existing), .. } => {
                write!(
                    f,
                    "`{}` at {} is too weak; {wait} there suffices",
                    existing.text,
                    locate(existing)
                )
            }
            Advice::Publish { noun, release, steps, is_across_domains, .. } => {
                write!(f, "{} must publish the {noun}: ", locate(release))?;
                if !steps.is_empty() {
                    let steps: Vec<_> = steps.iter().map(Insertion::to_string).collect();
                    let steps = steps.join(" and ");
                    write!(f, "put {steps} before it if only some lanes run it, and ")?;
                }
                f.write_str("make it a release and its wait an acquire")?;
                f.write_str(if *is_across_domains {
                    " with a scope that covers both agents"
                } else {
                    ""
                })
            }
            Advice::MoveRelease { noun, access, release, wait } => {
                let release = locate(release);
                write!(f, "move the release at {release} after the {noun} at {}", locate(access))?;
                wait.iter().try_for_each(|wait| write!(f, ", with {wait} between them"))
            }
            Advice::OnHost(repair) => f.write_str(repair),
            Advice::SeparateStores => f.write_str(
                "let one thread store, give each its own bytes, or put a barrier between \
                     the stores",
            ),
            Advice::WaitForCopy { copy } => write!(
                f,
                "wait for the phase on which the copy at {} completes before {}, with a \
                     scope that covers both agents",
                locate(copy),
                locate(site)
            ),
            Advice::OrderWithCopy { first } => write!(
                f,
                "order {} and {}: wait for the copy's phase before using its bytes, and for \
                     their users before the next copy",
                locate(first),
                locate(site)
            ),
            Advice::AddProxyFence { fence, noun, access } => write!(
                f,
                "add {fence} after the {noun} at {}, ahead of the synchronisation that \
                     leads to {}",
                locate(access),
                locate(site)
            ),
            Advice::UseOneMutex { first } => write!(
                f,
                "hold one and the same mutex at {} and at {}, or order the two with a \
                     barrier or a signal",
                locate(first),
                locate(site)
            ),
            Advice::Release { fence, access, signal } => write!(
                f,
                "release before the flag: add {fence} between {} and {}",
                locate(access),
                locate(signal)
            ),
            Advice::WidenScope { narrow, scope } => {
                write!(f, "give {} a scope that covers both agents", locate(narrow))?;
                scope.iter().try_for_each(|scope| write!(f, ": `{scope}`"))
            }
            Advice::SignalAfter { noun, access, signal } => write!(
                f,
                "move the signal at {} after the {noun} at {}; if it belongs to an earlier round, \
                 wait for this round's signal, or give each round its own bytes",
                locate(signal),
                locate(access)
            ),
            Advice::AwaitEverySignal { wait, signal } => write!(
                f,
                "the wait at {} can pass without this block's signal at {}: wait for every signal, \
                 and give each round its own counter, or reset it",
                locate(wait),
                locate(signal)
            ),
            Advice::SeparateDomains { first } => {
                write!(
                    f,
                    "nothing orders two blocks: give each its own elements at {}",
                    locate(first)
                )?;
                if first != site {
                    write!(f, " and {}", locate(site))?;
                }
                f.write_str(
                    ", use atomics, or hand over through a flag with a release and an acquire",
                )
            }
            Advice::MatchAtomics { first } => write!(
                f,
                "use the same width and sort of atomic at {} and {}, or order the two",
                locate(first),
                locate(site)
            ),
            Advice::LoadCoherently => write!(
                f,
                "make {} an ordinary load, ordered after the write: no fence reaches a read-only \
                 cache, which a compiler uses for a `const` and `restrict` pointer",
                locate(site)
            ),
            Advice::LoadAtomically { load } => {
                write!(f, "make {} a relaxed atomic load", locate(load))
            }
            Advice::MaskIndex => {
                f.write_str("keep the index from going below 0, or mask those lanes")
            }
            Advice::WriteFirst { buffer } => {
                write!(f, "write or clear {buffer} before it is read, or state its contents")
            }
            Advice::FreeLock { lock } => write!(
                f,
                "free the lock that {} takes on every path, early returns included",
                locate(lock)
            ),
            Advice::CountEverySignal { signal } => write!(
                f,
                "make the value that the wait expects equal what the writes at {} add up to, and \
                 start the counter from 0",
                locate(signal)
            ),
            Advice::Stated(remedy) => f.write_str(remedy),
            Advice::AddFence(fence) => write!(f, "add {fence} before {}", locate(site)),
            Advice::ResetCounter { counter } => write!(
                f,
                "reset {counter} before each launch, or let the last block that uses it do so"
            ),
            Advice::SignalEqually { signal } => write!(
                f,
                "make every block run {} equally often, early returns included",
                locate(signal)
            ),
            Advice::HoistBarrier { barriers } => write!(
                f,
                "every thread must pass the same barriers: move the one at {} or at {} out of the \
                 branch or loop that only some take, and keep the work beside it conditional",
                locate(&barriers[0]),
                locate(&barriers[1])
            ),
            Advice::ReachTheArrival => f.write_str(
                "make the agent that should arrive do so for every phase that is waited for: \
                 check that both sides work out the same trip count, slot and condition",
            ),
            Advice::FitOnDevice { room } => write!(
                f,
                "launch cooperatively with at most {} that loop over the work, or let each block \
                 draw a ticket and wait only for earlier ones",
                counted(*room, "block")
            ),
            Advice::WaitForRegister { wait, .. } => write!(
                f,
                "add {wait} before {}, or lower the count of the wait that is there",
                locate(site)
            ),
            Advice::WaitBeforeExit { wait, exit } => {
                write!(f, "add {wait} before the exit at {}", locate(exit))
            }
            Advice::BarrierBeforeExit { barrier, exit } => write!(
                f,
                "add {barrier} before the exit at {}, so that the memory outlives its \
                     visitors",
                locate(exit)
            ),
            Advice::BoundIndex { memory, needed, .. } => write!(
                f,
                "bound the index, or give {memory} at least {} if the launch asks for too \
                     little",
                counted(*needed, "byte")
            ),
            Advice::WaitForInit { agent, init } => write!(
                f,
                "make {agent} wait for the initialisation at {}, with a barrier after it",
                locate(init)
            ),
            Advice::WaitForUsers { agent, .. } => {
                write!(f, "make {agent} wait until every user is done before {}", locate(site))
            }
            Advice::InitialiseAndMeet => f.write_str(
                "initialise the barrier, and put a barrier of all its users between that \
                     and its first use",
            ),
            Advice::Initialise { object } => write!(f, "initialise {object} before its first use"),
            Advice::InitialiseThisObject => f.write_str(
                "initialise it first, and check that the initialisation selects this object \
                     and no other",
            ),
            Advice::InvalidateFirst => f.write_str("invalidate it first"),
            Advice::ExpectAnArrival => f.write_str("give it a count of at least 1"),
            Advice::StartWithinDepth { .. } => f.write_str("start it at its max or below"),
            Advice::Converge => f.write_str(
                "make every lane take the same path to it: move it out of the branch, or \
                     give all lanes the same trip count",
            ),
            Advice::ReachWithAllLanes => {
                f.write_str("make every lane that the mask names reach this instruction")
            }
            Advice::WaitForPreviousGeneration { agent } => write!(
                f,
                "make {agent} wait until the previous generation is complete, or give each \
                     set of agents its own barrier"
            ),
            Advice::WaitBetweenArrivals { agent } => write!(
                f,
                "make {agent} wait until the generation is complete before it arrives again"
            ),
            Advice::UseOneCount { .. } => {
                f.write_str("give every arrival the same count: all the threads that take part")
            }
            Advice::CheckCounts => f.write_str(
                "check that every agent uses the same barrier, with the same count, equally \
                     often",
            ),
            Advice::ArriveBeforeWait => f.write_str("arrive once before each wait"),
            Advice::DropArrival => {
                f.write_str("drop the last arrival, or add the wait that matches it")
            }
            Advice::PassBarriersEqually { barriers } => write!(
                f,
                "make every agent pass the barriers at {} and {} equally often: one is \
                     skipped, or passed once too often, on some path",
                locate(&barriers[0]),
                locate(&barriers[1])
            ),
            Advice::WaitForPreviousPhase { agent } => write!(
                f,
                "make {agent} wait for each phase to end before it arrives for the next, or \
                     raise the count to cover every arriver"
            ),
            Advice::WaitForEveryPhase { agent } => write!(
                f,
                "make {agent} wait for every phase in turn, flipping its parity once for \
                     each"
            ),
            Advice::HoldNextPhase { agent, .. } => write!(
                f,
                "hold the next phase back until {agent} has passed, and check that {agent} \
                     flips its parity once for each phase"
            ),
            Advice::HoldArrival { arrival } => write!(
                f,
                "the barrier ran a phase ahead of this wait: hold back the arrival at {} \
                     until the wait has passed, or correct the parity",
                locate(arrival)
            ),
            Advice::SwapFirstParity => write!(
                f,
                "if {} is a producer's first wait for a free slot, its parity looks swapped: \
                 parity 1 passes on a fresh barrier",
                locate(site)
            ),
            Advice::CountEveryArrival => f.write_str(
                "initialise the barrier with the number of threads that arrive, or let one \
                     lane arrive for its warp",
            ),
            Advice::SupplyArrivals { missing } => write!(
                f,
                "the phase lacks {}: make the count equal the threads that arrive",
                counted(*missing, "arrival")
            ),
            Advice::FinishPhase => {
                f.write_str("drop the last arrival, or add the ones that match it")
            }
            Advice::ExpectDeliveredBytes { undelivered } => write!(
                f,
                "expect exactly the bytes that the copies deliver; they differ by {}",
                undelivered.abs()
            ),
            Advice::OrderCounter { store } => write!(
                f,
                "put a barrier between the load at {} and the store at {}, for example by \
                     loading ahead of the barrier that precedes it",
                locate(site),
                locate(store)
            ),
            Advice::Balance { surplus, lacking } => {
                write!(f, "give every {surplus} exactly one {lacking}, on every path")
            }
            Advice::WaitBeforeGet { post, get } => {
                write!(f, "wait for the {post} before each {get}, and let only one agent take each")
            }
            Advice::WaitForRoom { post, get } => write!(
                f,
                "wait for room before each {post}, so that it follows the {get} that makes \
                     it"
            ),
            Advice::TellRoundsApart => f.write_str(
                "tell rounds apart: wait for a count that only grows, or give each waiter a \
                     token of its own",
            ),
            Advice::SubtractInWidth => f.write_str(
                "check the wait's arithmetic: counters that wrap must be subtracted in \
                     their own width",
            ),
            Advice::SwapDirection { agent, noun } => write!(
                f,
                "the wait's direction looks swapped: it needs a {noun}, and only {agent} \
                     itself makes those"
            ),
            Advice::FitInDepth { wanted, depth } => {
                write!(f, "ask for at most {depth} at a time, or give the buffer {wanted} pages")
            }
            Advice::SupplyOrSwap { agent, noun } => write!(
                f,
                "nobody has made a {noun}: if {agent} is the one that should, the wait's \
                     direction looks swapped"
            ),
            Advice::SupplyEveryWait { noun } => write!(
                f,
                "give every wait its {noun}: one is missing, or this wait is one too many"
            ),
            Advice::DropSend => {
                f.write_str("drop the extra send, or add the receive that matches it")
            }
            Advice::CheckStoredValue { store } => write!(
                f,
                "check that the write at {} gives the value that the wait expects, and that \
                     nothing overwrites it",
                locate(store)
            ),
            Advice::ReachEverySide => f.write_str(
                "make every agent that this wait needs reach its side of it, equally often \
                     and in the same order",
            ),
            Advice::UnlockOnce => f.write_str(
                "free a mutex once, in the agent that took it; taking it again while \
                     holding it is not counted",
            ),
            Advice::UnlockOnEveryPath => {
                f.write_str("free the mutex on every path, early returns included")
            }
            Advice::UnlockBeforeWaiting { agent, mutex, .. } => write!(
                f,
                "make {agent} free {mutex} before it waits or ends, and take mutexes in one \
                     order"
            ),
            Advice::LockInOneOrder => {
                f.write_str("take these mutexes in the same order everywhere")
            }
            Advice::WaitBeforeLocking { object, mutex, .. } => {
                write!(f, "finish the wait on {object} before taking {mutex}")
            }
        }
    }
}

impl Display for Insertion {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match (&self.instruction, &self.primitive) {
            (Some(instruction), _) => write!(f, "`{instruction}`"),
            (None, Primitive::QueueWait(queue)) => write!(f, "a wait for {queue}"),
            (None, Primitive::ObjectWait) => f.write_str("a wait for its phase"),
            (None, Primitive::LaneBarrier) => f.write_str("a barrier among the lanes"),
            (None, Primitive::GroupBarrier) => f.write_str("a barrier of the whole group"),
            (None, Primitive::ProxyFence) => f.write_str("a proxy fence"),
            (None, Primitive::Release) => f.write_str("a releasing fence"),
            (None, Primitive::Acquire) => f.write_str("an acquiring fence"),
            (None, Primitive::PrivateAcquire) => {
                f.write_str("an invalidation of the agent's own cache")
            }
            (None, _) => f.write_str("a synchronisation of the two agents"),
        }
    }
}
