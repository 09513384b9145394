//! One finding: its code, its pictures and its fix. Places have the same numbers in the code and
//! the pictures.

use trace_analyzer::{Kind, Mention};
use trace_check::{Evidence, Options, Outcome, Reported};

use super::scene::Scene;
use super::{MOST_LISTED, Text, lanes, prose, put, values, wait_for};
use crate::stalls::figures::file_name;
use crate::words;

/// Draws pictures only if it has the `options` with which to get the trace again.
pub fn write(page: &mut String, input: &Outcome, reported: &Reported, options: Option<&Options>) {
    let finding = &reported.finding;
    let severity = finding.severity.name();
    let kind = finding.kind.name();
    put!(
        page,
        "<article class=\"finding {severity}\"><p><span class=\"tag {severity}\">{severity}</span> "
    );
    put!(page, "<code>{kind}</code></p><h3>{}</h3><ol class=\"code\">", prose(&finding.message));
    for (mention, number) in finding.sites.iter().zip(1..).take(MOST_LISTED) {
        place(page, input, mention, number);
    }
    *page += "</ol>";
    if !finding.help.is_empty() {
        put!(page, "<p class=\"help\"><b>Fix:</b> {}</p>", prose(&finding.help));
    }
    match options.map(|options| pictures(input, reported, options)) {
        Some(Ok(pictures)) => *page += &pictures,
        Some(Err(problem)) => put!(page, "<p class=\"aside\">No picture: {}</p>", Text(problem)),
        None => {
            *page += "<p class=\"aside\">Only the first findings of a report have pictures.</p>"
        }
    }
    lines(page, "Notes", &finding.notes);
    lines(page, "A schedule that shows it", finding.witness.as_ref().map_or(&[], |it| &it.summary));
    let mut facts = vec![words::occurrence(input, reported)];
    facts.extend(finding.bytes.as_ref().map(words::bytes));
    facts.extend(
        words::reproduction(input, reported).map(|options| format!("reproduce with `{options}`")),
    );
    let facts: Vec<_> = facts.iter().map(|fact| prose(fact)).collect();
    put!(page, "<p class=\"aside\">{}</p></article>\n", facts.join(" · "));
}

fn place(page: &mut String, input: &Outcome, Mention { site, label, .. }: &Mention, number: usize) {
    let line = site.line.map(|line| format!("{}:{line}", file_name(&words::kernel_file(input))));
    put!(
        page,
        "<li><span class=\"badge\">{number}</span><div><code>{}</code>",
        Text(site.text.trim())
    );
    put!(
        page,
        " <span class=\"where\">{}</span><br>{}",
        Text(line.unwrap_or_default()),
        prose(label)
    );
    for frame in site.source.iter().take(3) {
        put!(
            page,
            "<br><span class=\"where\">{}:{}</span>",
            Text(file_name(&frame.file)),
            frame.line
        );
        if let Some(text) = frame.text.as_ref().or(frame.function.as_ref()) {
            put!(page, " <code class=\"source\">{}</code>", Text(text.trim()));
        }
    }
    *page += "</div></li>";
}

fn lines(page: &mut String, title: &str, lines: &[String]) {
    if !lines.is_empty() {
        put!(page, "<h4>{title}</h4><pre>");
        lines.iter().take(2 * MOST_LISTED).for_each(|line| put!(page, "{}\n", Text(line)));
        *page += "</pre>";
    }
}

fn pictures(input: &Outcome, reported: &Reported, options: &Options) -> Result<String, String> {
    let evidence = Evidence::of(input, reported, options).map_err(|error| error.message)?;
    let scene = Scene::of(&evidence)?;
    let mut markup = String::new();
    match evidence.finding.kind {
        Kind::WaitNeverFires => wait_for::draw(&mut markup, &scene),
        Kind::PostGetDrift => values::draw(&mut markup, &scene),
        _ => {}
    }
    lanes::draw(&mut markup, &scene);
    Ok(markup)
}
