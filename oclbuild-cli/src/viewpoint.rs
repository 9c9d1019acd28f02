//! The one device, and the further defines, under which a command reads programs.

use oclbuild::stages::Jobs;
use oclbuild_core::model::architecture::TargetName;
use oclbuild_core::model::{Additions, Identity, Selector};
use oclbuild_core::{Environment, calls};

use crate::answer::{Result, Status};
use crate::machine::{Choice, Machine};

#[derive(clap::Args)]
#[group(skip)]
pub struct Viewpoint {
    /// Define a macro, as `specialize` would
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    define: Vec<String>,
    /// An architecture, such as nvidia:sm_80, in place of a device
    #[arg(long, value_name = "NAME")]
    target: Option<TargetName>,
    #[command(flatten)]
    choice: Choice,
}

/// The name and the value of the operand of `-D`.
pub fn split_define(define: &str) -> (&str, &str) {
    define.split_once('=').unwrap_or((define, "1"))
}

impl Viewpoint {
    /// The macros of `-D`, checked.
    pub fn additions(&self) -> Result<Additions> {
        let pairs = self.define.iter().map(|it| split_define(it));
        calls::additions(pairs.map(|(name, value)| (name, value.to_owned())), "")
            .map_err(|it| Status::Usage.because(it))
    }

    /// Whether the user has asked for a certain device or target.
    pub fn names_a_device(&self) -> bool {
        self.target.is_some() || self.choice.selector() != Selector::Any
    }

    /// The target, or else the best of the matching devices.
    pub fn device(&self, environment: &Environment) -> Result<Identity> {
        let jobs = Jobs::new(Some(1));
        let machine = Machine::for_either(self.target.as_ref(), &self.choice, jobs, environment)?;
        // `max_by_key` takes the last of equal devices, so the list is reversed to get the first.
        let best = machine
            .devices
            .iter()
            .rev()
            .max_by_key(|it| it.listing.rank());
        Ok(best
            .expect("a machine has a device")
            .device
            .identity
            .clone())
    }
}
