//! Bank conflicts in shared memory and LDS.
//!
//! Successive 4-byte words lie in successive banks, and a bank gives one word in a pass. The lanes
//! of an access are served in batches that would fill all banks once: with 32 banks, 32 lanes of
//! 4 bytes or 8 lanes of 16. Lanes that want the same word share it.

use smallvec::SmallVec;
use trace_formats::Span;

const WORD_BYTES: u32 = 4;

/// The passes that an access takes beyond one for each batch of lanes. `spans` are in the order of
/// their lanes, and are those of one address of the instruction.
pub fn bank_conflicts(spans: &[Span], banks: u32) -> u32 {
    let lane_bytes = spans.iter().map(|span| span.bytes).max().unwrap_or(0).max(WORD_BYTES);
    let lanes_in_batch = (banks * WORD_BYTES / lane_bytes).max(1);
    let batch_of = |span: &Span| u32::from(span.lane) / lanes_in_batch;
    let batches = spans.chunk_by(|a, b| batch_of(a) == batch_of(b));
    batches.map(|batch| passes(batch, banks).saturating_sub(1)).sum()
}

/// The most distinct words that a batch wants of one bank.
fn passes(batch: &[Span], banks: u32) -> u32 {
    let words_of = |span: &Span| {
        span.offset / WORD_BYTES..span.offset.saturating_add(span.bytes).div_ceil(WORD_BYTES)
    };
    let mut words: SmallVec<[u32; 64]> = batch.iter().flat_map(words_of).collect();
    words.sort_unstable_by_key(|&word| (word % banks, word));
    words.dedup();
    words.chunk_by(|a, b| a % banks == b % banks).map(<[u32]>::len).max().unwrap_or(0) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    fn conflicts(stride: u32, bytes: u32) -> u32 {
        let span = |lane: u8| Span::new(lane, u32::from(lane) * stride, bytes);
        bank_conflicts(&(0..32).map(span).collect::<Vec<_>>(), 32)
    }

    #[test]
    fn a_column_of_a_square_tile_conflicts_unless_rows_are_padded() {
        assert_eq!(conflicts(128, 4), 31);
        assert_eq!(conflicts(132, 4), 0);
        assert_eq!(conflicts(8, 4), 1);
    }

    #[test]
    fn rows_broadcasts_and_vectors_do_not_conflict() {
        assert_eq!([conflicts(4, 4), conflicts(0, 4), conflicts(1, 1), conflicts(16, 16)], [0; 4]);
    }
}
