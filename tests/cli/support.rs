//! Runs the command in a folder of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// One wave writes what the other reads, with nothing between.
pub const RACE: &str = "agent a,b\nmemory lds\na write lds 0..4\nb read lds 0..4\n";
pub const CLEAN: &str =
    "agent a,b\nmemory lds\nbarrier bar\na write lds 0..4\nall meet bar\nb read lds 0..4\n";
pub const LOSSY: &str = "agent a\nmemory lds\na write lds 0..4\na lost records=3\n";

/// Each thread stores its word of `tile` at line 1 of `k.cu`, and loads another's at line 2.
pub const RACY_PTX: &str = r#"
.version 8.0
.target sm_80
.address_size 64
.file 1 "k.cu"
.visible .entry k()
{
    .reg .b32 %r<5>;
    .shared .align 4 .b8 tile[1024];
    mov.u32 %r0, %tid.x;
    mov.u32 %r4, tile;
    mad.lo.u32 %r1, %r0, 4, %r4;
    xor.b32 %r2, %r1, 128;
    .loc 1 1 0
    st.shared.u32 [%r1], %r0;
    .loc 1 2 0
    ld.shared.u32 %r3, [%r2];
    ret;
}
"#;

/// A path below `samples/`.
pub fn sample(path: &str) -> String {
    format!("{}/samples/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// An empty working directory.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A directory with the racy ping-pong kernel as `gemm.amdgcn`, and its launch file.
    pub fn with_kernel() -> Self {
        let scratch = Self::new();
        scratch.write("gemm.amdgcn", fs::read(sample("amd/pingpong.amdgcn")).unwrap());
        scratch.write("gemm.launch.json", fs::read(sample("amd/pingpong.launch.json")).unwrap());
        scratch
    }

    /// A directory with copies of the files in `tests/stored`.
    pub fn with_stored() -> Self {
        let scratch = Self::new();
        for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored"))
            .unwrap()
            .map(Result::unwrap)
            .filter(|entry| entry.path().is_file())
        {
            fs::copy(entry.path(), scratch.path(entry.file_name())).unwrap();
        }
        scratch
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_trace-analyze"));
        command.args(arguments).current_dir(self.0.path()).env_remove("CLICOLOR_FORCE");
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    /// Checks with a JSON report, and expects this exit status.
    #[track_caller]
    pub fn json(&self, arguments: &[&str], status: i32) -> Value {
        self.run(&[&["--format", "json"], arguments].concat()).exits(status).json()
    }
}

/// What a finished command left.
#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        Self { status: output.status.code(), stdout, stderr }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, words: &str) -> Self {
        assert!(self.stdout.contains(words), "no `{words}` in:\n{}", self.stdout);
        self
    }

    /// Exit 2, with one message that has these words.
    #[track_caller]
    pub fn refuses(self, words: &str) {
        let messages = self.stderr.lines().filter(|line| line.starts_with("error: ")).count();
        assert!(
            self.stderr.contains(words) && messages == 1,
            "no single error with `{words}` in:\n{}",
            self.stderr
        );
        self.exits(2);
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

#[track_caller]
pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

/// The findings of a report's first input.
#[track_caller]
pub fn findings(report: &Value) -> &[Value] {
    items(&report["inputs"][0]["findings"])
}

/// The text under `key` in each item of a list.
#[track_caller]
pub fn each<'a>(list: &'a [Value], key: &str) -> Vec<&'a str> {
    list.iter().map(|item| item[key].as_str().unwrap()).collect()
}

impl Ran {
    /// Whether either of its outputs has these words.
    pub fn says(&self, words: &str) -> bool {
        self.stdout.contains(words) || self.stderr.contains(words)
    }
}
