//! A loaded program.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use oclbuild_core::compile::opencl::{ClProgram, failed};
use opencl3::kernel::Kernel;
use opencl3::types::cl_program;

use crate::definition::{Definition, Text};
use crate::error::{for_log, nearest};
use crate::loader::{Built, Found, Loader, Refusal};
use crate::{Error, Origin, Result, lock};

/// A program that is built for the devices of its library. Clones share it.
#[derive(Clone)]
pub struct Program(Arc<Shared>);

/// Where a library keeps a program. Whoever loads it holds the lock, so it is loaded once.
pub(crate) type Slot = Arc<Mutex<Option<Program>>>;

struct Shared {
    definition: Definition,
    /// Asked of the driver at first need, under the lock of `state`.
    kernel_names: OnceLock<Vec<String>>,
    state: Mutex<State>,
    // Fields are dropped in order, and the loader's context must outlive the program in `state`.
    loader: Arc<Loader>,
}

struct State {
    built: Built,
    /// What `built` has replaced. A caller of `as_raw` may still hold one of these.
    replaced: Vec<ClProgram>,
    /// The binaries that the driver has refused, which a later fallback must pass over.
    refusals: Vec<Refusal>,
    /// Whether a kernel has been made from `built`.
    is_proven: bool,
}

impl Program {
    pub(crate) fn load(
        loader: &Arc<Loader>,
        definition: Definition,
        found: Option<Found>,
    ) -> Result<Self> {
        let mut refusals = Vec::new();
        let built = loader.build(&definition, &mut refusals, found)?;
        loader.record_refusals(&refusals);
        log::debug!("loaded the program `{}`: {}", definition.name, built.origin);
        Ok(Self(Arc::new(Shared {
            definition,
            kernel_names: OnceLock::new(),
            state: Mutex::new(State {
                built,
                replaced: Vec::new(),
                refusals,
                is_proven: false,
            }),
            loader: loader.clone(),
        })))
    }

    pub(crate) fn definition(&self) -> &Definition {
        &self.0.definition
    }

    /// The name under which its library has it.
    pub fn name(&self) -> &str {
        &self.0.definition.name
    }

    /// Where it came from, and why not from somewhere quicker.
    pub fn origin(&self) -> Origin {
        lock(&self.0.state).built.origin.clone()
    }

    /// The target whose embedded binary it came from, such as `nvidia:sm_80`. A binary that was
    /// made for this very device and driver has none.
    pub fn target(&self) -> Option<String> {
        let built = &lock(&self.0.state).built;
        built.architecture.as_ref().map(ToString::to_string)
    }

    /// Its `cl_program`, for any wrapper of OpenCL. The handle is not retained for the caller: it
    /// is valid while this `Program` or a clone lives.
    pub fn as_raw(&self) -> cl_program {
        // Some drivers refuse a binary only at its first kernel, and the caller has no fallback.
        let is_proven = lock(&self.0.state).is_proven;
        if !is_proven && let Err(error) = self.finish_loading() {
            log::warn!(
                "the program `{}` gives no kernel: {}",
                self.name(),
                for_log(&error)
            );
        }
        lock(&self.0.state).built.program.as_raw()
    }

    /// What the compiler for its first device said, now or when it filled the cache. An embedded
    /// binary has no log: the build has shown its warnings.
    pub fn build_log(&self) -> String {
        let built = &lock(&self.0.state).built;
        let Some((log, anchors)) = &built.stored_log else {
            return built.program.log(built.device);
        };
        let source = || self.0.loader.cutting.source(&self.0.definition).ok();
        let source = (!anchors.list.is_empty()).then(source).flatten();
        let moved = source.and_then(|it| anchors.moved(log, &it.text));
        moved.unwrap_or_else(|| log.clone())
    }

    /// The driver's binary for its first device. PoCL finishes compiling to answer this.
    pub fn binary(&self) -> Result<Vec<u8>> {
        let built = &lock(&self.0.state).built;
        let mut binaries = built.program.binaries()?.into_iter();
        let own = binaries.find(|it| it.0.0 == built.device.0);
        let absent = failed("clGetProgramInfo")(opencl3::error_codes::CL_INVALID_BINARY);
        Ok(own.ok_or(absent)?.1)
    }

    /// Its source as a compiler gets it: one text, with the defines and all includes in place.
    pub fn source(&self) -> Result<String> {
        let source = self.0.loader.cutting.source(&self.0.definition)?;
        Ok(String::from_utf8_lossy(&source.text).into_owned())
    }

    /// The names of the kernels that it has on this device, sorted.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.names_in(&lock(&self.0.state).built)
    }

    fn names_in<'a>(&'a self, built: &Built) -> impl Iterator<Item = &'a str> + use<'a> {
        let names = (self.0.kernel_names).get_or_init(|| built.program.kernel_names());
        names.iter().map(String::as_str)
    }

    /// A fresh kernel. Its arguments are its own, so each thread should take one for itself.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let Shared {
            definition,
            loader,
            state,
            ..
        } = &*self.0;
        let state = &mut *lock(state);
        let known_refusals = state.refusals.len();
        loop {
            let Built { program, ids, .. } = &state.built;
            // Some drivers finish loading a binary at its first kernel, and may crash or refuse
            // it only then. Guarding a call costs two writes, so later kernels go without.
            let unproven = if state.is_proven { &[] } else { &ids[..] };
            match loader.guarded(unproven, || program.create_kernel(name)) {
                Ok(kernel) => {
                    loader.record_success(unproven);
                    loader.record_refusals(&state.refusals[known_refusals..]);
                    state.is_proven = true;
                    return Ok(Kernel::new(kernel));
                }
                Err(_) if self.names_in(&state.built).all(|it| it != name) => {
                    return Err(self.no_kernel(name, &state.built));
                }
                Err(error) if ids.is_empty() => return Err(error.into()),
                Err(error) => {
                    state.refusals.extend(ids.iter().map(|id| (*id, error)));
                    let next = loader.build(definition, &mut state.refusals, None)?;
                    let refused = std::mem::replace(&mut state.built, next);
                    state.replaced.push(refused.program);
                    state.is_proven = false;
                }
            }
        }
    }

    /// Has the driver finish loading. Intel's leaves a third of its work to the first kernel.
    pub(crate) fn finish_loading(&self) -> Result<()> {
        let first = self.kernel_names().next();
        first.map(|it| self.kernel(it)).transpose().map(drop)
    }

    fn no_kernel(&self, name: &str, built: &Built) -> Error {
        if self.0.definition.record.kernels.contains_key(name) {
            return Error::KernelNotOnDevice {
                name: name.to_owned(),
                program: self.name().to_owned(),
                device: self.0.loader.device_names(),
            };
        }
        Error::UnknownKernel {
            name: name.to_owned(),
            nearest: nearest(name, self.names_in(built)),
        }
    }

    /// A fresh kernel and its required work-group size, if its compiler has confirmed the signature
    /// that a launcher was generated for.
    pub(crate) fn typed_kernel(
        &self,
        name: &str,
        fingerprint: u64,
    ) -> Result<(Kernel, Option<[usize; 3]>)> {
        let definition @ Definition { record, text, .. } = &self.0.definition;
        let refuse = |cause| {
            Err(Error::Signature {
                kernel: name.to_owned(),
                cause,
            })
        };
        if record.kernels.get(name) != Some(&fingerprint) {
            return refuse(format!(
                "the program `{}` has no such signature",
                self.name()
            ));
        }
        let kernel = self.kernel(name)?;
        let built = &lock(&self.0.state).built;
        if let Some(found) = built.contradictions.iter().find(|it| it.kernel == name) {
            return refuse(format!(
                "on {}, {}",
                self.0.loader.device_names(),
                found.cause
            ));
        }
        // Some drivers forget the size when they load a binary, so the one that the build read serves.
        let size_in = |it: &Definition| Some(it.record.sizes.get(name)?.map(|it| it as usize));
        let own = size_in(definition);
        let expected = own.filter(|_| matches!(text, Text::Embedded(_)));
        let required = ClProgram::required_size(kernel.get(), built.device).or(expected);
        let is_shared = definition.parts().all(|it| size_in(it) == own);
        Ok((kernel, required.filter(|_| is_shared)))
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Program");
        fields
            .field("name", &self.name())
            .field("origin", &self.origin());
        fields.finish_non_exhaustive()
    }
}
