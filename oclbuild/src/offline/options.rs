//! The build options that an offline compiler treats as the card's driver does. A driver does part
//! of an option's work itself, so an option that is not known to be safe is refused.

use super::OfflineError;

/// Options of the OpenCL standard whose whole effect lies in the compiler's front end.
const PORTABLE: &[&str] = &[
    "-cl-denorms-are-zero",
    "-cl-fast-relaxed-math",
    "-cl-finite-math-only",
    "-cl-fp32-correctly-rounded-divide-sqrt",
    "-cl-kernel-arg-info",
    "-cl-mad-enable",
    "-cl-no-signed-zeros",
    "-cl-single-precision-constant",
    "-cl-strict-aliasing",
    "-cl-unsafe-math-optimizations",
    "-Werror",
    "-w",
];

/// Whether `option` acts in the front end of every vendor's compiler.
fn is_portable(option: &str) -> bool {
    // Drivers differ in how they read quotes and backslashes.
    let is_define =
        option.len() > 2 && option.starts_with("-D") && !option.contains(['"', '\'', '\\']);
    is_define || option.starts_with("-cl-std=") || PORTABLE.contains(&option)
}

/// The option that sets the language version, such as `-cl-std=CL3.0`. The last one wins.
pub(super) fn standard<'a>(options: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    options.filter(|it| it.starts_with("-cl-std=")).last()
}

/// Splits `options` into words, each of which must be portable or pass `is_the_vendors`.
pub(super) fn checked(
    options: &str,
    is_the_vendors: fn(&str) -> bool,
) -> Result<Vec<&str>, OfflineError> {
    let check = |option| match is_portable(option) || is_the_vendors(option) {
        true => Ok(option),
        false => Err(OfflineError::Option(option.to_owned())),
    };
    options.split_whitespace().map(check).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_options_pass() {
        let check = |options| checked(options, |it| it == "-own");
        let words = check(" -cl-std=CL1.2  -DA=1 -own").unwrap();
        assert_eq!(words, ["-cl-std=CL1.2", "-DA=1", "-own"]);
        for option in ["-g", "-I.", "-D", "-DA=\"b", "@file", "-o", "-Xclang"] {
            assert_eq!(check(option), Err(OfflineError::Option(option.into())));
        }
    }
}
