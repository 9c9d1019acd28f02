use oclbuild_core::c::{Flattener, IncludeGraph, Replay, SourceFile, outline};
use oclbuild_core::model::AddressSpace::{self, Constant, Global, Private};

use super::*;

pub(crate) fn interface(text: &str) -> Interface {
    let includes = Replay {
        graph: &IncludeGraph::default(),
        files: Default::default(),
    };
    let flattener = Flattener {
        includes: &includes,
        defines: &Default::default(),
        assumptions: &Default::default(),
        driver_may_read: false,
    };
    let program = flattener.flatten(&[SourceFile::new("a.cl", text.as_bytes()).into()]);
    program.map_or_else(
        |_| Interface::default(),
        |it| read(&it, &outline(&it).unwrap()),
    )
}

fn kernel(text: &str) -> Kernel {
    interface(text).kernels.pop().expect(text)
}

fn arguments(text: &str) -> Vec<Argument> {
    kernel(text).binding.expect(text).arguments
}

#[test]
fn finds_definitions_with_their_place() {
    let kernels = interface(
        r#"
        kernel void prototype(int a);
        constant int table[2] = { 1, 2 }, other = 3;
        struct s helper(void) { printf("}\"{"); if ('}') { return; } }
        __attribute__((vec_type_hint(float4))) __kernel
        void first(void) {
        #line 40 "b.h"
        }
        __kernel_exec(64, float4) void (second)() {}
        extern "C" { void kernel third(int a) __attribute__((unused)) {} }"#,
    )
    .kernels;
    let found: Vec<_> = kernels
        .iter()
        .map(|k| (&*k.name, &*k.file, k.line))
        .collect();
    assert_eq!(
        found,
        [
            ("first", "a.cl", 5),
            ("second", "a.cl", 9),
            ("third", "a.cl", 10)
        ]
    );
    assert!(kernels.iter().all(|kernel| kernel.fingerprint() != 0));
}

#[test]
fn tells_what_a_kernel_may_write() {
    let found = arguments(
        "typedef global const float *in; typedef float row[4]; typedef struct late late_t;
        struct late { int a; };
        kernel void k(in a, float const __global *b, global float *const restrict c,
            constant unsigned char d[], local long int *e, global row f, global float (*g)[2],
            global void *h, image2d_t i, __write_only image3d_t j, sampler_t k, const half3 l,
            volatile global atomic_uint *m, global late_t *n) {}",
    );
    let found: Vec<String> = found.iter().map(Argument::describe).collect();
    assert_eq!(
        found[..13].join("; "),
        "input float a; input float b; output float c; input uchar d; local long e; \
         output float f; output float[2] g; output  h; input image  i; output image  j; \
         sampler  k; value half3 l; output uint m"
    );
    assert!(found[13].starts_with("output #"));
}

#[test]
fn evaluates_constants_as_c_does() {
    use Scalar::{Int, Long, Uint, Ulong};
    for (text, value, ty) in [
        ("1 + 2 * 3 - 8 / 2 % 3", 6, Int),
        ("010 | 0x10 | 'a' - 96", 25, Int),
        ("-1 < 0u", 0, Int),
        ("~0u >> 28", 15, Uint),
        ("0xffffffff + 1", 0, Uint),
        ("4294967295 + 1", 1 << 32, Long),
        ("1 << 33", 2, Int),
        ("(uchar)-1 + (1 ? 1 : 2L)", 256, Long),
        ("sizeof(float3[2]) + -7 / 2", 29, Ulong),
    ] {
        assert_eq!(
            Integer::evaluate(text),
            Some(Integer { value, ty }),
            "{text}"
        );
    }
    for text in ["", "1.5", "1e3", "1 / 0", "x", "(float)1", "1 2", "(1"] {
        assert_eq!(Integer::evaluate(text), None, "{text}");
    }
}

#[test]
fn required_size_comes_from_the_prototype_too() {
    let found = kernel(
        "enum { N = 4, M }; kernel __attribute__((reqd_work_group_size(N * 2, M, (1)))) void k();
        kernel void k() {}",
    );
    assert_eq!(found.required_sizes, [[8, 5, 1]]);
}

#[test]
fn refuses_what_it_cannot_know() {
    for (declaration, reason) in [
        ("typedef struct { int a : 3; } t;", "bit-fields"),
        ("typedef struct { bool a; } t;", "`bool`"),
        ("typedef size_t t;", "`size_t`"),
        ("typedef struct { global int *a; } t;", "pointer"),
        ("typedef struct { int n, a[]; } t;", "no length"),
        ("typedef struct { int a[CHAR_BIT]; } t;", "`CHAR_BIT`"),
        ("typedef struct { int a[1 << 30]; } t;", "2 GiB"),
        ("typedef struct { } t;", "without a size"),
        ("typedef struct { _Alignas(8) int a; } t;", "`_Alignas`"),
        (
            "typedef struct { int a; } __attribute__((aligned)) t;",
            "without a number",
        ),
        ("typedef int t __attribute__((mode(DI)));", "`mode`"),
        ("typedef struct s t;", "not defined"),
        (
            "struct __attribute__((packed)) s; typedef struct s { int a; } t;",
            "away from",
        ),
        ("typedef enum { A = 1L << 32 } t;", "32 bits"),
        ("typedef long long t;", "not known"),
        (
            "#pragma pack(push, name, 1)\ntypedef struct { int a; } t;",
            "#pragma pack",
        ),
    ] {
        let text =
            format!("{declaration} kernel void k(global t *p) {{}} kernel void other(int a) {{}}");
        let kernels = interface(&text).kernels;
        let found = format!("{:?}", kernels[0].binding);
        assert!(found.contains(reason), "{declaration}: {found}");
        assert_eq!(kernels[0].fingerprint(), 0);
        assert_ne!(kernels[1].fingerprint(), 0);
    }
}

#[test]
fn devices_must_agree() {
    let text = |real: &str, size: u32, more: &str| {
        format!(
            "typedef {real} real; struct s {{ real a; }}; kernel void same(int a) {{}}
            kernel void layout(global struct s *p) {{}}
            kernel __attribute__((reqd_work_group_size({size}, 1, 1))) void sized() {{}} {more}"
        )
    };
    let (without, with) = (
        text("float", 8, ""),
        text("double", 16, "kernel void extra(double a) {}"),
    );
    let kernels = interface(&format!("#ifndef cl_x\n{without}\n#else\n{with}\n#endif")).kernels;
    let bound: Vec<bool> = kernels
        .iter()
        .map(|kernel| kernel.fingerprint() != 0)
        .collect();
    assert_eq!(bound, [true, false, true, true]);
    assert_eq!(kernels[2].required_sizes, [[8, 1, 1], [16, 1, 1]]);
    assert_eq!(kernels[0].condition, None);
    assert_eq!(kernels[3].condition.as_deref(), Some("defined(cl_x)"));
    assert_eq!(kernels[2].required_size, None);
}

#[test]
fn fingerprint_follows_meaning_not_spelling() {
    let text = "struct s { int a; float b; }; kernel void k(global struct s *p, uint w, uint h) {}";
    let changed =
        |from, to| kernel(&text.replace(from, to)).fingerprint() != kernel(text).fingerprint();
    assert!(!changed("uint w", "\nconst unsigned int w"));
    assert!(!changed("struct s { int", "typedef int i; struct s { i"));
    assert!(!changed(
        "uint w",
        "__attribute__((sub_group_uniform)) uint w"
    ));
    assert!(!changed(
        "*p",
        "*p __attribute__((max_constant_size(1024)))"
    ));
    assert!(changed("uint w", "uint w __attribute__((vector_size(16)))"));
    assert!(changed("uint w, uint h", "uint h, uint w"));
    assert!(changed("float b", "int b"));
    assert!(changed("global", "global const"));
    assert!(changed("float b", "float b __attribute__((aligned(8)))"));
    // A launcher asks the driver for this size.
    assert!(!changed(
        "void",
        "__attribute__((reqd_work_group_size(1, 1, 1))) void"
    ));
}

#[test]
fn accepts_each_way_that_drivers_name_a_type() {
    let agrees = |parameter: &str, space: AddressSpace, name: &str| {
        let text = format!(
            "typedef uint4 v; typedef struct s {{ int a; }} t; kernel void k({parameter}) {{}}"
        );
        kernel(&text)
            .check(&[ArgInfo {
                space,
                type_name: name.into(),
            }])
            .is_ok()
    };
    for name in [
        "v*",
        "uint4 *",
        "unsigned int __attribute__((ext_vector_type(4)))*",
    ] {
        assert!(agrees("global v *a", Global, name), "{name}");
    }
    assert!(agrees("constant t *a", Constant, "struct s*"));
    assert!(agrees("unsigned a", Private, "unsigned int"));
    assert!(agrees("image2d_t a", Global, "__read_only image2d_t"));
    assert!(!agrees("global v *a", Constant, "v*"));
    assert!(!agrees("global v *a", Global, "int4*"));
    assert!(!agrees("image2d_t a", Global, "image3d_t"));
    assert!(kernel("kernel void k(int a) {}").check(&[]).is_err());
}

#[test]
fn deep_nesting_is_refused() {
    let deep =
        |open: &str, middle: &str, close: &str| open.repeat(5000) + middle + &close.repeat(5000);
    let chain: String = (0..5000)
        .map(|i| format!("typedef t{i} t{};", i + 1))
        .collect();
    for declaration in [
        format!("typedef int t[{}];", deep("(", "1", ")")),
        format!("typedef int t[{}];", deep("- ", "1", "")),
        format!("typedef int t[{}];", deep("0 ? 1 : ", "1", "")),
        format!("typedef int {};", deep("(", "t", ")")),
        format!("typedef int t{};", deep("[1]", "", "")),
        format!(
            "typedef struct {{ {} }} t;",
            deep("struct {", "int a;", "} a;")
        ),
        format!("typedef int t0; {chain} typedef t5000 t;"),
        // Each level doubles the number of members.
        format!(
            "typedef struct {{ {} char c; {} }} t;",
            "struct {".repeat(28),
            "} a, b;".repeat(28)
        ),
    ] {
        assert_eq!(
            kernel(&format!("{declaration} kernel void k(global t *p) {{}}")).fingerprint(),
            0
        );
    }
}

#[test]
fn unnamed_structs_do_not_depend_on_each_other() {
    let mut text = String::new();
    for n in 0..40 {
        text += &format!(
            "#if __OPENCL_VERSION__ > {n}00 + __clang_major__\ntypedef struct {{ int a; }} t{n};\n\
             #else\ntypedef struct {{ long a; }} t{n};\n#endif\n"
        );
    }
    let last = kernel(&(text + "kernel void k(global t39 *it) {}"));
    assert!(matches!(last.binding, Err(Unbound::DeviceDependent { .. })));
}
