//! SARIF 2.1.0, which code scanning shows on the source line.
//!
//! Paths under the working directory are written relative to it, so run from the repository's root.
//! Missing evidence is a notification of an unsuccessful invocation, never an empty list of results
//! alone.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use serde_json::{Value, json};
use trace_analyzer::{Kind, Mention};
use trace_check::{Outcome, Report, Reported};

use crate::{Style, explain, help, text, words};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

pub(crate) fn write(report: &Report, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let mut results = Vec::new();
    let mut occurrences = HashMap::new();
    for input in &report.inputs {
        for reported in &input.findings {
            // Accepted findings count too, so that accepting one renames no other alert.
            let occurrence = occurrences.entry(&reported.finding.fingerprint).or_insert(0);
            *occurrence += 1;
            if reported.accepted.is_none() || !style.omit_accepted {
                results.push(result(input, reported, *occurrence));
            }
        }
    }
    let problems: Vec<Value> = report.inputs.iter().flat_map(problems).collect();
    let log = json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "trace-analyze",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": Kind::ALL.iter().map(|&kind| rule(kind)).collect::<Value>(),
            }},
            "invocations": [{
                "executionSuccessful": problems.is_empty(),
                "exitCode": report.verdict().exit_status(),
                "toolExecutionNotifications": problems,
                "toolConfigurationNotifications": remarks(report),
            }],
            "results": results,
        }],
    });
    serde_json::to_writer_pretty(&mut *out, &log)?;
    writeln!(out)
}

fn rule(kind: Kind) -> Value {
    let explanation = explain(kind);
    let example = format!("`trace-analyze explain {}` shows an example.", kind.name());
    json!({
        "id": kind.name(),
        "shortDescription": {"text": explanation.summary},
        "fullDescription": {"text": explanation.meaning},
        "help": {"text": format!("{} {example}", explanation.fix)},
    })
}

fn problems(input: &Outcome) -> impl Iterator<Item = Value> {
    words::missing_evidence(input).chain(&input.unmet).map(|problem| {
        let locations = [location(&input.path, None)];
        json!({"level": "error", "message": message(problem), "locations": locations})
    })
}

/// Stale entries, files that were left out, quotes that were withheld, and what was reached.
fn remarks(report: &Report) -> Value {
    let remark = |level, text: &str| json!({"level": level, "message": message(text)});
    let stale = report.stale.iter().map(|entry| remark("warning", entry));
    let left_out = text::left_out(report).map(|(label, files)| format!("{label}: {files}"));
    let withheld = report.inputs.iter().filter_map(words::withheld);
    let notes = left_out.chain(withheld).map(|text| remark("note", &text));
    let checked = report.inputs.iter().filter(|input| input.error.is_none());
    stale.chain(notes).chain(checked.map(coverage)).collect()
}

fn coverage(input: &Outcome) -> Value {
    let mut sentences = vec![format!("Checked: {}", words::checked(input))];
    sentences.extend(words::reached(input).map(|reached| format!("Reached: {reached}")));
    sentences.push(format!("Not checked: {}.", words::unchecked(input).join("; ")));
    let locations = [location(&input.path, None)];
    json!({"level": "note", "message": message(&sentences.join(". ")), "locations": locations})
}

/// `occurrence` counts the run's findings with this fingerprint, from 1.
fn result(input: &Outcome, reported: &Reported, occurrence: usize) -> Value {
    let finding = &reported.finding;
    let related = finding.sites.iter().enumerate().map(|(id, it)| related(input, it, id));
    let on_source = finding.sites.iter().find(|mention| !mention.site.source.is_empty());
    let primary = match on_source.or(finding.sites.first()) {
        Some(mention) => site_location(input, mention),
        None => location(&input.path, None),
    };
    let suppressions =
        reported.accepted.iter().map(|reason| json!({"kind": "external", "justification": reason}));
    json!({
        "ruleId": finding.kind.name(),
        "level": finding.severity.name(),
        "message": {"text": result_text(input, reported)},
        "locations": [primary],
        "relatedLocations": related.collect::<Value>(),
        "analysisTarget": {"uri": uri(&input.path)},
        "partialFingerprints": {
            "traceAnalyze/v1": finding.fingerprint,
            // GitHub tells alerts apart by this key alone.
            "primaryLocationLineHash": format!("{}:{occurrence}", finding.fingerprint),
        },
        "fixes": fixes(input, reported),
        "suppressions": suppressions.collect::<Value>(),
        "properties": {
            "grade": finding.grade.name(),
            "count": finding.count,
            "schedule": reported.schedule,
        },
    })
}

/// The proved repair, as edits of the kernel's file. All its causes were proved only together.
fn fixes(input: &Outcome, reported: &Reported) -> Value {
    let Some(repair) = input.repair.as_ref().filter(|_| help::cause(input, reported).is_some())
    else {
        return json!([]);
    };
    let mut all = Vec::from_iter(repair.causes.iter().flat_map(|cause| &cause.replacements));
    all.sort_by_key(|it| it.lines.start);
    let replacements = all.iter().map(|it| {
        let (start, end) = (it.lines.start, it.lines.end);
        let region = json!({"startLine": start, "startColumn": 1, "endLine": end, "endColumn": 1});
        json!({"deletedRegion": region, "insertedContent": {"text": it.text}})
    });
    let changes = Vec::from_iter(repair.causes.iter().flat_map(|cause| cause.changes.clone()));
    json!([{
        "description": message(&changes.join(", and ")),
        "artifactChanges": [{
            "artifactLocation": {"uri": uri(&input.path)},
            "replacements": replacements.collect::<Value>(),
        }],
    }])
}

fn result_text(input: &Outcome, reported: &Reported) -> String {
    let finding = &reported.finding;
    let mut sentences = vec![finding.message.clone()];
    let values = Some(reported.values.flags()).filter(|flags| !flags.is_empty());
    sentences.extend(values.map(|flags| format!("It shows with `{flags}`")));
    sentences.extend(input.launch.iter().map(|name| format!("Kernel: {name}")));
    sentences.extend(input.config.iter().map(|config| format!("Config: {config}")));
    sentences.extend(help::lines(input, reported).iter().map(|line| format!("Help: {line}")));
    // The alert may stand on a line of the source, while the help counts lines of the kernel.
    if finding.sites.iter().any(|mention| mention.site.line.is_some()) {
        sentences.push(format!("Line numbers are those of {}", words::kernel_file(input)));
    }
    let mut sentences =
        Vec::from_iter(sentences.iter().map(|it| escaped(it.trim_end_matches('.'))));
    // GitHub shows a related location only if the message links to it.
    let link = |(id, mention): (_, &Mention)| format!("[{}]({id})", escaped(&mention.label));
    let links = Vec::from_iter(finding.sites.iter().enumerate().map(link));
    if !links.is_empty() {
        sentences.push(format!("See where {}", links.join("; ")));
    }
    sentences.join(". ") + "."
}

fn related(input: &Outcome, mention: &Mention, id: usize) -> Value {
    let line = mention.site.line.map(|line| format!(", {}:{line}", words::kernel_file(input)));
    let line = line.or_else(|| Some(format!(", {}", mention.site.address.as_ref()?)));
    let instruction = mention.site.text.trim();
    let text = format!("{} (`{instruction}`{})", mention.label, line.unwrap_or_default());
    let mut location = site_location(input, mention);
    location["id"] = id.into();
    location["message"] = message(&text);
    location
}

fn message(text: &str) -> Value {
    json!({"text": escaped(text)})
}

/// Unescaped, brackets would start a link and braces a placeholder.
fn escaped(text: &str) -> String {
    let text = words::printable(text).replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]");
    text.replace('{', "{{").replace('}', "}}")
}

fn site_location(input: &Outcome, mention: &Mention) -> Value {
    let site = &mention.site;
    match (site.source.first(), site.line) {
        (Some(frame), _) if frame.line > 0 => {
            let text = frame.text.as_deref().unwrap_or_default();
            location(&locate(input, &frame.file), Some((frame.line, text)))
        }
        (_, Some(line)) => {
            location(&locate(input, &words::kernel_file(input)), Some((line, &site.text)))
        }
        _ => location(&input.path, None),
    }
}

/// A compiler names a file from where it ran, which is often the folder of its output.
fn locate(input: &Outcome, file: &str) -> PathBuf {
    let beside = input.path.with_file_name("").join(file);
    if beside.is_file() { beside } else { file.into() }
}

/// A line with its text as far as that is known, or else the file's first line.
fn location(path: &Path, line: Option<(u32, &str)>) -> Value {
    let (line, text) = line.unwrap_or((1, ""));
    // GitHub requires all four fields. Columns count UTF-16 units, and the end is exclusive.
    let region = json!({
        "startLine": line.max(1),
        "startColumn": 1,
        "endLine": line.max(1),
        "endColumn": text.encode_utf16().count().max(1) + 1,
    });
    json!({"physicalLocation": {"artifactLocation": {"uri": uri(path)}, "region": region}})
}

fn uri(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let path = path.strip_prefix(&here).unwrap_or(path);
    let names =
        path.components().filter(|part| !matches!(part, Component::CurDir | Component::RootDir));
    let encode = |byte: &u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"-._~".contains(byte) => {
            char::from(*byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    };
    let names: Vec<String> = names
        .map(|name| name.as_os_str().as_encoded_bytes().iter().map(encode).collect())
        .collect();
    match names.join("/") {
        joined if path.has_root() => format!("file:///{joined}"),
        joined if joined.is_empty() => ".".into(),
        joined => joined,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_become_uris() {
        assert_eq!(uri(Path::new("./my kernels/é#.py")), "my%20kernels/%C3%A9%23.py");
        assert_eq!(uri(Path::new("/opt/k.py")), "file:///opt/k.py");
        assert_eq!(uri(&std::env::current_dir().unwrap().join("a/k.py")), "a/k.py");
    }

    #[test]
    fn a_register_range_is_no_link() {
        assert_eq!(message("v[0:3](x) {0}")["text"], r"v\[0:3\](x) {{0}}");
    }
}
