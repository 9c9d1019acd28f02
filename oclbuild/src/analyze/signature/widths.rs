//! Decides whether the launchers of a program fit that program under other defines.
//!
//! Settings for one vendor often widen the type through which a kernel reads a buffer: from `float`
//! to `float4`, or from a complex `float2` to a struct of four of those. The buffer holds the same
//! numbers either way.

use super::{Argument, ArgumentKind, Body, Kernel, Shape, Type};

/// Whether each launcher that was made for `original` passes what the kernel in `changed` takes.
pub(crate) fn launchers_fit(original: &[Kernel], changed: &[Kernel]) -> bool {
    let mut bound = original
        .iter()
        .filter_map(|it| Some((&it.name, it.binding.as_ref().ok()?)));
    bound.all(|(name, ours)| {
        let same = changed.iter().find(|it| it.name == *name);
        same.and_then(|it| it.binding.as_ref().ok())
            .is_some_and(|theirs| {
                let mut pairs = ours.arguments.iter().zip(&theirs.arguments);
                ours.arguments.len() == theirs.arguments.len() && pairs.all(|it| fits(it.0, it.1))
            })
    })
}

fn fits(ours: &Argument, theirs: &Argument) -> bool {
    match (&ours.kind, theirs.kind.data()) {
        (
            ArgumentKind::Buffer {
                element: Some(element),
                ..
            },
            Some(wider),
        ) => ours.role() == theirs.role() && is_run_of(wider, element),
        _ => ours.describe() == theirs.describe(),
    }
}

/// Whether `whole` holds values of the type `element`, and nothing between or after them.
fn is_run_of(whole: &Type, element: &Type) -> bool {
    match (&whole.resolved().shape, &element.resolved().shape) {
        _ if whole.describe() == element.describe() => true,
        (Shape::Vector(ours, 2 | 4 | 8 | 16), Shape::Scalar(theirs)) => ours == theirs,
        (Shape::Named(definition), _) => match &definition.body {
            Body::Struct(fields) => {
                fields.iter().map(|it| it.ty.size).sum::<u64>() == whole.size
                    && fields.iter().all(|it| is_run_of(&it.ty, element))
            }
            _ => false,
        },
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::interface;
    use super::launchers_fit;

    #[test]
    fn a_buffer_may_widen_and_nothing_else_may_change() {
        let kernels = |arguments: &str| {
            let types = "typedef struct { float2 a, b; } two; typedef struct { float2 a; int2 b; } mixed;\
                typedef struct { float2 a; float2 b __attribute__((aligned(16))); } gap;";
            interface(&format!("{types} kernel void k({arguments}) {{}}")).kernels
        };
        let original = kernels("global float2 *p, float x");
        for (changed, fits) in [
            ("global two *p, float x", true),
            ("global mixed *p, float x", false),
            ("global gap *p, float x", false),
            ("global double2 *p, float x", false),
            ("local two *p, float x", false),
            ("global two *p, float2 x", false),
            ("global two *p", false),
        ] {
            assert_eq!(
                launchers_fit(&original, &kernels(changed)),
                fits,
                "{changed}"
            );
        }
    }
}
