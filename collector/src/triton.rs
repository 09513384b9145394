//! The launch of a kernel in Triton's cache, from the metadata and the IR beside it.
//!
//! The cache holds the block, the shared memory and the arguments' names and types. It holds no
//! grid, value or size, so those are assumed, and the launch says so.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Value as Json, json};
use trace_sim::{Argument, LaunchFile};

use crate::{Error, read_text};

const LARGEST_FILE: u64 = 64 << 20;
/// A multiple of every usual tile, which takes a pipelined loop well past its prologue.
const ASSUMED_INTEGER: u64 = 1024;
/// Under 2 GiB, as AMD's `tt.pointer_range` hint promises.
const ASSUMED_BYTES: u64 = 1 << 30;

/// What matters in `NAME.json`.
#[derive(Deserialize)]
struct Metadata {
    name: String,
    target: TritonTarget,
    num_warps: u32,
    num_stages: Option<u32>,
    num_ctas: Option<u32>,
    shared: u32,
    triton_version: Option<String>,
    global_scratch_size: Option<u64>,
    profile_scratch_size: Option<u64>,
    tensordesc_meta: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
struct TritonTarget {
    warp_size: u32,
}

#[derive(Deserialize)]
struct Descriptor {
    #[serde(default)]
    swizzle: u32,
    #[serde(default)]
    elem_size: u32,
    block_size: Vec<u32>,
}

/// The launch, if `kernel` lies in a cache. A cache holds many kernels, so `values` may name
/// arguments that this one lacks.
pub(crate) fn launch(
    kernel: &Path,
    values: &[(String, String)],
) -> Result<Option<LaunchFile>, Error> {
    let path = kernel.with_extension("json");
    // Gluon kernels start at the GPU dialect.
    let ir_path = ["ttir", "ttgir"]
        .map(|ending| kernel.with_extension(ending))
        .into_iter()
        .find(|it| it.is_file());
    let Some(ir_path) = ir_path.filter(|_| path.is_file()) else { return Ok(None) };
    let metadata: Metadata =
        trace_sim::from_json(&read_text(&path, LARGEST_FILE)?).map_err(|e| e.in_file(&path))?;
    let ir = read_text(&ir_path, LARGEST_FILE)?;
    let parameters = parameters(&ir)
        .ok_or_else(|| Error::new("it has no `tt.func public` line").in_file(&ir_path))?;
    metadata.launch(&parameters, values).map(Some).map_err(|error| error.in_file(&ir_path))
}

impl Metadata {
    fn launch(
        &self,
        parameters: &[(&str, &str)],
        values: &[(String, String)],
    ) -> Result<LaunchFile, Error> {
        let mut launch = LaunchFile::default();
        let mut args = Vec::new();
        let mut assumed = Vec::new();
        let mut descriptors = self.tensordesc_meta.iter().flatten();
        for (index, &(name, kind)) in parameters.iter().enumerate() {
            let given = values.iter().rfind(|(key, _)| key == name || key.parse() == Ok(index));
            let argument = argument(name, kind, &mut descriptors);
            match (given, argument.get("value")) {
                (Some((_, value)), _) => launch.overrides.push((index.to_string(), value.clone())),
                (None, Some(value)) => {
                    assumed.push(format!("{name} = {value}"));
                    // A descriptor's own sides come as arguments too, and must agree with it.
                    let is_free_integer = *value == ASSUMED_INTEGER && !name.contains('.');
                    launch.assumed_args.extend(is_free_integer.then_some(index));
                }
                (None, None) => {}
            }
            args.push(argument);
        }
        args.extend(self.scratch());
        let args: Vec<Argument> =
            serde_json::from_value(args.into()).map_err(|e| Error::new(e.to_string()))?;
        launch.args = Some(args);
        launch.kernel = Some(self.name.clone());
        launch.label = Some(self.label());
        launch.block = Some([self.num_warps.saturating_mul(self.target.warp_size), 1, 1]);
        launch.cluster = self.num_ctas.filter(|&ctas| ctas > 1).map(|ctas| [ctas, 1, 1]);
        launch.shared_bytes = Some(self.shared);
        launch.assumptions.extend((!assumed.is_empty()).then(|| assumed.join(", ")));
        launch.assumptions.push(match self.tensordesc_meta.as_deref() {
            Some([_, ..]) => {
                format!(
                    "each tensor has unknown contents, and a descriptor's sides are \
                 {ASSUMED_INTEGER}"
                )
            }
            _ => "each tensor has unknown contents".into(),
        });
        Ok(launch)
    }

    fn label(&self) -> String {
        let options =
            [("num_stages", self.num_stages), ("num_ctas", self.num_ctas.filter(|&ctas| ctas > 1))];
        let others =
            options.iter().filter_map(|(name, value)| Some(format!(", {name}={}", (*value)?)));
        format!("num_warps={}{}", self.num_warps, others.collect::<String>())
    }

    /// The pointers that Triton appends. AMD's metadata names them later than its kernels took
    /// them.
    fn scratch(&self) -> impl Iterator<Item = Json> {
        let global = self.global_scratch_size.or(self.triton_version.as_ref().map(|_| 0));
        let sizes = [("global_scratch", global), ("profile_scratch", self.profile_scratch_size)];
        sizes.into_iter().filter_map(|(name, size)| {
            let bytes = if size? > 0 { ASSUMED_BYTES } else { 0 };
            Some(json!({"name": name, "type": "ptr", "bytes": bytes}))
        })
    }
}

/// An entry of a launch file's `args` for a parameter of the IR.
fn argument<'a>(
    name: &str,
    kind: &str,
    descriptors: &mut impl Iterator<Item = &'a Descriptor>,
) -> Json {
    if kind.starts_with("!tt.ptr") {
        return json!({"name": name, "type": "ptr", "bytes": ASSUMED_BYTES});
    }
    if let Some(descriptor) = kind.contains("tensordesc").then(|| descriptors.next()).flatten() {
        let rank = descriptor.block_size.len() as u32;
        let strides: Vec<u64> =
            (0..rank).rev().map(|inner| ASSUMED_INTEGER.saturating_pow(inner)).collect();
        let swizzle = if descriptor.swizzle == 0 { 0 } else { 16u32 << descriptor.swizzle.min(8) };
        return json!({
            "name": name, "type": "tensormap", "bytes": ASSUMED_BYTES,
            "shape": vec![ASSUMED_INTEGER; rank as usize], "strides": strides,
            "box": descriptor.block_size, "element_bytes": descriptor.elem_size,
            "swizzle_bytes": swizzle,
        });
    }
    let value = if matches!(kind, "i16" | "i32" | "i64") { ASSUMED_INTEGER } else { 1 };
    json!({"name": name, "type": kind, "value": value})
}

/// The names and types in `tt.func public @f(%x: !tt.ptr<f32> {...} loc(...), %n: i32 ...)`.
fn parameters(ir: &str) -> Option<Vec<(&str, &str)>> {
    let line = ir.lines().find_map(|line| line.trim_start().strip_prefix("tt.func public"))?;
    let items = line.split('%').skip(1).filter_map(|item| item.split_once(": "));
    Some(
        items
            .map(|(name, rest)| (name, rest.split([' ', ',', ')']).next().unwrap_or(rest)))
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use trace_sim::Value;

    use super::*;

    const IR: &str = "module {\n  tt.func public @f(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32} \
        loc(\"x\"(#loc)), \
        %d: !tt.tensordesc<32x64xf16, #shared> loc(\"d\"(#loc)), %d.shape.0: i32, %scale: f32) \
        attributes {a = false} {";
    const METADATA: &str = r#"{"name": "f", "target": {"warp_size": 32}, "num_warps": 8,
        "num_stages": 3, "shared": 64, "global_scratch_size": 0, "profile_scratch_size": 0,
        "tensordesc_meta": [{"swizzle": 3, "elem_size": 2, "block_size": [32, 64]}]}"#;

    #[test]
    fn a_launch_comes_from_the_metadata_and_lists_what_it_assumes() {
        let metadata: Metadata = trace_sim::from_json(METADATA).unwrap();
        let values = [("scale".into(), "0.5".into()), ("other".into(), "1".into())];
        let launch = metadata.launch(&parameters(IR).unwrap(), &values).unwrap();
        assert_eq!((launch.block, launch.shared_bytes), (Some([256, 1, 1]), Some(64)));
        assert_eq!(launch.overrides, [("3".into(), "0.5".into())]);
        assert_eq!(launch.assumptions[0], "d.shape.0 = 1024");
        let args = launch.args.unwrap();
        assert_eq!(args.len(), 6);
        let Value::TensorMap(map) = &args[1].value else { panic!("{:?}", args[1]) };
        assert_eq!((map.swizzle_bytes, &map.tile[..]), (128, &[32, 64][..]));
    }
}
