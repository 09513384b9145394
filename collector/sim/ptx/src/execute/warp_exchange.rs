//! `shfl`, `vote`, `match`, `redux`, `elect` and `bar.warp.sync`. Only the last orders memory,
//! but for the shuffle of [`Idiom::Broadcast`]. The others order the loads that they need.

use smallvec::{SmallVec, smallvec};
use trace_device::float::{BF16, F16};
use trace_device::{Taint, ones};
use trace_formats::{Misused, Op as EventOp};

use super::collective::all_lanes;
use crate::arithmetic::{LANES, Row};
use crate::machine::poison::{Poison, Source};
use crate::machine::registers::Registers;
use crate::machine::trace::Trace;
use crate::machine::warp::Warp;
use crate::machine::{At, Mask, Unknown, lanes_where, partition};
use crate::program::{Demand, Idiom, Op, Shuffle, Vote, WarpOp};

/// One operand or result of all the lanes that take part.
#[derive(Clone, Copy)]
struct Values {
    row: Row,
    unknown: Unknown,
}

impl Values {
    const ZERO: Self = Self { row: [0; LANES], unknown: Unknown::NONE };
}

pub(super) fn exchange(warp: &mut Warp, trace: &mut Trace, parties: &[At], op: &WarpOp) {
    let Warp { registers, poisons, .. } = warp;
    let at = parties[0];
    let orders_memory = matches!(op, WarpOp::Sync) || at.step.idiom == Some(Idiom::Broadcast);
    if !orders_memory && parties.iter().all(|party| party.step.demand == Demand::NONE) {
        return;
    }
    let teams = by_member_mask(registers, parties);
    if orders_memory {
        teams.iter().for_each(|&team| trace.record_op(at.with(team), EventOp::SyncLanes));
    }
    if let [only] = parties
        && !only.step.exchanged_loads().is_empty()
    {
        teams.iter().for_each(|&team| trace.record_exchange(at.with(team)));
    }
    let mut poison = Poison::default();
    let results = match op {
        WarpOp::Sync => return,
        WarpOp::Shuffle(mode) => {
            let operands = [0, 1, 2].map(|index| operand(registers, parties, index));
            let lanes = all_lanes(parties);
            let (results, sources) = shuffle(*mode, lanes, &operands);
            if let Some(idiom) = at.step.idiom {
                note_terms(trace, idiom, lanes, &operands[0]);
            }
            let is_placed = !results[1].unknown.lanes();
            let reading =
                |from: Mask| lanes_where(lanes & is_placed, |it| from >> sources[it] & 1 == 1);
            let old = poisons.get(at.step.data[0]).within(at.lanes);
            if lanes != Mask::MAX || old.lanes != 0 {
                let passed_on = Poison { lanes: reading(old.lanes), ..old };
                let source = Source::new(at.pc, Misused::Lane);
                poison = passed_on.or(Poison { lanes: reading(!lanes), source });
            }
            results
        }
        _ => {
            let input = operand(registers, parties, 0);
            let mut results = [Values::ZERO; 2];
            teams.into_iter().for_each(|team| combine(op, team, &input, &mut results));
            results
        }
    };
    for party in parties {
        let origin = party.step.data.first().map_or(0, |&input| registers.origin(input));
        for ((&output, result), poison) in
            party.step.outputs.iter().zip(&results).zip([poison, Poison::default()])
        {
            poisons.set(output, party.lanes, poison);
            registers.set(output, party.lanes, &result.row, result.unknown.fine());
            registers.set_origin(output, origin);
        }
    }
}

/// The sets of lanes that name the same member mask.
fn by_member_mask(registers: &Registers, parties: &[At]) -> SmallVec<[Mask; 4]> {
    let mask_of = |party: &At| match party.step.op {
        Op::Warp { members, .. } => Some(members),
        _ => None,
    };
    if let [only] = parties
        && mask_of(only).and_then(|members| registers.uniform(members)).is_some()
    {
        return smallvec![only.lanes];
    }
    let members = |lane: usize| {
        let party = parties.iter().find(|party| party.lanes >> lane & 1 == 1)?;
        Some(registers.lane(mask_of(party)?, lane) as Mask)
    };
    partition(all_lanes(parties), members).map(|(_, team)| team).collect()
}

/// Tells the recorder how large the known numbers are that a shuffle hands on to be summed.
fn note_terms(trace: &mut Trace, idiom: Idiom, lanes: Mask, values: &Values) {
    let words = ones(lanes & !values.unknown.lanes()).map(|lane| values.row[lane] as u32);
    let format = match idiom {
        Idiom::Term => {
            let largest = words.fold(0.0, |all, word| f32::from_bits(word).abs().max(all));
            return trace.recorder.note_term(largest.into());
        }
        Idiom::F16Term => &F16,
        Idiom::Bf16Term => &BF16,
        _ => return,
    };
    for half in words.flat_map(|word| [word & 0xffff, word >> 16]) {
        trace.recorder.note_half_term(format.decode(half.into()));
    }
}

fn operand(registers: &mut Registers, parties: &[At], index: usize) -> Values {
    let mut operand = Values::ZERO;
    for party in parties {
        let Some(&input) = party.step.data.get(index) else { continue };
        // What feeds a step whose own result nobody wants has not been computed.
        let unknown = match party.step.demand {
            Demand::NONE => Unknown::new(Mask::MAX, Taint::UNMODELLED.without_bits()),
            _ => registers.unknown(input),
        };
        operand.unknown = operand.unknown.or(unknown.within(party.lanes));
        let row = registers.row(input);
        ones(party.lanes).for_each(|lane| operand.row[lane] = row[lane]);
    }
    operand
}

/// The values that a shuffle moves, and whether each lane's source was in range; and those sources.
fn shuffle(
    mode: Shuffle,
    lanes: Mask,
    [value, offset, bounds]: &[Values; 3],
) -> ([Values; 2], [u8; LANES]) {
    let mut sources = [0; LANES];
    let mut moved = Values { unknown: offset.unknown.or(bounds.unknown), ..Values::ZERO };
    let mut in_range = moved;
    for lane in ones(lanes) {
        let own = lane as i32;
        let offset = offset.row[lane] as i32 & 31;
        let clamp = bounds.row[lane] as i32 & 31;
        let segment = bounds.row[lane] as i32 >> 8 & 31;
        let limit = own & segment | clamp & !segment;
        let source = match mode {
            Shuffle::Up => own - offset,
            Shuffle::Down => own + offset,
            Shuffle::Butterfly => own ^ offset,
            Shuffle::Index => own & segment | offset & !segment,
        };
        let fits = if mode == Shuffle::Up { source >= limit } else { source <= limit };
        let source = if fits { source as usize } else { lane };
        let takes_part = lanes >> source & 1 == 1;
        let taint = if takes_part { value.unknown.of_lane(source) } else { Taint::UNINITIALISED };
        sources[lane] = source as u8;
        moved.row[lane] = value.row[source];
        moved.unknown.add(lane, [taint]);
        in_range.row[lane] = fits.into();
    }
    ([moved, in_range], sources)
}

/// Fills in the results of the lanes with one member mask, for the operations whose result depends
/// on all of them.
fn combine(op: &WarpOp, team: Mask, input: &Values, [value, predicate]: &mut [Values; 2]) {
    let leader = team.trailing_zeros() as usize;
    let equal_to = |other: usize| lanes_where(team, |lane| input.row[lane] == input.row[other]);
    let holds = lanes_where(team, |lane| input.row[lane] != 0);
    let is_uniform = equal_to(leader) == team;
    let common = match op {
        WarpOp::Vote(Vote::All) => (holds == team).into(),
        WarpOp::Vote(Vote::Any) => (holds != 0).into(),
        WarpOp::Vote(Vote::Uniform) => is_uniform.into(),
        WarpOp::Vote(Vote::Ballot) => holds.into(),
        WarpOp::MatchAll if is_uniform => team.into(),
        WarpOp::Reduce(function) => {
            let values = ones(team).map(|lane| input.row[lane]);
            values.reduce(|a, b| function.one([a, b, 0, 0])).unwrap_or(0)
        }
        WarpOp::Elect => leader as u64,
        _ => 0,
    };
    for lane in ones(team) {
        let is_match_any = matches!(op, WarpOp::MatchAny);
        value.row[lane] = if is_match_any { equal_to(lane).into() } else { common };
        predicate.row[lane] = match op {
            WarpOp::Elect => (lane == leader).into(),
            _ => is_uniform.into(),
        };
    }
    // One known lane can decide a vote, whatever the others hold.
    let known = team & !input.unknown.lanes();
    let is_decided = match op {
        WarpOp::Vote(Vote::All) => known & !holds != 0,
        WarpOp::Vote(Vote::Any) => known & holds != 0,
        _ => false,
    };
    if !is_decided {
        let unknown = Unknown::new(team, input.unknown.within(team).taint);
        value.unknown = value.unknown.or(unknown);
        predicate.unknown = predicate.unknown.or(unknown);
    }
}
