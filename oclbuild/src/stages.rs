//! The stages of a build, for tools that run without Cargo, as the `oclbuild` command does. Each
//! takes values and returns values. Unlike the rest of this crate, they may change in any release.
//!
//! ```no_run
//! use oclbuild::stages::core::{Environment, compile::Emit, format::bundle::Bundle};
//! use oclbuild::stages::{Jobs, Precompiler, Project, Workers, analyze};
//!
//! oclbuild::enable_workers();
//! let (environment, jobs) = (&Environment::read(), &Jobs::new(None));
//! let project = Project::new("app".as_ref(), "app", &oclbuild::Build::new()).configured()?;
//! let bytes = analyze(&project, jobs)?.bundle.to_bytes();
//! let workers = &Workers::new(jobs.most(), None, None, environment)?;
//! let (devices, _) = workers.list(false);
//! let precompiler = Precompiler { workers, jobs, cache: None, environment, emit: Emit::MachineCode };
//! let results = precompiler.run(Bundle::open(&bytes)?, &Default::default(), &devices, &|_| {})?;
//! # Ok::<(), oclbuild::Error>(())
//! ```

pub use oclbuild_core as core;
pub use oclbuild_workers::{LocalDevice, Registry, Workers, replace_file};

pub use crate::analyze::{Analysis, analyze};
pub use crate::config::{Project, RECORDS};
pub use crate::diagnostics::Report;
pub use crate::error::StageError;
pub use crate::jobs::Jobs;
pub use crate::message::{Message, Note, Span};
pub use crate::offline::Toolchain;
pub use crate::precompile::{Compiled, Outcome, Precompiler};
pub use crate::targets::{Missing, OfflineCompilers};
pub use oclbuild_workers::time_limit;

/// Packs and their files.
pub mod packs {
    pub use crate::packs::*;
}
