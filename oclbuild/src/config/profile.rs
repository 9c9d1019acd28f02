//! The settings that may differ between debug and release builds.

use serde::{Deserialize, Serialize};

use super::{Given, Precompile};

/// The settings that choose a build's binaries, as given in one profile or outside of any.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Embedding {
    pub precompile: Option<Precompile>,
    pub devices: Option<Vec<Given<String>>>,
}

impl Embedding {
    /// These settings, with those of `other` where they say nothing.
    pub fn or(&self, other: &Self) -> Self {
        Self {
            precompile: self.precompile.or(other.precompile),
            devices: self.devices.clone().or_else(|| other.devices.clone()),
        }
    }

    pub fn set_devices(&mut self, devices: impl IntoIterator<Item = impl Into<String>>) {
        self.devices = Some(devices.into_iter().map(|it| it.into().into()).collect());
    }
}

/// What the builder, or the file, says for all profiles and for each of the two.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Profiles {
    pub all: Embedding,
    pub dev: Embedding,
    pub release: Embedding,
}

impl Profiles {
    /// What applies to a debug build, or to a release build.
    pub fn get(&self, is_debug: bool) -> Embedding {
        if is_debug { &self.dev } else { &self.release }.or(&self.all)
    }

    pub fn add(&mut self, profile: Profile) {
        let own = match profile.is_debug {
            true => &mut self.dev,
            false => &mut self.release,
        };
        *own = profile.settings.or(own);
    }
}

/// A `[profile.dev]` or `[profile.release]` table, for [`Build::profile`](crate::Build::profile).
///
/// ```
/// use oclbuild::{Build, Precompile, Profile};
///
/// Build::new()
///     .profile(Profile::dev().precompile(Precompile::Check))
///     .profile(Profile::release().devices(["gpu"]));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Profile {
    is_debug: bool,
    settings: Embedding,
}

impl Profile {
    /// Cargo's `dev` profile, and each that inherits from it, as `test` does.
    pub fn dev() -> Self {
        Self {
            is_debug: true,
            settings: Embedding::default(),
        }
    }

    /// Cargo's `release` profile, and each that inherits from it, as `bench` does.
    pub fn release() -> Self {
        Self {
            is_debug: false,
            ..Self::dev()
        }
    }

    /// As [`Build::precompile`](crate::Build::precompile), for this profile.
    pub fn precompile(mut self, mode: Precompile) -> Self {
        self.settings.precompile = Some(mode);
        self
    }

    /// As [`Build::devices`](crate::Build::devices), for this profile.
    pub fn devices(mut self, devices: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.set_devices(devices);
        self
    }
}
