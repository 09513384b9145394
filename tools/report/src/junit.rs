//! JUnit XML with one test case for each input.
//!
//! Findings are a failure. Missing evidence is an error and not a skip, which dashboards show as
//! green.

use std::io::{self, Write};

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use trace_check::{Outcome, Report, Verdict};

use crate::words::{self, printable};
use crate::{Style, text};

const NAME: &str = "trace-analyze";

pub(crate) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut suite =
        TestSuite::new(report.shard.map_or(NAME.into(), |shard| format!("{NAME} {shard}")));
    suite.add_test_cases(report.inputs.iter().map(test_case));
    let lines = text::run_lines(report);
    if !lines.is_empty() {
        suite.set_system_err(text::unindented(&lines));
    }
    let mut document = quick_junit::Report::new(NAME);
    document.add_test_suite(suite);
    // In memory first, so that a failed write keeps its `io::ErrorKind`.
    out.write_all(document.to_string().map_err(io::Error::other)?.as_bytes())
}

fn test_case(input: &Outcome) -> TestCase {
    let text = text::input_text(input, &Style::default());
    let failed = |kind, name: &str, message: Option<&String>| {
        let mut status = TestCaseStatus::non_success(kind);
        status
            .set_type(name)
            .set_message(&*printable(message.map_or("", String::as_str)))
            .set_description(&text);
        status
    };
    let verdict = input.verdict();
    let status = match (verdict, input.findings.iter().find(|reported| reported.fails())) {
        (Verdict::Clean, _) => TestCaseStatus::success(),
        (_, Some(first)) => {
            failed(NonSuccessKind::Failure, first.finding.kind.name(), Some(&first.finding.message))
        }
        (Verdict::Findings, None) => {
            failed(NonSuccessKind::Failure, "must-fail", input.unmet.as_ref())
        }
        _ => failed(NonSuccessKind::Error, verdict.name(), words::missing_evidence(input).next()),
    };
    let mut case = TestCase::new(&*printable(&words::title(input)), status);
    case.set_classname(NAME);
    if verdict == Verdict::Clean {
        case.set_system_out(text);
    }
    case
}
