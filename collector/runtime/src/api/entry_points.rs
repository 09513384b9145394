//! Functions that are asked for by name, and the driver's private tables.

use super::{Call, Handler};
use crate::Lack;
use crate::library::{Api, Library};
use crate::status::{Answer, Status, require};

/// The table that NVIDIA's own runtime asks for first.
const RUNTIME_TABLE: u128 = 0x6bd5fb6c_5bf4_e74a_8987_d93912fd9df9;
const PER_THREAD_STREAM: u64 = 2;

/// The versions of CUDA in which the second and later forms of a function appeared, where those
/// take other arguments. Of any other function the second form is handed out, if it has one.
const LATER_FORMS: [(&str, &[u32]); 13] = [
    ("cuCtxCreate", &[3020, 11_040, 12_050]),
    ("cuCtxGetDevice", &[13_000]),
    ("cuCtxSynchronize", &[13_000]),
    ("cuGetProcAddress", &[12_000]),
    ("cuGraphAddDependencies", &[12_030]),
    ("cuGraphAddKernelNode", &[12_000]),
    ("cuGraphExecKernelNodeSetParams", &[12_000]),
    ("cuGraphExecUpdate", &[12_000]),
    ("cuGraphKernelNodeSetParams", &[12_000]),
    ("cuGraphRemoveDependencies", &[12_030]),
    ("cuStreamGetCaptureInfo", &[11_030, 12_030]),
    ("cuStreamGetCtx", &[12_050]),
    ("cuStreamUpdateCaptureDependencies", &[12_030]),
];

pub(super) fn handler(stem: &str, api: Api) -> Option<Handler> {
    Some(match stem {
        "GetProcAddress" if api != Api::Runtime => look_up,
        "GetDriverEntryPoint" | "GetDriverEntryPointByVersion" => look_up,
        "GetExportTable" => refuse_table,
        _ => return None,
    })
}

fn look_up(call: &mut Call) -> Answer {
    let [name, result] = call.words()?;
    let name = call.host.string(name)?;
    let own = call.thread.library;
    let version = if call.stem == "GetDriverEntryPoint" { own.version } else { call.int()? };
    let flags = call.word()?;
    let has_status = call.api != Api::Driver || call.version > 1;
    let status = if has_status { call.word()? } else { 0 };

    let forms = match LATER_FORMS.iter().find(|(known, _)| *known == name) {
        Some((_, versions)) => versions.iter().filter(|&&since| since <= version).count(),
        None => 1,
    };
    let mut names = vec![name.clone()];
    names.extend((forms > 0).then(|| format!("{name}_v{}", forms + 1)));
    if call.api == Api::Hip {
        names.extend((version >= 600).then(|| format!("{name}R0600")));
    }
    let wants_own_stream = flags & PER_THREAD_STREAM != 0 && call.api != Api::Hip;
    let endings: &[&str] = if wants_own_stream { &["_ptsz", "_ptds", ""] } else { &[""] };
    let mut candidates =
        names.iter().rev().flat_map(|name| endings.iter().map(move |it| format!("{name}{it}")));
    let library = if call.api == Api::Hip { own } else { Library::DRIVER };
    let found = candidates.find_map(|name| call.thread.connection.look_up(library.name, &name));
    call.host.put(result, found.unwrap_or(0))?;
    call.host.put_if_wanted(status, u32::from(found.is_none()))?;
    require(found.is_some() || has_status, Status::NOT_FOUND)
}

/// NVIDIA's compilers ask for tables too, and carry on without them.
fn refuse_table(call: &mut Call) -> Answer {
    let [_, id] = call.words()?;
    if u128::from_be_bytes(call.host.get(id)?) == RUNTIME_TABLE {
        call.device.lacks(Lack::StaticRuntime);
    }
    Err(Status::NOT_SUPPORTED)
}
