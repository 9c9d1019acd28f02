//! Each set brings its own `oclbuild.toml` and `kernels`.

fn main() -> oclbuild::Result<()> {
    oclbuild::compile("kernels")
}
