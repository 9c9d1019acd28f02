//! AMD's architectures. Each processor needs a binary of its own, since the runtime of ROCm 6.4
//! aborts on LLVM's generic targets.

const PROCESSORS: &[(&str, &str)] = &[
    ("gfx900", "RX Vega, MI25"),
    ("gfx902", "Ryzen 2000 and 3000"),
    ("gfx906", "Radeon VII, MI50"),
    ("gfx908", "MI100"),
    ("gfx90a", "MI210, MI250"),
    ("gfx90c", "Ryzen 4000 and 5000"),
    ("gfx942", "MI300"),
    ("gfx950", "MI350"),
    ("gfx1010", "RX 5600 and 5700"),
    ("gfx1011", "Radeon Pro V520"),
    ("gfx1012", "RX 5500"),
    ("gfx1030", "RX 6800 and 6900"),
    ("gfx1031", "RX 6700"),
    ("gfx1032", "RX 6600"),
    ("gfx1033", "Steam Deck"),
    ("gfx1034", "RX 6400 and 6500"),
    ("gfx1035", "Radeon 660M and 680M"),
    ("gfx1036", "Ryzen 7000 and 9000, desktop"),
    ("gfx1100", "RX 7900"),
    ("gfx1101", "RX 7700 and 7800"),
    ("gfx1102", "RX 7600"),
    ("gfx1103", "Radeon 760M and 780M"),
    ("gfx1150", "Radeon 880M and 890M"),
    ("gfx1151", "Radeon 8050S and 8060S"),
    ("gfx1152", "Radeon 840M and 860M"),
    ("gfx1153", "Radeon 820M"),
    ("gfx1200", "RX 9060"),
    ("gfx1201", "RX 9070"),
];

/// The model of a device, from `CL_DEVICE_NAME` and `CL_DRIVER_VERSION`.
///
/// A name such as `gfx90a:sramecc+:xnack-` lists settings, and our binaries fit any of them. Only
/// ROCm's runtime, which has `HSA` in its version, is known to take those binaries.
pub fn model(device_name: &str, driver_version: &str) -> Option<String> {
    let processor = device_name.split(':').next()?;
    driver_version.contains("HSA").then(|| processor.to_owned())
}

/// Whether the processor `name` has hardware for images.
pub fn has_images(name: &str) -> bool {
    !matches!(name, "gfx942" | "gfx950")
}

pub(super) fn names() -> Vec<String> {
    PROCESSORS.iter().map(|it| it.0.to_owned()).collect()
}

pub(super) fn cards(name: &str) -> Option<String> {
    Some(PROCESSORS.iter().find(|it| it.0 == name)?.1.to_owned())
}

pub(super) fn fitting(model: &str) -> Vec<String> {
    vec![model.to_owned()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rocm_has_models_and_their_settings_do_not_count() {
        let found = model("gfx90a:sramecc+:xnack-", "3649.0 (HSA1.1,LC)");
        assert_eq!(found.as_deref(), Some("gfx90a"));
        assert_eq!(model("gfx1100", "3652.0 (PAL,LC)"), None);
    }
}
