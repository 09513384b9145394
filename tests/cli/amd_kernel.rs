//! Small AMD kernels for the tests beside this file, and what a check says of them.

use serde_json::Value;

use crate::support::Scratch;

/// The kernel gets `data`, which is unknown, and `table`, which counts 0, 4, ... `s[0:1]` points at
/// them.
const ARGS: &str = r#"[{"name": "data", "type": "ptr", "bytes": 65536},
    {"name": "table", "type": "ptr", "element": "i32", "bytes": 4096,
     "values": [0, 4, 8, 12], "fill": 0}]"#;

pub struct Kernel {
    pub scratch: Scratch,
    pub text: String,
    launch: String,
}

impl Kernel {
    /// `code` is lines with ` | ` between them. The first is line 3.
    pub fn new(target: &str, waves: u32, code: &str) -> Self {
        let code = code.replace(" | ", "\n");
        let text = format!(
            ".amdgcn_target \"amdgcn-amd-amdhsa--{target}\"\nk:\n{code}\ns_endpgm\n\
             .amdhsa_kernel k\n.amdhsa_user_sgpr_kernarg_segment_ptr 1\n\
             .amdhsa_named_barrier_count 1\n.end_amdhsa_kernel\n"
        );
        let threads = waves * if target.starts_with("gfx9") { 64 } else { 32 };
        let launch = format!(
            r#"{{"grid": [1], "block": [{threads}], "shared_bytes": 8192, "args": {ARGS}}}"#
        );
        Self { scratch: Scratch::new(), text, launch }
    }

    fn write(&self) {
        self.scratch.write("k.amdgcn", &self.text).write("k.launch.json", &self.launch);
    }

    pub fn report(&self, options: &[&str]) -> Value {
        self.write();
        let ran = self.scratch.run(&[&["--format", "json", "k.amdgcn"], options].concat());
        ran.json()["inputs"][0].clone()
    }

    /// The kind of each error, or else the verdict.
    pub fn verdict_with(&self, options: &[&str]) -> String {
        let report = self.report(options);
        let findings = report["findings"].as_array().into_iter().flatten();
        let mut errors: Vec<_> =
            findings.filter(|it| it["severity"] == "error").map(|it| &it["kind"]).collect();
        errors.dedup();
        errors.extend(errors.is_empty().then_some(&report["verdict"]));
        Vec::from_iter(errors.iter().map(|it| it.as_str().unwrap())).join(" ")
    }

    pub fn verdict(&self) -> String {
        self.verdict_with(&[])
    }

    /// Why it is refused.
    #[track_caller]
    pub fn error(&self) -> String {
        self.write();
        let ran = self.scratch.run(&["k.amdgcn"]).exits(2);
        format!("{}{}", ran.stdout, ran.stderr)
    }
}

#[track_caller]
pub fn expect(target: &str, waves: u32, code: &str, verdict: &str) {
    let kernel = Kernel::new(target, waves, code);
    assert_eq!(kernel.verdict(), verdict, "{}\n{:#}", kernel.text, kernel.report(&[]));
}

/// It is clean with `repair` in place of its `<>`, and gives `kind` with nothing there.
#[track_caller]
pub fn expect_repaired(target: &str, waves: u32, code: &str, repair: &str, kind: &str) {
    expect(target, waves, &code.replace("<>", repair), "clean");
    expect(target, waves, &code.replace("<>", ""), kind);
}
