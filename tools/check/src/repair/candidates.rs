//! The changes that may remove one finding: what its advice comes to, and what else mends its kind.

use std::collections::BTreeSet;

use trace_analyzer::{Edit, Kind, Primitive, Role};
use trace_formats::{Site, Vocabulary};

use super::flaw::Flaw;
use super::listing::{Instruction, Listing};
use super::patch::{Action, Change, Sort, weight};
use super::spelling::{self, count_in, same_count, spellings, with_count, with_qualifier};
use super::{handshakes, places};

/// No instruction needs more.
const MOST_WAIT_STATES: u32 = 20;

pub struct Candidate {
    pub changes: Vec<Change>,
    /// It is what the finding's help says.
    pub is_advised: bool,
}

/// Alternatives, each of which may take several changes.
type Choices = Vec<Vec<Change>>;

/// What to put in, with the instruction that the help names for it.
type Step<'e> = (&'e Primitive, Option<&'e str>);

struct Proposer<'a> {
    listing: &'a Listing<'a>,
    vocabulary: &'a Vocabulary,
    flaw: Flaw<'a>,
    racing: BTreeSet<u32>,
}

/// The advised ones come first, and of each sort the lightest.
pub fn of(listing: &Listing, vocabulary: &Vocabulary, flaw: Flaw) -> Vec<Candidate> {
    let proposer = Proposer { listing, vocabulary, flaw, racing: flaw.racing_lines() };
    let mut all = Vec::new();
    for (mut choices, is_advised) in [(proposer.advised(), true), (proposer.others(), false)] {
        choices.retain(|changes| !changes.is_empty());
        choices.sort_by_key(|changes| weight(changes));
        all.extend(choices.into_iter().map(|changes| Candidate { changes, is_advised }));
    }
    all
}

fn each_alone(changes: impl IntoIterator<Item = Change>) -> Choices {
    changes.into_iter().map(|change| vec![change]).collect()
}

/// A relaxed access as an acquire, a release or both.
fn ordered(access: &Instruction) -> Option<Change> {
    let order = match access.opcode.split('.').next()? {
        "ld" => "acquire",
        "atom" => "acq_rel",
        _ if access.opcode.contains("_wait") || access.opcode.contains(".wait") => "acquire",
        _ => "release",
    };
    with_qualifier(access, "relaxed", order)
}

impl<'a> Proposer<'a> {
    fn at(&self, site: &Site) -> impl Iterator<Item = Instruction<'a>> + use<'a> {
        let listing = self.listing;
        self.flaw.line(site).into_iter().flat_map(move |line| listing.on(line))
    }

    fn mentioned(&self) -> impl Iterator<Item = Instruction<'a>> + '_ {
        self.flaw.finding.sites.iter().flat_map(|mention| self.at(&mention.site))
    }

    fn places(&self, after: Option<u32>, before: Option<u32>) -> Vec<u32> {
        places::between(self.listing, after, before, &self.racing)
    }

    fn advised(&self) -> Choices {
        let edits = self.flaw.finding.fix.edits();
        let line = |site: &Option<Site>| self.flaw.line(site.as_ref()?);
        let mut steps = Vec::new();
        let mut span = (None, None);
        let mut choices = Choices::new();
        for edit in &edits {
            match edit {
                Edit::Insert { primitive, instruction, after, before, .. } => {
                    steps.push((primitive, instruction.as_deref()));
                    span = (line(after), line(before));
                }
                Edit::MoveAfter { site, after, .. } => choices.extend(self.moves(site, after)),
                Edit::MakeRelease(site) => {
                    choices.extend(each_alone(self.at(site).filter_map(|it| ordered(&it))))
                }
                Edit::WidenScope(site) => {
                    choices.extend(each_alone(self.at(site).flat_map(|it| spelling::widened(&it))));
                }
                Edit::Remove(site) => {
                    choices.extend(each_alone(self.alone_on_its_line(site).map(Change::remove)))
                }
                _ => choices.extend(handshakes::advised(self.listing, self.flaw, edit)),
            }
        }
        choices.extend(self.insertions(&steps, span.0, span.1));
        if let Some(&(wait @ Primitive::QueueWait(_), named)) = steps.first() {
            choices.extend(each_alone(self.tightenings((wait, named), span.0, span.1)));
        }
        choices
    }

    /// All of `steps` together, at each place.
    fn insertions(&self, steps: &[Step], after: Option<u32>, before: Option<u32>) -> Choices {
        let at = |place| {
            let mut choices = vec![Vec::new()];
            for &(primitive, named) in steps {
                let forms = spellings(self.listing, self.vocabulary, primitive, named, place);
                let with = |start: &Vec<Change>| {
                    Vec::from_iter(
                        forms.iter().map(|form| [&start[..], std::slice::from_ref(form)].concat()),
                    )
                };
                choices = choices.iter().flat_map(with).collect();
            }
            choices
        };
        let mut ranked = Vec::new();
        for (index, place) in self.places(after, before).into_iter().enumerate() {
            // The likeliest form at the first few places goes before the other forms.
            ranked.extend(at(place).into_iter().zip(0..).map(|(it, form)| (index + 3 * form, it)));
        }
        ranked.sort_by_key(|&(rank, _)| rank);
        ranked.into_iter().map(|(_, changes)| changes).collect()
    }

    /// Lower counts in the last wait of the queue ahead of `before`, and the first behind `after`.
    fn tightenings(&self, wait: Step, after: Option<u32>, before: Option<u32>) -> Vec<Change> {
        let Some(before) = before else { return Vec::new() };
        let forms = spellings(self.listing, self.vocabulary, wait.0, wait.1, before);
        let Some(wanted) = forms.first().and_then(Change::text) else { return Vec::new() };
        let function = self.listing.function(before);
        let counted = |it: Instruction<'a>| Some((it.line, same_count(&it, wanted)?));
        let last = self.listing.within((*function.start()..before).rev()).find_map(counted);
        // The count that the help gives for AMD holds at the last wait alone.
        let after = after.filter(|_| self.listing.is_ptx());
        let first =
            after.and_then(|it| self.listing.within(it..=*function.end()).find_map(counted));
        let least = count_in(wanted).map_or(0, |(_, count)| count);
        let mut changes = Vec::new();
        for (line, part) in last.into_iter().chain(first) {
            let present = count_in(part).map_or(0, |(_, count)| count);
            let one_less = Some(present - 1).filter(|_| self.listing.is_ptx());
            let counts = one_less.into_iter().chain([least]).filter(|it| (0..present).contains(it));
            let texts = counts.filter_map(|count| with_count(part, count));
            changes.extend(texts.map(|text| Change::replace(line, Sort::Tightening, part, text)));
        }
        changes
    }

    fn alone_on_its_line(&self, site: &Site) -> Option<u32> {
        self.flaw.line(site).filter(|_| self.at(site).count() == 1)
    }

    fn moves(&self, site: &Site, after: &Site) -> Choices {
        let Some(line) = self.alone_on_its_line(site) else { return Vec::new() };
        let places = self.places(self.flaw.line(after), None).into_iter();
        let places = places.filter(|&place| place > line && self.keeps_its_operands(line, place));
        each_alone(places.map(|place| Change {
            line: place,
            sort: Sort::Move,
            action: Action::Bring(line),
        }))
    }

    /// Whether nothing that `line` would pass on its way down to `place` may write what it names,
    /// or names what it may write. Values that no run knows could not show that.
    fn keeps_its_operands(&self, line: u32, place: u32) -> bool {
        self.listing.on(line).all(|moved| {
            let named = moved.named();
            self.listing.within(line + 1..place).all(|passed| {
                let passed_names = Instruction::names(&passed.operands);
                passed.outputs().iter().all(|it| !named.contains(it))
                    && moved.outputs().iter().all(|it| !passed_names.contains(it))
            })
        })
    }

    fn others(&self) -> Choices {
        let finding = self.flaw.finding;
        let mut choices = handshakes::others(self.listing, self.flaw);
        choices.extend(handshakes::other_halves(self.listing, self.flaw));
        let lines = self.flaw.lines();
        if finding.kind.is_race() && lines.len() > 1 {
            choices.extend(self.strengthenings());
            choices.extend(self.fence_pairs(lines[1], lines[0]));
            let barrier = (&Primitive::Barrier, None);
            choices.extend(self.insertions(&[barrier], Some(lines[1]), Some(lines[0])));
        }
        if finding.kind == Kind::BadInit && !lines.is_empty() {
            let above = self.listing.within((1..lines[0]).rev());
            let init = above.filter(|it| it.is(&["mbarrier.init"])).map(|it| it.line).next();
            for barrier in [Primitive::Barrier, Primitive::GroupBarrier] {
                choices.extend(self.insertions(&[(&barrier, None)], init, Some(lines[0])));
            }
        }
        let misused = finding.sites.first().filter(|first| first.part == Role::Misuse);
        if finding.kind == Kind::RegisterHazard && misused.is_some() && !self.listing.is_ptx() {
            let pause = |count| {
                Some(Change::insert(
                    *lines.first()?,
                    Sort::WaitStates,
                    spelling::wait_states(count),
                ))
            };
            choices.extend(each_alone((1..=MOST_WAIT_STATES).filter_map(pause)));
        }
        choices
    }

    fn strengthenings(&self) -> Choices {
        let forms = |it: Instruction| {
            let stronger = [with_qualifier(&it, "nc", ""), ordered(&it)];
            spelling::widened(&it).into_iter().chain(stronger.into_iter().flatten())
        };
        each_alone(self.mentioned().flat_map(forms))
    }

    /// A flag or a lock in shared memory that is relaxed leaves no site in the finding.
    fn fence_pairs(&self, first: u32, second: u32) -> Choices {
        let is_strong = |it: Instruction| {
            it.is(&["atom", "red."])
                || [".relaxed", ".volatile"].iter().any(|q| it.opcode.contains(q))
        };
        if !self.listing.within(self.listing.function(first)).any(is_strong) {
            return Vec::new();
        }
        let ends = self.racing.first().zip(self.racing.last());
        let spans = [(first, second)].into_iter().chain(ends.map(|(&top, &end)| (end, top)));
        let pair = |(after, before)| {
            let places = [self.listing.behind(after), self.listing.ahead_of(before)];
            places.map(|place| Change::insert(place, Sort::Fence, "fence.acq_rel.cta")).into()
        };
        // The search drops those of these that are not needed.
        let ordered =
            self.listing.within(self.listing.function(first)).filter_map(|it| ordered(&it));
        spans.map(pair).chain([ordered.collect()]).collect()
    }
}
