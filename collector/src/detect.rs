//! Tells the kind of a file from its first bytes.
//!
//! The name counts only where the content says nothing. A damaged `run.trace.zst` then gets its own
//! reader's message, and is not passed over in a folder.

use std::io::Read;
use std::path::Path;

use trace_formats::{AtomicFile, Form, decode};

use crate::Error;
use crate::file::InputFile;
use crate::import::{self, Profile};
use crate::library::{self, Library};

/// The machine in the ELF header of AMD GPU code.
const AMDGPU_MACHINE: u8 = 224;

/// What a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Container,
    TextTrace,
    /// A debug buffer, raw or as hex text.
    Dump,
    Amdgcn,
    Ptx,
    /// What may hold AMD machine code: an ELF file, an offload bundle or an archive.
    Binary,
    /// JSON that names ELF files.
    TensixLaunch,
    /// What a host did to a Tenstorrent device.
    TensixRecording,
    /// Snapshots by tt-metal's watcher.
    WatcherLog,
    /// What a vendor's profiler wrote.
    Profile(Profile),
}

impl Kind {
    /// The largest file that is read.
    pub fn most_bytes(self) -> u64 {
        match self {
            Self::Container | Self::TextTrace => u64::MAX,
            Self::Dump | Self::TensixRecording | Self::Binary => 4 << 30,
            Self::Profile(_) | Self::WatcherLog => 1 << 30,
            Self::Amdgcn | Self::Ptx => 64 << 20,
            Self::TensixLaunch => 16 << 20,
        }
    }

    /// Whether its lines have a limit too. JSON, initialisers and lists of hex words may fill one
    /// line.
    pub fn has_short_lines(self) -> bool {
        matches!(self, Self::WatcherLog | Self::Profile(Profile::DeviceLog | Profile::Stats))
    }
}

const ENDINGS: [(&str, Kind); 7] = [
    (".trace.zst", Kind::Container),
    (".trace.txt", Kind::TextTrace),
    (".amdgcn", Kind::Amdgcn),
    (".ptx", Kind::Ptx),
    (".hsaco", Kind::Binary),
    (".tthost.zst", Kind::TensixRecording),
    (".tthost", Kind::TensixRecording),
];

/// Whether a file that was found in a folder is one to check. One that cannot be read is, so that
/// the failure is reported. What a killed writer left behind is not.
pub fn is_input(path: &Path) -> bool {
    // A `code.json` stands for the wave files beside it.
    let stands_alone =
        |kind| kind != Kind::Profile(Profile::Wave) || !path.with_file_name("code.json").is_file();
    let is_amd = |head: &[u8]| {
        head.get(18) == Some(&AMDGPU_MACHINE)
            || !head.starts_with(b"\x7fELF") && !head.starts_with(b"PK")
    };
    let has_input = || match InputFile::new(path) {
        Ok(file) => match by_content(&file.head).or(by_name(path)) {
            // Its assembly has the same kernels, and lines to report.
            Some(Kind::Binary)
                if ["amdgcn", "s"].iter().any(|it| is_assembly(&path.with_extension(it))) =>
            {
                false
            }
            // A damaged program or archive is no input unless it is known to be of AMD's kind.
            Some(Kind::Binary) => {
                Library::open(path, path).map_or(is_amd(&file.head), |it| it.has_kernels())
            }
            kind => by_name(path).is_some() || kind.is_some_and(stands_alone),
        },
        Err(_) => true,
    };
    !AtomicFile::is_unfinished(path) && has_input()
}

fn is_assembly(path: &Path) -> bool {
    path.is_file()
        && InputFile::new(path).is_ok_and(|file| by_content(&file.head) == Some(Kind::Amdgcn))
}

/// Whether `path` is a regular file that holds a profile or a watcher log.
pub fn is_from_another_tool(path: &Path) -> bool {
    let file = path.is_file().then(|| InputFile::new(path).ok()).flatten();
    matches!(
        file.and_then(|file| by_content(&file.head)),
        Some(Kind::Profile(_) | Kind::WatcherLog)
    )
}

pub(crate) fn kind(file: &InputFile) -> Result<Kind, Error> {
    let kind = by_content(&file.head).map(Ok).or_else(|| refusal(&file.head).map(Err));
    kind.or_else(|| by_name(file.path).map(Ok)).unwrap_or(Err(UNKNOWN)).map_err(Error::new)
}

fn by_name(path: &Path) -> Option<Kind> {
    let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
    ENDINGS.iter().find(|(ending, _)| name.ends_with(ending)).map(|&(_, kind)| kind)
}

pub(crate) fn by_content(head: &[u8]) -> Option<Kind> {
    match decompressed(head) {
        Some(inner) => by_magic(&inner).filter(|&kind| kind != Kind::Binary),
        None => by_magic(head)
            .or_else(|| by_text(&decode(head)))
            .or_else(|| crate::buffer::recognises(head).then_some(Kind::Dump)),
    }
}

/// The first bytes inside a zstd stream, if `head` holds enough of it.
fn decompressed(head: &[u8]) -> Option<Vec<u8>> {
    head.starts_with(&[0x28, 0xb5, 0x2f, 0xfd]).then_some(())?;
    let mut inner = Vec::new();
    // `head` may end inside a frame. What came before that is enough.
    _ = zstd::Decoder::with_buffer(head).ok()?.take(1 << 12).read_to_end(&mut inner);
    Some(inner).filter(|inner| !inner.is_empty())
}

fn by_magic(head: &[u8]) -> Option<Kind> {
    let is_container = trace_formats::sniff(head) == Some(Form::Container);
    head.starts_with(b"TTHOST")
        .then_some(Kind::TensixRecording)
        .or(is_container.then_some(Kind::Container))
        .or(library::may_hold_code(head).then_some(Kind::Binary))
}

fn by_text(text: &str) -> Option<Kind> {
    if trace_formats::sniff(text.as_bytes()) == Some(Form::Text) {
        return Some(Kind::TextTrace);
    }
    if crate::watcher::is_log(text) {
        return Some(Kind::WatcherLog);
    }
    if let Some(profile) = import::recognise(text) {
        return Some(Kind::Profile(profile));
    }
    let mut statements = statements(text).peekable();
    let first = *statements.peek()?;
    let is_assembly = first.starts_with('.') || first.ends_with(':') || first.contains('=');
    let is_amdgcn = |line: &str| {
        [".amdgcn_target", ".amdhsa_", "s_endpgm"].iter().any(|it| line.starts_with(it))
    };
    if first.starts_with('{') {
        let has_key = |key| text.split(key).skip(1).any(|rest| rest.trim_start().starts_with(':'));
        let names_cores = ["\"trisc0\"", "\"trisc1\"", "\"trisc2\""].into_iter().any(has_key);
        (names_cores || has_key("\"programs\"") && has_key("\"arch\""))
            .then_some(Kind::TensixLaunch)
    } else if is_assembly && statements.any(is_amdgcn) {
        Some(Kind::Amdgcn)
    } else {
        let version = first.strip_prefix(".version")?.trim_start();
        version.starts_with(|c: char| c.is_ascii_digit()).then_some(Kind::Ptx)
    }
}

/// The lines of assembly text, without comments and blanks.
fn statements(text: &str) -> impl Iterator<Item = &str> {
    let mut in_comment = false;
    let lines = text.lines().map(move |mut line| {
        loop {
            if in_comment {
                let Some((_, after)) = line.split_once("*/") else { return "" };
                line = after;
                in_comment = false;
            }
            match line.trim_start().strip_prefix("/*") {
                Some(inside) => {
                    line = inside;
                    in_comment = true;
                }
                None => {
                    return line
                        .split("//")
                        .next()
                        .and_then(|code| code.split(';').next())
                        .unwrap_or("")
                        .trim();
                }
            }
        }
    });
    lines.filter(|line| !line.is_empty() && !line.starts_with('#'))
}

const UNKNOWN: &str = "byte 0x0: this is not a trace, a kernel (AMD assembly or machine code, \
                       PTX, a Tensix launch) or a dump";
const NVIDIA_BINARY: &str = "this is an NVIDIA binary, and the simulator runs PTX; get that with \
    `nvcc -ptx`, \
     `cuobjdump -ptx PROGRAM`, or from the `.ptx` file in Triton's cache";
const RISCV_BINARY: &str =
    "this is a RISC-V ELF file; name it under `programs` in a Tensix launch file, and check that";
const HOST_BINARY: &str = "this is a host program or library with no AMD GPU code; get its \
    NVIDIA kernels' PTX with `cuobjdump -ptx PROGRAM`";

/// What to tell someone who passed a file that is often mistaken for an input.
pub(crate) fn refusal(head: &[u8]) -> Option<&'static str> {
    let text = decode(head);
    let has = |words| text.contains(words);
    Some(match head {
        [0x7f, b'E', b'L', b'F', ..] => match head.get(18) {
            Some(190) => NVIDIA_BINARY,
            Some(243) => RISCV_BINARY,
            _ => HOST_BINARY,
        },
        [0x50, 0xed, 0x55, 0xba, ..] => NVIDIA_BINARY,
        [0x1f, 0x8b, ..] => "this is a gzip file; decompress it first",
        [b'P', b'K', 3, 4, ..] => "this archive holds no AMD binary",
        _ if text.trim().is_empty() => "the file is empty",
        _ if has("Fatbin ptx code") => {
            "this is a listing from cuobjdump; extract the PTX with `cuobjdump -xptx all`"
        }
        _ if text.trim_start().starts_with(['{', '[']) && (has("\"grid\"") || has("\"args\"")) => {
            "this is a launch file; pass the kernel, and this file with `--launch` unless it lies \
             beside the kernel"
        }
        _ if has("@triton.jit") => {
            "this is a Triton script; run `python -m trace_analyze --arch ARCH SCRIPT`"
        }
        _ if has("__global__") => {
            "this is source code; compile it first, with `nvcc -ptx -lineinfo` or `hipcc -S -g \
             --cuda-device-only`"
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_come_from_the_content() {
        for (text, kind) in [
            ("//\n// Generated\n/* a\n b */ .version 8.4\n.target sm_90", Some(Kind::Ptx)),
            ("\u{feff}\r\n\t.version\t8.0\r\n", Some(Kind::Ptx)),
            (
                "; a comment\n\t.text\n\t.amdgcn_target \"amdgcn-amd-amdhsa--gfx942\"",
                Some(Kind::Amdgcn),
            ),
            ("{\"arch\": \"wormhole\", \"programs\" : {}}", Some(Kind::TensixLaunch)),
            ("# two waves\nagent a,b\n", Some(Kind::TextTrace)),
            ("TTHOST\r\n", Some(Kind::TensixRecording)),
            ("# Notes\nStart with\n```\n.amdgcn_target x\n.version 8.0\n```", None),
            ("\t.text\n\t.version \"01.01\"\nmain:\n\tret", None),
            ("{\"arch\": \"gfx942\", \"name\": \"programs\"}", None),
        ] {
            assert_eq!(by_content(text.as_bytes()), kind, "{text}");
        }
    }

    #[test]
    fn compressed_files_are_told_by_what_is_inside() {
        let compressed = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
        assert_eq!(by_content(&compressed("TTHOST\r\n")), Some(Kind::TensixRecording));
        assert_eq!(by_content(&compressed("some log")), None);
    }

    #[test]
    fn a_cubin_gets_directions() {
        let mut cubin = b"\x7fELF".to_vec();
        cubin.resize(64, 0);
        cubin[18] = 190;
        assert!(refusal(&cubin).unwrap().contains("nvcc -ptx"));
    }
}
