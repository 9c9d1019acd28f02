//! The child's side of a worker. A worker is this very executable, started with a variable that
//! diverts it before `main`, so that the user's build script runs exactly once.

use std::cell::LazyCell;
use std::collections::btree_map::{BTreeMap, Entry};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::mpsc;
use std::{env, fs, process, thread};

use anyhow::{Context as _, Result};
use oclbuild_core::binary::{self, About, FinishError, Grade};
use oclbuild_core::driver::{self, Context, Device};
use oclbuild_core::key::Digest;
use oclbuild_core::selector::Listing;
use oclbuild_core::vendor::Vendor;
use oclbuild_core::{WORKER_VARIABLE, codec};
use serde::{Deserialize, Serialize};

/// The file, in the worker's folder, that holds its reply.
pub(super) const REPLY: &str = "reply";
/// The line on standard output that says the reply is there.
pub(super) const DONE: &str = "oclbuild: replied";

#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    /// Asks for the file of the loader, and starts no driver.
    FindLoader,
    List,
    /// Makes this device's context now, rather than at its first program.
    Open(Digest),
    /// The program's source follows.
    Compile {
        device: Digest,
        options: String,
        keep_intermediate: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Loader(Option<PathBuf>),
    /// The devices, each with its driver's files, and what went wrong with the others.
    Devices(Vec<(Listing, Vec<PathBuf>)>, Vec<String>),
    Opened,
    /// The device grants no context, perhaps because another worker has its only one.
    NoContext(String),
    /// The packed binary follows.
    Built(About),
    Rejected(String),
    Failed(String),
}

#[used]
#[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
#[cfg_attr(
    target_vendor = "apple",
    unsafe(link_section = "__DATA,__mod_init_func")
)]
#[cfg_attr(
    not(any(windows, target_vendor = "apple")),
    unsafe(link_section = ".init_array")
)]
static ENTRY_POINT: extern "C" fn() = divert;

/// Makes sure that the linker keeps the entry point wherever workers are started.
pub(super) fn keep_entry_point() {
    std::hint::black_box(&ENTRY_POINT);
}

extern "C" fn divert() {
    let Ok(role) = env::var(WORKER_VARIABLE) else {
        return;
    };
    let result = match role.strip_prefix("plan ") {
        Some(request) => crate::cargo::replan(request.as_ref()),
        None => serve(),
    };
    if let Err(error) = &result {
        eprintln!("{error:#}");
    }
    process::exit(i32::from(result.is_err()));
}

fn read_order(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    input.read_exact(&mut length)?;
    let mut order = vec![0; u64::from_le_bytes(length) as usize];
    input.read_exact(&mut order).map(|()| order)
}

fn serve() -> Result<()> {
    let (sender, orders) = mpsc::channel();
    // Input ends when the parent does. This thread notices even while a driver hangs.
    thread::spawn(move || {
        while read_order(&mut io::stdin()).is_ok_and(|order| sender.send(order).is_ok()) {}
        // SAFETY: the parent gave us a group of our own; if it had not, no group would have our id.
        #[cfg(unix)]
        unsafe {
            libc::killpg(process::id() as libc::pid_t, libc::SIGKILL)
        };
        process::abort();
    });
    let listed = LazyCell::new(driver::list);
    let mut compiler = Compiler::default();
    for bytes in orders {
        let (reply, rest) = match codec::decode(&bytes)? {
            (Order::FindLoader, _) => (Reply::Loader(driver::loader_file()), Vec::new()),
            (Order::List, _) => {
                let (devices, errors) = &*listed;
                let describe = |it: &(Device, Listing)| (it.1.clone(), it.0.driver_files());
                let listings = devices.iter().map(describe).collect();
                let errors = errors.iter().map(ToString::to_string).collect();
                (Reply::Devices(listings, errors), Vec::new())
            }
            (Order::Open(device), _) => {
                // The first program meets a failure again, and reports it.
                let _ = compiler.open(&listed.0, device);
                (Reply::Opened, Vec::new())
            }
            (
                Order::Compile {
                    device,
                    options,
                    keep_intermediate,
                },
                text,
            ) => compiler
                .compile(&listed.0, device, text, &options, keep_intermediate)
                .unwrap_or_else(|error| (Reply::Failed(format!("{error:#}")), Vec::new())),
        };
        fs::write(REPLY, [codec::encode(&reply), rest].concat())?;
        writeln!(io::stdout(), "\n{DONE}")?;
    }
    Ok(())
}

#[derive(Default)]
struct Compiler {
    opened: BTreeMap<Digest, (Device, Vendor, Context)>,
}

impl Compiler {
    fn open(
        &mut self,
        devices: &[(Device, Listing)],
        digest: Digest,
    ) -> Result<&(Device, Vendor, Context)> {
        Ok(match self.opened.entry(digest) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let found = devices.iter().rfind(|it| it.1.identity.digest() == digest);
                let (device, listing) = found.context("the device is gone")?;
                let vendor = Vendor::of(&listing.identity.platform_name);
                new.insert((*device, vendor, Context::new(*device)?))
            }
        })
    }

    fn compile(
        &mut self,
        devices: &[(Device, Listing)],
        digest: Digest,
        text: &[u8],
        options: &str,
        keep_intermediate: bool,
    ) -> Result<(Reply, Vec<u8>)> {
        let (device, vendor, context) = match self.open(devices, digest) {
            Ok(opened) => opened,
            Err(error) => return Ok((Reply::NoContext(format!("{error:#}")), Vec::new())),
        };
        let finished = binary::finish(&binary::Order {
            device: *device,
            context,
            vendor: *vendor,
            source: &codec::decode(text)?.0,
            options,
            in_worker: true,
            keep_intermediate,
        });
        match finished {
            Ok(finished) => {
                let about = About {
                    device: digest,
                    grade: Grade::Shippable,
                    log: finished.log,
                    kernels: finished.kernels,
                    contradictions: finished.contradictions,
                };
                Ok((
                    Reply::Built(about),
                    codec::pack(&finished.binary, crate::compress)?,
                ))
            }
            Err(FinishError::Build(failure)) if failure.error.is_rejection() => {
                let log = Some(failure.log).filter(|log| !log.is_empty());
                Ok((
                    Reply::Rejected(log.unwrap_or_else(|| failure.error.to_string())),
                    Vec::new(),
                ))
            }
            Err(error) => Err(error.into()),
        }
    }
}
