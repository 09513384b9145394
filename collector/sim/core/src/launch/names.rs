//! The names by which people know the mangled symbols of C++.

use cpp_demangle::{DemangleOptions, Symbol};
use rustc_hash::FxHashMap;

/// A longer name is of no use in a title or an option.
const LONGEST_NAME: usize = 72;
/// Substitutions let a name grow exponentially with its symbol.
const LONGEST_DEMANGLED: usize = 1 << 16;

/// A name fits several symbols. It holds the list of them.
pub(super) struct Ambiguous(pub String);

/// Text that refuses to grow without bound.
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0 += text;
        if self.0.len() > LONGEST_DEMANGLED { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// `ns::reduce<128>` for the symbol of that kernel or variable. Any other symbol is its own name.
fn qualified_name(symbol: &str) -> String {
    let demangled = || {
        let parsed = Symbol::new(symbol.starts_with("_Z").then_some(symbol)?).ok()?;
        let mut name = Bounded(String::new());
        let options = DemangleOptions::new().no_params().no_return_type();
        parsed.structured_demangle(&mut name, &options).ok().map(|()| name.0)
    };
    demangled().unwrap_or_else(|| symbol.into())
}

/// `reduce` for `ns::reduce<128>`.
fn without_qualifiers(qualified: &str) -> String {
    let mut depth = 0;
    let is_outside = |character: &char| {
        depth += i32::from(*character == '<');
        let is_outside = depth == 0;
        depth -= i32::from(*character == '>');
        is_outside
    };
    let bare: String = qualified.chars().filter(is_outside).collect();
    bare.rsplit("::").next().unwrap_or_default().into()
}

/// The name of `symbol` without namespaces and template arguments.
pub fn plain_name(symbol: &str) -> String {
    without_qualifiers(&qualified_name(symbol))
}

/// Which of `symbols` is meant by `wanted`: a symbol, or a C++ name with or without its qualifiers.
pub(super) fn find_name(wanted: &str, symbols: &[&str]) -> Result<Option<usize>, Ambiguous> {
    if let Some(exact) = symbols.iter().position(|symbol| *symbol == wanted) {
        return Ok(Some(exact));
    }
    // A C++ name stands in its mangled form behind its length.
    let plain = without_qualifiers(wanted);
    let mangled = format!("{}{plain}", plain.len());
    let mentions =
        |&index: &usize| symbols[index].starts_with("_Z") && symbols[index].contains(&mangled);
    let candidates: Vec<_> = (0..symbols.len()).filter(mentions).collect();
    if let ([only], true) = (&candidates[..], plain == wanted) {
        return Ok(Some(*only));
    }
    let tight = |name: &str| name.replace(' ', "");
    let is_qualified = |&index: &usize| tight(&qualified_name(symbols[index])) == tight(wanted);
    let mut found: Vec<_> = candidates.iter().copied().filter(is_qualified).collect();
    if found.is_empty() {
        found = candidates.into_iter().filter(|&it| plain_name(symbols[it]) == wanted).collect();
    }
    if found.len() > 1 {
        let all: Vec<_> = found.iter().map(|&index| symbols[index]).collect();
        return Err(Ambiguous(all.join(", ")));
    }
    Ok(found.pop())
}

/// For each symbol, the shortest name that tells it from the others. Where every such name is too
/// long to read, it is the plain name, which several then share.
pub fn short_names(symbols: &[&str]) -> Vec<String> {
    let qualified: Vec<_> = symbols.iter().map(|symbol| qualified_name(symbol)).collect();
    let plain: Vec<_> = qualified.iter().map(|name| without_qualifiers(name)).collect();
    let [plain_counts, qualified_counts] = [&plain, &qualified].map(|names| {
        let mut counts: FxHashMap<&str, usize> = FxHashMap::default();
        names.iter().for_each(|name| *counts.entry(name).or_default() += 1);
        counts
    });
    let short = |index: usize| {
        let unique = [
            (&*plain[index], plain_counts[&*plain[index]] == 1),
            (&*qualified[index], qualified_counts[&*qualified[index]] == 1),
            (symbols[index], true),
        ];
        let found =
            unique.iter().find(|(name, is_unique)| *is_unique && name.len() <= LONGEST_NAME);
        found.map_or(&*plain[index], |(name, _)| name).to_owned()
    };
    (0..symbols.len()).map(short).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SYMBOLS: [&str; 6] = [
        "copy",
        "_ZN2ns4scanEPf",
        "_Z6reduceILi128EEvPf",
        "_Z6reduceILi256EEvPf",
        "_Z4fillPf",
        "_Z4fillPi",
    ];

    #[test]
    fn each_short_name_finds_its_symbol() {
        let names = short_names(&SYMBOLS);
        assert_eq!(names, ["copy", "scan", "reduce<128>", "reduce<256>", "_Z4fillPf", "_Z4fillPi"]);
        for (index, name) in names.iter().enumerate() {
            assert_eq!(find_name(name, &SYMBOLS).ok(), Some(Some(index)));
        }
        assert_eq!(find_name("ns::scan", &SYMBOLS).ok(), Some(Some(1)));
        assert_eq!(find_name("reduce<64>", &SYMBOLS).ok(), Some(None));
        assert!(find_name("reduce", &SYMBOLS).is_err());
    }
}
