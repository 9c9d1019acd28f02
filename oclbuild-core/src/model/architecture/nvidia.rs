//! NVIDIA's architectures. `sm_80` is machine code, which runs on the cards of compute capability
//! 8.0 and of each later 8.x. `compute_80` is PTX, which the driver of any card from 8.0 on compiles.

/// Each compute capability, times ten, and the cards that its machine code covers.
const CAPABILITIES: &[(u32, &str)] = &[
    (50, "Maxwell: GTX 750 and 900, Tesla M"),
    (52, "later Maxwell: GTX 900, Tesla M40 and M60"),
    (60, "Pascal: GTX 10, Tesla P"),
    (61, "later Pascal: GTX 10, Tesla P4 and P40"),
    (70, "Volta and Turing: V100, T4, GTX 16, RTX 20"),
    (75, "Turing: T4, GTX 16, RTX 20"),
    (80, "Ampere and Ada: A100, L4, RTX 30 and 40"),
    (86, "later Ampere and Ada: A10, L4, RTX 30 and 40"),
    (89, "Ada: L4, L40, RTX 40"),
    (90, "Hopper: H100, H200"),
    (100, "Blackwell: B200, B300"),
    (120, "Blackwell: RTX 50, RTX PRO"),
];

/// The compute capabilities that have names here, times ten, oldest first.
pub fn capabilities() -> impl DoubleEndedIterator<Item = u32> + Clone {
    CAPABILITIES.iter().map(|(capability, _)| *capability)
}

/// The name of the machine code for `capability`.
pub fn machine_code(capability: u32) -> String {
    format!("sm_{capability}")
}

/// The name of the PTX for `capability`.
pub fn ptx(capability: u32) -> String {
    format!("compute_{capability}")
}

/// The compute capability in a name of either kind.
pub fn capability(name: &str) -> Option<u32> {
    name.split_once('_')?.1.parse().ok()
}

pub(super) fn is_ptx(name: &str) -> bool {
    name.starts_with("compute_")
}

pub(super) fn names() -> Vec<String> {
    let machine_code = capabilities().map(machine_code);
    machine_code.chain(capabilities().map(ptx)).collect()
}

pub(super) fn cards(name: &str) -> Option<String> {
    let wanted = capability(name)?;
    let (_, cards) = CAPABILITIES.iter().find(|(it, _)| *it == wanted)?;
    Some(match is_ptx(name) {
        true => format!(
            "PTX for compute capability {}.{} and later",
            wanted / 10,
            wanted % 10
        ),
        false => (*cards).to_owned(),
    })
}

pub(super) fn fitting(model: &str) -> Vec<String> {
    let card = capability(model).unwrap_or(0);
    let older = capabilities().rev().filter(|&it| it <= card);
    let same_major = older.clone().filter(|it| it / 10 == card / 10);
    same_major.map(machine_code).chain(older.map(ptx)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn machine_code_fits_within_a_major_version_and_ptx_from_then_on() {
        assert_eq!(
            fitting("sm_52"),
            ["sm_52", "sm_50", "compute_52", "compute_50"]
        );
        assert_eq!(fitting("sm_87")[..3], ["sm_86", "sm_80", "compute_86"]);
        assert_eq!(fitting("sm_103")[..2], ["sm_100", "compute_100"]);
        assert_eq!(fitting("sm_150")[0], "compute_120");
        assert!(fitting("sm_35").is_empty());
    }
}
