//! Lists this machine's devices. Each driver is asked in a worker of its own, so one that crashes
//! or hangs hides no other.

use std::collections::HashSet;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use oclbuild_core::model::{Device, Listing, Selector};

use crate::Workers;
use crate::process::Setup;
use crate::protocol::{self, Answer, Reply, Request};
use crate::registry::{Driver, Registry};

const LISTING_TIMEOUT: Duration = Duration::from_secs(60);

/// A device of this machine, as a worker found it.
#[derive(Clone, Debug)]
pub struct LocalDevice {
    /// What its driver reports. The indices count within that driver.
    pub listing: Listing,
    /// The same device, as keyed.
    pub device: Device,
    /// The files that change when its driver is updated or configured.
    pub driver_files: Vec<PathBuf>,
    /// Its driver's library, on systems that register drivers in files.
    pub library: Driver,
    /// If it stands for an architecture, the request that has the
    /// [`OfflineService`](crate::OfflineService) compile for it.
    pub offline: Option<Vec<u8>>,
}

/// Some devices, and what went wrong in the search for others.
pub type Devices = (Vec<LocalDevice>, Vec<String>);

impl Workers {
    fn inquire(&self, driver: &Driver, request: &Request) -> Answer {
        let setup = Setup {
            driver: driver.clone(),
            ..Setup::default()
        };
        let limit = self.timeout.min(LISTING_TIMEOUT);
        self.pool.ask(&setup, None, request, limit.into())
    }

    /// The drivers that the loader would load, and where they are registered.
    pub fn registry(&self) -> &Registry {
        self.registry.get_or_init(|| {
            if cfg!(any(windows, target_os = "macos")) {
                return Registry::default();
            }
            let loader = match self.inquire(&None, &Request::FindLoader) {
                Ok(Reply::Loader(file)) => file,
                _ => None,
            };
            Registry::read(loader, &self.pool.environment)
        })
    }

    /// Every device of every registered driver. With `together`, all drivers are asked in one
    /// process, so that the indices are those which an application sees.
    pub fn list(&self, together: bool) -> Devices {
        let mut drivers = Vec::new();
        if !together {
            drivers.extend(self.registry().libraries.iter().cloned().map(Some));
        }
        if drivers.is_empty() {
            drivers.push(None);
        }
        let mut answers = Vec::from_iter(drivers.iter().map(|_| None));
        thread::scope(|scope| {
            for (driver, answer) in drivers.iter().zip(&mut answers) {
                scope.spawn(move || *answer = Some(self.inquire(driver, &Request::List)));
            }
        });

        let (mut devices, mut problems) = (Vec::new(), Vec::new());
        for (library, answer) in drivers.iter().zip(answers.into_iter().flatten()) {
            let (found, errors) = match answer {
                Ok(Reply::Devices(found, errors)) => (found, errors),
                other => (Vec::new(), vec![protocol::unexpected(other).to_string()]),
            };
            let name = match library {
                Some(library) => format!("the driver {library}"),
                None => "the OpenCL loader".to_owned(),
            };
            for error in errors {
                problems.push(format!("cannot list the devices of {name}: {error}"));
            }
            for (listing, driver_files) in found {
                devices.push(LocalDevice {
                    device: listing.identity.clone().into(),
                    listing,
                    driver_files,
                    library: library.clone(),
                    offline: None,
                });
            }
        }
        (devices, problems)
    }

    /// The devices that `selector` matches, with identical ones only once. If it matches none,
    /// that is among the problems.
    pub fn select(&self, selector: &Selector) -> Devices {
        let together = matches!(selector, Selector::Index(..));
        let (mut all, mut problems) = self.list(together);
        let (mut chosen, mut seen) = (all.clone(), HashSet::new());
        chosen.retain(|it| selector.matches(&it.listing) && seen.insert(it.device.digest));
        if chosen.is_empty() && *selector != Selector::Any {
            // The message gives the indices that a selector would take.
            if !together && !all.is_empty() {
                all = self.list(true).0;
            }
            problems.push(selector.no_match(all.iter().map(|it| &it.listing)));
        }
        (chosen, problems)
    }
}
