//! Finds out which capability macros, such as `cl_khr_fp16`, a compiler defines and a program tests.
//!
//! A binary holds the branches that its compiler chose. A card therefore gets it only if the card
//! and that compiler agree on each capability that the program tests.

use std::collections::BTreeSet;

use oclbuild_core::c::lexer::{Lexer, TokenKind};
use oclbuild_core::model::architecture::{IMAGE_SUPPORT, is_capability};

/// The macros that every compiler is asked about, as a prefix and the endings that follow it.
const KNOWN: [(&str, &str); 6] = [
    (
        "cl_khr_",
        "3d_image_writes byte_addressable_store create_command_queue depth_images device_uuid \
         expect_assume extended_bit_ops fp16 fp64 gl_depth_images gl_event gl_msaa_sharing \
         gl_sharing global_int32_base_atomics global_int32_extended_atomics icd il_program \
         image2d_from_buffer int64_base_atomics int64_extended_atomics integer_dot_product \
         kernel_clock local_int32_base_atomics local_int32_extended_atomics mipmap_image \
         mipmap_image_writes pci_bus_info spir srgb_image_writes subgroup_ballot \
         subgroup_clustered_reduce subgroup_extended_types subgroup_named_barrier \
         subgroup_non_uniform_arithmetic subgroup_non_uniform_vote subgroup_rotate \
         subgroup_shuffle subgroup_shuffle_relative subgroups work_group_uniform_arithmetic",
    ),
    (
        "cl_ext_",
        "float_atomics image_raw10_raw12 image_unorm_int_2_101010",
    ),
    (
        "cl_intel_",
        "bfloat16_conversions device_attribute_query device_side_avc_motion_estimation \
         media_block_io packed_yuv planar_yuv required_subgroup_size split_work_group_barrier \
         subgroup_2d_block_io subgroup_buffer_prefetch subgroup_local_block_io \
         subgroup_matrix_multiply_accumulate subgroup_split_matrix_multiply_accumulate subgroups \
         subgroups_char subgroups_long subgroups_short unified_shared_memory",
    ),
    (
        "cl_amd_",
        "device_attribute_query fp64 media_ops media_ops2 printf",
    ),
    (
        "cl_nv_",
        "compiler_options copy_opts create_buffer device_attribute_query kernel_attribute pragma_unroll",
    ),
    (
        "__opencl_c_",
        "3d_image_writes atomic_order_acq_rel atomic_order_seq_cst atomic_scope_all_devices \
         atomic_scope_device device_enqueue fp64 generic_address_space images int64 \
         integer_dot_product_input_4x8bit integer_dot_product_input_4x8bit_packed pipes \
         program_scope_global_variables read_write_images subgroups work_group_collective_functions",
    ),
];

/// The macros for which a target's identity says whether its compiler defines them.
pub(super) fn known() -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    names.insert(IMAGE_SUPPORT.to_owned());
    for (prefix, endings) in KNOWN {
        names.extend(endings.split(' ').map(|it| format!("{prefix}{it}")));
    }
    names
}

/// The capability macros that `text` or a `-D` in `options` names. A macro can pass a name on to
/// an `#if`, so any mention counts.
pub(super) fn tested(text: &[u8], options: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for text in [text, options.as_bytes()] {
        // Most programs name none, and a search is far quicker than the lexer.
        let readable = String::from_utf8_lossy(text);
        if !readable.contains("cl_") && !readable.contains(IMAGE_SUPPORT) {
            continue;
        }
        for token in Lexer::new(text).filter(|it| it.kind == TokenKind::Word) {
            let word = String::from_utf8_lossy(&token.bytes(text)).into_owned();
            if is_capability(&word, options) {
                names.insert(word);
            }
        }
    }
    names
}

/// A text on which a compiler warns of each of `names` that it defines, and then stops. NVIDIA's
/// compiler has no other way to list its macros.
pub(super) fn questions<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let ask = |name| format!("#ifdef {name}\n#warning has {name}\n#endif\n");
    names.map(ask).collect::<String>() + "#error " + END + "\n"
}

/// The error that ends the [`questions`], and so proves that the compiler has read them all.
const END: &str = "that is all";

/// The names that are defined, from the `log` of [`questions`], if the compiler read all of them.
pub(super) fn answers(log: &str) -> Option<Vec<String>> {
    let answers = log
        .lines()
        .filter_map(|it| it.split_once("warning: has ")?.1.split(' ').next());
    log.contains(END)
        .then(|| answers.map(str::to_owned).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_counts_in_code_and_directives_but_not_in_comments() {
        let text =
            b"// cl_khr_icd\n#define HAS cl_khr_fp16\n#if __opencl_c_fp64\ncl_int my_cl_khr_x;";
        assert_eq!(
            Vec::from_iter(tested(text, "-cl-std=CL1.2")),
            ["cl_khr_fp16"]
        );
        assert_eq!(tested(text, "-cl-std=CL3.0").len(), 2);
        assert!(tested(b"#if HAS", "-DHAS=cl_khr_fp64").contains("cl_khr_fp64"));
    }

    #[test]
    fn a_log_that_stops_early_answers_nothing() {
        let log = "a.cl:2:2: warning: has cl_khr_fp64 [-W#warnings]\n#warning has cl_khr_fp64\n";
        assert_eq!(answers(log), None);
        let whole = format!("{log}a.cl:4:2: error: {END}");
        assert_eq!(answers(&whole), Some(vec!["cl_khr_fp64".into()]));
    }
}
