//! The words that a launch file puts in L1, and the sweep over those that list several values.

use serde::Deserialize;

use super::elf::Elf;
use crate::arch::{Arch, Xy};
use crate::memory::Word;

/// The most combinations in one sweep.
const MOST_COMBINATIONS: usize = 1024;

/// An entry of the key `l1`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Block {
    at: Place,
    #[serde(default)]
    offset: u32,
    words: Vec<Values>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected an address, or the name of a symbol")]
enum Place {
    Address(u32),
    /// A symbol, or an address in hexadecimal.
    Text(String),
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected a whole number, or a list of them to sweep")]
enum Values {
    One(i64),
    Sweep(Vec<i64>),
}

/// The stated words of one run, by their addresses.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    pub words: Vec<(u32, Word)>,
    /// In a recording, the tile and the launch whose arguments they replace.
    pub launch: Option<(Xy, u32)>,
    /// The values that tell it from the other runs of its sweep, each in words.
    pub choices: Vec<String>,
}

/// The stated words, with their names and the values that each takes.
#[derive(Debug, Default)]
pub struct Sweep(Vec<Stated>);

#[derive(Debug)]
struct Stated {
    address: u32,
    name: String,
    values: Vec<u32>,
}

impl Sweep {
    pub fn new(blocks: &[Block], files: &[Elf], arch: &Arch) -> Result<Self, String> {
        let mut all: Vec<Stated> = Vec::new();
        for block in blocks {
            let (start, symbol) = block.at.resolve(files)?;
            for (offset, values) in (u64::from(block.offset)..).step_by(4).zip(&block.words) {
                let address = u64::from(start) + offset;
                let name = match symbol {
                    Some(symbol) => format!("{symbol}+{offset}"),
                    None => name_by_address(address),
                };
                if address % 4 != 0 || address >= arch.l1_bytes.into() {
                    return Err(format!("\"l1\" gives {name}, which is not an aligned word of L1"));
                }
                let values = values.words().map_err(|fault| format!("\"l1\" gives {name} {fault}"));
                all.push(Stated { address: address as u32, name, values: values? });
            }
        }
        all.sort_by_key(|stated| stated.address);
        if let Some(pair) = all.windows(2).find(|pair| pair[0].address == pair[1].address) {
            return Err(format!("\"l1\" gives {} twice", pair[1].name));
        }
        match all.iter().map(|stated| stated.values.len()).fold(1, usize::saturating_mul) {
            ..=MOST_COMBINATIONS => Ok(Self(all)),
            _ => Err(format!(
                "\"l1\" sweeps too many combinations; the limit is {MOST_COMBINATIONS}"
            )),
        }
    }

    /// Every choice of one value for each word. The last word changes fastest.
    pub fn combinations(&self) -> Vec<Inputs> {
        let mut runs = vec![Inputs::default()];
        for Stated { address, name, values } in &self.0 {
            runs =
                runs.into_iter().flat_map(|run| std::iter::repeat_n(run, values.len())).collect();
            for (run, &value) in runs.iter_mut().zip(values.iter().cycle()) {
                run.words.push((*address, Word::new(value)));
                run.choices.extend((values.len() > 1).then(|| format!("{name} is {value}")));
            }
        }
        runs
    }

    /// What reports call the word at `address`.
    pub fn name_of(&self, address: u32) -> String {
        let stated = self.0.iter().find(|stated| stated.address == address);
        stated.map_or_else(|| name_by_address(address.into()), |stated| stated.name.clone())
    }
}

fn name_by_address(address: u64) -> String {
    format!("the word at {address:#x}")
}

impl Place {
    /// Its address, and its symbol if it is one.
    fn resolve(&self, files: &[Elf]) -> Result<(u32, Option<&str>), String> {
        let text = match self {
            Self::Address(address) => return Ok((*address, None)),
            Self::Text(text) => text,
        };
        if let Some(digits) = text.strip_prefix("0x") {
            let address = u32::from_str_radix(digits, 16).map(|address| (address, None));
            return address.map_err(|_| format!("\"l1\" names {text}, which is no 32-bit address"));
        }
        let mut addresses: Vec<_> = files.iter().filter_map(|file| file.symbol(text)).collect();
        addresses.dedup();
        match addresses[..] {
            [address] => Ok((address, Some(text))),
            [] => Err(format!("\"l1\" names the symbol {text}, which no program has")),
            _ => Err(format!("\"l1\" names the symbol {text}, which the programs place apart")),
        }
    }
}

impl Values {
    fn words(&self) -> Result<Vec<u32>, String> {
        let word = |&value: &i64| {
            let word = u32::try_from(value).or(i32::try_from(value).map(i32::cast_unsigned));
            word.map_err(|_| format!("the value {value}, which does not fit in 32 bits"))
        };
        match self {
            Self::One(value) => Ok(vec![word(value)?]),
            Self::Sweep(values) if values.is_empty() => Err("an empty list of values".into()),
            Self::Sweep(values) => values.iter().map(word).collect(),
        }
    }
}
