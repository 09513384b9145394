//! New waits and arrivals on the mbarriers of a PTX function.
//!
//! One is made of an address, an operand and a place. Each comes from a list with the likeliest
//! first, and the rank of the whole is the sum of their positions.

use std::collections::BTreeSet;

use super::listing::{Instruction, Listing};
use super::missing::Ranked;
use super::patch::{Change, Sort};
use super::places;
use super::registers::{Base, Registers, address_parts};

const WAITS: &[&str] = &["mbarrier.try_wait", "mbarrier.test_wait"];
/// The scope of a new wait in a cluster. It is dropped again if the check does not need it.
pub const CLUSTER_ACQUIRE: &str = ".acquire.cluster";
/// Bit `n` is the parity of the next wait on the mbarrier at `8 * n`, modulo 256 bytes.
const PHASES: &str = "%new_phases";
/// How often a new instruction has run, which picks its slot of a ring.
const TURN: &str = "%new_turn";
const MOST_ADDRESSES: usize = 12;
/// Of the registers that nothing reads, so many of the nearest are tried as an operand.
const SPARE_OPERANDS: usize = 2;
/// How far behind those that the code suggests an address ranks, for each step of guessing.
const GUESS: usize = 3;

/// An instruction on an mbarrier.
struct Use<'a> {
    instruction: &'a Instruction<'a>,
    operand: &'a str,
    base: Base,
}

/// A way to name an mbarrier.
struct Address {
    /// Statements that work it out, each with its `; `.
    setup: String,
    /// Without brackets.
    operand: String,
    /// It has its value behind this line. A variable has one everywhere.
    set_on: Option<u32>,
    /// The instruction that it is borrowed from, if any.
    near: Option<u32>,
    is_remote: bool,
    rank: usize,
}

impl Address {
    fn new(operand: &str, set_on: Option<u32>, rank: usize) -> Self {
        let operand = operand.trim_matches(['[', ']', ' ']).into();
        Self { setup: String::new(), operand, set_on, near: None, is_remote: false, rank }
    }
}

pub struct Mbarriers<'a> {
    listing: &'a Listing<'a>,
    registers: &'a Registers<'a>,
    /// The lines of the findings' sites.
    blamed: &'a [u32],
    racing: &'a BTreeSet<u32>,
    inits: Vec<Use<'a>>,
    waits: Vec<Use<'a>>,
    signals: Vec<Use<'a>>,
}

impl<'a> Mbarriers<'a> {
    pub fn new(
        listing: &'a Listing<'a>,
        registers: &'a Registers<'a>,
        blamed: &'a [u32],
        racing: &'a BTreeSet<u32>,
    ) -> Self {
        let [inits, waits, signals] = [(); 3].map(|()| Vec::new());
        let mut all = Self { listing, registers, blamed, racing, inits, waits, signals };
        for instruction in registers.code.iter().filter(|it| it.opcode.contains("mbarrier")) {
            let is_address = |it: &&&str| it.starts_with('[') && it.ends_with(']');
            let Some(&operand) = instruction.operands.iter().rfind(is_address) else { continue };
            let Some(base) = registers.base(operand, instruction.line) else { continue };
            let list = match instruction {
                it if it.is(&["mbarrier.init"]) => &mut all.inits,
                it if it.is(&["mbarrier.inval"]) => continue,
                it if it.is(WAITS) => &mut all.waits,
                _ => &mut all.signals,
            };
            list.push(Use { instruction, operand, base });
        }
        all
    }

    fn has(&self, prefixes: &[&str]) -> bool {
        self.registers.code.iter().any(|it| it.is(prefixes))
    }

    fn distance(&self, line: u32) -> u32 {
        self.blamed.iter().map(|it| it.abs_diff(line)).min().unwrap_or(0)
    }

    fn is_barrier(&self, base: &Base) -> bool {
        self.inits.iter().any(|init| init.base.may_be(base))
    }

    fn borrowed(&self, from: &Use, rank: usize) -> Option<Address> {
        let line = from.instruction.line;
        let set_on = self.registers.set_on(address_parts(from.operand)?.0, line);
        Some(Address { near: Some(line), ..Address::new(from.operand, set_on, rank) })
    }

    /// How many mbarriers lie in a row from `ring`, up to the next ring or the variable's end.
    fn depth(&self, ring: &Base) -> Option<i64> {
        let is_ahead = |it: &&Base| it.variable == ring.variable && it.offset >= ring.offset;
        let uses = self.waits.iter().chain(&self.signals).map(|it| &it.base).filter(is_ahead);
        let next = uses.filter(|it| it.is_indexed && it.offset > ring.offset).map(|it| it.offset);
        let inits = Vec::from_iter(self.inits.iter().map(|it| &it.base).filter(is_ahead));
        let end = match inits.iter().any(|it| it.is_indexed) {
            true => self.listing.array_bytes(&ring.variable),
            false => (ring.offset..i64::MAX)
                .step_by(8)
                .find(|&at| inits.iter().all(|it| it.offset != at)),
        };
        Some(next.chain(end).min()?.checked_sub(ring.offset)? / 8).filter(|&depth| depth > 1)
    }

    /// The next slot of `ring` each time.
    fn in_turn(&self, ring: &Base, rank: usize) -> Option<Address> {
        let setup = format!(
            ".reg .b32 %index, %barrier; rem.u32 %index, {TURN}, {}; add.u32 {TURN}, {TURN}, 1; \
             mov.u32 %barrier, {}; mad.lo.u32 %barrier, %index, 8, %barrier; ",
            self.depth(ring)?,
            ring.variable
        );
        Some(Address { setup, ..Address::new(&displaced("%barrier", ring.offset), None, rank) })
    }

    /// `change`, behind the declaration of each register that it counts in.
    fn declared(&self, change: Change, first_phases: i32) -> Vec<Change> {
        let top = self.registers.code.first().map_or(1, |it| self.listing.ahead_of(it.line));
        let counters = [(TURN, 0), (PHASES, first_phases)].into_iter();
        let used = counters.filter(|(name, _)| change.text().is_some_and(|it| it.contains(name)));
        let texts = used.map(|(name, start)| format!(".reg .b32 {name}; mov.b32 {name}, {start}"));
        let declarations = texts.map(|text| Change::insert(top, Sort::Declaration, text));
        declarations.chain([change.clone()]).collect()
    }

    /// Ways to name the mbarriers of `partners`. Those that none of `peers` names come first.
    fn addresses(&self, partners: &[Use], peers: &[Use]) -> Vec<Address> {
        let mut all = Vec::new();
        for (name, definition) in self.registers.unread() {
            let base = self.registers.base(&name, definition.line);
            if let Some(Base { is_remote, .. }) = base.filter(|it| self.is_barrier(it)) {
                all.push(Address { is_remote, ..Address::new(&name, Some(definition.line), 0) });
            }
        }
        for partner in partners {
            let Base { variable, offset, is_indexed, is_remote } = &partner.base;
            let is_paired = peers.iter().any(|peer| peer.base.starts_with(&partner.base));
            let rank = GUESS * (1 + usize::from(is_paired));
            if !is_indexed {
                all.push(Address::new(&displaced(variable, *offset), None, rank));
                continue;
            }
            all.extend(self.borrowed(partner, rank).filter(|_| !is_remote));
            all.extend(self.in_turn(&partner.base, rank));
            // The two rings of a pipeline have their slots in the same order.
            let rings = self.waits.iter().chain(&self.signals).filter(|it| {
                it.base.is_indexed && !it.base.is_remote && !it.base.starts_with(&partner.base)
            });
            all.extend(
                rings.filter_map(|it| rebased(self.borrowed(it, rank)?, &it.base, &partner.base)),
            );
        }
        all.sort_by_key(|it| (it.rank, it.near.or(it.set_on).map(|line| self.distance(line))));
        let mut seen = BTreeSet::new();
        all.retain(|it| seen.insert((it.setup.clone(), it.operand.clone(), it.set_on)));
        all.truncate(MOST_ADDRESSES);
        all
    }

    /// The nearest registers that nothing reads and that one of `opcodes` sets, with their lines.
    fn spare(&self, address: &Address, opcodes: &[&str]) -> Vec<(String, u32)> {
        let is_address = |name: &str, line| self.registers.base(name, line).is_some();
        let all = self.registers.unread().into_iter();
        let all = all.filter(|(name, it)| it.is(opcodes) && !is_address(name, it.line));
        // An election also gives the number of its lane.
        let all = all.filter(|(name, it)| it.outputs().last() == Some(name));
        let mut all = Vec::from_iter(all.map(|(name, it)| (name, it.line)));
        let near = address.near.or(address.set_on);
        all.sort_by_key(|&(_, line)| near.map_or(self.distance(line), |it| it.abs_diff(line)));
        all.truncate(SPARE_OPERANDS);
        all
    }

    /// The register that is cut to one bit, or toggled, nearest to where `address` is set.
    fn bit_near(&self, address: &Address) -> Option<(String, u32)> {
        let is_bit = |it: &&Instruction| {
            it.is(&["and.b32", "bfe"]) && it.operands.last() == Some(&"1")
                || it.is(&["xor.b32"]) && it.operands.first() == it.operands.get(1)
        };
        let line = address.set_on?;
        let bits = self.registers.code.iter().filter(is_bit);
        let nearest = bits.min_by_key(|it| it.line.abs_diff(line))?;
        Some((nearest.outputs().pop()?, nearest.line))
    }

    /// The lines that signal the mbarriers on which `line` waits.
    pub fn signals_for(&self, line: u32) -> Vec<u32> {
        let waits = self.waits.iter().filter(|it| it.instruction.line == line);
        let signals = waits.flat_map(|wait| {
            self.signals.iter().filter(move |signal| signal.base.starts_with(&wait.base))
        });
        signals.map(|it| it.instruction.line).collect()
    }

    /// The places at which `address`, and an operand that is set on `set_on`, have their values.
    fn places(&self, address: &Address, set_on: Option<u32>, others: &[u32]) -> Vec<u32> {
        let ready = address.set_on.max(set_on);
        let starts = ready.into_iter().chain(address.near.filter(|&it| Some(it) > ready));
        let mut lists = Vec::from_iter(starts.map(|it| places::following(self.listing, it)));
        lists.push(others.into());
        let mut all = places::in_turn(&lists);
        all.retain(|&place| Some(place) > ready);
        all
    }

    pub fn new_waits(&self) -> Vec<Ranked> {
        let ahead_of_blamed = self.blamed.iter().map(|&line| self.listing.ahead_of(line));
        let lines = self.signals.iter().map(|it| it.instruction.line);
        let around = |line| [self.listing.behind(line), self.listing.ahead_of(line)];
        let others = places::in_turn(&[
            places::ahead_of_runs(self.listing, self.racing),
            ahead_of_blamed.collect(),
            lines.flat_map(around).collect(),
        ]);
        let mut all = Vec::new();
        for address in self.addresses(&self.signals, &self.waits).iter().filter(|it| !it.is_remote)
        {
            let bits = ["and.b32", "xor.b32", "bfe", "shr", "selp", "mov.b32", "mov.u32"];
            let tokens = self.spare(address, &["mbarrier.arrive"]).into_iter();
            let parities = self.spare(address, &bits).into_iter().chain(self.bit_near(address));
            let phases = (tokens.map(|(name, line)| (Phase::Token(name), Some(line))))
                .chain(parities.map(|(name, line)| (Phase::Parity(name), Some(line))))
                .chain([Phase::Parity("0".into()), Phase::Counted(0)].map(|it| (it, None)))
                .chain([Phase::Counted(-1), Phase::Parity("1".into())].map(|it| (it, None)));
            for (index, (phase, set_on)) in phases.enumerate() {
                let text = self.wait(address, &phase);
                let start = if let Phase::Counted(start) = phase { start } else { 0 };
                for (position, place) in self.places(address, set_on, &others).iter().enumerate() {
                    let change = Change::insert(*place, Sort::PhaseWait, &text);
                    all.push((address.rank + index + position, self.declared(change, start)));
                }
            }
        }
        all
    }

    fn wait(&self, Address { setup, operand, .. }: &Address, phase: &Phase) -> String {
        let poll = if self.listing.target() < Some(90) { "test_wait" } else { "try_wait" };
        let scope = if self.has(&["barrier.cluster"]) { CLUSTER_ACQUIRE } else { "" };
        let (count, form, phase) = match phase {
            Phase::Token(token) => (String::new(), "", &**token),
            Phase::Parity(parity) => (String::new(), ".parity", &**parity),
            Phase::Counted(_) => {
                let (name, offset) = address_parts(operand).unwrap_or((operand, 0));
                let count = format!(
                    ".reg .b32 %slot, %parity; mov.u32 %slot, {name}; \
                     add.u32 %slot, %slot, {offset}; bfe.u32 %slot, %slot, 3, 5; \
                     bfe.u32 %parity, {PHASES}, %slot, 1; shl.b32 %slot, 1, %slot; \
                     xor.b32 {PHASES}, {PHASES}, %slot; "
                );
                (count.replace("add.u32 %slot, %slot, 0; ", ""), ".parity", "%parity")
            }
        };
        format!(
            "{{ {setup}{count}.reg .pred %done; \
             $L__poll: mbarrier.{poll}{form}{scope}.shared.b64 %done, [{operand}], {phase}; \
             @!%done bra $L__poll; }}"
        )
    }

    /// `bytes` have come that no arrival has announced.
    pub fn new_arrivals(&self, bytes: Option<i64>) -> Vec<Ranked> {
        let mut waits = Vec::from_iter(self.waits.iter().map(|it| it.instruction.line));
        waits.sort_by_key(|&line| self.distance(line));
        let mut lists =
            vec![waits.iter().map(|&it| places::ahead_of_loop(self.listing, it)).collect()];
        lists.extend(waits.iter().map(|&line| places::following(self.listing, line)));
        let mut addresses = self.addresses(&self.waits, &self.signals);
        let is_copy = |it: &&Use| bytes.is_some() && it.instruction.opcode.contains("complete_tx");
        let copies = Vec::from_iter(self.signals.iter().filter(is_copy).take(MOST_ADDRESSES));
        addresses.extend(copies.iter().filter_map(|copy| self.borrowed(copy, 0)));
        let ahead_of_copies = copies.iter().map(|it| self.listing.ahead_of(it.instruction.line));
        lists.insert(0, ahead_of_copies.collect());
        let others = places::in_turn(&lists);
        let mut all = self.arrivals_for_tokens();
        for address in addresses {
            let spare = self.spare(&address, &["setp", "and.pred", "elect"]).into_iter();
            let guards = spare.map(|(name, line)| (format!("@{name} "), Some(line)));
            let one = |register| {
                let test = format!("mov.u32 %who, {register}; setp.eq.u32 %first, %who, 0");
                format!(".reg .b32 %who; .reg .pred %first; {test}; @%first ")
            };
            let everyone = [String::new(), one("%laneid"), one("%tid.x")];
            let guards = Vec::from_iter(guards.chain(everyone.map(|it| (it, None))));
            for (form, arrival) in self.arrivals(&address, bytes).iter().enumerate() {
                for (index, (guard, set_on)) in guards.iter().enumerate() {
                    let text = format!("{}{guard}{arrival}", address.setup);
                    let text = if text.contains(".reg") { format!("{{ {text}; }}") } else { text };
                    let places = self.places(&address, *set_on, &others).into_iter().enumerate();
                    all.extend(places.map(|(position, place)| {
                        let change = Change::insert(place, Sort::Arrival, &text);
                        (address.rank + form + index + position, self.declared(change, 0))
                    }));
                }
            }
        }
        all
    }

    /// Each instruction that may arrive there.
    fn arrivals(
        &self,
        Address { operand, is_remote, .. }: &Address,
        bytes: Option<i64>,
    ) -> Vec<String> {
        let space = if *is_remote { "release.cluster.shared::cluster" } else { "shared" };
        if let Some(bytes) = bytes {
            return vec![format!("mbarrier.arrive.expect_tx.{space}.b64 _, [{operand}], {bytes}")];
        }
        let mut forms = vec![format!("mbarrier.arrive.{space}.b64 _, [{operand}]")];
        let product = self.registers.code.iter().find(|it| it.is(&["tcgen05.mma"]));
        forms.extend(product.and_then(|it| commit(it, &format!("[{operand}]"))));
        if self.has(&["cp.async.ca", "cp.async.cg"]) {
            forms.push(format!("cp.async.mbarrier.arrive.noinc.shared.b64 [{operand}]"));
        }
        forms
    }

    /// A wait takes its token from an arrival, so one belongs wherever something else sets that.
    fn arrivals_for_tokens(&self) -> Vec<Ranked> {
        let arrival = |wait: &Use| {
            let Instruction { opcode, operands, line, .. } = wait.instruction;
            let token = operands.get(2).filter(|_| !opcode.contains(".parity"))?;
            let set_on = self.registers.set_on(token, *line)?;
            let text = format!("mbarrier.arrive.shared.b64 {token}, {}", wait.operand);
            let change = Change::insert(self.listing.behind(set_on), Sort::Arrival, text);
            let is_given = self.listing.on(set_on).any(|it| it.is(&["mbarrier"]));
            (!is_given).then(|| (0, vec![change]))
        };
        self.waits.iter().filter_map(arrival).collect()
    }
}

/// Which phase a wait is for.
enum Phase {
    Token(String),
    Parity(String),
    /// The next one of each mbarrier. [`PHASES`] starts with this value: 0 waits for the first
    /// phase, and -1 passes the first time, as a producer does.
    Counted(i32),
}

fn displaced(name: &str, offset: i64) -> String {
    if offset == 0 { name.into() } else { format!("{name}+{offset}") }
}

/// The same slot of the ring at `to`, where `address` is one of the ring at `from`.
fn rebased(mut address: Address, from: &Base, to: &Base) -> Option<Address> {
    let (name, offset) = address_parts(&address.operand)?;
    let offset = offset.checked_add(to.offset)?.checked_sub(from.offset)?;
    let mut name = name.to_owned();
    if from.variable != to.variable {
        address.setup = format!(
            ".reg .b32 %ring, %barrier; mov.u32 %ring, {}; sub.u32 %barrier, {name}, %ring; \
             mov.u32 %ring, {}; add.u32 %barrier, %barrier, %ring; ",
            from.variable, to.variable
        );
        name = "%barrier".into();
    }
    address.operand = displaced(&name, offset);
    Some(address)
}

/// The arrival at `address` that waits for `product`, a `tcgen05.mma`.
pub fn commit(product: &Instruction, address: &str) -> Option<String> {
    let group = product.opcode.split('.').find(|it| it.starts_with("cta_group"))?;
    Some(format!("tcgen05.commit.{group}.mbarrier::arrive::one.shared::cluster.b64 {address}"))
}
