//! Copies of an instruction's operands, in the forms that entries need.

use trace_formats::buffer::code::key;

use super::{Probed, Prober};
use crate::instrument::code::{Term, Width, compute, emit};
use crate::instrument::ring::{Object, SharedAddress};
use crate::layout::address::OFFSET_MASK;
use crate::program::{Address, Initial, Reg, Space};

/// An odd number with no pattern in its bits.
const HASH_FACTOR: u32 = 0x9e37_79b1;

pub(super) fn may_be_shared(address: Address) -> bool {
    matches!(address.space, Space::Shared | Space::Cluster | Space::Generic)
}

impl Prober<'_, '_> {
    /// The low and the high half of an operand.
    pub(super) fn halves(&mut self, register: Reg) -> Probed<[Term; 2]> {
        let register = &self.program.registers[register.index()];
        let code = &mut self.ring.code;
        let name = &*register.name;
        let low = match (register.initial, register.bits) {
            (Initial::Constant(value), _) if register.is_fixed && name.is_empty() => {
                return Ok([value as u32, (value >> 32) as u32].map(Term::Number));
            }
            _ if name.is_empty() => {
                return Err("the recorder cannot read one of its operands".into());
            }
            (_, 1) => compute!(code, Word, "selp.b32", 1, 0, name),
            (_, 8) => compute!(code, Word, "cvt.u32.u8", name),
            (_, 16) => compute!(code, Word, "cvt.u32.u16", compute!(code, Half, "mov.b16", name)),
            (_, 32) => compute!(code, Word, "mov.b32", name),
            _ => {
                let whole = compute!(
                    code,
                    Wide,
                    if register.is_fixed { "mov.u64" } else { "mov.b64" },
                    name
                );
                let low = code.fresh(Width::Word);
                let high = code.fresh(Width::Word);
                emit!(code, "mov.b64 {{{low}, {high}}}, {whole}");
                return Ok([low, high]);
            }
        };
        Ok([low, Term::ZERO])
    }

    pub(super) fn word(&mut self, register: Reg) -> Probed<Term> {
        Ok(self.halves(register)?[0])
    }

    /// The low half of an address.
    pub(super) fn low_address(&mut self, address: Address) -> Probed<Term> {
        let base = self.word(address.base)?;
        Ok(if address.offset == 0 {
            base
        } else {
            compute!(self.ring.code, Word, "add.u32", base, address.offset as u32)
        })
    }

    /// Where an address lies in shared memory, and for a generic one whether it does.
    pub(super) fn locate(&mut self, address: Address) -> Probed<(SharedAddress, Option<Term>)> {
        let is_cluster = self.ring.layout.domains > 1 && address.space != Space::Shared;
        let (shared, is_shared) = match address.space {
            Space::Generic => {
                self.generic_offset(address, if is_cluster { "shared::cluster" } else { "shared" })?
            }
            _ => (self.low_address(address)?, None),
        };
        let code = &mut self.ring.code;
        let mut domain = Term::ZERO;
        if is_cluster {
            let rank = compute!(
                code,
                Word,
                "getctarank.shared::cluster.u32",
                compute!(code, Word, "mov.u32", shared)
            );
            domain = self.domain_of(rank);
        }
        Ok((
            SharedAddress {
                offset: compute!(self.ring.code, Word, "and.b32", shared, OFFSET_MASK),
                domain,
            },
            is_shared,
        ))
    }

    fn generic_offset(&mut self, address: Address, space: &str) -> Probed<(Term, Option<Term>)> {
        let [low, high] =
            self.halves(address.base)?.map(|half| compute!(self.ring.code, Word, "mov.u32", half));
        let code = &mut self.ring.code;
        let generic = compute!(
            code,
            Wide,
            "add.s64",
            compute!(code, Wide, "mov.b64", format!("{{{low}, {high}}}")),
            address.offset
        );
        let is_shared = compute!(code, Truth, format!("isspacep.{space}"), generic);
        let shared = compute!(
            code,
            Word,
            "cvt.u32.u64",
            compute!(code, Wide, format!("cvta.to.{space}.u64"), generic)
        );
        Ok((shared, Some(is_shared)))
    }

    /// The upper half of a record's `place` field for the CTA `rank`. It is 0 for the thread's own,
    /// so an object has one tally.
    pub(super) fn domain_of(&mut self, rank: Term) -> Term {
        if !self.plan.has_clusters {
            return Term::ZERO;
        }
        let code = &mut self.ring.code;
        let is_own = compute!(code, Truth, "setp.eq.u32", code.special("%cluster_ctarank"), rank);
        compute!(
            code,
            Word,
            "selp.b32",
            0,
            compute!(code, Word, "mad.lo.u32", rank, 1 << 16, 1 << 16),
            is_own
        )
    }

    /// An address that the instruction requires to be one of shared memory.
    pub(super) fn shared_address(&mut self, address: Address) -> Probed<SharedAddress> {
        Ok(self.locate(address)?.0)
    }

    /// A shared address, with the condition under which the instruction touches it.
    pub(super) fn shared_address_if(&mut self, address: Address) -> Probed<(SharedAddress, Term)> {
        let (shared_address, is_shared) = self.locate(address)?;
        Ok((
            shared_address,
            is_shared.map_or(self.runs, |is_shared| self.ring.code.both(self.runs, is_shared)),
        ))
    }

    pub(super) fn phase_barrier(&mut self, shared_address: SharedAddress) -> Object {
        let key = self.ring.code.either(shared_address.offset, key::PHASE_BARRIER.into());
        Object { key, domain: shared_address.domain, family: key::PHASE_BARRIER }
    }

    /// A hash of the low `bytes` bytes of each register. It is never 0.
    pub(super) fn digest(&mut self, registers: &[Reg], bytes: u32) -> Probed<Term> {
        let mut hash = Term::ONE;
        for &register in registers {
            let [mut low, high] = self.halves(register)?;
            let code = &mut self.ring.code;
            if bytes < 4 {
                low = compute!(code, Word, "and.b32", low, (1u32 << (8 * bytes)) - 1);
            }
            for word in [low, high].into_iter().take(bytes.div_ceil(4) as usize) {
                let product = compute!(
                    code,
                    Word,
                    "mul.lo.u32",
                    compute!(code, Word, "xor.b32", hash, word),
                    HASH_FACTOR
                );
                hash = compute!(
                    code,
                    Word,
                    "xor.b32",
                    product,
                    compute!(code, Word, "shr.u32", product, 15)
                );
            }
        }
        Ok(compute!(self.ring.code, Word, "max.u32", hash, 1))
    }
}
