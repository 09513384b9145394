//! The MOP expander and the replay expander. Their output depends only on the order of what is
//! pushed.

use crate::arch::{Arch, bit, bits};
use crate::opcode::NOP;

pub const MOP: u32 = 0x01;
const MOP_CFG: u32 = 0x03;
const REPLAY: u32 = 0x04;

#[derive(Debug, Default)]
pub struct Expanders {
    pub mop_config: [u32; 9],
    high_mask: u32,
    replay: Replay,
}

#[derive(Debug, Default)]
struct Replay {
    words: [u32; 32],
    /// While it records, the next entry.
    next: usize,
    /// How many words are still to be recorded.
    left: u32,
    also_executes: bool,
}

pub fn is_nop(word: u32) -> bool {
    word >> 24 == NOP
}

impl Expanders {
    /// Passes to `output` what a pushed word comes to.
    pub fn expand(&mut self, arch: &Arch, word: u32, output: &mut impl FnMut(u32)) {
        let emit = &mut |word| self.replay.expand(word, output);
        match word >> 24 {
            MOP if bit(word, 23) => nested_loops(arch, &self.mop_config, emit),
            MOP => masked_loop(
                &self.mop_config,
                self.high_mask << 16 | word & 0xFFFF,
                bits(word, 22, 16),
                emit,
            ),
            MOP_CFG => self.high_mask = word & 0xFFFF,
            _ => emit(word),
        }
    }
}

/// Template 0.
fn masked_loop(config: &[u32; 9], mask: u32, last: u32, emit: &mut impl FnMut(u32)) {
    let has_second = bit(config[1], 0);
    let has_four = bit(config[1], 1);
    for round in 0..=last {
        let (first, second) = match round < 32 && bit(mask, round) {
            true => (&config[7..8], config[8]),
            false => (&config[3..if has_four { 7 } else { 4 }], config[2]),
        };
        first.iter().copied().chain(has_second.then_some(second)).for_each(&mut *emit);
    }
}

/// Template 1.
fn nested_loops(arch: &Arch, config: &[u32; 9], emit: &mut impl FnMut(u32)) {
    let [outer, inner, start, end, after_end, body, second_body, very_last, last] = *config;
    let body = if is_nop(second_body) { &[body][..] } else { &[body, second_body] };
    let outer = outer & 127;
    let inner = (inner & 127) as usize * body.len();
    // A documented fault of Wormhole: one round with nothing but its end runs 129 times.
    let overruns = !arch.is_blackhole && (outer, inner) == (1, 0) && is_nop(start);
    let outer = if overruns { 129 } else { outer };
    for round in 1..=outer {
        [start].into_iter().filter(|&word| !is_nop(word)).for_each(&mut *emit);
        if inner > 0 {
            body.iter().cycle().take(inner - 1).for_each(|&word| emit(word));
            emit(if round == outer { very_last } else { last });
        }
        [end, after_end].into_iter().take_while(|&word| !is_nop(word)).for_each(&mut *emit);
    }
}

impl Replay {
    fn expand(&mut self, word: u32, emit: &mut impl FnMut(u32)) {
        if self.left > 0 {
            self.words[self.next % self.words.len()] = word;
            self.next += 1;
            self.left -= 1;
            if self.also_executes {
                emit(word);
            }
            return;
        }
        if word >> 24 != REPLAY {
            return emit(word);
        }
        let start = bits(word, 18, 14) as usize;
        let count = Some(bits(word, 9, 4)).filter(|&count| count > 0).unwrap_or(64);
        if bit(word, 0) {
            self.next = start;
            self.left = count;
            self.also_executes = bit(word, 1);
        } else {
            self.words.iter().copied().cycle().skip(start).take(count as usize).for_each(emit);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arch::WORMHOLE;

    const N: u32 = NOP << 24;

    fn expanded(mop_config: [u32; 9], pushed: &[u32]) -> Vec<u32> {
        let mut expanders = Expanders { mop_config, ..Expanders::default() };
        let mut words = Vec::new();
        pushed
            .iter()
            .for_each(|&word| expanders.expand(&WORMHOLE, word, &mut |word| words.push(word)));
        words.retain(|&word| !is_nop(word));
        words
    }

    #[test]
    fn template_0_chooses_by_its_mask() {
        assert_eq!(expanded([0, 3, 2, 3, 4, 5, 6, 7, 8], &[0x0101_0002]), [3, 4, 5, 6, 2, 7, 8]);
        let high = expanded([0, 0, 2, 3, 4, 5, 6, 7, 8], &[0x0300_0001, 0x0111_0000]);
        assert_eq!(high[15..], [3, 7, 3]);
    }

    #[test]
    fn template_1_replaces_the_last_word_of_each_round() {
        assert_eq!(
            expanded([2, 2, 2, 3, N, 5, 6, 7, 8], &[0x0180_0000]),
            [2, 5, 6, 5, 8, 3, 2, 5, 6, 5, 7, 3]
        );
        assert_eq!(expanded([1, 2, N, N, 4, 5, N, 7, 8], &[0x0180_0000]), [5, 7]);
    }

    #[test]
    fn template_1_overruns_with_one_empty_round() {
        assert_eq!(expanded([1, 0, N, 3, N, 5, N, 7, 8], &[0x0180_0000]), [3; 129]);
        assert_eq!(expanded([2, 0, N, 3, N, 5, N, 7, 8], &[0x0180_0000]), [3; 2]);
    }

    #[test]
    fn a_replay_wraps_and_may_come_from_a_mop() {
        let record = 0x0407_C021;
        let play = 0x0407_C020;
        assert_eq!(
            expanded([1, 1, N, N, N, 0, N, play, 0], &[record, 5, 6, 9, 0x0180_0000]),
            [9, 5, 6]
        );
        assert_eq!(expanded([0; 9], &[record | 2, 5, 6, play]), [5, 6, 5, 6]);
    }
}
