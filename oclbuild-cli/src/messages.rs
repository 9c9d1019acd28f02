//! Diagnostics in the forms that editors read: one line each, or the JSON of Cargo.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use oclbuild::stages::{Message, Span};
use serde_json::{Value, json};

/// Gives the path of the file that a span names, if that is on disk.
pub type Locate<'a> = &'a dyn Fn(&str) -> Option<PathBuf>;

fn level(message: &Message) -> &'static str {
    if message.is_error { "error" } else { "warning" }
}

/// Such as `kernels/a.cl:3:14`. A path below the working folder is relative to it.
fn position(span: &Span, locate: Locate) -> String {
    let path = locate(&span.file).unwrap_or_else(|| (&span.file).into());
    let below = env::current_dir()
        .ok()
        .and_then(|it| path.strip_prefix(it).ok());
    let path = below.unwrap_or(&path).display();
    format!("{path}:{}:{}", span.line, span.columns().start)
}

/// A line for each message, and for each of its notes that has a place. What has no place at all
/// keeps its notes too, since a driver's log may be all that explains it.
pub fn short(messages: &[Message], locate: Locate) -> String {
    let line = |span: &Option<Span>, level: &str, text: &str| {
        let place = span.as_ref().map(|it| position(it, locate));
        let line = format!(
            "{}: {level}: {text}",
            place.as_deref().unwrap_or("oclbuild")
        );
        line.replace('\n', " ") + "\n"
    };
    let mut lines = String::new();
    for message in messages {
        lines += &line(&message.span, level(message), &message.text);
        for note in &message.notes {
            if note.span.is_some() || message.span.is_none() {
                lines += &line(&note.span, "note", &note.text);
            }
        }
    }
    lines
}

/// `span` of the file at `path`, as `rustc` writes one.
fn span_json(span: &Span, path: &Path, is_primary: bool, label: Option<&str>) -> Value {
    let bytes = fs::read(path).unwrap_or_default();
    let lines = bytes.split_inclusive(|&byte| byte == b'\n');
    let earlier = lines.take((span.line as usize).saturating_sub(1));
    let (offset, columns) = (earlier.map(<[u8]>::len).sum::<usize>(), span.columns());
    json!({
        "file_name": path.to_string_lossy(),
        "byte_start": offset + span.bytes.start,
        "byte_end": offset + span.bytes.end,
        "line_start": span.line,
        "line_end": span.line,
        "column_start": columns.start,
        "column_end": columns.end,
        "is_primary": is_primary,
        "text": [{
            "text": span.text,
            "highlight_start": columns.start,
            "highlight_end": columns.end,
        }],
        "label": label,
        "suggested_replacement": null,
        "suggestion_applicability": null,
        "expansion": null,
    })
}

/// The package and the build script that Cargo's messages are about.
pub struct Package {
    id: Value,
    manifest: PathBuf,
    target: Value,
}

impl Package {
    /// The crate in `folder`. An editor replaces a package's diagnostics by its id, so that has to
    /// be Cargo's own. Where there is no Cargo or no crate, the folder stands for the package.
    pub fn in_folder(folder: &Path) -> Self {
        let manifest = folder.join("Cargo.toml");
        let package = Self::ask_cargo(&manifest).unwrap_or_default();
        let mut targets = package["targets"].as_array().into_iter().flatten();
        let script = targets.find(|it| it["kind"][0] == "custom-build").cloned();
        let usual_script = || {
            json!({
                "name": "build-script-build",
                "kind": ["custom-build"],
                "crate_types": ["bin"],
                "src_path": folder.join("build.rs").to_string_lossy(),
            })
        };
        let id = package.get("id").cloned();
        Self {
            id: id.unwrap_or_else(|| json!(folder.to_string_lossy())),
            manifest,
            target: script.unwrap_or_else(usual_script),
        }
    }

    fn ask_cargo(manifest: &Path) -> Option<Value> {
        let real = manifest.canonicalize().ok()?;
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or(OsString::from("cargo")));
        cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
        let output = cargo.arg("--manifest-path").arg(manifest).output().ok()?;
        let metadata: Value = serde_json::from_slice(&output.stdout).ok()?;
        let is_ours = |package: &&Value| {
            let path = package["manifest_path"].as_str().map(fs::canonicalize);
            path.is_some_and(|it| it.is_ok_and(|it| it == real))
        };
        metadata["packages"]
            .as_array()?
            .iter()
            .find(is_ours)
            .cloned()
    }

    /// The build script, and its last line that names oclbuild, which is normally the call.
    fn call(&self) -> Option<(Span, &Path)> {
        let path = self.target["src_path"].as_str()?;
        let script = fs::read_to_string(path).ok()?;
        let lines = || (1..).zip(script.lines());
        let named = lines().filter(|it| it.1.contains("oclbuild::")).last();
        let (line, text) = named.or_else(|| lines().next())?;
        let span = Span {
            file: path.to_owned(),
            line,
            text: text.to_owned(),
            bytes: text.len() - text.trim_start().len()..text.len(),
        };
        Some((span, path.as_ref()))
    }

    /// A line of Cargo's JSON for each message.
    ///
    /// rust-analyzer drops a diagnostic in a file that it has not loaded, and it loads a kernel only
    /// if the editor sends it one. So each message has a second primary span, in the build script,
    /// and a secondary one, which becomes a link from there to the kernel.
    pub fn json_lines(&self, messages: &[Message], locate: Locate) -> String {
        let call = self.call();
        let on_disk = |span: &Option<Span>, is_primary, label| {
            let span = span.as_ref()?;
            Some(span_json(span, &locate(&span.file)?, is_primary, label))
        };
        let diagnostic = |level: &str, text: &str, spans: Vec<Value>, children: Vec<Value>| {
            json!({
                "message": text,
                "code": null,
                "level": level,
                "spans": spans,
                "children": children,
                "rendered": null,
            })
        };
        let line = |message: &Message| {
            let mut spans = Vec::from_iter(on_disk(&message.span, true, None));
            if let Some((span, path)) = &call {
                let place = message.span.as_ref().map(|it| position(it, locate));
                let label = place.map(|it| format!("at {it}"));
                spans.push(span_json(span, path, true, label.as_deref()));
                spans.extend(on_disk(&message.span, false, Some("here")));
            }
            let children = message.notes.iter().map(|note| {
                let level = if note.is_help { "help" } else { "note" };
                let spans = Vec::from_iter(on_disk(&note.span, true, None));
                diagnostic(level, &note.text, spans, Vec::new())
            });
            let mut whole = diagnostic(level(message), &message.text, spans, children.collect());
            whole["$message_type"] = json!("diagnostic");
            whole["rendered"] = json!(format!("{}\n\n", message.rendered));
            let line = json!({
                "reason": "compiler-message",
                "package_id": self.id,
                "manifest_path": self.manifest.to_string_lossy(),
                "target": self.target,
                "message": whole,
            });
            format!("{line}\n")
        };
        messages.iter().map(line).collect()
    }
}
