//! `shfl`, `vote`, `match`, `redux`, `elect` and `bar.warp.sync`. Only the last orders memory,
//! but for the shuffle of [`Idiom::Broadcast`].

use trace_formats::Op as Record;
use trace_sim::{Taint, ones};

use super::registers::Doubt;
use super::{At, Machine, Mask, partition};
use crate::analysis::{Demand, Idiom};
use crate::arithmetic::{LANES, Row};
use crate::program::{Op, Shuffle, Vote, WarpOp};

/// One operand of all the lanes that take part.
struct Operand {
    values: Row,
    doubt: Doubt,
}

impl Operand {
    fn new(values: Row) -> Self {
        Self { values, doubt: Doubt::NONE }
    }

    fn lanes_where(&self, lanes: Mask, test: impl Fn(u64) -> bool) -> Mask {
        ones(lanes).filter(|&lane| test(self.values[lane])).fold(0, |all, lane| all | 1 << lane)
    }
}

impl<'k> Machine<'k> {
    pub(super) fn exchange(&mut self, parties: &[At<'k>], kind: &WarpOp) {
        let orders =
            matches!(kind, WarpOp::Sync) || parties[0].step.idiom == Some(Idiom::Broadcast);
        if !orders && parties.iter().all(|party| party.step.demand == Demand::NONE) {
            return;
        }
        let at = parties[0];
        let lanes = parties.iter().fold(0, |lanes, party| lanes | party.lanes);
        let teams = self.teams(parties, lanes);
        teams
            .iter()
            .filter(|_| orders)
            .for_each(|&team| self.record_op(at.with(team), Record::SyncLanes));
        let results = match kind {
            WarpOp::Sync => return,
            WarpOp::Shuffle(mode) => {
                shuffle(*mode, lanes, [0, 1, 2].map(|index| self.operand(parties, index)))
            }
            _ => {
                let input = self.operand(parties, 0);
                let mut results = [[0; LANES]; 2].map(Operand::new);
                teams.into_iter().for_each(|team| combine(kind, team, &input, &mut results));
                results
            }
        };
        let registers = &mut self.warps[at.warp].registers;
        for party in parties {
            let origin = party.step.data.first().map_or(0, |&input| registers.origin(input));
            for (&output, result) in party.step.outputs.iter().zip(&results) {
                registers.set(output, party.lanes, &result.values, result.doubt);
                registers.set_origin(output, origin);
            }
        }
    }

    /// The sets of lanes that name the same member mask.
    fn teams(&self, parties: &[At], lanes: Mask) -> smallvec::SmallVec<[Mask; 4]> {
        let registers = &self.warps[parties[0].warp].registers;
        let mask_of = |party: &At| {
            if let Op::Warp { members, .. } = party.step.op { Some(members) } else { None }
        };
        if let [only] = parties
            && mask_of(only).and_then(|members| registers.uniform(members)).is_some()
        {
            return smallvec::smallvec![lanes];
        }
        let members = |lane: usize| {
            let party = parties.iter().find(|party| party.lanes >> lane & 1 == 1)?;
            Some(registers.lane(mask_of(party)?, lane) as Mask)
        };
        partition(lanes, members).map(|(_, team)| team).collect()
    }

    fn operand(&mut self, parties: &[At], index: usize) -> Operand {
        let registers = &mut self.warps[parties[0].warp].registers;
        let mut operand = Operand::new([0; LANES]);
        for (party, &input) in
            parties.iter().filter_map(|party| Some((party, party.step.data.get(index)?)))
        {
            // What feeds a step whose own result nobody wants has not been computed.
            let skipped = Doubt::new(Mask::MAX, Taint::UNMODELLED.without_bits());
            let doubt =
                if party.step.demand == Demand::NONE { skipped } else { registers.doubt(input) };
            operand.doubt = operand.doubt.or(doubt.within(party.lanes));
            let row = registers.row(input);
            ones(party.lanes).for_each(|lane| operand.values[lane] = row[lane]);
        }
        operand
    }
}

fn shuffle(mode: Shuffle, lanes: Mask, [value, offset, bounds]: [Operand; 3]) -> [Operand; 2] {
    let [mut moved, mut in_range] =
        [[0; LANES]; 2].map(|values| Operand { values, doubt: offset.doubt.or(bounds.doubt) });
    for lane in ones(lanes) {
        let own = lane as i32;
        let offset = offset.values[lane] as i32 & 31;
        let clamp = bounds.values[lane] as i32 & 31;
        let segment = bounds.values[lane] as i32 >> 8 & 31;
        let limit = own & segment | clamp & !segment;
        let source = match mode {
            Shuffle::Up => own - offset,
            Shuffle::Down => own + offset,
            Shuffle::Butterfly => own ^ offset,
            Shuffle::Index => own & segment | offset & !segment,
        };
        let fits = if mode == Shuffle::Up { source >= limit } else { source <= limit };
        let source = if fits { source as usize } else { lane };
        moved.values[lane] = value.values[source];
        in_range.values[lane] = fits.into();
        moved.doubt.add(
            lane,
            if lanes >> source & 1 == 1 { value.doubt.of(source) } else { Taint::UNINITIALISED },
        );
    }
    [moved, in_range]
}

/// Fills in the results of one team, for the operations whose result depends on all its lanes.
fn combine(kind: &WarpOp, team: Mask, input: &Operand, results: &mut [Operand; 2]) {
    let leader = team.trailing_zeros() as usize;
    let mut doubt = input.doubt.within(team);
    let holds = input.lanes_where(team, |value| value != 0);
    let is_same = input.lanes_where(team, |value| value == input.values[leader]) == team;
    let shared = match kind {
        WarpOp::Vote(Vote::All) => (holds == team).into(),
        WarpOp::Vote(Vote::Any) => (holds != 0).into(),
        WarpOp::Vote(Vote::Uniform) => is_same.into(),
        WarpOp::Vote(Vote::Ballot) => holds.into(),
        WarpOp::MatchAll if is_same => team.into(),
        WarpOp::Reduce(function) => ones(team)
            .map(|lane| input.values[lane])
            .reduce(|a, b| function.one([a, b, 0, 0]))
            .unwrap_or(0),
        WarpOp::Elect => leader as u64,
        _ => 0,
    };
    let decided = match kind {
        WarpOp::Vote(Vote::All) => team & !holds & !doubt.lanes != 0,
        WarpOp::Vote(Vote::Any) => holds & !doubt.lanes != 0,
        _ => false,
    };
    doubt = Doubt::new(if decided { 0 } else { team }, doubt.cause);
    for lane in ones(team) {
        [results[0].values[lane], results[1].values[lane]] = match kind {
            WarpOp::MatchAny => {
                [input.lanes_where(team, |value| value == input.values[lane]).into(), 0]
            }
            WarpOp::Elect => [shared, (lane == leader).into()],
            _ => [shared, is_same.into()],
        };
    }
    results.iter_mut().for_each(|result| result.doubt = result.doubt.or(doubt));
}
