//! Asks a GPU which architecture it has.

use cl3::device::CL_DEVICE_IMAGE_SUPPORT;

use super::DeviceId;
use crate::model::Identity;
use crate::model::architecture::{Card, GpuVendor, Release, amd, intel, nvidia};

const COMPUTE_CAPABILITY_MAJOR_NV: u32 = 0x4000;
const COMPUTE_CAPABILITY_MINOR_NV: u32 = 0x4001;
const IP_VERSION_INTEL: u32 = 0x4250;

impl DeviceId {
    /// The card that this device is, if its vendor has an offline compiler. `identity` is its own.
    pub fn card(self, identity: &Identity) -> Option<Card> {
        let number = |parameter| self.value(parameter).ok().map(u32::from_ne_bytes);
        let is_from = |part| identity.platform_name.contains(part);
        let (vendor, model, driver) = if is_from("NVIDIA") {
            let capability = number(COMPUTE_CAPABILITY_MAJOR_NV)?.checked_mul(10)?;
            let model =
                nvidia::machine_code(capability + number(COMPUTE_CAPABILITY_MINOR_NV)? % 10);
            let cuda = Release::after("CUDA ", &identity.platform_version)?.shortened(2);
            (GpuVendor::Nvidia, model, cuda)
        } else if is_from("Intel") && is_from("Graphics") {
            let model = intel::model(number(IP_VERSION_INTEL)?);
            (
                GpuVendor::Intel,
                model,
                Release::parse(&identity.driver_version),
            )
        } else if is_from("AMD") {
            let model = amd::model(&identity.device_name, &identity.driver_version)?;
            (
                GpuVendor::Amd,
                model,
                Release::parse(&identity.driver_version),
            )
        } else {
            return None;
        };
        Some(Card {
            vendor,
            model,
            driver: driver?,
            has_images: number(CL_DEVICE_IMAGE_SUPPORT)? != 0,
        })
    }
}
