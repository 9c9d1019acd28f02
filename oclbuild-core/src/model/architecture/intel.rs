//! Intel's architectures. The driver names a card by its IP version, and takes the binary of a
//! family's first member on the others.

/// Each name as `ocloc` takes it, the IP versions that its binary loads on, and the cards.
const FAMILIES: &[(&str, &[&str], &str)] = &[
    ("skl", &["9.0"], "Skylake"),
    ("kbl", &["9.1"], "Kaby Lake"),
    ("cfl", &["9.2"], "Coffee Lake"),
    ("apl", &["9.3"], "Apollo Lake"),
    ("glk", &["9.4"], "Gemini Lake"),
    ("whl", &["9.5"], "Whiskey Lake"),
    ("aml", &["9.6"], "Amber Lake"),
    ("cml", &["9.7"], "Comet Lake"),
    ("icllp", &["11.0"], "Ice Lake"),
    ("ehl", &["11.2"], "Elkhart Lake, Jasper Lake"),
    ("tgllp", &["12.0"], "Tiger Lake"),
    ("rkl", &["12.1"], "Rocket Lake"),
    ("adl-s", &["12.2"], "Alder Lake and Raptor Lake, desktop"),
    ("adl-p", &["12.3"], "Alder Lake and Raptor Lake, mobile"),
    ("adl-n", &["12.4"], "Alder Lake-N"),
    ("dg1", &["12.10"], "Iris Xe MAX"),
    (
        "dg2",
        &["12.55", "12.56", "12.57"],
        "Arc A, Data Center Flex",
    ),
    ("pvc", &["12.60"], "Data Center Max"),
    (
        "mtl",
        &["12.70", "12.71"],
        "Meteor Lake, Arrow Lake-S and -U",
    ),
    ("arl-h", &["12.74"], "Arrow Lake-H"),
    ("bmg", &["20.1", "20.2", "20.4"], "Arc B, Lunar Lake"),
    (
        "ptl",
        &["30.0", "30.1", "30.3", "30.4", "30.5"],
        "Panther Lake, Wildcat Lake, Nova Lake-S and -U",
    ),
    ("nvl-p", &["35.10"], "Nova Lake-P"),
    ("cri", &["35.11"], "Crescent Island"),
];

/// The variables that have the driver simulate a card.
pub(super) const SIMULATION_VARIABLES: &[&str] = &[
    "AUBDumpCaptureFileName",
    "HardwareInfoOverride",
    "NEOReadDebugKeys",
    "OverrideHwIpVersion",
    "ProductFamilyOverride",
    "SetCommandStreamReceiver",
    "UseAubStream",
];

/// The model for a value of `CL_DEVICE_IP_VERSION_INTEL`.
///
/// Older drivers, such as 22.43, use another encoding, whose values are all below 2^22 and do not
/// tell the cards of a generation apart. Their model fits no target, which is
/// also the safe outcome: 22.43 crashes in `clGetKernelArgInfo` on a binary from `ocloc`.
pub fn model(ip_version: u32) -> String {
    let (major, minor, revision) = (ip_version >> 22, ip_version >> 14 & 0xff, ip_version & 0x3f);
    match major {
        0 => format!("{ip_version:#x}"),
        _ => format!("{major}.{minor}.{revision}"),
    }
}

/// Whether the cards of the architecture `name` lack the binding tables of earlier ones.
pub fn is_heapless(name: &str) -> bool {
    matches!(name, "nvl-p" | "cri")
}

pub(super) fn names() -> Vec<String> {
    FAMILIES.iter().map(|it| it.0.to_owned()).collect()
}

pub(super) fn cards(name: &str) -> Option<String> {
    Some(FAMILIES.iter().find(|it| it.0 == name)?.2.to_owned())
}

pub(super) fn fitting(model: &str) -> Vec<String> {
    let version = model.rsplit_once('.').map_or(model, |(version, _)| version);
    let fit = FAMILIES.iter().filter(|it| it.1.contains(&version));
    fit.map(|it| it.0.to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ip_version_leads_to_its_family() {
        let family = |ip_version| fitting(&model(ip_version));
        assert_eq!(family(0x300_0000), ["tgllp"]);
        assert_eq!(family(0x30e_0005), ["dg2"]);
        assert_eq!(family(0x312_8004), ["arl-h"]);
        assert_eq!(family(0x501_0004), ["bmg"]);
        assert!(family(0x30f_4007).is_empty());
    }

    #[test]
    fn the_old_encoding_fits_no_family() {
        assert!(fitting(&model(0xc_0000)).is_empty());
    }
}
