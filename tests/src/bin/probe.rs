//! An application that takes its bundle from a file: `probe BUNDLE STEP...`.
//!
//! | Step | Prints |
//! |---|---|
//! | `KERNEL` | `KERNEL = ` what it stores, then `from ` and its program's origin |
//! | `PROGRAM:KERNEL` | The same, for a kernel of one program |
//! | `--origin=PROGRAM` | `PROGRAM: ` and its origin |
//! | `--compile=FILE[ OPTIONS]` | Nothing; makes the program `FILE` at run time |
//! | `--specialize=PROGRAM NAME=VALUE...` | Nothing; makes the program `tuned` |
//! | `--launcher=PROGRAM:KERNEL[@OTHER]` | `KERNEL: granted`, or `KERNEL: refused: ` and the cause; `OTHER` is the program to take it from |
//! | `--compare=PROGRAM` | A line for `Project::compare` |
//! | `--preload` | The number of kernels, and of programs that are embedded |
//! | `--warm` | `warmed ` and the number of binaries stored |

use std::cell::LazyCell;

use oclbuild_runtime::{Error, Result, device};
use oclbuild_tests::{Generated, bundle_from, load_everything, print_comparison, result_of};

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().unwrap();
    let bundle = bundle_from(&path);
    let generated = LazyCell::new(|| Generated::beside(&path));
    let context = device::context()?;
    let library = bundle.load(&context)?;
    for step in arguments {
        if let Some(name) = step.strip_prefix("--origin=") {
            println!("{name}: {}", library.program(name)?.origin());
        } else if let Some(rest) = step.strip_prefix("--compile=") {
            let (file, options) = rest.split_once(' ').unwrap_or((rest, ""));
            library.compile(file, &std::fs::read_to_string(file).unwrap(), options)?;
        } else if let Some(rest) = step.strip_prefix("--specialize=") {
            let (program, defines) = rest.split_once(' ').unwrap();
            let defines = defines.split(' ').map(|it| it.split_once('=').unwrap());
            library.specialize("tuned", program, defines)?;
        } else if let Some(rest) = step.strip_prefix("--launcher=") {
            let (program, name) = rest.split_once(':').unwrap();
            let (name, source) = name.split_once('@').unwrap_or((name, program));
            match generated
                .binding(program, name)
                .launcher(&library.program(source)?)
            {
                Ok(_) => println!("{name}: granted"),
                Err(Error::Signature { cause, .. }) => println!("{name}: refused: {cause}"),
                Err(error) => return Err(error),
            }
        } else if let Some(program) = step.strip_prefix("--compare=") {
            print_comparison(&context, &library, &generated, program);
        } else if step == "--preload" {
            let (kernels, embedded) = load_everything(&library)?;
            println!("{kernels} kernels, {embedded} programs embedded");
        } else if step == "--warm" {
            println!("warmed {}", library.warm()?);
        } else {
            let (program, name, kernel) = match step.split_once(':') {
                Some((program, name)) => (program, name, library.program(program)?.kernel(name)?),
                None => (&*step, &*step, library.kernel(&step)?),
            };
            let origin = library
                .program(program)
                .map(|it| format!(" from {}", it.origin()));
            println!(
                "{name} = {}{}",
                result_of(&context, 0, &kernel),
                origin.unwrap_or_default()
            );
        }
    }
    Ok(())
}
