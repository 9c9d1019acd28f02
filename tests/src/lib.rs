//! What the tests share. `scripts/test` installs the drivers and kernel sets that they use.
//!
//! A [`Project`] is a crate in a folder of its own, with its own home, cache and drivers.
//! [`Project::cargo`] builds it for real. [`Project::build`] and [`Project::run`] get the same
//! build script and application without `rustc`, from the executables `script` and `probe`.

mod cli;
mod comparison;
mod generated;
mod project;
mod run;
mod targets;

use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use oclbuild_runtime::opencl3::command_queue::CommandQueue;
use oclbuild_runtime::opencl3::context::Context;
use oclbuild_runtime::opencl3::kernel::Kernel;
use oclbuild_runtime::opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR, ClMem};
use oclbuild_runtime::opencl3::types::CL_BLOCKING;
use oclbuild_runtime::{Library, Origin};

pub use crate::comparison::{Comparison, print_comparison};
pub use crate::generated::{Binding, Generated};
pub use crate::project::{Driver, Project};
pub use crate::run::{Run, wait_until};

/// The root of the checkout.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Something that `scripts/fetch` has put into `downloads`.
pub fn download(name: &str) -> PathBuf {
    let path = checkout().join("downloads").join(name);
    assert!(
        path.exists(),
        "{} is missing; run scripts/fetch {name}",
        path.display()
    );
    path
}

/// The source of CLBlast's Xgemm, taken out of its C++ raw strings.
pub fn clblast_gemm() -> String {
    let parts = (1..=4).map(|it| format!("level3/xgemm_part{it}"));
    let unwrapped = ["common".to_owned()].into_iter().chain(parts).map(|name| {
        let text = std::fs::read_to_string(download("clblast").join(name + ".opencl")).unwrap();
        let (_, rest) = text.split_once("\nR\"(").unwrap();
        rest.rsplit_once("\n)\"").unwrap().0.to_owned()
    });
    unwrapped.collect::<String>() + "\n"
}

/// A file in the folder of this profile's executables, such as `script` or `oclbuild`.
pub fn built(name: &str) -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let mut folders = test.ancestors();
    let below = folders.find(|it| it.ends_with("build"));
    let path = below.unwrap().with_file_name(name);
    assert!(
        path.exists(),
        "{} is missing; run cargo build --workspace",
        path.display()
    );
    path
}

/// The source of a kernel that stores `value`, for [`result_of`].
pub fn kernel_source(name: &str, value: impl std::fmt::Display) -> String {
    format!("kernel void {name}(global int *out) {{ out[0] = {value}; }}\n")
}

/// The same, with so much code that a program is worth cutting to leave it out.
pub fn large_kernel_source(name: &str, value: i32) -> String {
    let ballast = "(void)(1 + 2 + 3 + 4 + 5 + 6 + 7 + 8);\n".repeat(2000);
    format!("kernel void {name}(global int *out) {{\n{ballast}out[0] = {value};\n}}\n")
}

/// Runs one work-item of a kernel whose first argument is `global int *`, on the context's
/// `device`th device, and returns what it stored. Other arguments are left as they are.
pub fn result_of(context: &Context, device: usize, kernel: &Kernel) -> i32 {
    results_of(context, device, kernel, 1)[0]
}

/// Like [`result_of`], for a kernel that stores up to `count` values. The rest are zeros.
pub fn results_of(context: &Context, device: usize, kernel: &Kernel, count: usize) -> Vec<i32> {
    let mut results = vec![0; count];
    // SAFETY: the kernel writes at most `count` values into a buffer of as many, and we wait for it.
    unsafe {
        let queue = CommandQueue::create(context, context.devices()[device], 0).unwrap();
        let zeros = results.as_mut_ptr().cast();
        let buffer = Buffer::<i32>::create(context, CL_MEM_COPY_HOST_PTR, count, zeros).unwrap();
        kernel.set_arg(0, &buffer.get()).unwrap();
        let one = [1].as_ptr();
        queue
            .enqueue_nd_range_kernel(kernel.get(), 1, null_mut(), one, one, &[])
            .unwrap();
        queue
            .enqueue_read_buffer(&buffer, CL_BLOCKING, 0, &mut results, &[])
            .unwrap();
    }
    results
}

/// The bundle in the file `path`, as if it were embedded.
pub fn bundle_from(path: impl AsRef<Path>) -> oclbuild_runtime::Bundle {
    oclbuild_runtime::Bundle::new(std::fs::read(path).unwrap().leak())
}

/// Creates every kernel, and returns their number and that of the embedded programs.
pub fn load_everything(library: &Library) -> oclbuild_runtime::Result<(usize, usize)> {
    library.preload()?;
    let (mut kernels, mut embedded) = (0, 0);
    for program in library
        .program_names()
        .flat_map(|name| library.program(&name))
    {
        for name in program.kernel_names() {
            kernels += program.kernel(name).map(|_| 1)?;
        }
        embedded += usize::from(program.origin() == Origin::Embedded);
    }
    Ok((kernels, embedded))
}

/// Empties, cuts, extends or alters `bytes`. Now and then that changes nothing.
pub fn damage(random: &mut fastrand::Rng, bytes: &mut Vec<u8>) {
    // Headers are a small part of the bytes and most of the logic.
    let reach = if random.bool() {
        bytes.len().min(100)
    } else {
        bytes.len()
    };
    let at = random.usize(..reach.max(1));
    let end = bytes.len().min(at + random.usize(1..64));
    match random.usize(..20) {
        0 => bytes.clear(),
        1..4 => bytes.truncate(at),
        4..6 => bytes.insert(at, random.u8(..)),
        6..8 => bytes[at..end].fill(0),
        8..10 => bytes[at..end].fill(0xff),
        10..13 => random.fill(&mut bytes[at..end]),
        13 => bytes.push(0),
        _ => bytes
            .iter_mut()
            .skip(at)
            .take(1)
            .for_each(|byte| *byte ^= 1 << random.u8(..8)),
    }
}

/// Whether `part` occurs in `bytes`.
pub fn contains(bytes: &[u8], part: impl AsRef<[u8]>) -> bool {
    let part = part.as_ref();
    bytes
        .windows(part.len())
        .any(|window| window[0] == part[0] && window == part)
}
