//! Messages about a file that someone typed, in that person's terms.

/// Serde's words, and ours for them.
const PLAIN_WORDS: [(&str, &str); 13] = [
    ("invalid type: ", "found "),
    ("invalid value: ", "found "),
    ("floating point `", "the number `"),
    ("missing field ", "missing key "),
    ("duplicate field ", "repeated key "),
    ("expected a nonzero usize", "expected a whole number above 0"),
    ("expected a nonzero u64", "expected a whole number above 0"),
    ("expected usize", "expected a whole number from 0"),
    ("expected u64", "expected a whole number from 0"),
    ("expected u32", "expected a whole number from 0 to 4294967295"),
    ("expected value", "expected a value: a number, text in double quotes, a list or an object"),
    ("EOF while parsing", "the file ends too early, without the end of"),
    ("recursion limit exceeded", "nested too deeply; the limit is 128 levels"),
];

/// Rewrites a message of serde's. For an unknown key or value, it names the nearest right one.
pub fn reword(message: &str) -> String {
    let plain = |message: String, &(theirs, ours): &(&str, &str)| message.replacen(theirs, ours, 1);
    with_suggestion(message).unwrap_or_else(|| PLAIN_WORDS.iter().fold(message.into(), plain))
}

/// Rewrites "unknown field `x`, expected one of `a`, `b`".
fn with_suggestion(message: &str) -> Option<String> {
    let (noun, rest) = message.strip_prefix("unknown ")?.split_once(" `")?;
    let (found, expected) = rest.rsplit_once("`, expected ")?;
    let noun = if noun == "field" { "key" } else { "value" };
    Some(unknown(noun, found, expected.split('`').skip(1).step_by(2)))
}

/// Says that `found` is no known `noun`, and which is nearest.
pub fn unknown<'a>(noun: &str, found: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let hint =
        nearest(found, known).map(|name| format!("; the nearest is `{name}`")).unwrap_or_default();
    format!("unknown {noun} `{found}`{hint}")
}

/// The candidate that is spelt most like `found`.
pub(crate) fn nearest<'a>(
    found: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let found: String = found.chars().take(64).flat_map(char::to_lowercase).collect();
    let likeness = |candidate: &str| {
        strsim::jaro_winkler(&found, candidate)
            + strsim::normalized_damerau_levenshtein(&found, candidate)
    };
    candidates.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
