//! Tells the crate which machine it runs on, so that it can find that machine's C compiler when
//! no Cargo is around to say.

fn main() {
    let target = std::env::var("TARGET").unwrap_or_default();
    println!("cargo::rustc-env=OCLBUILD_HOST={target}");
    println!("cargo::rerun-if-changed=build.rs");
}
