//! `--format FORMAT[=FILE]`, for any set of formats.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use trace_report::{Format, StallFormat};

use crate::output;

/// A set of formats, of which the first is text and the default.
pub trait Formats: Copy + 'static {
    const ALL: &[Self];
    fn name(self) -> &'static str;
    fn is_binary(self) -> bool;
}

impl Formats for Format {
    const ALL: &[Self] = Self::ALL;

    fn name(self) -> &'static str {
        self.name()
    }

    fn is_binary(self) -> bool {
        self == Self::Perfetto
    }
}

impl Formats for StallFormat {
    const ALL: &[Self] = Self::ALL;

    fn name(self) -> &'static str {
        self.name()
    }

    fn is_binary(self) -> bool {
        self == Self::Perfetto
    }
}

/// A format that was asked for, with its own file if it has one.
pub type Wanted<F> = (F, Option<PathBuf>);

fn names<F: Formats>() -> String {
    F::ALL.iter().map(|format| format.name()).collect::<Vec<_>>().join(", ")
}

pub fn help<F: Formats>() -> String {
    format!("One of {}; give it again to write more [default: text]", names::<F>())
}

pub fn parse<F: Formats>(text: &str) -> Result<Wanted<F>, String> {
    let (name, file) =
        text.split_once('=').map_or((text, None), |(name, file)| (name, Some(file.into())));
    let format = F::ALL.iter().find(|format| format.name().eq_ignore_ascii_case(name));
    Ok((*format.ok_or_else(|| format!("the formats are {}", names::<F>()))?, file))
}

/// Each format with its file. Text goes to `output` unless another format does.
pub fn resolve<'a, F: Formats>(
    wanted: &'a [Wanted<F>],
    output: &'a Path,
) -> Result<Vec<(F, &'a Path)>> {
    let mut all: Vec<_> =
        wanted.iter().map(|(format, file)| (*format, file.as_deref().unwrap_or(output))).collect();
    if all.iter().all(|&(_, path)| path != output) {
        all.push((F::ALL[0], output));
    }
    for (index, (format, path)) in all.iter().enumerate() {
        if let Some((other, _)) = all[..index].iter().find(|(_, taken)| taken == path) {
            let other = other.name();
            let format = format.name();
            bail!(
                "{other} and {format} would go to the same place; \
                 give one its own file with `--format {format}=FILE`"
            );
        }
        if format.is_binary() {
            output::keep_off_terminal(path)?;
        }
    }
    Ok(all)
}
