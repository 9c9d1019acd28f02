//! An architecture together with its offline compiler. It stands in for a device: it has an
//! [`Identity`], so it is keyed, compiled for, packed and reported as a device is.

use super::{Architecture, Card, GpuVendor, Release, TargetName};
use crate::model::{Identity, Version};

/// The `device_version` that marks an identity as that of an architecture.
const MARK: &str = "architecture";

/// The macro that says whether there are images. It counts as an extension here.
pub const IMAGE_SUPPORT: &str = "__IMAGE_SUPPORT__";

/// An architecture and the compiler that serves it. It holds no path, so two machines with the same
/// compiler make the same binaries under the same keys.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct OfflineTarget {
    /// The cards that its binaries run on.
    pub architecture: Architecture,
    /// The compiler's name and version, in enough detail to tell two compilers apart.
    pub compiler: String,
    /// The oldest driver that is as new as that compiler.
    pub oldest_driver: Release,
}

impl OfflineTarget {
    /// Its identity, given the extensions and features that its compiler defines. Packs store
    /// this, so its spelling is frozen.
    pub fn identity(&self, capabilities: &[String]) -> Identity {
        let (vendor, newest) = match self.architecture.vendor {
            GpuVendor::Nvidia => ("NVIDIA", (3, 0)),
            GpuVendor::Intel => ("Intel", (3, 0)),
            GpuVendor::Amd => ("AMD", (2, 0)),
        };
        let versions = [(1, 0), (1, 1), (1, 2), newest];
        Identity {
            platform_name: format!("{vendor} offline compiler"),
            platform_version: self.compiler.clone(),
            device_vendor: vendor.to_owned(),
            device_name: self.architecture.to_string(),
            device_version: MARK.to_owned(),
            driver_version: self.oldest_driver.to_string(),
            opencl_c: versions.map(|it| Version::new(it.0, it.1)).to_vec(),
            extensions: capabilities.join(" "),
            ..Identity::default()
        }
    }

    /// The oldest driver, in the terms in which the vendor's drivers report their release.
    pub fn oldest_driver_name(&self) -> String {
        self.architecture.vendor.driver_name(&self.oldest_driver)
    }

    /// Why no binary of this target may be used on `card`, which is `device`, if there is a reason.
    pub fn objection(&self, card: &Card, device: &Identity) -> Option<String> {
        if !card.has_driver(&self.oldest_driver) {
            return Some(format!(
                "it needs a driver as new as its compiler, {}, and this one is {}",
                self.oldest_driver_name(),
                card.vendor.driver_name(&card.driver)
            ));
        }
        let mut names = device
            .variables
            .split(' ')
            .filter_map(|it| it.split_once('='));
        let (name, _) = names.find(|it| !card.vendor.only_chooses_the_card(it.0))?;
        Some(format!("{name} is set, which may change the code"))
    }
}

impl Identity {
    /// The architecture that this identity stands for, unless it is a real device's.
    pub fn offline_target(&self) -> Option<OfflineTarget> {
        (self.device_version == MARK).then_some(())?;
        // A newer release's pack may name an architecture that is not in our tables.
        let (vendor, name) = self.device_name.split_once(':')?;
        let (vendor, name) = (vendor.parse::<TargetName>().ok()?.vendor(), name.to_owned());
        Some(OfflineTarget {
            architecture: Architecture { vendor, name },
            compiler: self.platform_version.clone(),
            oldest_driver: Release::parse(&self.driver_version)?,
        })
    }
}

impl Card {
    /// The first of the macros `tested` on which this card, which is `device`, and the compiler of
    /// `target` disagree, as the reason why a binary may not be used.
    pub fn disagreement(
        &self,
        device: &Identity,
        target: &Identity,
        tested: &[String],
    ) -> Option<String> {
        let has = |name: &str| match name {
            IMAGE_SUPPORT => self.has_images,
            _ => device.supports(name),
        };
        let name = tested.iter().find(|it| has(it) != target.supports(it))?;
        let (holder, other) = match has(name) {
            true => ("this device", "its compiler"),
            false => ("its compiler", "this device"),
        };
        Some(format!(
            "the program tests {name}, which {holder} has and {other} lacks"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_reads_back_from_its_identity_and_a_device_is_none() {
        for architecture in GpuVendor::ALL
            .into_iter()
            .flat_map(GpuVendor::architectures)
        {
            let target = OfflineTarget {
                architecture,
                compiler: "cc 1".into(),
                oldest_driver: Release(vec![12, 4]),
            };
            assert_eq!(target.identity(&[]).offline_target(), Some(target));
        }
        assert_eq!(Identity::default().offline_target(), None);
    }
}
