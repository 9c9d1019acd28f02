//! Makes one random case. In its text `@` stands for its seed, so that cases can share a program.

use fastrand::Rng;
use oclbuild_tests::Generated;

/// An ordinary name that two of the three drivers are made to define.
pub const SURPRISE: &str = "SURPRISE";

/// The number of values that a case stores in the report.
pub const FACTS: usize = 10;

/// Ten times a scalar's size, plus 1 if it is signed, plus 1 more if it has fractions.
pub const SCALAR_CODE: &str =
    "#define CODE(T) (10 * (int)sizeof(T) + ((T)-1 < 0) + ((T)0.5f != 0))";

const SCALARS: &[&str] = &[
    "char", "uchar", "short", "int", "uint", "float", "long", "ulong",
];

/// Conditions that the source alone decides.
const SETTLED: &[&str] = &[
    "0",
    "1",
    "true",
    "false",
    "FLAG@",
    "defined(OWN@)",
    "OWN@ > 1",
    "TWICE@(OWN@) == 4",
    "__has_include(\"c@_guarded.h\")",
    "__has_include(\"c@_absent.h\")",
    "__has_include(NAME@)",
];

/// Conditions on names that a device is not expected to define.
const ORDINARY: &[&str] = &[
    "defined(NEVER@)",
    "NEVER@",
    "defined SURPRISE",
    "SURPRISE == 2",
    "SURPRISE == 1",
    "FALLBACK@ > 1",
    "VIA_ORDINARY@",
    "defined(POCL_DEVICE_ADDRESS_BITS)",
];

/// Conditions on names of the implementation.
const OF_THE_DEVICE: &[&str] = &[
    "defined(__OPENCL_VERSION__)",
    "defined(__IMAGE_SUPPORT__)",
    "defined(__ENDIAN_LITTLE__)",
    "defined(__FAST_RELAXED_MATH__)",
    "defined(CL_VERSION_1_2)",
    "defined(CL_VERSION_3_0)",
    "defined(CL_VERSION_3_1)",
    "defined(INT_MAX)",
    "defined(M_PI_F)",
    "defined(FP_FAST_FMAF)",
    "defined(cl_khr_fp64)",
    "defined(cl_khr_fp16)",
    "cl_khr_int64_base_atomics",
    "defined(__clang__)",
    "defined(__SPIR__)",
    "defined(__x86_64__)",
    "defined(__NV_CL_C_VERSION)",
    "defined(__AMDGCN__)",
    "defined(cl_intel_subgroups)",
    "__OPENCL_VERSION__ >= 200",
    "__OPENCL_C_VERSION__ == 120",
    "__SIZEOF_POINTER__ == 8",
    "(__clang_major__ > 12 && __clang_major__ < 15)",
    "UINT_MAX == 0xffffffff",
    "CHAR_BIT * 2 == 16",
    "VIA_DEVICE@ >= 200",
    "AT_LEAST@(300)",
    "__has_attribute(overloadable)",
    "__has_attribute(unheard_of)",
    "__has_builtin(__builtin_expect)",
    "__has_extension(c_static_assert)",
    "__has_feature(cxx_rtti)",
];

/// Declarations, and the headers that they include.
pub struct Case {
    pub seed: u64,
    /// Whether the source decides every condition, so that no launcher may be refused.
    pub is_settled: bool,
    pub source: String,
    pub headers: Vec<(String, String)>,
}

struct Writer {
    random: Rng,
    conditions: Vec<&'static str>,
}

impl Writer {
    fn pick(&mut self, options: &[&'static str]) -> &'static str {
        options[self.random.usize(..options.len())]
    }

    fn condition(&mut self, depth: u32) -> String {
        match self.random.u8(..if depth == 0 { 1 } else { 7 }) {
            0..4 => self.random.choice(&self.conditions).unwrap().to_string(),
            4 => format!("!({})", self.condition(depth - 1)),
            _ => {
                let (left, right) = (self.condition(depth - 1), self.condition(depth - 1));
                format!("({left} {} {right})", self.pick(&["&&", "||"]))
            }
        }
    }

    /// A nest of conditionals in which every path reaches exactly one of `leaves`.
    fn nest(&mut self, depth: u32, leaves: &[String]) -> String {
        if depth == 0 || self.random.u8(..3) == 0 {
            return format!("{}\n", self.random.choice(leaves).unwrap());
        }
        let condition = self.condition(2);
        let name = condition
            .strip_prefix("defined(")
            .and_then(|it| it.strip_suffix(')'));
        let mut text = match name {
            Some(name) => format!("{} {name}\n", self.pick(&["#ifdef", "#ifndef"])),
            None => format!("#if {condition}\n"),
        };
        text += &self.nest(depth - 1, leaves);
        if self.random.u8(..4) == 0 {
            text += &format!(
                "#elif {}\n{}",
                self.condition(1),
                self.nest(depth - 1, leaves)
            );
        }
        text + "#else\n" + &self.nest(depth - 1, leaves) + "#endif\n"
    }

    /// A nest whose leaves are `pattern`, with one of `options` in the place of `?`.
    fn choose(&mut self, depth: u32, pattern: &str, options: &[&str]) -> String {
        let leaves: Vec<_> = options.iter().map(|it| pattern.replace('?', it)).collect();
        self.nest(depth, &leaves)
    }

    /// The macros that conditions test.
    fn macros(&mut self, is_of_the_device: bool) -> String {
        let (own, flag) = (self.random.u8(..4), self.pick(&["true", "false"]));
        let name = self.pick(&["once", "absent"]);
        let mut text = format!(
            "#define OWN@ {own}\n#define FLAG@ {flag}\n#define TWICE@(x) (2 * (x))\n\
             #define NAME@ \"c@_{name}.h\"\n#define VIA_ORDINARY@ (SURPRISE + NEVER@)\n\
             #define VIA_DEVICE@ __OPENCL_VERSION__\n\
             #define AT_LEAST@(version) (VIA_DEVICE@ >= version)\n#ifndef FALLBACK@\n"
        );
        text += &self.choose(1, "#define FALLBACK@ ?", &["0", "2"]);
        text += "#endif\n";
        if is_of_the_device && self.random.u8(..4) == 0 {
            let name = self.pick(&["__OPENCL_VERSION__", "__SIZEOF_POINTER__", "__AMDGCN__"]);
            text += &format!("#ifndef {name}\n#define {name} 0\n#endif\n");
        }
        text
    }

    /// Two headers that define `cell@` differently, and two that must be read at most once.
    fn headers(&mut self) -> Vec<(String, String)> {
        let mut headers = Vec::new();
        for (name, value) in [("left", 1), ("right", 2)] {
            let nested = self.choose(1, "?", &["", "#include \"c@_once.h\""]);
            let cell = self.choose(1, "typedef ? cell@;", SCALARS);
            headers.push((name, format!("#define PICKED@ {value}\n{nested}{cell}")));
        }
        let once = "#pragma once\n#define ONCE@ 10\nstruct once@ { int x; };\n";
        let guarded = "#ifndef GUARDED@\n#define GUARDED@ 100\nstruct guarded@ { int x; };\n\
                       #include \"c@_once.h\"\n#endif\n";
        headers.extend([("once", once.to_owned()), ("guarded", guarded.to_owned())]);
        let named = |(name, text)| (format!("c@_{name}.h"), text);
        headers.into_iter().map(named).collect()
    }

    fn includes(&mut self) -> String {
        let optional = ["", "#include \"c@_once.h\"", "#include \"c@_guarded.h\""];
        let mut text = self.choose(2, "?", &optional);
        text += &match self.random.u8(..3) {
            0 => self.choose(2, "#include \"c@_?.h\"", &["left", "right"]),
            1 => {
                self.choose(2, "#define FILE@ \"c@_?.h\"", &["left", "right"]) + "#include FILE@\n"
            }
            _ => {
                self.choose(2, "#define STEM@ c@_?", &["left", "right"])
                    + "#define QUOTE@(x) #x\n#define HEADER@(x) QUOTE@(x)\n#include HEADER@(STEM@.h)\n"
            }
        };
        text += &self.choose(1, "?", &optional);
        text + "#ifndef ONCE@\n#define ONCE@ 0\n#endif\nenum { seen@ = PICKED@ + ONCE@\n\
                #ifdef GUARDED@\n+ GUARDED@\n#endif\n};\n"
    }

    fn declarations(&mut self) -> String {
        [
            self.choose(2, "#define ITEM@ ?", SCALARS),
            self.choose(1, "#define LENGTH@ ?", &["1", "3", "(OWN@ + 2)"]),
            self.choose(1, "typedef ? head@;", SCALARS),
            "typedef struct {\nhead@ a;\n".to_owned(),
            self.choose(1, "?", &["", "", "short extra;", "long extra;"]),
            "cell@ b[LENGTH@];\nchar z;\n} record@;\n".to_owned(),
            "kernel void take@(global record@ *records) {}\n".to_owned(),
            self.choose(
                2,
                "?",
                &[
                    "",
                    "kernel void one@(global ITEM@ *items) {}",
                    "kernel void other@(ITEM@ item) {}",
                ],
            ),
        ]
        .concat()
    }
}

impl Case {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let kinds = random.usize(1..=4).min(3);
        let conditions = [SETTLED, ORDINARY, OF_THE_DEVICE][..kinds].concat();
        let mut writer = Writer { random, conditions };
        let own = |text: &str| text.replace('@', &seed.to_string());
        let source = writer.macros(kinds == 3) + &writer.includes() + &writer.declarations();
        let headers = writer.headers();
        Self {
            seed,
            is_settled: kinds == 1,
            source: own(&source),
            headers: headers
                .iter()
                .map(|(name, text)| (own(name), own(text)))
                .collect(),
        }
    }

    /// Statements that store the case's facts in `out`, from the index `start` on.
    pub fn report(&self, start: usize) -> String {
        let offset = |field| format!("(char *)&r.{field} - (char *)&r");
        let facts: [&str; FACTS] = [
            "seen@",
            "__LINE__",
            "CODE(ITEM@)",
            "sizeof r",
            &offset("a"),
            &offset("b"),
            &offset("z"),
            "CODE(head@)",
            "CODE(cell@)",
            "LENGTH@",
        ];
        let stores = facts
            .iter()
            .zip(start..)
            .map(|(fact, at)| format!("out[{at}] = {fact}; "));
        let stores: String = stores.collect();
        format!("{{ record@ r; {stores}}}\n").replace('@', &self.seed.to_string())
    }

    /// Each kernel that the case may have, and the part of its `facts` that describes the argument.
    pub fn layouts_on_device<'a>(&self, facts: &'a [i32]) -> [(String, &'a [i32]); 3] {
        [
            ("one", &facts[2..3]),
            ("other", &facts[2..3]),
            ("take", &facts[3..]),
        ]
        .map(|(kernel, layout)| (format!("{kernel}{}", self.seed), layout))
    }
}

/// Describes a generated type as [`Case::layouts_on_device`] does.
pub fn layout_in_rust(generated: &Generated, name: &str) -> Vec<i32> {
    let code = |name| {
        let kind = "uif".find(&generated.resolve(name)[..1]).expect(name);
        10 * generated.size_of(name) + kind as i32
    };
    if !name.starts_with("Record") {
        return vec![code(name)];
    }
    let [a, b, z] = ["a", "b", "z"].map(|field| generated.field(name, field));
    let (cell, length) = b.1.trim_matches(['[', ']']).split_once("; ").unwrap();
    vec![
        generated.size_of(name),
        a.0,
        b.0,
        z.0,
        code(a.1),
        code(cell),
        length.parse().unwrap(),
    ]
}
