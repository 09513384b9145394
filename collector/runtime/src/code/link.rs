//! Joins separately compiled PTX into one text, as a device linker would join their objects.
//!
//! It works line by line on what compilers write. Each unit's private names and file numbers are
//! made its own, and a variable keeps only its first definition.

use rustc_hash::FxHashSet;

/// The file numbers that each unit may use.
const FILES_IN_UNIT: usize = 1 << 12;

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_$%".contains(character)
}

/// What one line declares outside any function.
struct Declaration<'a> {
    name: &'a str,
    linkage: Option<&'a str>,
    is_variable: bool,
}

fn declarations(text: &str) -> impl Iterator<Item = (&str, Option<Declaration<'_>>)> {
    let mut depth = 0;
    text.lines().map(move |line| {
        let code = line.split("//").next().unwrap_or_default();
        let declared = if depth == 0 { declaration(code) } else { None };
        depth += code.matches('{').count() as i64 - code.matches('}').count() as i64;
        (line, declared)
    })
}

fn declaration(code: &str) -> Option<Declaration<'_>> {
    let words = || code.split_whitespace();
    let linkage =
        words().next().filter(|it| [".visible", ".extern", ".weak", ".common"].contains(it));
    let kind = words().nth(linkage.iter().count())?;
    let is_variable = [".global", ".const", ".shared"].contains(&kind);
    let rest = code.split_once(kind)?.1.trim_start();
    let before_name = match kind {
        _ if is_variable => rest.split(['=', '[', ';']).next()?,
        ".func" if rest.starts_with('(') => rest.split_once(')')?.1.split(['(', ';']).next()?,
        ".func" | ".entry" => rest.split(['(', ';']).next()?,
        _ => return None,
    };
    Some(Declaration { name: before_name.split_whitespace().last()?, linkage, is_variable })
}

pub(crate) fn link(units: &[String]) -> String {
    if let [only] = units {
        return only.clone();
    }
    let all = || units.iter().flat_map(|text| declarations(text)).filter_map(|(_, it)| it);
    let is_shared = |it: &Declaration| it.linkage.is_some_and(|linkage| linkage != ".extern");
    let defined: FxHashSet<_> = all().filter(is_shared).map(|it| it.name).collect();
    let mut placed = FxHashSet::default();
    let mut taken: FxHashSet<_> = defined.clone();
    let mut linked = String::new();
    for (unit, text) in units.iter().enumerate() {
        let private = declarations(text).filter_map(|(_, it)| it.filter(|it| it.linkage.is_none()));
        let private: FxHashSet<_> = private.map(|it| it.name).collect();
        let clashing: FxHashSet<_> =
            private.into_iter().filter(|name| !taken.insert(name)).collect();
        for (line, declared) in declarations(text) {
            let first_word = line.split_whitespace().next().unwrap_or_default();
            let is_heading = [".version", ".target", ".address_size"].contains(&first_word);
            let is_again =
                declared.filter(|it| it.is_variable && it.linkage.is_some()).is_some_and(|it| {
                    it.linkage == Some(".extern") && defined.contains(it.name)
                        || !placed.insert(it.name)
                });
            if !(is_heading && unit > 0 || is_again) {
                linked += &renamed(line, unit, &clashing);
            }
            linked.push('\n');
        }
    }
    linked
}

fn renamed(line: &str, unit: usize, clashing: &FxHashSet<&str>) -> String {
    let is_location = matches!(line.split_whitespace().next(), Some(".loc" | ".file"));
    let mut text = String::new();
    let mut before = "";
    for piece in line.split_inclusive(|character| !is_in_name(character)) {
        let word = piece.trim_end_matches(|character| !is_in_name(character));
        match word.parse::<usize>() {
            Ok(file) if is_location && ["loc", "file", "inlined_at"].contains(&before) => {
                text += &(file.saturating_add(unit * FILES_IN_UNIT)).to_string();
            }
            _ if clashing.contains(word) && !text.ends_with('.')
                || word.starts_with("$L__info_string") =>
            {
                text += &format!("{word}${unit}");
            }
            _ => text += word,
        }
        text += &piece[word.len()..];
        before = if word.is_empty() { before } else { word };
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_names_stay_apart_and_shared_ones_meet() {
        let first =
            ".version 8.0\n.extern .global .u32 total;\n.global .b8 $str[1] = {1};\n.loc 1 2 3";
        let second = ".version 8.0\n.visible .global .u32 total;\n.global .b8 $str[1] = {2};\n\
            .visible .func (.param .b32 r) f()\n{\nmov.u64 %rd1, $str;\n\
            .loc 1 2 3, inlined_at 2 1 1\n}";
        let linked = link(&[first.into(), second.into()]);
        let expected = ".version 8.0\n\n.global .b8 $str[1] = {1};\n.loc 1 2 3\n\n\
            .visible .global .u32 total;\n.global .b8 $str$1[1] = {2};\n\
            .visible .func (.param .b32 r) f()\n{\nmov.u64 %rd1, $str$1;\n\
            .loc 4097 2 3, inlined_at 4098 1 1\n}\n";
        assert_eq!(linked, expected);
    }
}
