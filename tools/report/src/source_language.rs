//! A finding's repair in the language of its source: CUDA, HIP or Triton.

use trace_analyzer::{Edit, Finding, Primitive};
use trace_formats::{Frame, Site};

use crate::stalls::figures::file_name;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Language {
    /// CUDA or HIP.
    Cpp,
    /// Its compiler allocates shared memory, and places every wait and barrier for that.
    Triton,
    /// Gluon, or Triton whose lines are not quoted.
    Python,
}

fn frame(site: &Site) -> Option<&Frame> {
    site.source.first().filter(|frame| frame.line > 0 && site.position().is_some())
}

fn language(finding: &Finding) -> Option<Language> {
    let mut frames = finding.sites.iter().filter_map(|mention| frame(&mention.site)).peekable();
    let uses_tl = |frame: &Frame| {
        let words = frame.text.iter().flat_map(|text| text.split([' ', '(', '=']));
        words.into_iter().any(|word| word.starts_with("tl."))
    };
    match frames.peek()?.file.rsplit('.').next()? {
        "py" => Some(if frames.any(uses_tl) { Language::Triton } else { Language::Python }),
        "cu" | "cuh" | "hip" | "cpp" | "cc" | "cxx" | "h" | "hpp" => Some(Language::Cpp),
        _ => None,
    }
}

/// The call that compiles to `primitive`. `instruction` tells apart the waits of several queues.
fn call(language: Language, primitive: &Primitive, instruction: &str) -> Option<&'static str> {
    let is_cpp = language == Language::Cpp;
    Some(match primitive {
        Primitive::Barrier if is_cpp => "`__syncthreads()`",
        Primitive::Barrier | Primitive::LaneBarrier if language == Language::Triton => {
            "`tl.debug_barrier()`"
        }
        Primitive::Barrier | Primitive::LaneBarrier if !is_cpp => {
            "`tl.debug_barrier()`, or in Gluon `gl.barrier()`,"
        }
        Primitive::ProxyFence if language == Language::Python => "Gluon's `fence_async_shared()`",
        _ if !is_cpp => return None,
        Primitive::LaneBarrier => "`__syncwarp()`",
        Primitive::GroupBarrier => "`cooperative_groups::this_cluster().sync()`",
        Primitive::ProxyFence => "`cuda::ptx::fence_proxy_async()`",
        Primitive::Release | Primitive::Acquire => "`__threadfence()`",
        Primitive::QueueWait(_) if instruction.starts_with("cp.async.wait") => {
            "`__pipeline_wait_prior()` with a count that covers the copy"
        }
        Primitive::QueueWait(_) if instruction.starts_with("cp.async.bulk") => {
            "`cuda::ptx::cp_async_bulk_wait_group()`"
        }
        _ => return None,
    })
}

fn place(after: Option<&Site>, before: Option<&Site>) -> Option<String> {
    let name = |frame: &Frame| format!("{}:{}", file_name(&frame.file), frame.line);
    match [after, before].map(|site| site.and_then(frame).map(name)) {
        [Some(after), Some(before)] if after == before => {
            Some(format!("between the accesses of {after}"))
        }
        [Some(after), Some(before)] => Some(format!("after {after} and before {before}")),
        [None, Some(before)] => Some(format!("before {before}")),
        [after, None] => after.map(|after| format!("after {after}")),
    }
}

/// What to write in the source, or that nothing there can help.
pub(crate) fn advice(finding: &Finding) -> Option<String> {
    let language = language(finding).filter(|_| finding.fix.is_spelled_out())?;
    // A barrier of the source brings its own wait, so the last step says it all.
    let edits = finding.fix.edits();
    let [.., Edit::Insert { primitive, instruction, after, before, .. }] = &edits[..] else {
        return None;
    };
    let instruction = instruction.as_deref().unwrap_or_default();
    let place = place(after.as_ref(), before.as_ref())?;
    let is_global = finding.bytes.as_ref().is_some_and(|it| it.is_global);
    // Not even Gluon has a word for a wait on LDS.
    let waits_for_lds = ["lgkmcnt", "dscnt"].iter().any(|counter| instruction.contains(counter));
    let is_compilers =
        language == Language::Triton && !is_global || language == Language::Python && waits_for_lds;
    let is_bare_barrier = before.as_ref().is_some_and(|it| it.text.trim().starts_with("s_barrier"));
    let [first, second] = [after, before].map(|site| site.as_ref().and_then(frame));
    // A line that loads and stores global memory can be split, and one that hides both cannot.
    let is_within_a_line = language != Language::Cpp && first == second && !is_global;
    match call(language, primitive, instruction).filter(|_| !is_within_a_line) {
        Some(call) if is_compilers => Some(format!(
            "the fault is the compiler's, which places Triton's barriers; {call} {place} may work \
             around it"
        )),
        Some(call) => Some(format!("in the source: {call} {place}")),
        None if is_compilers || is_within_a_line => {
            Some("the fault is the compiler's: no line of Triton source can mend it".into())
        }
        None if language == Language::Cpp && is_bare_barrier && !instruction.contains("vmcnt") => {
            let barrier = self::place(None, before.as_ref())?.replace("before", "at");
            Some(format!(
                "in the source: make the barrier {barrier} `__syncthreads()`, which waits"
            ))
        }
        None => None,
    }
}
