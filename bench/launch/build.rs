//! Embeds the benchmark's kernel.

fn main() -> oclbuild::Result<()> {
    oclbuild::compile("kernels")
}
