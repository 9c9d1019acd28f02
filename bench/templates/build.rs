fn main() -> oclbuild::Result<()> {
    oclbuild::compile("kernels")
}
