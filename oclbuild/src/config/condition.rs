//! Conditions on devices, for `requires` and `[[program.when]]`.

use oclbuild_core::c::lexer::is_identifier;
use oclbuild_core::model::{Filter, VENDORS, spell};
use serde::{Deserialize, Serialize};
use toml::Value;

use super::settings::{BadSetting, Flags, Given};

/// A condition on a device. Every part of it must hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[must_use]
pub struct Condition(Vec<Given<(String, String)>>);

impl Condition {
    /// The condition that every device meets.
    pub fn new() -> Self {
        Self::default()
    }

    fn with(mut self, key: &str, value: impl Into<String>) -> Self {
        self.0.push((key.to_owned(), value.into()).into());
        self
    }

    /// The maker of the driver: `amd`, `apple`, `arm`, `intel`, `mesa`, `nvidia`, `oclgrind`,
    /// `pocl` or `qualcomm`. Of several, one must match.
    pub fn vendor(self, vendor: impl Into<String>) -> Self {
        self.with("vendor", vendor)
    }

    /// `cpu` for a processor, or `gpu` for any other device.
    pub fn device_type(self, device_type: impl Into<String>) -> Self {
        self.with("type", device_type)
    }

    /// Part of the device's name, in any case. Of several, one must match.
    pub fn device(self, part: impl Into<String>) -> Self {
        self.with("device", part)
    }

    /// An extension or OpenCL C feature that the device has.
    pub fn has(self, name: impl Into<String>) -> Self {
        self.with("has", name)
    }

    /// An extension or OpenCL C feature that the device does not have.
    pub fn lacks(self, name: impl Into<String>) -> Self {
        self.with("lacks", name)
    }

    /// Adds a key of `oclbuild.toml`, whose value is a string or a list of them.
    pub(super) fn read(&mut self, key: &str, given: &Given<Value>) -> Result<(), BadSetting> {
        let values = match &given.value {
            Value::Array(values) if !values.is_empty() => &values[..],
            value => std::slice::from_ref(value),
        };
        for value in values {
            let wrong = || given.refuse(format!("`{key}` is a string or a list of strings"));
            let text = value.as_str().ok_or_else(wrong)?;
            self.0.push(given.with((key.to_owned(), text.to_owned())));
        }
        Ok(())
    }

    /// The alternatives in one item of `requires`: a name, a table, or a list of those.
    pub(super) fn alternatives(given: &Given<Value>) -> Result<Vec<Self>, BadSetting> {
        let read = |value: &Value| {
            let mut condition = Self::new();
            match value {
                Value::String(_) => condition.read("has", &given.with(value.clone()))?,
                Value::Table(table) if !table.is_empty() => {
                    for (key, value) in table {
                        condition.read(key, &given.with(value.clone()))?;
                    }
                }
                _ => {
                    return Err(given.refuse(
                        "a requirement is an extension's name, a table such as { vendor = \"amd\" }, \
                         or a list of those, of which one must hold",
                    ));
                }
            }
            Ok(condition)
        };
        match &given.value {
            Value::Array(values) => values.iter().map(read).collect(),
            value => Ok(vec![read(value)?]),
        }
    }

    pub(crate) fn check(&self) -> Result<Filter, BadSetting> {
        let mut filter = Filter::default();
        for given in &self.0 {
            let (key, value) = (&*given.value.0, given.value.1.clone());
            let refuse = |cause: &str| Err(given.refuse(format!("{value:?} {cause}")));
            match key {
                "vendor" if VENDORS.iter().any(|it| it.0 == value) => filter.vendors.push(value),
                "vendor" => {
                    let known = VENDORS.map(|it| it.0).join(", ");
                    return refuse(&format!("is not a vendor; the vendors are {known}"));
                }
                "type" if filter.is_cpu.is_some() => return refuse("is a second type; give one"),
                "type" if matches!(&*value, "cpu" | "gpu") => filter.is_cpu = Some(value == "cpu"),
                "type" => return refuse("is not a type of device; write cpu or gpu"),
                "device" if value.is_empty() => return refuse("is part of every name"),
                "device" => filter.names.push(value.to_lowercase()),
                "has" | "lacks" if !is_identifier(&value) => {
                    return refuse("is not the name of one extension or feature");
                }
                "has" => filter.has.push(value),
                "lacks" => filter.lacks.push(value),
                _ => {
                    return Err(given.refuse(format!(
                        "unknown condition `{key}`; there are vendor, type, device, has and lacks"
                    )));
                }
            }
        }
        Ok(filter)
    }
}

/// A `[[program.when]]` entry: defines and options for the devices that meet a condition.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[must_use]
pub struct When {
    pub(crate) condition: Given<Condition>,
    pub(crate) flags: Flags,
}

impl When {
    /// No settings yet, for the devices that meet `condition`.
    pub fn new(condition: Condition) -> Self {
        Self {
            condition: condition.into(),
            flags: Flags::default(),
        }
    }

    /// As [`Build::define`](crate::Build::define), on those devices.
    pub fn define(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.flags.defines.push((name.into(), spell(value)).into());
        self
    }

    /// As [`Build::option`](crate::Build::option), on those devices.
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.flags.options.push(option.into().into());
        self
    }
}
