//! Precompiles the kernels.

fn main() -> oclbuild::Result<()> {
    oclbuild::compile("kernels")
}
