//! SARIF 2.1.0, which code scanning shows on the source line.
//!
//! Paths under the working directory are written relative to it, so run from the repository's root.
//! Missing evidence is a notification of an unsuccessful invocation, never an empty list of results
//! alone.

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use serde_json::{Value, json};
use trace_analyzer::{Kind, Mention};
use trace_check::{Outcome, Report, Reported};

use crate::{explain, words};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

pub(crate) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let results = report
        .inputs
        .iter()
        .flat_map(|input| input.findings.iter().map(move |it| result(input, it)));
    let problems: Vec<Value> = report.inputs.iter().flat_map(problems).collect();
    let stale =
        report.stale.iter().map(|entry| json!({"level": "warning", "message": message(entry)}));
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
                "toolConfigurationNotifications": stale.collect::<Value>(),
            }],
            "results": results.collect::<Value>(),
        }],
    });
    serde_json::to_writer_pretty(&mut *out, &log)?;
    writeln!(out)
}

fn rule(kind: Kind) -> Value {
    let explanation = explain(kind);
    json!({
        "id": kind.name(),
        "shortDescription": {"text": explanation.summary},
        "fullDescription": {"text": explanation.meaning},
        "help": {"text": format!("{} `trace-analyze explain {}` shows an example.", explanation.fix, kind.name())},
    })
}

fn problems(input: &Outcome) -> impl Iterator<Item = Value> {
    words::missing_evidence(input).chain(&input.unmet).map(|problem| {
        json!({"level": "error", "message": message(problem), "locations": [location(&input.path, None)]})
    })
}

fn result(input: &Outcome, reported: &Reported) -> Value {
    let finding = &reported.finding;
    let config = input.config.iter().map(|config| format!("Config: {config}."));
    let help = (!finding.help.is_empty())
        .then(|| format!("Help: {}.", finding.help.trim_end_matches('.')));
    let sentences = [format!("{}.", finding.message.trim_end_matches('.'))]
        .into_iter()
        .chain(config)
        .chain(help);
    let related = finding.sites.iter().enumerate().map(|(id, mention)| {
        let mut location = site_location(input, mention);
        let line = mention.site.line.map(|line| format!(", {}:{line}", words::kernel_file(input)));
        location["id"] = id.into();
        location["message"] = message(&format!(
            "{} (`{}`{})",
            mention.label,
            mention.site.text.trim(),
            line.unwrap_or_default()
        ));
        location
    });
    let first = finding
        .sites
        .iter()
        .find(|mention| !mention.site.source.is_empty())
        .or(finding.sites.first());
    let suppressions =
        reported.accepted.iter().map(|reason| json!({"kind": "external", "justification": reason}));
    json!({
        "ruleId": finding.kind.name(),
        "level": finding.severity.name(),
        "message": message(&sentences.collect::<Vec<_>>().join(" ")),
        "locations": [first.map_or_else(|| location(&input.path, None), |mention| site_location(input, mention))],
        "relatedLocations": related.collect::<Value>(),
        "analysisTarget": {"uri": uri(&input.path)},
        "partialFingerprints": {"traceAnalyze/v1": finding.fingerprint},
        "suppressions": suppressions.collect::<Value>(),
        "properties": {"grade": finding.grade.name(), "count": finding.count, "schedule": reported.schedule},
    })
}

/// A plain message. Unescaped, brackets would start a link and braces a placeholder.
fn message(text: &str) -> Value {
    let escaped =
        words::printable(text).replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]");
    json!({"text": escaped.replace('{', "{{").replace('}', "}}")})
}

fn site_location(input: &Outcome, mention: &Mention) -> Value {
    match (mention.site.source.first(), mention.site.line) {
        (Some(frame), _) if frame.line > 0 => {
            location(&locate(input, &frame.file), Some(frame.line))
        }
        (_, Some(line)) => location(&locate(input, &words::kernel_file(input)), Some(line)),
        _ => location(&input.path, None),
    }
}

/// A compiler names a file from where it ran, which is often the folder of its output.
fn locate(input: &Outcome, file: &str) -> PathBuf {
    let beside = input.path.with_file_name("").join(file);
    if beside.is_file() { beside } else { file.into() }
}

fn location(path: &Path, line: Option<u32>) -> Value {
    let region = json!({"startLine": line.unwrap_or(1).max(1)});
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
