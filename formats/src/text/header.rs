//! `header` lines.

use super::expression::Variables;
use super::line::{Line, Result, shown, suggestion};
use crate::{Checkable, Header, Knows, Unreached, Variable};

/// Each kind of evidence, by the name that `lacks=` gives it.
pub fn evidence(knows: &mut Knows) -> [(&'static str, &mut bool); 4] {
    [
        ("synchronisation", &mut knows.synchronisation),
        ("accesses", &mut knows.accesses),
        ("returns", &mut knows.returns),
        ("completions", &mut knows.completions),
    ]
}

/// The fields that hold one text or none, by their keys.
pub fn texts(header: &mut Header) -> [(&'static str, &mut Option<String>); 14] {
    [
        ("target", &mut header.target),
        ("kernel", &mut header.kernel),
        ("file", &mut header.file),
        ("schedule", &mut header.schedule),
        ("barrier", &mut header.vocabulary.barrier),
        ("group-barrier", &mut header.vocabulary.group_barrier),
        ("lane-barrier", &mut header.vocabulary.lane_barrier),
        ("proxy-fence", &mut header.vocabulary.proxy_fence),
        ("release", &mut header.vocabulary.release),
        ("acquire", &mut header.vocabulary.acquire),
        ("private-acquire", &mut header.vocabulary.private_acquire),
        ("device-scope", &mut header.vocabulary.device_scope),
        ("unpromised", &mut header.vocabulary.unpromised),
        ("host-repair", &mut header.vocabulary.host_repair),
    ]
}

/// The fields that hold a number or none, by their keys.
pub fn counts(header: &mut Header) -> [(&'static str, &mut Option<u64>); 5] {
    [
        ("launched-groups", &mut header.launched_groups),
        ("checked-groups", &mut header.checked_groups),
        ("compared-groups", &mut header.compared_groups),
        ("global-sites", &mut header.global_sites),
        ("checked-global-sites", &mut header.checked_global_sites),
    ]
}

/// The fields that hold a list of texts, by their keys.
pub fn lists(header: &mut Header) -> [(&'static str, &mut Vec<String>); 3] {
    [
        ("gap", &mut header.gaps),
        ("unchecked", &mut header.unchecked),
        ("assumption", &mut header.assumptions),
    ]
}

/// Applies one line to `header`.
pub fn read(line: &Line, header: &mut Header) -> Result<()> {
    let mut arguments = line.arguments();
    let variables = Variables::default();
    if let Some(producer) = arguments.string("producer") {
        header.producer = producer;
    }
    for (key, field) in texts(header) {
        *field = arguments.string(key).or(field.take());
    }
    for (key, field) in lists(header) {
        field.extend(arguments.string(key));
    }
    for (key, field) in counts(header) {
        *field = variables.option(&mut arguments, key)?.or(*field);
    }
    if let Some(word) = arguments.option("checkable") {
        let list = header.checkable.get_or_insert_default();
        for item in word.value.split(',').filter(|item| !item.is_empty()) {
            let wrong = || word.error(format!("{} is not INSTRUCTION:LINE", shown(item)));
            list.push(checkable(item).ok_or_else(wrong)?);
        }
    }
    if let Some(instruction) = arguments.string("unreached") {
        let list = header.unreached.get_or_insert_default();
        let object = arguments.string("object");
        list.extend(arguments.string("at").map(|place| Unreached::new(instruction, object, place)));
    }
    if let Some(word) = arguments.option("clock") {
        header.time.get_or_insert_default().modelled =
            word.choose(&[("device", false), ("modelled", true)])?;
    }
    if let Some(name) = arguments.string("variable") {
        let memory = arguments.string("in").unwrap_or_default();
        let start = variables.option(&mut arguments, "start")?.unwrap_or(0);
        let bytes = variables.option(&mut arguments, "bytes")?.unwrap_or(0);
        let mut variable = Variable::new(name, memory, start, bytes);
        if let Some(word) = arguments.option("dimensions") {
            let extents = word.value.split(',').map(|extent| variables.part(word, extent));
            variable.dimensions = extents.collect::<Result<_>>()?;
        }
        header.variables.push(variable);
    }
    if let Some(hertz) = variables.option(&mut arguments, "hertz")? {
        header.time.get_or_insert_default().hertz = Some(hertz);
    }
    if let Some(word) = arguments.option("lacks") {
        let mut kinds = evidence(&mut header.knows);
        for name in word.value.split(',') {
            let Some((_, known)) = kinds.iter_mut().find(|(kind, _)| *kind == name) else {
                let hint = suggestion(name, kinds.iter().map(|(kind, _)| *kind));
                return Err(word.error(format!("{} is not a kind of evidence{hint}", shown(name))));
            };
            **known = false;
        }
    }
    arguments.finish()
}

fn checkable(text: &str) -> Option<Checkable> {
    let (instruction, line) = text.split_once(':')?;
    Some(Checkable::new(instruction.parse().ok()?, line.parse().ok()?))
}
