//! The embedded bundle, and the settings with which it is loaded.

use std::fmt;
use std::path::PathBuf;

use oclbuild_core::cache;
use oclbuild_core::compile::opencl::{self, DeviceId};
use oclbuild_core::format::bundle;
use opencl3::context::Context;
use opencl3::device::Device;
use opencl3::types::cl_context;

use crate::loader::Loader;
use crate::reload::BuildScript;
use crate::{Error, Library, Result};

/// Sources and binaries in the executable. [`include_kernels!`](crate::include_kernels) defines
/// one as `BUNDLE`.
#[derive(Clone, Copy)]
pub struct Bundle {
    bytes: &'static [u8],
    pub(crate) build_script: Option<BuildScript>,
}

impl Bundle {
    /// No programs, for an application that makes all of its own with [`Library::compile`].
    pub const EMPTY: Self = Self::new(&[]);

    #[doc(hidden)]
    pub const fn new(bytes: &'static [u8]) -> Self {
        Self {
            bytes,
            build_script: None,
        }
    }

    #[doc(hidden)]
    #[must_use]
    pub const fn with_reload(mut self, path: &'static str, request: &'static str) -> Self {
        self.build_script = Some(BuildScript { path, request });
        self
    }

    pub(crate) fn contents(&self) -> Result<Option<bundle::Bundle<'static>>> {
        let opened = (!self.bytes.is_empty()).then(|| bundle::Bundle::open(self.bytes));
        Ok(opened.transpose()?)
    }

    /// The names of the programs, sorted. A program's name is its path below the kernel folder,
    /// with `/` and without `.cl`, unless the configuration gives it another.
    pub fn program_names(&self) -> impl Iterator<Item = &'static str> + use<> {
        let contents = self.contents().ok().flatten();
        contents.into_iter().flat_map(bundle::Bundle::program_names)
    }

    /// A library for every device of `context`. No program is loaded yet.
    ///
    /// The library keeps its own reference to the context, so the caller may drop theirs.
    pub fn load(&self, context: &Context) -> Result<Library> {
        self.load_with(context, &Settings::new())
    }

    /// A library for one device of `context`.
    pub fn load_for(&self, context: &Context, device: impl Into<Device>) -> Result<Library> {
        self.load_with(context, &Settings::new().device(device))
    }

    /// A library with `settings`.
    pub fn load_with(&self, context: &Context, settings: &Settings) -> Result<Library> {
        // SAFETY: the caller's `Context` holds a reference for as long as we borrow it.
        let retained = unsafe { opencl::Context::retain(context.get()) }?;
        let devices = context.devices().iter().copied().map(DeviceId);
        self.load_on(retained, devices.collect(), settings)
    }

    /// A library for every device of a context from any wrapper of OpenCL. As with
    /// [`load`](Self::load), the library keeps its own reference to the context.
    ///
    /// # Safety
    ///
    /// `context` must be a live context.
    pub unsafe fn load_raw(&self, context: cl_context) -> Result<Library> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.load_raw_with(context, &Settings::new()) }
    }

    /// As [`load_raw`](Self::load_raw), with `settings`.
    ///
    /// # Safety
    ///
    /// `context` must be a live context.
    pub unsafe fn load_raw_with(
        &self,
        context: cl_context,
        settings: &Settings,
    ) -> Result<Library> {
        // SAFETY: the caller promises a live context.
        let retained = unsafe { opencl::Context::retain(context) }?;
        let devices = retained.devices()?;
        self.load_on(retained, devices, settings)
    }

    fn load_on(
        &self,
        context: opencl::Context,
        mut devices: Vec<DeviceId>,
        settings: &Settings,
    ) -> Result<Library> {
        #[cfg(any(target_os = "android", all(test, target_os = "linux")))]
        crate::android::keep_linked();
        devices.retain(|&id| settings.device.is_none_or(|only| only.id() == id.0));
        if devices.is_empty() {
            return Err(Error::NoDevice(
                "the device is not in the context".to_owned(),
            ));
        }
        let loader = Loader::new(context, &devices, self.contents()?, settings)?;
        Ok(Library::new(*self, loader))
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Bundle ")?;
        f.debug_list().entries(self.program_names()).finish()
    }
}

/// Choices for [`Bundle::load_with`]. Each takes the place of its environment variable.
///
/// ```
/// use oclbuild_runtime::{Bundle, Settings, device};
///
/// let settings = Settings::new().no_cache();
/// let library = Bundle::EMPTY.load_with(&device::context()?, &settings)?;
/// # Ok::<(), oclbuild_runtime::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Settings {
    device: Option<Device>,
    pub(crate) cache: cache::CacheSettings,
    pub(crate) from_source: Option<bool>,
    pub(crate) whole_programs: bool,
    pub(crate) no_helpers: bool,
}

impl Settings {
    /// Every device of the context, and all else as the environment says.
    pub fn new() -> Self {
        Self::default()
    }

    /// Loads programs for this device of the context only.
    pub fn device(mut self, device: impl Into<Device>) -> Self {
        self.device = Some(device.into());
        self
    }

    /// Keeps the cache in `folder`, as `OCLBUILD_CACHE_DIR` does.
    pub fn cache_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cache.place = Some(cache::Place::Folder(folder.into()));
        self
    }

    /// Reads and writes no cache, as `OCLBUILD_CACHE_DIR=off` does.
    pub fn no_cache(mut self) -> Self {
        self.cache.place = Some(cache::Place::Off);
        self
    }

    /// Limits the cache to `bytes`, as `OCLBUILD_CACHE_SIZE` does.
    pub fn cache_size(mut self, bytes: u64) -> Self {
        self.cache.size = Some(bytes);
        self
    }

    /// Compiles whole programs even for one kernel. That suits an application which takes further
    /// kernels from a kernel's `cl_program`.
    pub fn whole_programs(mut self) -> Self {
        self.whole_programs = true;
        self
    }

    /// Starts no helper, although the application has [`enable_helpers!`](crate::enable_helpers).
    pub fn no_helpers(mut self) -> Self {
        self.no_helpers = true;
        self
    }

    /// Ignores every stored binary and stores none, as `OCLBUILD_FROM_SOURCE=1` does.
    pub fn from_source(mut self, from_source: bool) -> Self {
        self.from_source = Some(from_source);
        self
    }
}
