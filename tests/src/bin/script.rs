//! A build script that tests run without Cargo. All its settings come from `oclbuild.toml`.

fn main() -> oclbuild::Result<()> {
    oclbuild::Build::new().compile()
}
