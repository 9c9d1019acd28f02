//! Reads and fills oclbuild's stores, outside every timed run.
//!
//! | Usage | What it does |
//! |---|---|
//! | `stores device` | Describes the first device, as JSON |
//! | `stores extract FILE FOLDER` | Writes `PROGRAM.cl` and `PROGRAM.bin`, and lists them as JSON |
//! | `stores fill COUNT` | Adds entries to the cache |

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use oclbuild_core::cache::{Cache, CacheSettings, FileType};
use oclbuild_core::compile::opencl;
use oclbuild_core::format::bundle::Bundle;
use oclbuild_core::format::codec;
use oclbuild_core::model::{Device, Hasher, Identity};
use serde_json::json;

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["device"] => describe(&device()?),
        ["extract", file, folder] => extract(&fs::read(file)?, folder.as_ref())?,
        ["fill", count] => fill(count.parse()?)?,
        _ => bail!("say device, extract FILE FOLDER or fill COUNT"),
    }
    Ok(())
}

fn device() -> Result<Identity> {
    let first = opencl::list(&oclbuild_core::Environment::read())
        .0
        .into_iter()
        .next();
    Ok(first.context("there is no device")?.1.identity)
}

fn describe(device: &Identity) {
    let description = json!({
        "platform": device.platform_name,
        "device": device.device_name,
        "driver": device.driver_version,
    });
    println!("{description}");
}

/// The bundle in `bytes`, which are an executable's or the bundle's own.
fn find_bundle(bytes: &[u8]) -> Option<Bundle<'_>> {
    let starts = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(&Bundle::MAGIC));
    let mut bundles = starts.filter_map(|at| Bundle::open(&bytes[at..]).ok());
    bundles.find(|it| it.archive().verify().is_ok())
}

/// Each binary is the one that the runtime would load: the embedded one, or else the cache's.
fn extract(bytes: &[u8], folder: &Path) -> Result<()> {
    let bundle = find_bundle(bytes).context("there is no bundle")?;
    let (device, cache) = (
        device()?,
        Cache::open(&CacheSettings::default().or_from(&oclbuild_core::Environment::read()))?,
    );
    let (mut programs, mut files) = (Vec::new(), BTreeSet::new());
    let (mut options, mut binary_bytes, mut source_bytes) = (String::new(), 0, 0);
    for (name, record) in bundle.programs()? {
        let path = |ending| folder.join(format!("{name}.{ending}"));
        fs::create_dir_all(path("cl").parent().unwrap_or(folder))?;
        fs::write(path("cl"), bundle.source(name, &record.unit)?.text)?;
        options = record.unit.options_for(&[&device]);
        let key = record
            .unit
            .key(&options, &Device::from(device.clone()).target());
        let embedded = bundle.binary(&key)?.map(<[u8]>::to_vec);
        if let Some(packed) = embedded.or_else(|| Some(cache.binary(&key).ok()?.compressed)) {
            let binary = codec::decompress(&packed)?;
            binary_bytes += binary.len();
            fs::write(path("bin"), binary)?;
        }
        programs.push(json!({
            "name": name,
            "kernels": Vec::from_iter(record.kernels.keys()),
        }));
        files.extend(bundle.source_record(name)?.files);
    }
    for name in files {
        source_bytes += bundle.file(&name)?.map_or(0, |text| text.len());
    }
    let listing = json!({
        "programs": programs,
        "options": options,
        "bundle_bytes": bundle.archive().bytes().len(),
        "binary_bytes": binary_bytes,
        "source_bytes": source_bytes,
    });
    println!("{listing}");
    Ok(())
}

fn fill(count: u32) -> Result<()> {
    let cache =
        Cache::open(&CacheSettings::default().or_from(&oclbuild_core::Environment::read()))?;
    for index in 0..count {
        let key = (Hasher::new("filler").field("index", index.to_le_bytes())).finish();
        cache.try_put(FileType::Binary, &key, &[0; 64])?;
    }
    Ok(())
}
