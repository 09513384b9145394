//! Puts a launch into device memory: its buffers, its variables and its parameter bytes.
//!
//! Each buffer has a window of addresses. That of an argument goes by its position, and the buffers
//! that fields point to take the windows that are left.

use std::ops::Range;

use rustc_hash::FxHashMap;
use trace_device::{Bytes, DeviceMemory, Origin, Purpose, Taint, stand_in};

use super::names::plain_name;
use super::{BUFFER_SPACING, Buffer, Contents, Field, Launch, Symbol, TensorMap, Value};
use super::{Variable, VariableStart};

/// How a target takes a launch.
#[derive(Clone, Copy)]
#[expect(clippy::exhaustive_structs, reason = "it is no part of the stable API")]
pub struct Convention {
    /// The most dynamic shared memory that a launch may ask for.
    pub most_shared_bytes: u32,
    /// The first address above those that buffers may have.
    pub buffers_end: u64,
    /// Its bytes for a tensor map of the buffer at an address.
    pub encode_map: fn(&TensorMap, u64) -> Vec<u8>,
}

/// The device's form of `contents`.
pub fn device_contents(contents: &Contents) -> trace_device::Contents {
    match contents {
        Contents::Unknown => trace_device::Contents::unknown(),
        Contents::Known { start, fill } => {
            trace_device::Contents::new(start.clone(), fill.clone().unwrap_or_default())
        }
    }
}

/// A memory that holds the buffers of the arguments of `launch`, each at its [`Launch::address`].
pub fn memory_of(launch: &Launch) -> DeviceMemory {
    let mut memory = DeviceMemory::default();
    for (index, argument) in launch.args.iter().enumerate() {
        // A scalar gets an empty buffer, so that buffers and arguments have the same numbers.
        let empty = Buffer::new(0, Contents::Unknown);
        let buffer = argument.value.buffer().unwrap_or(&empty);
        let address = allocate(&mut memory, launch.address(index), &argument.name, buffer);
        debug_assert!(address.is_some());
    }
    memory
}

fn allocate(memory: &mut DeviceMemory, address: u64, name: &str, buffer: &Buffer) -> Option<u64> {
    let reserved = address..address + BUFFER_SPACING;
    let bytes = buffer.bytes.min(BUFFER_SPACING);
    memory.allocate_at(
        reserved,
        name,
        bytes,
        device_contents(&buffer.contents),
        Purpose::Buffer,
    )?;
    memory.set_element_bytes(address, buffer.element_bytes);
    if buffer.is_unwritten {
        memory.mark_unwritten(address);
    }
    Some(address)
}

impl Launch {
    /// Adds the launch to the memory that its kernel was loaded into, and returns the parameter
    /// bytes. `parameters` says where each lies in those.
    pub(crate) fn place(
        &self,
        parameters: &[Range<u32>],
        convention: Convention,
        memory: &mut DeviceMemory,
    ) -> Result<Bytes, String> {
        let mut placer = Placer { launch: self, memory, convention, next_window: 0 };
        let size = parameters.iter().map(|range| range.end).max().unwrap_or(0);
        let mut bytes = Bytes::zeroed(size as usize);
        for (index, (argument, range)) in self.args.iter().zip(parameters).enumerate() {
            let start = u64::from(range.start);
            let Value::Structure(structure) = &argument.value else {
                let value =
                    placer.value(&argument.value, &argument.name, Some(self.address(index)))?;
                bytes.write(start, &value[..value.len().min(range.len())], Taint::KNOWN);
                continue;
            };
            let origin = placer.memory.add_origin(Origin::Structure(argument.name.as_str().into()));
            let stand_ins = (start..).flat_map(|seed| stand_in(!seed).to_le_bytes());
            bytes.write(start, &Vec::from_iter(stand_ins.take(range.len())), origin);
            for field in &structure.fields {
                let value = placer.field(field, &argument.name)?;
                bytes.write(start + u64::from(field.offset), &value, Taint::KNOWN);
            }
        }
        let stated: FxHashMap<_, _> = self.symbols.iter().map(|it| (&it.name, it)).collect();
        for variable in &self.signature.variables {
            placer.variable(variable, stated.get(&variable.name).copied())?;
        }
        Ok(bytes)
    }
}

struct Placer<'m> {
    launch: &'m Launch,
    memory: &'m mut DeviceMemory,
    convention: Convention,
    /// No window below this one is left.
    next_window: usize,
}

impl Placer<'_> {
    /// The bytes of a value that is no structure. If it has a buffer, that is put at `wanted` if
    /// the target has such an address.
    fn value(&mut self, value: &Value, name: &str, wanted: Option<u64>) -> Result<Vec<u8>, String> {
        let mut address = 0;
        let end = self.convention.buffers_end;
        let within = value.buffer().and_then(|buffer| buffer.within);
        if let Some(within) = within {
            address = Some(self.launch.address_within(within))
                .filter(|&address| address < end)
                .ok_or_else(|| format!("`{name}` lies `within` too late an argument"))?;
        } else if let Some(buffer) = value.buffer() {
            let window = wanted.filter(|&it| it < end).unwrap_or_else(|| self.spare_window());
            address = (window < end)
                .then(|| allocate(self.memory, window, name, buffer))
                .flatten()
                .ok_or_else(|| format!("too many buffers: there is no room for `{name}`"))?;
            address += buffer.start;
        }
        Ok(match value {
            Value::Scalar(bytes) => bytes.clone(),
            Value::Pointer(Buffer { bytes: 0, within: None, .. }) => vec![0; 8],
            Value::Pointer(_) => address.to_le_bytes().into(),
            Value::TensorMap(map) => (self.convention.encode_map)(map, address),
            Value::Structure(_) => Vec::new(),
        })
    }

    fn spare_window(&mut self) -> u64 {
        let args = &self.launch.args;
        while args.get(self.next_window).is_some_and(|it| it.value.buffer().is_some()) {
            self.next_window += 1;
        }
        self.next_window += 1;
        self.launch.address(self.next_window - 1)
    }

    fn field(&mut self, field: &Field, whole: &str) -> Result<Vec<u8>, String> {
        self.value(&field.value, &field.name_in(whole), None)
    }

    fn variable(&mut self, variable: &Variable, stated: Option<&Symbol>) -> Result<(), String> {
        let is_unknown = variable.is_named && variable.start == VariableStart::Unknown;
        let Some(start) = variable.address.filter(|_| is_unknown || stated.is_some()) else {
            return Ok(());
        };
        let name = plain_name(&variable.name);
        let origin = self.memory.add_origin(Origin::Variable(name.as_str().into()));
        let unknown = trace_device::Contents::unknown();
        self.memory.define(start..start + variable.bytes, unknown, origin);
        let Some(symbol) = stated else { return Ok(()) };
        let end = start + symbol.bytes.unwrap_or(variable.bytes);
        self.memory.define(start..end, device_contents(&symbol.contents), origin);
        for field in &symbol.fields {
            let value = self.field(field, &name)?;
            self.memory.write(start + u64::from(field.offset), &value, Taint::KNOWN);
        }
        Ok(())
    }
}
