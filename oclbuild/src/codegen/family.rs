//! Finds the variants of one kernel, and the types in which they differ.
//!
//! If one program has `scale(global float *x, float by, int n)` and another has
//! `scale(global double *x, double by, int n)`, then `x` and `by` change together. One launcher
//! `Scale<T>` serves both, and each program is an instance of it: `Scale<f32>` and `Scale<f64>`.

use std::collections::HashMap;

use super::Module;
use crate::analyze::signature::{Argument, Kernel, Signature, Type};

/// A kernel that has a binding, in one program.
#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub module: &'a Module<'a>,
    pub kernel: &'a Kernel,
    pub signature: &'a Signature,
}

/// Kernels of one name and file whose arguments differ in nothing but their types of data.
pub(super) struct Family<'a> {
    /// The members, in one group for each signature. No list is empty.
    pub instances: Vec<Vec<Member<'a>>>,
    /// For each argument, the number of the type parameter that it takes, if its type varies.
    pub parameters: Vec<Option<usize>>,
}

/// The work-group size that all of `members` require, if there is one.
pub(super) fn required_size<'a>(
    members: impl IntoIterator<Item = &'a Member<'a>>,
) -> Option<[u32; 3]> {
    let sizes = members.into_iter().map(|it| it.kernel.required_size);
    sizes.reduce(|agreed, size| agreed.filter(|_| agreed == size))?
}

/// `items` in groups with equal keys, in the order in which each key first appears.
fn group<T, K: Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let (mut groups, mut places) = (Vec::<Vec<T>>::new(), HashMap::new());
    for item in items {
        let place = *places.entry(key(&item)).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[place].push(item);
    }
    groups
}

impl<'a> Family<'a> {
    /// The families of the kernels of `modules`.
    pub fn all_in(modules: &[&'a Module<'a>]) -> Vec<Self> {
        let members = modules.iter().flat_map(|&module| {
            module.interface.kernels.iter().filter_map(move |kernel| {
                Some(Member {
                    module,
                    kernel,
                    signature: kernel.binding.as_ref().ok()?,
                })
            })
        });
        let key = |it: &Member<'a>| {
            let roles = Vec::from_iter(it.signature.arguments.iter().map(Argument::role));
            (&it.kernel.name, &it.kernel.file, roles)
        };
        group(members, key).into_iter().map(Self::new).collect()
    }

    fn new(members: Vec<Member<'a>>) -> Self {
        let instances = group(members, |it| it.kernel.fingerprint());
        let mut columns = Vec::new();
        let parameter = |index: usize| {
            let ty = |it: &Vec<Member>| {
                let data = it[0].signature.arguments[index].kind.data();
                data.map(Type::describe)
            };
            let column = Vec::from_iter(instances.iter().map(ty));
            if column.iter().all(|it| *it == column[0]) {
                return None;
            }
            if !columns.contains(&column) {
                columns.push(column.clone());
            }
            columns.iter().position(|it| *it == column)
        };
        let count = instances[0][0].signature.arguments.len();
        let parameters = (0..count).map(parameter).collect();
        Self {
            instances,
            parameters,
        }
    }

    /// The member that lends the family its names and comments.
    pub fn first(&self) -> Member<'a> {
        self.instances[0][0]
    }

    /// What each type parameter stands for in `member`.
    pub fn types_of(&self, member: Member<'a>) -> Vec<&'a Type> {
        let mut types = Vec::new();
        for (argument, parameter) in member.signature.arguments.iter().zip(&self.parameters) {
            if *parameter == Some(types.len()) {
                types.extend(argument.kind.data().map(Type::resolved));
            }
        }
        types
    }
}
