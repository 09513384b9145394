//! The instructions of a finding in a binary, each among its neighbours and with its offset.

use std::collections::BTreeMap;

use annotate_snippets::{AnnotationKind, Element, Snippet};
use trace_check::{Outcome, Reported};
use trace_formats::{CodeAddress, Site};

use crate::words::{self, printable};

/// The longest instruction. What starts further on than that does not follow directly.
const LONGEST_INSTRUCTION: u32 = 16;

struct Row<'a> {
    place: &'a CodeAddress,
    text: &'a str,
    labels: Vec<(AnnotationKind, &'a str)>,
}

pub(crate) fn snippet<'a>(input: &Outcome, reported: &Reported) -> Option<Element<'a>> {
    let mut rows = BTreeMap::new();
    let sites = reported.finding.sites.iter().map(|mention| &mention.site);
    for Site { address, text, .. } in sites.chain(&reported.neighbours) {
        rows.extend(
            address.iter().map(|place| (place.address, Row { place, text, labels: Vec::new() })),
        );
    }
    for (index, mention) in reported.finding.sites.iter().enumerate() {
        let kind = if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
        let row = mention.site.address.as_ref().and_then(|place| rows.get_mut(&place.address));
        if let Some(row) = row.filter(|row| row.labels.iter().all(|it| it.1 != mention.label)) {
            row.labels.push((kind, &mention.label));
        }
    }
    let rows = Vec::from_iter(rows.into_values());
    let stretches = rows.chunk_by(|a, b| b.place.address - a.place.address <= LONGEST_INSTRUCTION);
    let file = words::kernel_file(input);
    // A snippet's own path would get a line and a column, so each place is a row of the source.
    let mut source = String::new();
    let mut annotations = Vec::new();
    for stretch in stretches {
        let Some(first) = stretch.iter().find(|row| !row.labels.is_empty()) else { continue };
        if !source.is_empty() {
            source += "...\n";
        }
        source += &printable(&format!("{file}: {}", first.place));
        source.push('\n');
        for row in stretch {
            source += &format!("  +{:#06x}  ", row.place.offset);
            let start = source.len();
            source += &printable(row.text);
            let label = |&(kind, label): &(AnnotationKind, &str)| {
                kind.span(start..source.len()).label(printable(label).into_owned())
            };
            annotations.extend(row.labels.iter().map(label));
            source.push('\n');
        }
    }
    let snippet = Some(source).filter(|it| !it.is_empty()).map(Snippet::source)?;
    Some(snippet.line_numbering(false).fold(false).annotations(annotations).into())
}
