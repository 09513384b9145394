//! Splits the inputs of a run among machines, in shares that every machine agrees on.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

/// One of several parts of a run. It parses from `I/N`, with `I` from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl Shard {
    /// `name` is the path below the argument, so it does not matter where the checkout lies, and a
    /// new input moves no other.
    pub(crate) fn holds(self, name: &Path) -> bool {
        let parts: Vec<_> = name.iter().map(|part| part.as_encoded_bytes()).collect();
        // A checksum alone is linear, and would split numbered names unevenly.
        let mixed = crc32fast::hash(&parts.join(&b'/')).wrapping_mul(0x9e37_79b9);
        (u64::from(mixed) * u64::from(self.count)) >> 32 == u64::from(self.index - 1)
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text
            .split_once('/')
            .and_then(|(i, n)| Some((i.trim().parse().ok()?, n.trim().parse().ok()?)));
        match numbers {
            Some((index, count)) if (1..=count).contains(&index) => Ok(Self { index, count }),
            _ => Err("expected I/N with I from 1 to N, such as 2/4".into()),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_split_numbered_names_evenly_and_stay_put() {
        let shard_of = |name: &str| {
            (1..=4).filter(|&index| Shard { index, count: 4 }.holds(name.as_ref())).collect()
        };
        let mut sizes = [0; 4];
        for number in 0..400 {
            let shards: Vec<u32> = shard_of(&format!("run{number}/gemm.trace.zst"));
            assert_eq!(shards.len(), 1);
            sizes[shards[0] as usize - 1] += 1;
        }
        assert!(sizes.iter().all(|size| (70..130).contains(size)), "{sizes:?}");
    }

    #[test]
    fn shards_count_from_one() {
        assert_eq!("2/4".parse::<Shard>().unwrap().to_string(), "2/4");
        for wrong in ["0/4", "5/4", "1/0", "3", "a/b"] {
            assert!(wrong.parse::<Shard>().is_err(), "{wrong}");
        }
    }
}
