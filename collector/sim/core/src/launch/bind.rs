//! Gives each parameter of a kernel its argument: from an option, else from the launch file, else
//! an assumed one.

use rustc_hash::FxHashMap;

use super::stated::Given;
use super::structure::extent;
use super::{Argument, Buffer, Contents, Guess, LaunchFile, Parameter, ParameterKind, ScalarType};
use super::{Signature, Structure, Value};
use crate::Error;
use crate::wording::nearest_hint;

/// It is a multiple of 16, as Triton's hints promise, and takes a loop over tiles round a few
/// times.
const ASSUMED_INTEGER: u64 = 256;
const ASSUMED_BUFFER_BYTES: u64 = 1 << 31;
/// A longer name is a mangled one, and the position is easier to type.
const LONGEST_KEY: usize = 24;
/// A longer name would drown the message that it stands in.
const LONGEST_NAME: usize = 64;

/// The arguments of a launch.
#[derive(Default)]
pub(super) struct Bound {
    /// One for each parameter.
    pub args: Vec<Argument>,
    /// The integers among them that were assumed.
    pub integers: Vec<Guess>,
    /// Some pointer was given a buffer of an assumed size.
    pub has_assumed_buffer: bool,
    /// An override gives an integer more than the file does.
    pub has_raised_integer: bool,
}

/// What a launch file says of one parameter.
#[derive(Clone, Copy)]
struct Stated<'a> {
    /// How many entries of `args` stand before it.
    entry: usize,
    name: &'a str,
    value: StatedValue<'a>,
}

#[derive(Clone, Copy)]
enum StatedValue<'a> {
    Number(&'a str),
    Typed(&'a Value),
}

impl<'a> Stated<'a> {
    fn typed(entry: usize, argument: &'a Argument) -> Self {
        Self { entry, name: &argument.name, value: StatedValue::Typed(&argument.value) }
    }
}

impl LaunchFile {
    pub(super) fn bind(
        &self,
        kernel: &Signature,
        assumptions: &mut Vec<String>,
    ) -> Result<Bound, Error> {
        let parameters = &kernel.parameters;
        let stated = self.stated_by_position(kernel)?;
        let name_of = |index: usize| argument_name(index, stated[index], &parameters[index]);
        let names: Vec<_> = (0..parameters.len()).map(name_of).collect();
        let overrides = self.overrides_by_position(&names, parameters)?;
        let mut bound = Bound::default();
        let mut scalars = Vec::new();
        for (index, (parameter, name)) in parameters.iter().zip(names).enumerate() {
            let fault = |problem| Error::new(format!("`{name}`: {problem}"));
            let value = match (overrides[index], stated[index]) {
                (Some(text), _) => scalar(parameter, text).map_err(fault)?,
                (None, Some(stated)) => self.fitted(stated, &name, index, parameter)?,
                (None, None) if parameter.kind == ParameterKind::Pointer => {
                    bound.has_assumed_buffer = true;
                    Value::Pointer(Buffer::new(ASSUMED_BUFFER_BYTES, Contents::Unknown))
                }
                (None, None) => {
                    let text = assumed_scalar(parameter);
                    let number = scalar(parameter, &text);
                    scalars.extend(number.is_ok().then(|| format!("{name} = {text}")));
                    let unknown = Structure { bytes: Some(parameter.bytes), fields: Vec::new() };
                    number.unwrap_or(Value::Structure(unknown))
                }
            };
            if let (Some(_), Some(stated)) = (overrides[index], stated[index])
                && parameter.kind == ParameterKind::Integer
                && let Ok(Value::Scalar(old)) = self.fitted(stated, &name, index, parameter)
                && let Value::Scalar(new) = &value
            {
                bound.has_raised_integer |= new.iter().rev().gt(old.iter().rev());
            }
            let argument = Argument { name, value };
            let is_from_triton = self.assumed_args.contains(&index);
            let is_assumed =
                overrides[index].is_none() && (stated[index].is_none() || is_from_triton);
            if is_assumed && parameter.kind == ParameterKind::Integer {
                // Triton specialises a kernel for arguments that are multiples of 16.
                let multiple_of = if is_from_triton { 16 } else { 1 };
                bound.integers.extend(guessed_integer(index, &argument, multiple_of));
            }
            bound.args.push(argument);
        }
        if bound.has_assumed_buffer {
            assumptions.push("each pointer has its own buffer of unknown contents".into());
        }
        assumptions.extend((!scalars.is_empty()).then(|| scalars.join(", ")));
        Ok(bound)
    }

    fn stated_by_position(&self, kernel: &Signature) -> Result<Vec<Option<Stated<'_>>>, Error> {
        let parameters = &kernel.parameters;
        let named = parameters.iter().enumerate().filter(|(_, it)| !it.name.is_empty());
        // A parameter also answers to what reports call it, unless that is another's name.
        let shown = parameters.iter().enumerate().map(|(index, it)| argument_name(index, None, it));
        let shown = Vec::from_iter(shown);
        let names = shown.iter().map(String::as_str).zip(0..);
        let positions: FxHashMap<_, _> =
            names.chain(named.map(|(index, it)| (&*it.name, index))).collect();
        if let Some(args) = &self.args {
            return self.listed_by_position(args, kernel, &positions);
        }
        let mut all = vec![None; parameters.len()];
        for (entry, (key, given)) in self.keyed_args.iter().enumerate() {
            let fault = |problem| self.error_at(self.positions.argument(entry), problem);
            let index = positions.get(&**key).copied().or_else(|| key.parse().ok());
            let place = index.and_then(|index| all.get_mut(index)).ok_or_else(|| {
                let hint = nearest_hint(key, parameter_names(parameters));
                fault(format!("`{}` has no parameter `{key}`{hint}", kernel.name))
            })?;
            let stated = match given {
                Given::Number(text) => Stated { entry, name: "", value: StatedValue::Number(text) },
                Given::Typed(argument) => Stated::typed(entry, argument),
            };
            if place.replace(stated).is_some() {
                return Err(fault(format!("the parameter `{key}` is given twice")));
            }
        }
        Ok(all)
    }

    /// A list goes by name if each entry names another parameter, and otherwise by position.
    fn listed_by_position<'a>(
        &self,
        args: &'a [Argument],
        kernel: &Signature,
        positions: &FxHashMap<&str, usize>,
    ) -> Result<Vec<Option<Stated<'a>>>, Error> {
        let wanted = kernel.parameters.len();
        let stated = args.iter().enumerate().map(|(entry, it)| Stated::typed(entry, it));
        let mut by_name = vec![None; wanted];
        let stray = stated.clone().find(|&it| {
            positions.get(it.name).is_none_or(|&index| by_name[index].replace(it).is_some())
        });
        if stray.is_none() && !args.is_empty() {
            return Ok(by_name);
        } else if args.len() == wanted {
            return Ok(stated.map(Some).collect());
        }
        let mut problem =
            format!("`args` has {} entries, but `{}` takes {wanted}", args.len(), kernel.name);
        let is_misnamed = |it: &Stated| !it.name.is_empty() && !positions.contains_key(it.name);
        if let Some(Stated { name, .. }) = stray.filter(is_misnamed) {
            let hint = nearest_hint(name, parameter_names(&kernel.parameters));
            problem += &format!(", and has no parameter `{name}`{hint}");
        }
        Err(self.error("args", problem))
    }

    fn overrides_by_position(
        &self,
        names: &[String],
        parameters: &[Parameter],
    ) -> Result<Vec<Option<&str>>, Error> {
        let mut values = vec![None; names.len()];
        for (key, value) in &self.overrides {
            let index = (names.iter().position(|name| name == key))
                .or_else(|| parameters.iter().position(|it| it.name == *key && !key.is_empty()))
                .or_else(|| key.parse().ok());
            let place = index.and_then(|index| values.get_mut(index)).ok_or_else(|| {
                let hint = nearest_hint(key, names.iter().map(String::as_str));
                Error::new(format!("the kernel has no argument `{key}`{hint}"))
            })?;
            *place = Some(value.as_str());
        }
        Ok(values)
    }

    /// The stated value, if it has the size of `parameter`, which stands at `index`.
    fn fitted(
        &self,
        stated: Stated,
        name: &str,
        index: usize,
        parameter: &Parameter,
    ) -> Result<Value, Error> {
        let fault = |problem| self.error_at(self.positions.argument(stated.entry), problem);
        let value = match stated.value {
            StatedValue::Typed(value) => value,
            StatedValue::Number(text) => {
                return scalar(parameter, text).map_err(|it| fault(format!("`{name}`: {it}")));
            }
        };
        let given = value.size();
        let wanted = parameter.bytes;
        match value {
            Value::Structure(Structure { bytes: None, fields })
                if extent(fields) <= wanted.into() =>
            {
                Ok(Value::Structure(Structure { bytes: Some(wanted), fields: fields.clone() }))
            }
            _ if given == u64::from(wanted) => Ok(value.clone()),
            // Compilers widen a truth value as they please.
            Value::Scalar(bytes) if matches!(bytes[..], [0 | 1]) && wanted == 4 => {
                Ok(Value::Scalar(vec![bytes[0], 0, 0, 0]))
            }
            _ => Err(fault(format!(
                "`{name}` has {given} bytes, but parameter {index} of the kernel has {wanted}"
            ))),
        }
    }
}

fn parameter_names(parameters: &[Parameter]) -> impl Iterator<Item = &str> {
    parameters.iter().map(|parameter| &*parameter.name).filter(|name| !name.is_empty())
}

fn argument_name(index: usize, stated: Option<Stated>, parameter: &Parameter) -> String {
    // A compiler's name for a buffer holds only its position, behind a symbol that may be mangled.
    let is_generated = parameter.name.ends_with(&format!("_param_{index}"));
    let short = format!("arg{index}");
    let is_shortened = is_generated && parameter.kind == ParameterKind::Pointer;
    let own = if is_shortened { &short } else { &parameter.name };
    let own = Some(&**own).filter(|name| name.len() <= LONGEST_NAME);
    let names = [stated.map(|it| it.name), Some(&parameter.source_name), own];
    let name = names.into_iter().flatten().find(|name| !name.is_empty());
    name.map_or_else(|| format!("argument {index}"), str::to_owned)
}

fn guessed_integer(index: usize, argument: &Argument, multiple_of: u64) -> Option<Guess> {
    let Argument { name, value: Value::Scalar(bytes) } = argument else { return None };
    let is_typable = name.len() <= LONGEST_KEY && !name.contains(' ');
    let key = if is_typable { name.clone() } else { index.to_string() };
    Some(Guess::Integer { key, value: super::scalar::number(bytes), multiple_of })
}

fn assumed_scalar(parameter: &Parameter) -> String {
    let large = parameter.kind == ParameterKind::Integer && parameter.bytes > 1;
    if large { ASSUMED_INTEGER.to_string() } else { "1".into() }
}

/// `text` as a value of `parameter`. A decimal point makes it a float, since assembly may not show
/// the type.
fn scalar(parameter: &Parameter, text: &str) -> Result<Value, String> {
    let prefix = match parameter.kind {
        ParameterKind::Integer if !text.contains('.') => "i",
        ParameterKind::Integer | ParameterKind::Float => "fp",
        _ => "none",
    };
    let kind = ScalarType::named(&format!("{prefix}{}", u64::from(parameter.bytes) * 8))
        .ok_or("it is not a scalar")?;
    let mut bytes = Vec::new();
    kind.encode(&serde_json::from_str(text).unwrap_or_else(|_| text.into()), &mut bytes)?;
    Ok(Value::Scalar(bytes))
}
