//! The devices that a unit is for: the conditions of `requires` and of `[[program.when]]`.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Identity;

/// The word for each maker of drivers, and what the names of its platforms hold.
pub const VENDORS: [(&str, &[&str]); 9] = [
    ("amd", &["AMD"]),
    ("apple", &["Apple"]),
    ("arm", &["ARM"]),
    ("intel", &["Intel"]),
    ("mesa", &["rusticl", "Clover"]),
    ("nvidia", &["NVIDIA"]),
    ("oclgrind", &["Oclgrind"]),
    ("pocl", &["Portable Computing Language"]),
    ("qualcomm", &["QUALCOMM"]),
];

/// The word in [`VENDORS`] for the maker of the platform `name`, or nothing for another maker.
pub fn vendor_of(name: &str) -> &'static str {
    let mut vendors = VENDORS.iter();
    let found = vendors.find(|(_, parts)| parts.iter().any(|part| name.contains(part)));
    found.map_or("", |it| it.0)
}

/// What conditions can ask about a device, or about all the cards of an architecture.
struct Traits<'a> {
    /// The word for the maker of its driver.
    vendor: &'a str,
    /// Whether it is a processor.
    is_cpu: bool,
    /// Its name. An architecture has none, so any name may be that of one of its cards.
    name: Option<&'a str>,
    /// Whether it has an extension or an OpenCL C feature.
    has: &'a dyn Fn(&str) -> bool,
}

/// One condition. Every part that is given must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filter {
    /// The driver is made by one of these.
    pub vendors: Vec<String>,
    /// The device is a processor, or is none.
    pub is_cpu: Option<bool>,
    /// Its name holds one of these, which are in lower case.
    pub names: Vec<String>,
    /// It has all of these extensions and features.
    pub has: Vec<String>,
    /// It has none of these.
    pub lacks: Vec<String>,
}

impl Filter {
    /// Whether it holds for `device`, or `None` if that differs from card to card.
    fn holds(&self, device: &Traits) -> Option<bool> {
        let apart_from_the_name = (self.vendors.is_empty()
            || self.vendors.iter().any(|it| it == device.vendor))
            && self.is_cpu.is_none_or(|it| it == device.is_cpu)
            && self.has.iter().all(|it| (device.has)(it))
            && !self.lacks.iter().any(|it| (device.has)(it));
        if !apart_from_the_name || self.names.is_empty() {
            return Some(apart_from_the_name);
        }
        let name = device.name?.to_lowercase();
        Some(self.names.iter().any(|it| name.contains(it)))
    }
}

/// Prints what a device needs in order to meet it.
impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let one_of = |key, words: &[String]| {
            (!words.is_empty()).then(|| format!("{key} {}", words.join("/")))
        };
        let kind = |is_cpu| format!("type {}", if is_cpu { "cpu" } else { "gpu" });
        let parts = (one_of("vendor", &self.vendors).into_iter())
            .chain(self.is_cpu.map(kind))
            .chain(one_of("device", &self.names))
            .chain(self.has.iter().cloned())
            .chain(self.lacks.iter().map(|it| format!("absence of {it}")));
        f.write_str(&Vec::from_iter(parts).join(" with "))
    }
}

/// The devices that build a unit, beyond those that have its plain `requires`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    /// Each requirement in words, and its alternatives.
    requirements: Vec<(String, Vec<Filter>)>,
    /// The conditions of its program's `[[program.when]]` entries, in order.
    pub branches: Vec<Filter>,
    /// Which of those the unit was made for, or `None` for the devices that meet none.
    pub branch: Option<usize>,
}

impl Scope {
    /// What a device lacks if it takes another branch of the program.
    pub const OTHER_BRANCH: &str = "match for these settings";

    /// Asks that a device meet one of `alternatives`.
    pub fn require(&mut self, alternatives: Vec<Filter>) {
        let words = Vec::from_iter(alternatives.iter().map(Filter::to_string));
        self.requirements.push((words.join(" or "), alternatives));
    }

    /// What keeps every card that has `traits` from building the unit.
    fn unmet(&self, traits: &Traits) -> Option<&str> {
        let may_hold = |it: &Filter| it.holds(traits) != Some(false);
        let (earlier, rest) = self
            .branches
            .split_at_checked(self.branch.unwrap_or(self.branches.len()))?;
        if earlier.iter().any(|it| it.holds(traits) == Some(true))
            || !rest.first().is_none_or(may_hold)
        {
            return Some(Self::OTHER_BRANCH);
        }
        let mut requirements = self.requirements.iter();
        let unmet = requirements.find(|it| !it.1.iter().any(may_hold));
        unmet.map(|it| &*it.0)
    }

    /// What keeps `device` from building the unit. An architecture builds each branch that one of
    /// its cards could take.
    pub fn unmet_by(&self, device: &Identity) -> Option<&str> {
        with_traits(device, |traits| self.unmet(traits))
    }

    /// The first branch that `device` meets.
    pub fn branch_for(&self, device: &Identity) -> Option<usize> {
        with_traits(device, |traits| {
            (self.branches.iter()).position(|it| it.holds(traits) == Some(true))
        })
    }
}

fn with_traits<T>(device: &Identity, ask: impl FnOnce(&Traits) -> T) -> T {
    ask(&Traits {
        vendor: vendor_of(&device.platform_name),
        is_cpu: !device.cpu_features.is_empty(),
        name: device
            .offline_target()
            .is_none()
            .then_some(&device.device_name),
        has: &|name| device.supports(name),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The branches that are built for a GPU of `vendor` which has only `cl_a`.
    fn built(vendor: &str, name: Option<&str>) -> Vec<Option<usize>> {
        let words = |word: &str| Vec::from_iter(word.split_whitespace().map(String::from));
        let filter = |[vendors, names, has, lacks]: [&str; 4]| Filter {
            vendors: words(vendors),
            is_cpu: Some(false),
            names: words(names),
            has: words(has),
            lacks: words(lacks),
        };
        let branches = [
            ["nvidia", "h100 h200", "", ""],
            ["", "", "cl_a cl_b", ""],
            ["", "", "", "cl_a cl_b"],
            ["nvidia amd", "", "cl_a", "cl_b"],
        ];
        let traits = Traits {
            vendor,
            is_cpu: false,
            name,
            has: &|it| it == "cl_a",
        };
        let is_built = |branch: &Option<usize>| {
            let scope = Scope {
                branches: branches.map(filter).into(),
                branch: *branch,
                ..Scope::default()
            };
            scope.unmet(&traits).is_none()
        };
        (0..4).map(Some).chain([None]).filter(is_built).collect()
    }

    #[test]
    fn a_device_takes_one_branch_and_an_architecture_each_that_a_card_could_take() {
        assert_eq!(built("nvidia", Some("NVIDIA H200")), [Some(0)]);
        assert_eq!(built("nvidia", Some("NVIDIA L4")), [Some(3)]);
        assert_eq!(built("intel", Some("H100")), [None]);
        assert_eq!(built("nvidia", None), [Some(0), Some(3)]);
        assert_eq!(built("amd", None), [Some(3)]);
    }
}
