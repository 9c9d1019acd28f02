//! Lists devices and asks them who they are.

use std::path::PathBuf;

use cl3::device::*;
use cl3::error_codes::{CL_PLATFORM_NOT_FOUND_KHR, DLOPEN_RUNTIME_LOAD_FAILED};
use cl3::platform::{
    CL_PLATFORM_EXTENSIONS, CL_PLATFORM_NAME, CL_PLATFORM_VERSION, get_platform_data,
    get_platform_ids,
};

use super::{CallError, failed, library, readable};
use crate::Environment;
use crate::compile::vendor::Vendor;
use crate::model::{DeviceType, Listing};
use crate::model::{Identity, Version, cpu_features};

/// A device's handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct DeviceId(pub cl_device_id);

// SAFETY: OpenCL allows every call on a device from any thread.
unsafe impl Send for DeviceId {}
// SAFETY: as above.
unsafe impl Sync for DeviceId {}

/// Every device that answers, and what went wrong with the others. No loader and no driver are
/// both an empty list.
pub fn list(environment: &Environment) -> (Vec<(DeviceId, Listing)>, Vec<CallError>) {
    let (mut devices, mut errors) = (Vec::new(), Vec::new());
    let platforms = get_platform_ids().unwrap_or_else(|code| {
        if !matches!(code, CL_PLATFORM_NOT_FOUND_KHR | DLOPEN_RUNTIME_LOAD_FAILED) {
            errors.push(failed("clGetPlatformIDs")(code));
        }
        Vec::new()
    });
    for (platform, id) in platforms.into_iter().enumerate() {
        let ids = get_device_ids(id, CL_DEVICE_TYPE_ALL).unwrap_or_else(|code| {
            errors.push(failed("clGetDeviceIDs")(code));
            Vec::new()
        });
        for (index, device) in ids.into_iter().map(DeviceId).enumerate() {
            match device.listing(platform, index, environment) {
                Ok(listing) => devices.push((device, listing)),
                Err(error) => errors.push(error),
            }
        }
    }
    (devices, errors)
}

impl DeviceId {
    fn data(self, parameter: cl_device_info) -> Result<Vec<u8>, CallError> {
        get_device_data(self.0, parameter).map_err(failed("clGetDeviceInfo"))
    }

    fn text(self, parameter: cl_device_info) -> Result<String, CallError> {
        Ok(readable(&self.data(parameter)?))
    }

    pub(super) fn value<const N: usize>(
        self,
        parameter: cl_device_info,
    ) -> Result<[u8; N], CallError> {
        let wrong_size = failed("clGetDeviceInfo")(cl3::error_codes::CL_INVALID_VALUE);
        self.data(parameter)?.try_into().map_err(|_| wrong_size)
    }

    fn platform_text(self, parameter: u32) -> Result<String, CallError> {
        let platform = usize::from_ne_bytes(self.value(CL_DEVICE_PLATFORM)?);
        let data = get_platform_data(platform as cl_platform_id, parameter);
        Ok(readable(&data.map_err(failed("clGetPlatformInfo"))?))
    }

    /// An OpenCL 3.0 list of names with versions, which is empty on an older device.
    fn name_versions(self, parameter: cl_device_info) -> Vec<(String, Version)> {
        let data = self.data(parameter).unwrap_or_default();
        let (entries, _) = data.as_chunks::<{ size_of::<cl_name_version>() }>();
        entries
            .iter()
            .filter_map(|entry| {
                let (version, name) = entry.split_first_chunk()?;
                let version = u32::from_ne_bytes(*version);
                let name = readable(name.split(|&byte| byte == 0).next()?);
                Some((name, Version::new(version >> 22, version >> 12 & 0x3ff)))
            })
            .collect()
    }

    /// The device's UUID, where the driver has `cl_khr_device_uuid`.
    pub fn uuid(self) -> Option<[u8; 16]> {
        self.value(CL_DEVICE_UUID_KHR).ok()
    }

    /// The file of its driver's library.
    pub fn library(self) -> Option<PathBuf> {
        let extensions = self.platform_text(CL_PLATFORM_EXTENSIONS).ok()?;
        extensions.split(' ').find(|it| *it == "cl_khr_icd")?;
        // SAFETY: with that extension, each handle points to the address of the driver's table of
        // functions. The table itself is not read.
        library::file_at(unsafe { *self.0.cast() })
    }

    /// The files that change when its driver is updated or configured. They need not exist.
    pub fn driver_files(self) -> Vec<PathBuf> {
        let name = self.platform_text(CL_PLATFORM_NAME).unwrap_or_default();
        let library = self.library();
        let settings = Vendor::named(&name).settings_file.zip(library.as_ref());
        let settings = settings.map(|(name, library)| library.with_file_name(name));
        settings.into_iter().chain(library).collect()
    }

    /// Its identity as keyed.
    pub fn identity(self, environment: &Environment) -> Result<Identity, CallError> {
        let platform_name = self.platform_text(CL_PLATFORM_NAME)?;
        let device_version = self.text(CL_DEVICE_VERSION)?;
        // Older drivers may print or fail in odd ways when asked what they cannot know.
        let has_lists = Version::find(&device_version) >= Some(Version::new(3, 0));
        let list = |parameter| match has_lists {
            true => self.name_versions(parameter),
            false => Vec::new(),
        };

        let listed = list(CL_DEVICE_OPENCL_C_ALL_VERSIONS).into_iter();
        let mut opencl_c: Vec<_> = listed.map(|(_, version)| version).collect();
        if opencl_c.is_empty() {
            let newest = Version::find(&self.text(CL_DEVICE_OPENCL_C_VERSION)?);
            let older = [(1, 0), (1, 1), (1, 2), (2, 0)].map(|(a, b)| Version::new(a, b));
            opencl_c.extend(older.into_iter().filter(|&it| Some(it) <= newest));
        }
        opencl_c.sort_unstable();

        let (extensions, features) = (
            self.text(CL_DEVICE_EXTENSIONS)?,
            list(CL_DEVICE_OPENCL_C_FEATURES),
        );
        let features = features.iter().map(|(name, _)| name.as_str());
        let mut extensions: Vec<_> = extensions.split_whitespace().chain(features).collect();
        extensions.sort_unstable();
        extensions.dedup();

        let is_cpu = u64::from_ne_bytes(self.value(CL_DEVICE_TYPE)?) & CL_DEVICE_TYPE_CPU != 0;
        let vendor = Vendor::named(&platform_name);
        let mut variables = vendor.keyed_variables(environment);
        if let Some(name) = vendor.settings_file.filter(|_| is_cpu) {
            let file = self.library().map(|it| it.with_file_name(name));
            variables.extend(file.iter().flat_map(|it| vendor.keyed_settings(it)));
        }
        Ok(Identity {
            variables: variables.join(" "),
            platform_name,
            platform_version: self.platform_text(CL_PLATFORM_VERSION)?,
            device_vendor: self.text(CL_DEVICE_VENDOR)?,
            device_name: self.text(CL_DEVICE_NAME)?,
            device_version,
            driver_version: self.text(CL_DRIVER_VERSION)?,
            opencl_c,
            extensions: extensions.join(" "),
            cpu_features: is_cpu.then(cpu_features).unwrap_or_default(),
        })
    }

    fn listing(
        self,
        platform: usize,
        index: usize,
        environment: &Environment,
    ) -> Result<Listing, CallError> {
        let shares_memory = || {
            self.value(CL_DEVICE_HOST_UNIFIED_MEMORY)
                .is_ok_and(|it| it != [0; 4])
        };
        let kind = match u64::from_ne_bytes(self.value(CL_DEVICE_TYPE)?) & !CL_DEVICE_TYPE_DEFAULT {
            CL_DEVICE_TYPE_GPU if shares_memory() => DeviceType::IntegratedGpu,
            CL_DEVICE_TYPE_GPU => DeviceType::Gpu,
            CL_DEVICE_TYPE_ACCELERATOR => DeviceType::Accelerator,
            CL_DEVICE_TYPE_CPU => DeviceType::Cpu,
            _ => DeviceType::Other,
        };
        let identity = self.identity(environment)?;
        Ok(Listing {
            platform,
            index,
            kind,
            compute_units: u32::from_ne_bytes(self.value(CL_DEVICE_MAX_COMPUTE_UNITS)?),
            card: self.card(&identity),
            identity,
        })
    }
}
