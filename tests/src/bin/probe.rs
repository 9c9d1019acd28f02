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
//! | `--holder=KERNEL` | `holds ` and the kernels of the program or slice that it is taken from |
//! | `--helpers` | Nothing; as the first step, it allows helpers |
//! | `--to-compile` | `to compile: ` and the programs that would have to |
//! | `--prepare[=PROGRAM]`, `--cancel` | Nothing; starts or stops a preparation |
//! | `--wait` | How far the preparation has got when it ends |
//! | `--pause`, `--exit` | Nothing; waits for a line of input, or exits at once |

use std::cell::LazyCell;
use std::time::Duration;

use oclbuild_runtime::{Error, Preparation, Result, Settings, device};
use oclbuild_tests::{Generated, bundle_from, load_everything, print_comparison, result_of};

oclbuild_runtime::enable_helpers!();

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1).peekable();
    let path = arguments.next().unwrap();
    let bundle = bundle_from(&path);
    let generated = LazyCell::new(|| Generated::beside(&path));
    let context = device::context()?;
    let settings = match arguments.next_if_eq("--helpers") {
        Some(_) => Settings::new(),
        None => Settings::new().no_helpers(),
    };
    let library = bundle.load_with(&context, &settings)?;
    let mut preparation = None::<Preparation>;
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
        } else if let Some(name) = step.strip_prefix("--holder=") {
            println!(
                "holds {}",
                Vec::from_iter(library.program_of(name)?.kernel_names()).join(" ")
            );
        } else if step == "--to-compile" {
            println!("to compile: {}", library.to_compile()?.join(" "));
        } else if let Some(name) = step.strip_prefix("--prepare=") {
            preparation = Some(library.prepare_only([name])?);
        } else if step == "--prepare" {
            preparation = Some(library.prepare()?);
        } else if step == "--cancel" {
            preparation
                .take()
                .inspect(|it| it.cancel())
                .unwrap()
                .wait()?;
        } else if step == "--wait" {
            let preparation = preparation.take().unwrap();
            let mut each =
                std::iter::repeat_with(|| preparation.next_progress(Duration::from_secs(1)));
            let last = each.find(|it| it.is_finished).unwrap();
            println!(
                "{} of {}, {}%",
                last.done,
                last.total,
                last.fraction * 100.0
            );
            preparation.wait()?;
        } else if step == "--pause" {
            std::io::stdin().read_line(&mut String::new()).unwrap();
        } else if step == "--exit" {
            std::process::exit(0);
        } else if step == "--warm" {
            println!("warmed {}", library.warm()?);
        } else {
            let (program, name) = match step.split_once(':') {
                Some((program, name)) => (library.program(program)?, name),
                None => (library.program_of(&step)?, &*step),
            };
            let result = result_of(&context, 0, &program.kernel(name)?);
            println!("{name} = {result} from {}", program.origin());
        }
    }
    Ok(())
}
