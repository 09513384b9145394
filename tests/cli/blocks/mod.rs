//! Global memory in PTX kernels: bounds, races within and between blocks, and waits between blocks.

mod bounds;
mod launches;
mod races;
mod waits;

use serde_json::{Value, json};

use crate::support::{Scratch, each, findings, items};

/// It names three buffers and a number, and gives each thread its word in `a` and in `b`.
const PROLOGUE: &str = "\
.version 8.0
.target sm_90
.address_size 64
.visible .entry k(.param .u64 .ptr a, .param .u64 .ptr b, .param .u64 .ptr flag, .param .u32 n)
{
.reg .b64 %a, %b, %flag, %own_a, %own_b, %rd<8>;
.reg .b32 %thread, %block, %blocks, %own, %n, %r<12>;
.reg .pred %is_leader, %p<4>;
.shared .align 128 .b8 tile[1024];
ld.param.u64 %a, [a]; ld.param.u64 %b, [b]; ld.param.u64 %flag, [flag]; ld.param.u32 %n, [n];
mov.u32 %thread, %tid.x; mov.u32 %block, %ctaid.x; mov.u32 %blocks, %nctaid.x;
mov.u32 %own, %ntid.x; mad.lo.u32 %own, %block, %own, %thread;
mad.wide.u32 %own_a, %own, 4, %a; mad.wide.u32 %own_b, %own, 4, %b;
setp.eq.u32 %is_leader, %thread, 0;
";

/// A kernel with its launch.
#[derive(Clone)]
struct Case {
    body: String,
    launch: Value,
}

impl Case {
    /// `a` and `b` have a word of unknown contents for each thread, and `flag` a zero for each.
    fn new(blocks: u64, threads: u64, body: &str) -> Self {
        let buffer = json!({"type": "ptr", "element": "i32", "bytes": 4 * blocks * threads});
        let args = json!({"a": buffer, "b": buffer, "flag": buffer, "n": 0});
        let launch = json!({"grid": [blocks], "block": [threads], "args": args});
        Self { body: body.into(), launch }.with_key("flag", "fill", "zero")
    }

    fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.launch[key] = value.into();
        self
    }

    fn with_argument(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.launch["args"][name] = value.into();
        self
    }

    fn with_key(mut self, argument: &str, key: &str, value: impl Into<Value>) -> Self {
        self.launch["args"][argument][key] = value.into();
        self
    }

    #[track_caller]
    fn replacing(&self, old: &str, new: &str) -> Self {
        assert!(self.body.contains(old), "no `{old}` in the kernel");
        Self { body: self.body.replace(old, new), ..self.clone() }
    }

    /// The first line that has these words.
    #[track_caller]
    fn line(&self, words: &str) -> u64 {
        let in_body = self.body.lines().position(|line| line.contains(words)).unwrap();
        (PROLOGUE.lines().count() + in_body + 1) as u64
    }

    fn written(&self) -> Scratch {
        let scratch = Scratch::new();
        scratch.write("k.ptx", format!("{PROLOGUE}{}\nEND: ret;\n}}\n", self.body));
        scratch.write("k.launch.json", self.launch.to_string());
        scratch
    }

    /// The report of a check, which must have this exit status. So must that of a saved trace.
    #[track_caller]
    fn exits(&self, status: i32) -> Value {
        let scratch = self.written();
        let report = scratch.json(&["k.ptx"], status);
        scratch.run(&["simulate", "k.ptx"]).exits(0);
        scratch.run(&["run.trace.zst"]).exits(status);
        report
    }

    #[track_caller]
    fn is_clean(&self) -> Value {
        let report = self.exits(0);
        assert!(findings(&report).is_empty(), "{report:#}");
        report
    }

    /// Expects an error of one of these kinds at the line that has `words`.
    #[track_caller]
    fn fails(&self, kinds: &[&str], words: &str) -> Value {
        let report = self.exits(1);
        let is_it = |finding: &Value| {
            let is_there = items(&finding["sites"]).iter().any(|it| it["line"] == self.line(words));
            is_there && kinds.iter().any(|kind| finding["kind"] == *kind)
        };
        assert!(findings(&report).iter().any(is_it), "{report:#}");
        report
    }

    #[track_caller]
    fn races(&self, words: &str) -> Value {
        self.fails(&["read-after-write", "write-after-read", "write-after-write"], words)
    }

    #[track_caller]
    fn overruns(&self, words: &str) -> Value {
        self.fails(&["out-of-bounds"], words)
    }

    #[track_caller]
    fn hangs(&self, words: &str) -> Value {
        self.fails(&["wait-never-fires"], words)
    }

    /// Expects no error, and gives the kinds of the warnings.
    #[track_caller]
    fn warnings(&self) -> Vec<String> {
        each(findings(&self.exits(0)), "kind").into_iter().map(String::from).collect()
    }
}

/// The sentences under `key` in a report, as one text.
fn sentences(report: &Value, key: &str) -> String {
    report["inputs"][0][key].to_string()
}
