//! Reads CSV as tools write it and as spreadsheets save it again.
//!
//! The header is found by its names, so the separator, the order of the columns and any title above
//! them do not matter. A number that a spreadsheet has rounded is refused, never guessed.

use csv::{ReaderBuilder, StringRecord};

use crate::Error;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down a header may be.
const TITLE_LINES: usize = 32;
/// How many known names make a line a header.
const NAMES_IN_A_HEADER: usize = 4;

/// A column, with its present name first and then those of older releases.
pub struct Column {
    names: &'static [&'static str],
    is_required: bool,
}

impl Column {
    pub const fn required(names: &'static [&'static str]) -> Self {
        Self { names, is_required: true }
    }

    pub const fn optional(names: &'static [&'static str]) -> Self {
        Self { names, is_required: false }
    }

    /// Case, spaces, punctuation and quotes do not count.
    fn is_called(&self, cell: &str) -> bool {
        let letters = |text| {
            str::bytes(text).filter(u8::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase())
        };
        self.names.iter().any(|name| letters(name).eq(letters(cell)))
    }
}

/// One field of a row. That of a column which the file lacks is empty.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub text: &'a str,
    column: &'static str,
    line: u32,
}

impl Cell<'_> {
    pub fn error(self, problem: &str) -> Error {
        let found = match self.text {
            "" => "is empty".into(),
            text => format!("holds `{}`", text.chars().take(40).collect::<String>()),
        };
        at_line(self.line, format!("`{}` {found}; {problem}", self.column))
    }

    /// A whole number, which may be written `1,234,567` or `12.0`.
    pub fn number(self) -> Result<u64, Error> {
        let text = self.text.trim_start_matches('\'');
        text.parse().ok().or_else(|| formatted(text)).ok_or_else(|| {
            let is_rounded =
                text.contains(['e', 'E']) && text.replace(',', ".").parse::<f64>().is_ok();
            self.error(match is_rounded {
                true => "a spreadsheet has rounded it, so use the file that the profiler wrote",
                false => "expected a whole number in plain digits, with no separators",
            })
        })
    }

    /// As [`Self::number`], with 0 for an empty cell.
    pub fn number_or_zero(self) -> Result<u64, Error> {
        if self.text.is_empty() { Ok(0) } else { self.number() }
    }
}

/// Every value is whole, so three digits after a mark are thousands, and fewer must be zeros.
fn formatted(text: &str) -> Option<u64> {
    if let Some(digits) = text.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok();
    }
    if let Some((mantissa, exponent)) = text.split_once(['e', 'E']) {
        // It is exact only if it writes out every digit.
        let (units, decimals) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        return (exponent.parse() == Ok(decimals.len()))
            .then(|| [units, decimals].concat().parse().ok())?;
    }
    let whole = [".0", ",0", ".00", ",00"]
        .iter()
        .find_map(|zeros| text.strip_suffix(zeros))
        .unwrap_or(text);
    let parts: Vec<_> =
        whole.split([',', '.', ' ', '\'', '\u{2019}', '\u{a0}', '\u{202f}']).collect();
    let is_grouped =
        (1..=3).contains(&parts[0].len()) && parts[1..].iter().all(|part| part.len() == 3);
    // `12.000` may be twelve or twelve thousand.
    let is_ambiguous =
        whole == text && parts.len() == 2 && [".000", ",000"].iter().any(|it| text.ends_with(it));
    (parts.len() == 1 || is_grouped && !is_ambiguous).then(|| parts.concat().parse().ok())?
}

fn at_line(line: u32, message: String) -> Error {
    let mut error = Error::new(message);
    error.line = Some(line);
    error
}

/// The byte at which the header starts, and its separator.
fn find_header(text: &str, columns: &[Column]) -> Option<(usize, u8)> {
    let mut start = 0;
    text.split_inclusive('\n').take(2 * TITLE_LINES).find_map(|line| {
        start += line.len();
        let separator =
            SEPARATORS.into_iter().find(|&it| is_header(line.split(char::from(it)), columns))?;
        Some((start - line.len(), separator))
    })
}

fn is_header<'a>(cells: impl Iterator<Item = &'a str>, columns: &[Column]) -> bool {
    let known = cells.take(256).filter(|cell| columns.iter().any(|column| column.is_called(cell)));
    known.count() >= NAMES_IN_A_HEADER
}

pub fn has_header(text: &str, columns: &[Column]) -> bool {
    find_header(text, columns).is_some()
}

/// Passes each row's cells to `visit` in the order of `columns`, and returns the text above the
/// header.
///
/// Blank rows are passed over. So are the title and header of a second file that was appended.
pub fn read<'a, const N: usize>(
    text: &'a str,
    columns: &[Column; N],
    mut visit: impl FnMut([Cell; N]) -> Result<(), Error>,
) -> Result<&'a str, Error> {
    let (start, separator) =
        find_header(text, columns).ok_or_else(|| Error::new("the header row is missing"))?;
    let (title, body) = text.split_at(start);
    let mut reader = ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(body.as_bytes());
    let mut record = StringRecord::new();
    let mut places = None;
    let mut lines = LineCounter { text: text.as_bytes(), counted: 0, line: 1 };
    while reader.read_record(&mut record).map_err(|error| Error::new(error.to_string()))? {
        let line = lines.of_row_at(start + record.position().map_or(0, |at| at.byte() as usize));
        let mut filled = record.iter().map(clean).filter(|cell| !cell.is_empty());
        let Some(first) = filled.next() else { continue };
        // A spreadsheet's `#REF!` is no comment.
        let is_remark = ["# ", "```", "ARCH:"].iter().any(|mark| first.starts_with(mark))
            || first.starts_with('#') && filled.next().is_none();
        if !first.starts_with(|c: char| c.is_ascii_digit()) && is_header(record.iter(), columns) {
            places =
                Some(find_columns(&record, columns).map_err(|problem| at_line(line, problem))?);
        } else if !is_remark {
            let places =
                places.ok_or_else(|| at_line(line, "the header row has an open quote".into()))?;
            visit(cells(&record, columns, places, separator, line)?)?;
        }
    }
    Ok(title)
}

fn cells<'a, const N: usize>(
    record: &'a StringRecord,
    columns: &[Column; N],
    places: [Option<usize>; N],
    separator: u8,
    line: u32,
) -> Result<[Cell<'a>; N], Error> {
    let holds_rows =
        |cell: &str| cell.contains('\n') && cell.matches(char::from(separator)).count() >= N;
    if record.iter().any(holds_rows) {
        return Err(at_line(line, "a quote opens here and does not close".into()));
    }
    let is_cut = |&index: &usize| columns[index].is_required && places[index] >= Some(record.len());
    if let Some(index) = (0..N).find(is_cut) {
        return Err(at_line(line, format!("the row ends before `{}`", columns[index].names[0])));
    }
    Ok(std::array::from_fn(|index| {
        let text = places[index].and_then(|place| record.get(place)).map_or("", clean);
        Cell { text, column: columns[index].names[0], line }
    }))
}

/// A quote after a space is not CSV's own, so the reader has left it.
fn clean(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim)
}

fn find_columns<const N: usize>(
    header: &StringRecord,
    columns: &[Column; N],
) -> Result<[Option<usize>; N], String> {
    let mut places = [None; N];
    for (column, place) in columns.iter().zip(&mut places) {
        let mut found = header.iter().enumerate().filter(|(_, cell)| column.is_called(cell));
        *place = found.next().map(|(index, _)| index);
        if found.next().is_some() {
            return Err(format!("the header has two columns called `{}`", column.names[0]));
        }
        if place.is_none() && column.is_required {
            let unknown = header
                .iter()
                .map(clean)
                .filter(|cell| !columns.iter().any(|it| it.is_called(cell)));
            let likeness = |cell: &str| {
                strsim::jaro_winkler(&cell.to_lowercase(), &column.names[0].to_lowercase())
            };
            let nearest = unknown
                .filter(|cell| likeness(cell) > 0.8)
                .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
            let hint = nearest.map(|cell| format!("; the nearest is `{cell}`")).unwrap_or_default();
            return Err(format!("the header has no column `{}`{hint}", column.names[0]));
        }
    }
    Ok(places)
}

/// Turns the offsets of rows into line numbers.
struct LineCounter<'a> {
    text: &'a [u8],
    counted: usize,
    line: u32,
}

impl LineCounter<'_> {
    /// The reader's position for a row lies before any line ends that it has yet to pass.
    fn of_row_at(&mut self, offset: usize) -> u32 {
        let is_line_end = |&&byte: &&u8| byte == b'\n';
        let start = offset + self.text[offset..].iter().take_while(is_line_end).count();
        self.line += self.text[self.counted..start].iter().filter(is_line_end).count() as u32;
        self.counted = start;
        self.line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_only_where_they_have_one_meaning() {
        for text in [
            "1,234,567",
            "1.234.567",
            "1 234 567",
            "1234567.0",
            "1,234,567.00",
            "0x12d687",
            "1.234567E+06",
        ] {
            assert_eq!(formatted(text), Some(1_234_567), "{text}");
        }
        for text in ["12.5", "12.000", "1,23,456", "1.2E+06", "-3", "", "1234,567"] {
            assert_eq!(formatted(text), None, "{text}");
        }
    }
}
