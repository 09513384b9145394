//! A fix as changes to instructions.

use trace_formats::Site;

use super::{Advice, Edit, Fix, Insertion, Primitive, Quantity};

impl Fix {
    /// Whether its help offers nothing beside its [edits](Self::edits), so that it fails with them.
    #[doc(hidden)]
    pub fn is_spelled_out(&self) -> bool {
        use Advice::*;
        matches!(
            self.advice,
            AddBetween { .. }
                | AddFence(_)
                | AddProxyFence { .. }
                | BarrierBeforeExit { .. }
                | MoveRelease { .. }
                | Release { .. }
                | SwapFirstParity
                | WaitBeforeExit { .. }
                | WaitBeforeRelease { .. }
                | WaitForRegister { .. }
                | WaitWithCount { .. }
                | WidenScope { .. }
        )
    }

    /// The changes that make up the repair, in order. Where the help offers several repairs, these
    /// are the likeliest. There are none where it takes a change of design.
    pub fn edits(&self) -> Vec<Edit> {
        let site = &self.site;
        let between = |primitive, after, before| vec![insert(primitive, Some(after), Some(before))];
        let ahead = |primitive| vec![insert(primitive, None, Some(site))];
        let correct =
            |quantity, change| vec![Edit::CorrectCount { site: site.clone(), quantity, change }];
        match &self.advice {
            Advice::AddBetween { wait, step, after, before } => {
                wait.iter().chain([step]).map(|it| it.edit(Some(after), Some(before))).collect()
            }
            Advice::WaitBeforeRelease { wait, access, release } => {
                vec![wait.edit(Some(access), Some(release))]
            }
            Advice::WaitWithCount { wait, access, deadline, .. } => {
                vec![wait.edit(Some(access), Some(deadline))]
            }
            Advice::Publish { access, release, steps, is_across_domains, .. } => {
                let steps = steps.iter().map(|step| step.edit(Some(access), Some(release)));
                let scope = is_across_domains.then(|| Edit::WidenScope(release.clone()));
                steps.chain([Edit::MakeRelease(release.clone())]).chain(scope).collect()
            }
            Advice::MoveRelease { access, release, wait, .. } => {
                let moved = Edit::MoveAfter { site: release.clone(), after: access.clone() };
                let wait = wait.iter().map(|wait| wait.edit(Some(access), Some(release)));
                [moved].into_iter().chain(wait).collect()
            }
            Advice::AddFence(fence) => vec![fence.edit(None, Some(site))],
            Advice::SeparateStores => between(Primitive::Barrier, site, site),
            Advice::WaitForCopy { copy } => between(Primitive::ObjectWait, copy, site),
            Advice::OrderWithCopy { first } => between(Primitive::ObjectWait, first, site),
            Advice::AddProxyFence { fence, access, .. } => {
                vec![fence.edit(Some(access), Some(site))]
            }
            Advice::Release { fence, access, signal } => {
                vec![fence.edit(Some(access), Some(signal))]
            }
            Advice::WidenScope { narrow, .. } => vec![Edit::WidenScope(narrow.clone())],
            Advice::SignalAfter { access, signal, .. } => {
                vec![Edit::MoveAfter { site: signal.clone(), after: access.clone() }]
            }
            Advice::FreeLock { lock } => vec![insert(Primitive::Unlock, Some(lock), None)],
            Advice::WaitForRegister { wait, owner } => vec![wait.edit(Some(owner), Some(site))],
            Advice::WaitBeforeExit { wait, exit } => vec![wait.edit(Some(site), Some(exit))],
            Advice::BarrierBeforeExit { barrier, exit } => vec![barrier.edit(None, Some(exit))],
            Advice::BoundIndex { size, needed, .. } => {
                correct(Quantity::MemoryBytes, i64::try_from(needed - size).ok())
            }
            Advice::WaitForInit { init, .. } => between(Primitive::Barrier, init, site),
            Advice::WaitForUsers { usage, .. } => between(Primitive::Barrier, usage, site),
            Advice::InitialiseAndMeet => {
                [ahead(Primitive::Init), ahead(Primitive::Barrier)].concat()
            }
            Advice::Initialise { .. } => ahead(Primitive::Init),
            Advice::InitialiseThisObject => ahead(Primitive::Init),
            Advice::InvalidateFirst => ahead(Primitive::Invalidate),
            Advice::ExpectAnArrival => correct(Quantity::Arrivals, None),
            Advice::StartWithinDepth { excess } => correct(Quantity::InitialValue, Some(-excess)),
            Advice::WaitForPreviousGeneration { .. } => ahead(Primitive::ObjectWait),
            Advice::WaitBetweenArrivals { .. } => ahead(Primitive::ObjectWait),
            Advice::UseOneCount { change } => correct(Quantity::Arrivals, Some(*change)),
            Advice::CheckCounts => correct(Quantity::Arrivals, None),
            Advice::ArriveBeforeWait => ahead(Primitive::Arrival),
            Advice::DropArrival => vec![Edit::Remove(site.clone())],
            Advice::WaitForPreviousPhase { .. } => ahead(Primitive::ObjectWait),
            Advice::WaitForEveryPhase { .. } => vec![Edit::FlipParity(site.clone())],
            Advice::HoldNextPhase { arrival, .. } => between(Primitive::Barrier, site, arrival),
            Advice::HoldArrival { arrival } => between(Primitive::Barrier, site, arrival),
            Advice::SwapFirstParity => vec![Edit::FlipParity(site.clone())],
            Advice::CountEveryArrival => correct(Quantity::Arrivals, None),
            Advice::SupplyArrivals { missing } => correct(Quantity::Arrivals, Some(-missing)),
            Advice::FinishPhase => vec![Edit::Remove(site.clone())],
            Advice::ExpectDeliveredBytes { undelivered } => {
                correct(Quantity::ExpectedBytes, Some(-undelivered))
            }
            Advice::OrderCounter { store } => between(Primitive::Barrier, site, store),
            Advice::Balance { .. } => vec![Edit::Remove(site.clone())],
            Advice::WaitBeforeGet { .. } => ahead(Primitive::ObjectWait),
            Advice::WaitForRoom { .. } => ahead(Primitive::ObjectWait),
            Advice::SupplyEveryWait { .. } => vec![Edit::Remove(site.clone())],
            Advice::DropSend => vec![Edit::Remove(site.clone())],
            Advice::UnlockOnce => vec![Edit::Remove(site.clone())],
            Advice::UnlockOnEveryPath => vec![insert(Primitive::Unlock, Some(site), None)],
            Advice::UnlockBeforeWaiting { lock, .. } => {
                vec![insert(Primitive::Unlock, Some(lock), None)]
            }
            Advice::WaitBeforeLocking { lock, .. } => {
                vec![Edit::MoveBefore { site: site.clone(), before: lock.clone() }]
            }
            Advice::UseOneMutex { .. }
            | Advice::AwaitEverySignal { .. }
            | Advice::SeparateDomains { .. }
            | Advice::MatchAtomics { .. }
            | Advice::LoadCoherently
            | Advice::LoadAtomically { .. }
            | Advice::MaskIndex
            | Advice::Stated(_)
            | Advice::ResetCounter { .. }
            | Advice::SignalEqually { .. }
            | Advice::HoistBarrier { .. }
            | Advice::ReachTheArrival
            | Advice::WriteFirst { .. }
            | Advice::CountEverySignal { .. }
            | Advice::FitOnDevice { .. }
            | Advice::Converge
            | Advice::ReachWithAllLanes
            | Advice::PassBarriersEqually { .. }
            | Advice::TellRoundsApart
            | Advice::SubtractInWidth
            | Advice::SwapDirection { .. }
            | Advice::FitInDepth { .. }
            | Advice::SupplyOrSwap { .. }
            | Advice::CheckStoredValue { .. }
            | Advice::OnHost(_)
            | Advice::ReachEverySide
            | Advice::LockInOneOrder => Vec::new(),
        }
    }
}

fn insert(primitive: Primitive, after: Option<&Site>, before: Option<&Site>) -> Edit {
    Insertion { primitive, instruction: None }.edit(after, before)
}

impl Insertion {
    fn edit(&self, after: Option<&Site>, before: Option<&Site>) -> Edit {
        Edit::Insert {
            primitive: self.primitive.clone(),
            instruction: self.instruction.clone(),
            after: after.cloned(),
            before: before.cloned(),
        }
    }
}
