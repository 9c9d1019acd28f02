//! Compiles in worker processes. Drivers hang, abort, hide each other and hold a global compiler
//! lock, so each runs in processes of its own and none ever runs in this one.

mod drivers;
mod pool;
mod process;
mod scratch;
mod worker;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use oclbuild_core::binary::{Grade, Stored};
use oclbuild_core::bundle::{Bundle, ProgramRecord};
use oclbuild_core::cache::{Cache, Class};
use oclbuild_core::key::Digest;
use oclbuild_core::selector::{Listing, Selector};
use oclbuild_core::vendor::{Vendor, pocl};

pub(crate) use self::drivers::LOADER_VARIABLES;
use self::drivers::{Driver, Registry};
use self::pool::{Pool, Turn};
use self::process::{Lost, Setup};
pub(crate) use self::scratch::{scratch_file, scratch_folder};
use self::worker::{Order, Reply};
use crate::jobs::Jobs;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const LISTING_TIMEOUT: Duration = Duration::from_secs(60);
/// A device that has timed out this often and built nothing is given up on.
const MAX_HANGS: usize = 2;

/// A device of this machine.
#[derive(Clone, Debug)]
pub struct Found {
    /// What it is. Its indices count within its own driver.
    pub listing: Listing,
    /// The digest of its identity.
    pub digest: Digest,
    /// The files that change when its driver is updated or configured.
    pub(crate) driver_files: Vec<PathBuf>,
    driver: Driver,
}

impl Found {
    /// Its driver's library, on systems that register drivers in files.
    pub fn library(&self) -> Option<&str> {
        match &self.driver {
            Driver::Library(library) => Some(library),
            Driver::All => None,
        }
    }

    fn vendor(&self) -> Vendor {
        Vendor::of(&self.listing.identity.platform_name)
    }
}

/// What became of one program on one device.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// There is a binary.
    Built(Stored),
    /// The device lacks this, which the program needs.
    Skipped(String),
    /// The compiler turned the program down, with this log.
    Rejected(String),
    /// The driver crashed, hung or has no usable binary.
    Failed(String),
}

/// One program on one device.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// The program's name.
    pub program: String,
    /// The index of the device among those asked for.
    pub device: usize,
    /// The binary's key.
    pub key: Digest,
    /// What became of it.
    pub outcome: Outcome,
    /// Whether the binary was already there, so that nothing was compiled.
    pub reused: bool,
}

/// What to compile: every program of `bundle` for each of `devices`.
pub struct Request<'a> {
    /// The sources.
    pub bundle: Bundle<'a>,
    /// The devices.
    pub devices: &'a [Found],
    /// A binary that the caller already has, by key.
    pub known: &'a (dyn Fn(&Digest) -> Option<Stored> + Sync),
    /// Told of each result as it arrives.
    pub progress: &'a (dyn Fn(&Compiled) + Sync),
    /// Stops at the driver's own binary, which on NVIDIA is PTX, and bypasses the cache.
    pub keep_intermediate: bool,
}

/// The worker processes of one run. They end when it is dropped, or when this process does.
pub struct Farm {
    jobs: Jobs,
    cache: Option<Cache>,
    timeout: Duration,
    registry: OnceLock<Registry>,
    pool: Pool,
}

#[derive(Default)]
struct Health {
    built: AtomicUsize,
    hangs: AtomicUsize,
}

impl Farm {
    /// A farm whose workers keep their files below `scratch`, or among the temporary files.
    pub fn new(
        jobs: Jobs,
        cache: Option<Cache>,
        timeout: Option<Duration>,
        scratch: Option<&Path>,
    ) -> Result<Self> {
        Ok(Self {
            pool: Pool::new(jobs.most() + 2, scratch_folder(scratch)?),
            registry: OnceLock::new(),
            jobs,
            cache,
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
        })
    }

    fn inquire(&self, driver: &Driver, order: &Order) -> Result<(Reply, Vec<u8>), Lost> {
        let setup = Setup {
            driver: driver.clone(),
            specialisations: String::new(),
        };
        let limit = self.timeout.min(LISTING_TIMEOUT);
        self.pool.ask(setup, None, order, &[], limit)
    }

    fn registry(&self) -> &Registry {
        self.registry.get_or_init(|| {
            if cfg!(any(windows, target_os = "macos")) {
                return Registry::default();
            }
            Registry::read(match self.inquire(&Driver::All, &Order::FindLoader) {
                Ok((Reply::Loader(file), _)) => file,
                _ => None,
            })
        })
    }

    /// Fails if the workers' disk is full, which explains any other failure of theirs.
    pub fn check_room(&self) -> Result<()> {
        self.pool.scratch.check_room()
    }

    /// The libraries of the drivers that are registered in files or variables.
    pub fn libraries(&self) -> &[String] {
        &self.registry().libraries
    }

    /// The paths that change when a driver is installed or removed.
    pub(crate) fn registration_paths(&self) -> &[PathBuf] {
        &self.registry().paths
    }

    /// Every device of every registered driver, and what went wrong with the other drivers.
    /// With `together`, all drivers are asked in one process, so that the indices are those
    /// which an application sees.
    pub fn list(&self, together: bool) -> (Vec<Found>, Vec<String>) {
        let drivers = if together {
            vec![Driver::All]
        } else {
            self.registry().drivers()
        };
        let list = |driver: &Driver| self.inquire(driver, &Order::List);
        // Listing mostly waits, so it takes no job tokens.
        let answers = Jobs::new(Some(drivers.len())).map(&drivers, list);
        let (mut devices, mut problems) = (Vec::new(), Vec::new());
        for (driver, answer) in drivers.iter().zip(answers) {
            let problem = |cause| format!("cannot list the devices of {driver}: {cause}");
            match answer {
                Ok((Reply::Devices(listings, errors), _)) => {
                    problems.extend(errors.into_iter().map(problem));
                    devices.extend(listings.into_iter().map(|(listing, driver_files)| Found {
                        driver_files,
                        digest: listing.identity.digest(),
                        listing,
                        driver: driver.clone(),
                    }));
                }
                Ok(_) => problems.push(problem("the worker's answer makes no sense".to_owned())),
                Err(lost) => problems.push(problem(lost.to_string())),
            }
        }
        (devices, problems)
    }

    /// The devices that `selector` matches, identical ones once, and the problems met. That a
    /// selector matches nothing is one of those.
    pub fn select(&self, selector: &Selector) -> (Vec<Found>, Vec<String>) {
        let (all, mut problems) = self.list(matches!(selector, Selector::Index(..)));
        let mut seen = BTreeSet::new();
        let chosen = all
            .iter()
            .filter(|it| selector.matches(&it.listing) && seen.insert(it.digest));
        let chosen: Vec<_> = chosen.cloned().collect();
        if chosen.is_empty() && *selector != Selector::Any {
            let together = matches!(selector, Selector::Index(..));
            let numbered = if together || all.is_empty() {
                all
            } else {
                self.list(true).0
            };
            problems.push(selector.no_match(numbered.iter().map(|it| &it.listing)));
        }
        (chosen, problems)
    }

    /// Compiles what neither the caller nor the cache has. The results are in the order of
    /// program names, then of devices.
    pub fn compile(&self, request: &Request) -> Result<Vec<Compiled>> {
        let programs = request.bundle.programs()?;
        let mut tasks = Vec::new();
        for device in 0..request.devices.len() {
            tasks.extend(
                programs
                    .iter()
                    .map(|(name, record)| (*name, record, device)),
            );
        }
        // Device by device, so that workers are reused; the longest first, so that none ends late.
        tasks.sort_by_cached_key(|(_, record, device)| (*device, Reverse(record.weight)));
        let health: Vec<Health> = request.devices.iter().map(|_| Health::default()).collect();
        let begun = AtomicUsize::new(0);
        let results = self.jobs.map(&tasks, |&(name, record, index)| {
            let rank = begun.fetch_add(1, Ordering::Relaxed);
            let device = &request.devices[index];
            let turn = device.vendor().opens_contexts_in_turn().then_some(Turn {
                rank,
                device: device.digest,
            });
            let options = record.recipe.options_for(&[&device.listing.identity]);
            let key = record.recipe.key(&options, &device.digest);
            let cache = self.cache.as_ref().filter(|_| !request.keep_intermediate);
            let cached = || {
                cache?
                    .binary(&key)
                    .ok()
                    .filter(|it| it.about.grade == Grade::Shippable)
            };
            let (outcome, reused) =
                if let Some(lacking) = record.recipe.unmet(&device.listing.identity) {
                    (Outcome::Skipped(lacking.to_owned()), false)
                } else if let Some(stored) = (request.known)(&key).or_else(cached) {
                    (Outcome::Built(stored), true)
                } else {
                    let outcome = self.build(
                        request,
                        (name, record),
                        device,
                        turn,
                        options,
                        &health[index],
                    )?;
                    // Contexts close in turn as well, which can overlap the last compiles.
                    if turn.is_some() && begun.load(Ordering::Relaxed) == tasks.len() {
                        self.pool.dismiss();
                    }
                    if let (Outcome::Built(stored), Some(cache)) = (&outcome, cache) {
                        cache.put(Class::Binary, &key, &stored.to_bytes());
                    }
                    (outcome, false)
                };
            let compiled = Compiled {
                program: name.to_owned(),
                device: index,
                key,
                outcome,
                reused,
            };
            (request.progress)(&compiled);
            Ok(compiled)
        });
        let mut results = results.into_iter().collect::<Result<Vec<_>>>()?;
        results.sort_by(|a, b| (&a.program, a.device).cmp(&(&b.program, b.device)));
        Ok(results)
    }

    fn build(
        &self,
        request: &Request,
        (name, record): (&str, &ProgramRecord),
        device: &Found,
        turn: Option<Turn>,
        options: String,
        health: &Health,
    ) -> Result<Outcome> {
        let count = |counter: &AtomicUsize| counter.load(Ordering::Relaxed);
        if count(&health.hangs) >= MAX_HANGS && count(&health.built) == 0 {
            return Ok(Outcome::Failed(
                "not tried, since the driver keeps timing out".to_owned(),
            ));
        }
        if device.vendor().variables_read_files() {
            let cause = "a variable of the driver makes it read a file that cannot be keyed";
            return Ok(Outcome::Failed(cause.to_owned()));
        }
        let identity = &device.listing.identity;
        let passes = match device.vendor() {
            Vendor::Pocl => pocl::passes(&record.recipe.work_groups),
            _ => vec![String::new()],
        };
        let order = Order::Compile {
            device: device.digest,
            options,
            keep_intermediate: request.keep_intermediate,
        };
        let text = oclbuild_core::codec::encode(&request.bundle.source(name, &record.recipe)?);
        let mut answer = Err(Lost::Died(String::new()));
        for specialisations in passes {
            let setup = Setup {
                driver: device.driver.clone(),
                specialisations,
            };
            answer = self.pool.ask(setup, turn, &order, &text, self.timeout);
            if !matches!(answer, Ok((Reply::Built(_), _))) {
                break;
            }
        }
        if !matches!(answer, Ok((Reply::Built(_), _))) {
            self.check_room()?;
        }
        Ok(match answer {
            Ok((Reply::Built(about), packed)) => {
                health.built.fetch_add(1, Ordering::Relaxed);
                Outcome::Built(Stored { about, packed })
            }
            // Some drivers take versions that they do not list, so it was worth the try.
            Ok((Reply::Rejected(log), _)) => match record.recipe.unlisted_version(identity) {
                Some(version) => Outcome::Skipped(format!("OpenCL C {version}")),
                None => Outcome::Rejected(log),
            },
            Ok((Reply::Failed(cause) | Reply::NoContext(cause), _)) => Outcome::Failed(cause),
            Ok((Reply::Loader(_) | Reply::Devices(..) | Reply::Opened, _)) => {
                Outcome::Failed("the worker's answer makes no sense".to_owned())
            }
            Err(lost) => {
                health.hangs.fetch_add(
                    usize::from(matches!(lost, Lost::TimedOut(_))),
                    Ordering::Relaxed,
                );
                Outcome::Failed(lost.to_string())
            }
        })
    }
}
