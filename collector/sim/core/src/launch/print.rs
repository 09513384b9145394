//! Writes a launch as a launch file, with an argument on each line.

use serde_json::{Value as Json, json};

use super::scalar::number;
use super::{Buffer, Contents, Field, Launch, ParameterKind, Symbol, Value};
use super::{VariableStart, Within};

/// It keeps every report from passing off the printed values as the user's.
const TEMPLATE_ASSUMPTION: &str = "the values that `trace-analyze launch-file` printed; \
    remove this line from the launch file once they are the real ones";

/// The keys of an object with the text of their values, in the order in which they are read best.
type Keys = Vec<(&'static str, String)>;

/// The text of a launch file that states all of `launch`.
pub fn stated_text(launch: &Launch) -> String {
    let symbols = launch.symbols.iter().map(|symbol| (&*symbol.name, symbol_text(symbol)));
    launch_text(launch, &launch.assumptions, symbols.collect()) + "\n"
}

/// The text of a launch file to fill in. It lists every variable that each kernel uses.
pub fn template_text(launches: &[Launch]) -> String {
    let text = |launch| launch_text(launch, &[TEMPLATE_ASSUMPTION.into()], all_symbols(launch));
    match launches {
        [only] => text(only) + "\n",
        _ => block('[', launches.iter().map(text), ']') + "\n",
    }
}

fn all_symbols(launch: &Launch) -> Vec<(&str, String)> {
    let mut symbols = Vec::new();
    for variable in launch.signature.variables.iter().filter(|it| it.concerns_the_user()) {
        let stated = launch.symbols.iter().find(|symbol| symbol.name == variable.name);
        let bytes = ("bytes", variable.bytes.to_string());
        let text = match (stated, variable.start) {
            (Some(symbol), _) => symbol_text(symbol),
            (None, VariableStart::Initialised) => "null".into(),
            (None, VariableStart::Zero) => line(vec![bytes, key("fill", "zero")]),
            (None, VariableStart::Unknown) => line(vec![bytes]),
        };
        symbols.push((&*variable.name, text));
    }
    symbols
}

fn launch_text(launch: &Launch, assumptions: &[String], symbols: Vec<(&str, String)>) -> String {
    let argument_text = |index: usize| {
        let kind = launch.signature.parameters.get(index).map(|parameter| parameter.kind);
        let argument = &launch.args[index];
        line([vec![key("name", &*argument.name)], value_keys(&argument.value, kind)].concat())
    };
    let mut keys = vec![key("kernel", &*launch.kernel)];
    keys.extend(launch.label.as_deref().map(|label| key("label", label)));
    keys.extend([
        key("grid", launch.grid),
        key("block", launch.block),
        key("cluster", launch.cluster),
        key("shared_bytes", launch.shared_bytes),
    ]);
    keys.extend(launch.cooperative.then(|| key("cooperative", true)));
    keys.extend(launch.resident.map(|resident| key("resident", resident)));
    keys.extend((launch.repeat > 1).then(|| key("repeat", launch.repeat)));
    keys.extend([
        key("assumptions", assumptions),
        ("args", block('[', (0..launch.args.len()).map(argument_text), ']')),
    ]);
    if !symbols.is_empty() {
        keys.push(("symbols", block('{', symbols.into_iter().map(member), '}')));
    }
    block('{', keys.into_iter().map(member), '}')
}

fn symbol_text(symbol: &Symbol) -> String {
    let mut keys = Vec::from_iter(symbol.bytes.map(|bytes| key("bytes", bytes)));
    keys.extend(contents_keys(&symbol.contents, 0));
    keys.extend((!symbol.fields.is_empty()).then(|| fields_key(&symbol.fields)));
    line(keys)
}

/// `kind` is that of the parameter, if the value is an argument.
fn value_keys(value: &Value, kind: Option<ParameterKind>) -> Keys {
    match value {
        Value::Scalar(bytes) => scalar_keys(bytes, kind),
        Value::Pointer(buffer) => [vec![key("type", "ptr")], buffer_keys(buffer)].concat(),
        Value::TensorMap(map) => {
            let shape = vec![
                key("type", "tensormap"),
                key("shape", &map.shape[..]),
                key("strides", &map.strides[..]),
                key("box", &map.tile[..]),
                key("element_bytes", map.element_bytes),
                key("swizzle_bytes", map.swizzle_bytes),
            ];
            let corners = map.corners.iter().map(|corners| key("corners", &corners[..]));
            [shape, corners.collect(), buffer_keys(&map.buffer)].concat()
        }
        Value::Structure(it) => {
            vec![key("type", "struct"), key("bytes", value.size()), fields_key(&it.fields)]
        }
    }
}

/// A scalar is given by its bits, unless it is a float that a number can say exactly.
fn scalar_keys(bytes: &[u8], kind: Option<ParameterKind>) -> Keys {
    let bits = 8 * bytes.len();
    let float = match bits {
        32 => f32::from_bits(number(bytes) as u32).into(),
        64 => f64::from_bits(number(bytes)),
        _ => f64::NAN,
    };
    if kind == Some(ParameterKind::Float) && float.is_normal() {
        vec![key("type", format!("fp{bits}")), key("value", float)]
    } else if matches!(bits, 8 | 16 | 32 | 64) {
        vec![key("type", format!("u{bits}")), key("value", number(bytes))]
    } else {
        vec![key("type", "struct"), key("element", "u8"), key("values", bytes)]
    }
}

fn fields_key(fields: &[Field]) -> (&'static str, String) {
    let field_text = |field: &Field| {
        let mut keys = vec![key("offset", field.offset)];
        keys.extend((!field.name.is_empty()).then(|| key("name", &*field.name)));
        line([keys, value_keys(&field.value, None)].concat())
    };
    ("fields", block('[', fields.iter().map(field_text), ']'))
}

fn buffer_keys(buffer: &Buffer) -> Keys {
    let mut keys = vec![key("bytes", buffer.bytes)];
    keys.extend(contents_keys(&buffer.contents, buffer.element_bytes.into()));
    keys.extend(buffer.is_unwritten.then(|| key("fill", "none")));
    let within = |it: Within| ("within", line(vec![key("arg", it.arg), key("offset", it.offset)]));
    keys.extend(buffer.within.map(within));
    keys.extend((buffer.start > 0).then(|| key("start", buffer.start)));
    keys
}

/// `element_bytes` is 0 if nothing says what the elements are.
fn contents_keys(contents: &Contents, element_bytes: usize) -> Keys {
    let element = |size: usize| key("element", format!("u{}", 8 * size));
    let Contents::Known { start, fill } = contents else {
        return Vec::from_iter((element_bytes > 0).then(|| element(element_bytes)));
    };
    let size = match fill.as_deref() {
        None | Some([0]) if element_bytes > 0 && start.len() % element_bytes == 0 => element_bytes,
        fill => fill.map_or(1, <[u8]>::len),
    };
    let mut keys = vec![element(size)];
    keys.push(key("values", Vec::from_iter(start.chunks(size).map(number))));
    keys.extend(fill.as_deref().map(|fill| key("fill", number(fill))));
    keys
}

fn key(name: &'static str, value: impl Into<Json>) -> (&'static str, String) {
    (name, value.into().to_string())
}

fn member((name, value): (&str, String)) -> String {
    format!("{}: {value}", json!(name))
}

/// An object on one line.
fn line(keys: Keys) -> String {
    format!("{{{}}}", Vec::from_iter(keys.into_iter().map(member)).join(", "))
}

/// A list or an object with an item on each line.
fn block(open: char, items: impl Iterator<Item = String>, close: char) -> String {
    let items: Vec<_> = items.map(|item| format!("\n{item}").replace('\n', "\n  ")).collect();
    let end = if items.is_empty() { "" } else { "\n" };
    format!("{open}{}{end}{close}", items.join(","))
}
