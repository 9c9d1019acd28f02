//! `oclbuild devices`: what each driver offers.

use oclbuild::stages::{Jobs, LocalDevice};
use oclbuild_core::Environment;
use oclbuild_core::model::{DeviceType, Identity, Listing, Selector};
use serde_json::{Value, json};

use crate::answer::{Answer, Result, Status};
use crate::machine::Choice;
use crate::terminal::table;

pub fn run(choice: &Choice, environment: &Environment) -> Result<Answer> {
    let (workers, selector) = (
        choice.workers(&Jobs::new(None), environment)?,
        choice.selector(),
    );
    let (devices, mut problems) = workers.list(false);
    for library in &workers.registry().libraries {
        let has_device = devices
            .iter()
            .any(|it| it.library.as_ref() == Some(library));
        if !has_device && !problems.iter().any(|it| it.contains(library)) {
            problems.push(format!(
                "the driver {library} is registered, but shows no device"
            ));
        }
    }
    // An application loads all drivers into one process, and that decides the indices.
    let mut numbered = workers.list(true).0;
    let no_match = selector.no_match(numbered.iter().map(|it| &it.listing));

    let mut chosen = Vec::new();
    for device in &devices {
        let position = numbered
            .iter()
            .position(|it| it.device.digest == device.device.digest);
        let seen = position.map(|at| numbered.remove(at).listing);
        let is_chosen = match selector {
            Selector::Index(..) => seen.as_ref().is_some_and(|it| selector.matches(it)),
            _ => selector.matches(&device.listing),
        };
        if is_chosen {
            chosen.push((device, seen.map(|it| (it.platform, it.index))));
        }
    }
    chosen.sort_by_key(|(_, index)| (index.is_none(), *index));
    let (texts, list): (Vec<_>, Vec<_>) = chosen.into_iter().map(describe).unzip();
    let mut answer = Answer::new(texts.join("\n"), json!({ "devices": list }));
    answer.diagnostics =
        Vec::from_iter(problems.iter().map(|it| format!("warning: {it}"))).join("\n");
    if texts.is_empty() {
        answer.add_error(Status::NoDevice, &no_match);
    }
    Ok(answer)
}

/// The text and the JSON for a device, with its platform's and its own index in an application.
fn describe((device, index): (&LocalDevice, Option<(usize, usize)>)) -> (String, Value) {
    let Listing {
        identity,
        compute_units,
        ..
    } = &device.listing;
    let kind = match device.listing.kind {
        DeviceType::Gpu => "gpu",
        DeviceType::IntegratedGpu => "integrated gpu",
        DeviceType::Accelerator => "accelerator",
        DeviceType::Cpu => "cpu",
        DeviceType::Other => "other",
    };
    let index = index.map(|(platform, device)| format!("{platform}:{device}"));
    let heading = match &index {
        Some(index) => format!("{index} {identity}"),
        None => format!("{identity}, which applications do not see beside the other drivers"),
    };
    let general = [
        ("kind", format!("{kind}, {compute_units} compute units")),
        ("library", device.library.clone().unwrap_or_default()),
        ("digest", device.device.digest.to_string()),
    ];
    let fields = general.into_iter().chain(identity.fields());
    let rows: Vec<_> = fields
        .filter(|(_, value)| !value.is_empty())
        .map(|(field, value)| vec![field.to_owned(), value])
        .collect();
    let mut json = identity_json(identity);
    json["index"] = json!(index);
    json["kind"] = json!(kind);
    json["compute_units"] = json!(compute_units);
    json["library"] = json!(device.library);
    (format!("{heading}\n{}", table(&rows)), json)
}

/// A device, as every command's JSON shows it.
pub fn identity_json(identity: &Identity) -> Value {
    let field = |(name, value): (&str, _)| (name.to_lowercase().replace(' ', "_"), value);
    json!({
        "name": identity.to_string(),
        "digest": identity.digest().to_string(),
        "identity": Value::from_iter(identity.fields().map(field)),
    })
}
