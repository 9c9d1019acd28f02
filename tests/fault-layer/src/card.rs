//! Makes a CPU driver pass for a GPU, so that a target's way from the lookup to a launch can be
//! tested with no card.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `FAULT_CARD` | `NVIDIA CAPABILITY CUDA`, as in `NVIDIA 86 12.4`, or `AMD PROCESSOR BUILD` |
//! | `FAULT_EXTENSIONS` | Replaces the device's extensions |
//! | `FAULT_STAND_INS` | A folder of sources. A GPU's binary is replaced by the one that is named after a kernel in it |

use std::{env, fs};

use opencl_sys::*;

/// What the card answers to the query `name`, of a platform or a device.
pub fn info(name: u32) -> Option<Vec<u8>> {
    let text = |text: String| Some((text + "\0").into_bytes());
    let number = |number: u32| Some(number.to_ne_bytes().to_vec());
    let card = env::var("FAULT_CARD").ok()?;
    let [vendor, model, driver] = Vec::from_iter(card.split(' '))[..] else {
        panic!("FAULT_CARD has three words");
    };
    match (vendor, name) {
        (_, CL_PLATFORM_NAME) => text(vendor.into()),
        (_, CL_DEVICE_EXTENSIONS) => text(env::var("FAULT_EXTENSIONS").ok()?),
        ("NVIDIA", CL_PLATFORM_VERSION) => text(format!("OpenCL 1.2 CUDA {driver}.1")),
        ("NVIDIA", CL_DEVICE_NAME) => text(format!("Card {model}")),
        ("NVIDIA", 0x4000) => number(model.parse::<u32>().unwrap() / 10),
        ("NVIDIA", 0x4001) => number(model.parse::<u32>().unwrap() % 10),
        ("AMD", CL_DEVICE_NAME) => text(model.into()),
        ("AMD", CL_DRIVER_VERSION) => text(format!("{driver}.0 (HSA1.1,LC)")),
        _ => None,
    }
}

/// The source to build in place of `binary`, if that is a GPU's.
pub fn stand_in(binary: &[u8]) -> Option<Vec<u8>> {
    const MACHINES: [u8; 2] = [190, 224];
    let is_gpu = binary.starts_with(b"//")
        || binary.starts_with(b"\x7fELF") && MACHINES.contains(&binary[18]);
    let folder = env::var_os("FAULT_STAND_INS").filter(|_| is_gpu)?;
    let text = String::from_utf8_lossy(binary);
    let mut files = fs::read_dir(folder).unwrap().flatten();
    let file = files.find(|it| text.contains(it.file_name().to_str().unwrap()))?;
    fs::read(file.path()).ok()
}
