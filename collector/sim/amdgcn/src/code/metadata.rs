//! A code object's metadata, which assembly holds as YAML in an `.amdgpu_metadata` block.
//!
//! The keys are those of LLVM's "User Guide for AMDGPU Backend", code object V3 and later. The
//! types know nothing of YAML, so they fit the MessagePack of a code object's note as well.

use serde::Deserialize;
use serde_saphyr::options::DuplicateKeyPolicy;
use serde_saphyr::{MessageFormatter, UserMessageFormatter};
use trace_sim::Error;

/// YAML forbids tabs in indentation, and a file does not say how wide its editor made them.
const TAB_WIDTHS: [usize; 4] = [8, 4, 2, 1];

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Metadata {
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<KernelMetadata>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct KernelMetadata {
    #[serde(rename = ".name")]
    pub name: String,
    /// That of its descriptor.
    #[serde(rename = ".symbol")]
    symbol: String,
    #[serde(rename = ".args")]
    pub arguments: Vec<ArgumentMetadata>,
    #[serde(rename = ".max_flat_workgroup_size")]
    pub max_threads: Option<u32>,
    #[serde(rename = ".reqd_workgroup_size")]
    pub required_block: Vec<u32>,
    #[serde(rename = ".wavefront_size")]
    pub lanes: Option<u32>,
    #[serde(rename = ".cluster_dims")]
    pub cluster: Vec<u32>,
}

impl KernelMetadata {
    /// That of a kernel of which only the arguments are known.
    pub fn with_arguments(arguments: Vec<ArgumentMetadata>) -> Self {
        Self { arguments, ..Self::default() }
    }

    /// The kernel's name in the code.
    pub fn code_name(&self) -> &str {
        self.symbol.strip_suffix(".kd").unwrap_or(&self.name)
    }
}

/// The kernels of a code object's note.
pub fn from_message_pack(note: &[u8]) -> Result<Vec<KernelMetadata>, rmp_serde::decode::Error> {
    rmp_serde::from_slice::<Metadata>(note).map(|metadata| metadata.kernels)
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct ArgumentMetadata {
    #[serde(rename = ".name", default)]
    pub name: String,
    #[serde(rename = ".offset")]
    pub offset: u32,
    #[serde(rename = ".size")]
    pub bytes: u32,
    /// Such as `global_buffer`, `by_value` or `hidden_group_size_x`.
    #[serde(rename = ".value_kind", default)]
    pub kind: String,
}

impl ArgumentMetadata {
    /// Whether the runtime passes it, and not the caller.
    pub fn is_hidden(&self) -> bool {
        self.kind.starts_with("hidden_")
    }

    /// Whether only a kernel that uses dynamic LDS has it.
    pub fn concerns_dynamic_lds(&self) -> bool {
        matches!(&*self.kind, "hidden_dynamic_lds_size" | "dynamic_shared_pointer")
    }
}

/// The kernels of a block whose body starts at `first_line` of its file.
pub fn parse(lines: &[&str], first_line: u32) -> Result<Vec<KernelMetadata>, Error> {
    let has_tabs = lines.iter().any(|line| line.contains('\t'));
    let mut errors = Vec::new();
    for &tab_width in if has_tabs { &TAB_WIDTHS[..] } else { &TAB_WIDTHS[..1] } {
        match from_yaml(&yaml(lines, tab_width), first_line) {
            Ok(metadata) => return Ok(metadata.kernels),
            Err(error) => errors.push(error),
        }
    }
    // A wrong width fails within the first entries, so the latest fault is the file's own.
    Err(errors.into_iter().rev().max_by_key(|error| error.line).expect("a width was tried"))
}

/// A line of metadata without the assembler's comment.
fn without_comment(line: &str) -> &str {
    let mut quoted = false;
    let mut escaped = false;
    for (at, byte) in line.bytes().enumerate() {
        if !quoted && (byte == b';' || line.as_bytes()[at..].starts_with(b"//")) {
            return &line[..at];
        }
        quoted ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
    }
    line
}

/// The block line for line, without the assembler's comments, tabs or markers of a document.
fn yaml(lines: &[&str], tab_width: usize) -> String {
    let mut yaml = String::new();
    for &line in lines {
        let code = without_comment(line);
        let code = match code.trim() {
            "---" | "..." => "",
            // What looks like a comment may lie in a string, such as a format of `printf`.
            _ if code.matches('\'').count() % 2 == 1 => line,
            _ => code,
        };
        let start = yaml.len();
        for (index, piece) in code.split('\t').enumerate() {
            if index > 0 {
                yaml.extend(std::iter::repeat_n(' ', tab_width - (yaml.len() - start) % tab_width));
            }
            yaml.push_str(piece);
        }
        yaml.push('\n');
    }
    yaml
}

fn from_yaml(yaml: &str, first_line: u32) -> Result<Metadata, Error> {
    let options = serde_saphyr::options! {
        // A library of kernels is far past the default sizes. The limit on depth stays.
        budget: serde_saphyr::budget! {
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_total_scalar_bytes: usize::MAX,
        },
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        coerce_quoted_scalars: true,
        null_as_string: true,
        with_snippet: false,
    };
    let metadata: Result<Option<Metadata>, _> = serde_saphyr::from_str_with_options(yaml, options);
    metadata.map(Option::unwrap_or_default).map_err(|error| {
        let problem = UserMessageFormatter.format_message(&error);
        let (line, column) = error.location().map_or((1, 1), |at| (at.line(), at.column()));
        let line = first_line + line.saturating_sub(1) as u32;
        Error::at(line, column as u32, format!("in the metadata: {problem}"))
    })
}
