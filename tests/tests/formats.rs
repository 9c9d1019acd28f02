//! Seeded fuzzing and round trips of keys, the scanner and the stored formats.
//! `FUZZ_ROUNDS` asks for a longer run.

use std::collections::HashSet;
use std::sync::Arc;

use fastrand::Rng;
use oclbuild_core::c::directive::DirectiveKind;
use oclbuild_core::c::markers::SourceMap;
use oclbuild_core::c::{Files, Flattener, SearchPath, SourceFile, outline};
use oclbuild_core::cache::parse_size;
use oclbuild_core::format::archive::{Format, Items, tagged};
use oclbuild_core::format::bundle::Bundle;
use oclbuild_core::format::codec::{self, FormatError};
use oclbuild_core::format::entry;
use oclbuild_core::model::Defines;
use oclbuild_core::model::Target;
use oclbuild_core::model::{Digest, Hasher};
use oclbuild_tests::{Driver, Project, damage, kernel_source};

fn rounds() -> impl Iterator<Item = Rng> {
    let count = std::env::var("FUZZ_ROUNDS").map_or(3000, |it| it.parse().unwrap());
    (0..count).map(Rng::with_seed)
}

fn bytes(random: &mut Rng, most: usize) -> Vec<u8> {
    (0..random.usize(..most)).map(|_| random.u8(..3)).collect()
}

#[test]
fn different_fields_give_different_digests() {
    let (mut lists, mut digests) = (HashSet::new(), HashSet::new());
    for mut random in rounds() {
        let field = |random: &mut Rng| ("\0".repeat(random.usize(..3)), bytes(random, 3));
        let fields: Vec<_> = (0..random.usize(..4)).map(|_| field(&mut random)).collect();
        let mut hasher = Hasher::new("test");
        fields
            .iter()
            .for_each(|(tag, value)| _ = hasher.field(tag, value));
        let digest = hasher.finish();
        assert_eq!(Digest::from_hex(&digest.to_string()), Some(digest));
        assert_eq!(digests.insert(digest), lists.insert(fields));
    }
}

#[test]
fn sizes_are_read_as_people_type_them() {
    let sizes =
        ["2G", " 2 gib ", "1.5M", "500MB", "4096", "0", "1k"].map(|it| parse_size(it).unwrap());
    assert_eq!(sizes, [2 << 30, 2 << 30, 3 << 19, 500 << 20, 4096, 0, 1024]);
    assert_eq!(
        ["", "G", "-1G", "2X", "1,5G", "nan"].map(parse_size),
        [None; 6]
    );
}

#[test]
fn archives_round_trip_and_notice_any_damage() {
    let format = Format {
        magic: *b"a test's archive",
        version: 1,
    };
    for mut random in rounds() {
        let items: Items = (0..random.usize(..8))
            .map(|_| (tagged(1, bytes(&mut random, 4)), bytes(&mut random, 40)))
            .collect();
        let whole = format.write(&items);
        let archive = format.open(&whole).unwrap();
        archive.verify().unwrap();
        for name in items.keys().cloned().chain([bytes(&mut random, 4)]) {
            assert_eq!(
                archive.get(&name).unwrap(),
                items.get(&name).map(Vec::as_slice)
            );
        }
        let mut damaged = whole.clone();
        damage(&mut random, &mut damaged);
        let Ok(archive) = format.open(&damaged) else {
            continue;
        };
        assert_eq!(archive.verify().is_ok(), damaged.starts_with(&whole));
        for (name, value) in &items {
            assert!(
                archive
                    .get(name)
                    .ok()
                    .flatten()
                    .is_none_or(|found| found == value)
            );
        }
    }
}

/// Reads all there is to read, and returns whether all of it could be.
fn read_whole(bytes: &[u8]) -> Result<(), FormatError> {
    let bundle = Bundle::open(bytes)?;
    let devices = bundle.head().and(bundle.devices())?;
    for (name, program) in bundle.programs()? {
        SourceMap::new(&bundle.source(name, &program.unit)?.text).included_from("kernels/a.h");
        for device in &devices {
            let key = program.unit.key(
                &program.unit.options_for(&[device]),
                &Target::Device(device.digest()),
            );
            bundle.binary(&key)?.map(codec::decompress).transpose()?;
        }
    }
    bundle
        .kernel_names()
        .try_for_each(|name| bundle.holders(name).map(drop))
}

#[test]
fn readers_survive_damage_even_under_a_valid_checksum() {
    let project = Project::new(&[Driver::Oclgrind]);
    project.file("kernels/a.h", "#pragma once\n").file(
        "kernels/k.cl",
        "#include \"a.h\"\n".to_owned() + &kernel_source("k", 1),
    );
    project.build().succeeds();
    let whole = std::fs::read(project.bundle()).unwrap();
    read_whole(&whole).unwrap();
    let format = Format {
        magic: Bundle::MAGIC,
        version: whole[Bundle::MAGIC.len()].into(),
    };
    let archive = format.open(&whole).unwrap();
    let names =
        (0..=255).flat_map(|tag| archive.names(tag).map(move |name| [&[tag], name].concat()));
    let items: Items = names
        .map(|name| (name.clone(), archive.get(&name).unwrap().unwrap().to_vec()))
        .collect();
    let file = std::fs::read(&project.cache_files("bin")[0]).unwrap();
    let key = Digest(file[16..entry::HEADER].try_into().unwrap());

    let mut refused = 0;
    for mut random in rounds() {
        let mut items = items.clone();
        let position = random.usize(..items.len());
        damage(&mut random, items.values_mut().nth(position).unwrap());
        refused += usize::from(read_whole(&format.write(&items)).is_err());

        let mut damaged = file.clone();
        damage(&mut random, &mut damaged);
        assert_eq!(entry::payload(&damaged, &key).is_ok(), damaged == file);
        let stored = entry::decode(damaged.get(entry::HEADER..).unwrap_or_default());
        refused += usize::from(
            stored
                .and_then(|it| codec::decompress(&it.compressed))
                .is_err(),
        );
    }
    assert!(refused > 1000);
}

#[test]
fn a_claim_of_a_huge_size_is_refused() {
    assert_eq!(codec::decompress(&[0xff; 40]), Err(FormatError::TooLarge));
    let terabyte_of_log = [
        &[0; 33][..],
        &[0x80, 0x80, 0x80, 0x80, 0x80, 0x20],
        &[0; 40],
    ]
    .concat();
    assert!(entry::decode(&terabyte_of_log).is_err());
}

/// Every name is this one file.
struct Everywhere(Arc<SourceFile>);

impl Files for Everywhere {
    fn open(&self, path: &str) -> Option<Arc<SourceFile>> {
        (path.len() % 2 == 1).then(|| self.0.clone())
    }
}

#[test]
fn the_scanner_survives_any_text() {
    const PARTS: &[&[u8]] = &[
        b"\n",
        b"\n",
        b"\n#",
        b"\n#include ",
        b"\n#include \"a\"\n",
        b"\n#include_next <ab>",
        b"\n#if ",
        b"\n#ifndef G",
        b"\n#endif",
        b"\n#endif\n",
        b"\n#else",
        b"\n#define G",
        b"\n#undef G",
        b"\n#pragma once",
        b"\n%:",
        b"\n#line 4294967295 \"",
        b"__has_include(",
        b"defined",
        b"(",
        b")",
        b"!",
        b"\"",
        b"'",
        b"<",
        b">",
        b"/*",
        b"*/",
        b"//",
        b"\\",
        b" ",
        b"\r",
        b"G",
        b"0",
        b"\xe9",
        b"\xef\xbb\xbf",
        b"\xc3\xa9",
    ];
    let flattened = rounds().filter(|random| {
        let mut random = random.clone();
        let mut text = || {
            let parts = (0..random.usize(..14)).map(|_| PARTS[random.usize(..PARTS.len())]);
            parts.collect::<Vec<_>>().concat()
        };
        flattens_soundly(&text(), &text())
    });
    assert!(flattened.count() > 500);
}

#[test]
fn what_fuzzing_found() {
    // An open header name kept a comment's start, which then swallowed the lines that we wrote.
    assert!(flattens_soundly(b"#ifdef A\n#include <a/*b\n#endif", b""));
}

/// Whether `root` flattens at all. If it does, the result must be well formed and include nothing.
fn flattens_soundly(root: &[u8], header: &[u8]) -> bool {
    let root = Arc::new(SourceFile::new("root", root));
    let directives = &root.directives;
    assert!(
        directives
            .windows(2)
            .all(|pair| pair[0].span.end <= pair[1].span.start)
    );
    for directive in directives {
        let before = root.text[..directive.span.start].split(|&it| it == b'\n');
        assert_eq!(directive.line as usize, before.count());
    }
    let defines = Defines::default();
    let flattener = Flattener {
        includes: &SearchPath {
            files: &Everywhere(Arc::new(SourceFile::new("header", header))),
            folders: &[String::new()],
        },
        defines: &defines,
        assumptions: &Default::default(),
        driver_may_read: false,
    };
    let Ok(program) = flattener.flatten(&[root]) else {
        return false;
    };
    outline(&program).unwrap();
    let text = program.text(&defines);
    let (again, shown) = (
        SourceFile::new("flat", &text),
        String::from_utf8_lossy(&text),
    );
    assert_eq!(again.defect, None, "{shown}");
    assert!(
        !again
            .directives
            .iter()
            .any(|it| matches!(it.kind, DirectiveKind::Include { .. })),
        "{shown}"
    );
    SourceMap::new(&text).restore("<kernel>:9:1: error: x", "<kernel>");
    true
}
