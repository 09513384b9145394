//! `read` and `write`: footprints, the options of an access, and stored values.

use std::num::NonZeroU32;

use super::expression::{Variables, fit};
use super::line::{Arguments, Result, Word, shown};
use super::names::{Names, starts_name};
use crate::{
    Access, AccessKind, Digest, Footprint, Lanes, Route, Scope, SiteId, Span, Strength, limits,
};

pub const KINDS: [(&str, AccessKind); 2] =
    [("read", AccessKind::Read), ("write", AccessKind::Write)];
pub const SCOPES: [(&str, Scope); 5] = [
    ("domain", Scope::Domain),
    ("cluster", Scope::Cluster),
    ("device", Scope::Device),
    ("system", Scope::System),
    ("group", Scope::Group),
];
pub const ROUTES: [(&str, Route); 5] = [
    ("cached", Route::Cached),
    ("bypassing", Route::Bypassing),
    ("incoherent", Route::Incoherent),
    ("private", Route::Private),
    ("dirty", Route::Dirty),
];

/// Which lanes touch an item of a footprint that does not say so itself.
#[derive(Clone, Copy)]
pub struct LaneChoice {
    /// For an item that uses `lane`. With none, such an item is an error.
    varying: Option<Lanes>,
    /// For any other item.
    fixed: Lanes,
    /// The lanes that `all` stands for.
    existing: Lanes,
}

impl LaneChoice {
    /// For a footprint that is declared apart from any agent.
    pub fn declared(lanes: Option<Lanes>) -> Self {
        Self { varying: lanes, fixed: lanes.unwrap_or(Lanes(1)), existing: Lanes::ALL }
    }

    /// For an agent with `count` lanes, of which `running` run the line.
    pub fn of_agent(count: u32, running: Lanes) -> Self {
        let existing = Lanes::first(count);
        let running = Lanes(running.0 & existing.0);
        Self {
            varying: Some(running),
            fixed: Lanes::only(running.iter().next().unwrap_or(0)),
            existing,
        }
    }
}

/// The spans of `word`: items such as `0..256`, `4*lane:4` and `0..16@8*lane:8`, with commas
/// between.
pub fn spans(word: &Word, variables: &Variables, choice: LaneChoice) -> Result<Vec<Span>> {
    let mut spans = Vec::new();
    for item in word.value.split(',').filter(|_| word.value != "none") {
        let (lanes, bytes) =
            item.split_once('@').map_or((None, item), |(lanes, rest)| (Some(lanes), rest));
        let counted = bytes.split_once(':');
        let Some((start, end)) = counted.or_else(|| bytes.split_once("..")) else {
            return Err(
                word.error(format!("found {}; expected START..END or START:BYTES", shown(item)))
            );
        };
        let start = variables.expression(word, start)?;
        let end = variables.expression(word, end)?;
        let lanes = match lanes {
            Some(lanes) => variables.lanes(word, lanes)?,
            None if !start.uses_lane() && !end.uses_lane() => choice.fixed,
            None => choice
                .varying
                .ok_or_else(|| word.error("a footprint that uses `lane` needs `lanes=`"))?,
        };
        for lane in (if lanes == Lanes::ALL { choice.existing } else { lanes }).iter() {
            let offset: u32 = fit(word, start.value(lane).map_err(|problem| word.error(problem))?)?;
            let end = end.value(lane).map_err(|problem| word.error(problem))?;
            let bytes = if counted.is_some() { end } else { end.saturating_sub(offset.into()) };
            if !(1..=limits::MEMORY_BYTES.into()).contains(&bytes) {
                return Err(word.error(format!(
                    "a span of {bytes} bytes; 1 to {} are allowed",
                    limits::MEMORY_BYTES
                )));
            }
            spans.push(Span::new(lane, offset, bytes as u32));
        }
        if spans.len() > limits::SPANS {
            return Err(word
                .error(format!("too many spans in a footprint; the limit is {}", limits::SPANS)));
        }
    }
    Ok(spans)
}

/// Reads `MEMORY FOOTPRINT OPTIONS`, apart from the site and the values.
pub fn read(
    arguments: &mut Arguments,
    names: &Names,
    kind: AccessKind,
    mut choice: LaneChoice,
) -> Result<Access> {
    let variables = &names.variables;
    let memory = names.memories.find(arguments.operand("a memory")?, variables)?;
    let word = arguments.operand("a footprint, such as `0..256` or `4*lane:4`")?;
    let base = variables.option(arguments, "base")?;
    let is_name = word.value.starts_with(starts_name)
        && !word.value.contains([':', '.'])
        && word.value != "none";
    let (base, footprint) = if is_name {
        (base.unwrap_or(0), names.footprints.find(word, variables)?)
    } else {
        if let Some(lanes) = variables.lanes_option(arguments, "lanes")? {
            choice.varying = Some(lanes);
            choice.fixed = lanes;
        }
        let mut spans = spans(word, variables, choice)?;
        // Counting from the lowest address lets accesses of one shape share a footprint.
        let lowest =
            spans.iter().map(|span| span.offset).min().filter(|_| base.is_none()).unwrap_or(0);
        spans.iter_mut().for_each(|span| span.offset -= lowest);
        (base.unwrap_or(lowest), spans.into_iter().collect())
    };
    let mut access = Access::new(SiteId(0), kind, memory, base, footprint);
    access.lanes = variables.lanes_option(arguments, "active")?.unwrap_or(access.lanes);
    access.queue = arguments.option("queue").map(|word| names.queue(word)).transpose()?;
    access.strength = match arguments.option("atomic") {
        Some(scope) => Strength::Atomic(scope.choose(&SCOPES)?),
        None if arguments.switch("atomic") => Strength::Atomic(Scope::Group),
        None if arguments.switch("volatile") => Strength::Volatile,
        None => Strength::Plain,
    };
    access.async_proxy = arguments.switch("async");
    access.collective = arguments.switch("collective");
    access.scattered = arguments.switch("scattered");
    access.route =
        arguments.option("route").map_or(Ok(access.route), |word| word.choose(&ROUTES))?;
    Ok(access)
}

/// The digests of a store, from `value=` or `digests=`, if it has either.
pub fn digests(
    arguments: &mut Arguments,
    variables: &Variables,
    footprint: &Footprint,
) -> Result<Option<Vec<Digest>>> {
    let spans = footprint.spans();
    if let Some(word) = arguments.option("value") {
        if word.value == "?" {
            return Ok(Some(vec![None; spans.len()]));
        }
        let value = variables.expression(word, &word.value)?;
        let of_span =
            |span: &Span| value.value(span.lane).map(digest).map_err(|problem| word.error(problem));
        return spans.iter().map(of_span).collect::<Result<_>>().map(Some);
    }
    let Some(word) = arguments.option("digests") else { return Ok(None) };
    let of_item =
        |item| if item == "?" { Ok(None) } else { variables.part(word, item).map(NonZeroU32::new) };
    let items = word.value.split(',').filter(|_| word.value != "none");
    let digests = items.map(of_item).collect::<Result<Vec<_>>>()?;
    if digests.len() != spans.len() {
        return Err(word.error(format!("{} digests for {} spans", digests.len(), spans.len())));
    }
    Ok(Some(digests))
}

/// Values from 0 to 2^32 - 2 all get different digests.
fn digest(value: i128) -> Digest {
    let folded = (value as u32) ^ ((value >> 32) as u32).wrapping_mul(0x9e37_79b9);
    NonZeroU32::new(folded.wrapping_add(1)).or(NonZeroU32::new(0x9e37_79b9))
}
