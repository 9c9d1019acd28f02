//! Runs the host's C preprocessor, where we need macros expanded.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, bail};
use oclbuild_core::cache::Cache;
use oclbuild_core::key::Digest;
use oclbuild_core::limits;
use oclbuild_core::source::scan::identifiers;
use oclbuild_core::source::{PROBE, PROBE_SWITCH};
use serde::{Deserialize, Serialize};

use super::memo::Memo;
use crate::signature;

/// The first line of output. Without it, the compiler never read our text.
const GREETING: &str = "__oclbuild_begin";
const ADVICE: &str = "oclbuild reads kernels with the host's C preprocessor. Install a C compiler \
                      (on Debian and Ubuntu: apt install gcc), or name one in HOST_CC";

/// What the preprocessor made of a program in one view.
#[derive(Serialize, Deserialize)]
pub(super) struct Expansion {
    /// Whether there was no error, such as an `#error` line.
    pub is_clean: bool,
    /// The probes that were reached, with their operands expanded.
    pub probes: BTreeMap<usize, String>,
    /// Whether the word `kernel` occurs, even where no kernel can be read.
    pub mentions_kernel: bool,
    pub skeleton: String,
}

pub(super) struct Preprocessor<'a> {
    cache: Option<&'a Cache>,
    scratch: Option<&'a Path>,
    /// Looked for at first need, since that takes longer than a cache hit.
    tool: OnceLock<Result<cc::Tool, cc::Error>>,
}

impl<'a> Preprocessor<'a> {
    pub fn new(cache: Option<&'a Cache>, scratch: Option<&'a Path>) -> Self {
        Self {
            cache,
            scratch,
            tool: OnceLock::new(),
        }
    }

    /// Expands `macros` followed by `text`. `digest` stands for `text`.
    pub fn expand(&self, macros: &str, digest: &Digest, text: &[u8]) -> Result<Expansion> {
        let memo = Memo::new(self.cache, "preprocessed", macros, digest);
        if let Some(expansion) = memo.recall() {
            return Ok(expansion);
        }
        let prelude = format!("{GREETING}\n#define {PROBE_SWITCH}\n{macros}");
        let (output, is_clean) = self.run(&[prelude.as_bytes(), text].concat())?;
        let expansion = read(&output, is_clean);
        // An unclean run may have been cut short by a passing fault of this machine.
        if is_clean {
            memo.keep(&expansion);
        }
        Ok(expansion)
    }

    fn command(&self, scratch: &Path) -> Result<Command> {
        let tool = self.tool.get_or_init(|| {
            let host = env!("OCLBUILD_HOST");
            let mut build = cc::Build::new();
            build
                .host(host)
                .target(host)
                .opt_level(0)
                .debug(false)
                .out_dir(scratch);
            build
                .cargo_metadata(false)
                .cargo_warnings(false)
                .emit_rerun_if_env_changed(false);
            build.no_default_flags(true).try_get_compiler()
        });
        let tool = tool
            .as_ref()
            .map_err(|error| anyhow!("{error}\n{ADVICE}"))?;
        let mut command = Command::new(tool.path());
        // `zig cc` needs its first word. Flags, from CFLAGS say, could define macros.
        let is_subcommand =
            |word: &&OsString| word.as_encoded_bytes().iter().all(u8::is_ascii_alphabetic);
        command.args(tool.args().iter().take_while(is_subcommand));
        command.envs(tool.get_envs());
        command.args(match tool.is_like_msvc() {
            true => &["/nologo", "/E", "/u", "/X", "/w", "/TC", "/Zc:preprocessor"][..],
            false => &["-E", "-undef", "-nostdinc", "-w", "-std=gnu99", "-x", "c"],
        });
        Ok(command)
    }

    fn run(&self, text: &[u8]) -> Result<(String, bool)> {
        let folder = crate::farm::scratch_folder(self.scratch)?;
        let (input, errors) = (
            folder.path().join("program.c"),
            folder.path().join("errors"),
        );
        fs::write(&input, text).with_context(|| format!("cannot write {}", input.display()))?;
        let mut command = self.command(folder.path())?;
        command
            .arg(&input)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(File::create(&errors)?);
        let program = command.get_program().display().to_string();
        let mut child = command
            .spawn()
            .map_err(|error| anyhow!("cannot run {program}: {error}\n{ADVICE}"))?;
        let mut output = Vec::new();
        let stdout = child
            .stdout
            .take()
            .context("the preprocessor has no output")?;
        let size = stdout
            .take(limits::FLATTENED_SIZE as u64 + 1)
            .read_to_end(&mut output)?;
        if size > limits::FLATTENED_SIZE {
            let _ = child.kill().and_then(|()| child.wait());
            bail!(
                "macros expand past the limit of {} MiB",
                limits::FLATTENED_SIZE >> 20
            );
        }
        let status = child.wait()?;
        match String::from_utf8_lossy(&output).split_once(GREETING) {
            Some((_, output)) if status.code().is_some() => {
                Ok((output.to_owned(), status.success()))
            }
            _ => {
                let errors = String::from_utf8_lossy(&fs::read(errors)?).into_owned();
                bail!(
                    "{program} cannot preprocess ({status}): {}\n{ADVICE}",
                    errors.trim()
                )
            }
        }
    }
}

/// Takes the probes out of `output`, and reduces the rest.
fn read(output: &str, is_clean: bool) -> Expansion {
    let mut parts = output.split(PROBE);
    let mut code = parts.next().unwrap_or_default().to_owned();
    let mut probes = BTreeMap::new();
    for part in parts {
        let (line, rest) = part.split_at(part.find('\n').unwrap_or(part.len()));
        let (index, operand) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        probes.extend(
            index
                .parse()
                .map(|index: usize| (index, operand.to_owned())),
        );
        code += rest;
    }
    let mut lines = code
        .lines()
        .filter(|line| !line.starts_with('#') && line.contains("kernel"));
    Expansion {
        is_clean,
        probes,
        mentions_kernel: lines
            .any(|line| identifiers(line).any(|it| matches!(it, "kernel" | "__kernel"))),
        skeleton: signature::skeleton(&code),
    }
}
