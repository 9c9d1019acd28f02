//! Where and when a kernel runs: global size, work-group size, offset and wait list.

use opencl3::types::cl_event;

/// The work-items of a launch in `D` dimensions, and the events that it waits for.
///
/// ```
/// use oclbuild_runtime::typed::Grid;
///
/// // 1920 x 1088 work-items, in groups of 16 x 16.
/// let grid = Grid::new([1920, 1080]).local([16, 16]).round_up();
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Grid<'a, const D: usize>(Range<'a>);

impl<const D: usize> Grid<'_, D> {
    /// `global` work-items in each of one to three dimensions.
    pub fn new(global: [usize; D]) -> Self {
        const { assert!(matches!(D, 1..=3), "a grid has one to three dimensions") };
        Self(Range {
            dimensions: D as u32,
            global: widen(global, 1),
            local: None,
            offset: None,
            round_up: false,
            wait: &[],
        })
    }

    /// Sets the work-group size. The default is the size that the kernel requires, if it does,
    /// and otherwise the driver's choice.
    pub fn local(self, size: [usize; D]) -> Self {
        Self(Range {
            local: Some(widen(size, 1)),
            ..self.0
        })
    }

    /// Sets the global id of the first work-item.
    pub fn offset(self, offset: [usize; D]) -> Self {
        Self(Range {
            offset: Some(widen(offset, 0)),
            ..self.0
        })
    }

    /// Rounds the global size up to whole work-groups of the given or required size. The kernel
    /// must then ignore the extra work-items.
    pub fn round_up(self) -> Self {
        Self(Range {
            round_up: true,
            ..self.0
        })
    }

    /// Sets the events that must complete first, each from `Event::get`. They must be alive at
    /// the launch.
    pub fn after(self, events: &[cl_event]) -> Grid<'_, D> {
        Grid(Range {
            wait: events,
            ..self.0
        })
    }
}

fn widen<const D: usize>(values: [usize; D], fill: usize) -> [usize; 3] {
    let mut wide = [fill; 3];
    wide[..D].copy_from_slice(&values);
    wide
}

/// The grid of a launch: a number of work-items, an array of one to three such numbers, or a
/// [`Grid`].
#[diagnostic::on_unimplemented(
    note = "a grid is a `usize`, an array of 1 to 3 of them, or a `Grid`"
)]
pub trait Geometry: Copy {
    #[doc(hidden)]
    fn range(&self) -> Range<'_>;
}

impl Geometry for usize {
    #[inline]
    fn range(&self) -> Range<'_> {
        Grid::new([*self]).0
    }
}

impl<const D: usize> Geometry for [usize; D] {
    fn range(&self) -> Range<'_> {
        Grid::new(*self).0
    }
}

impl<const D: usize> Geometry for Grid<'_, D> {
    fn range(&self) -> Range<'_> {
        self.0
    }
}

/// A grid of any number of dimensions, as the driver takes it.
#[derive(Clone, Copy, Debug)]
pub struct Range<'a> {
    pub(super) dimensions: u32,
    pub(super) global: [usize; 3],
    pub(super) local: Option<[usize; 3]>,
    pub(super) offset: Option<[usize; 3]>,
    pub(super) wait: &'a [cl_event],
    round_up: bool,
}

impl Range<'_> {
    /// Applies the kernel's required work-group size and the rounding.
    #[inline]
    pub(super) fn fit_to_work_groups(
        &mut self,
        required: Option<&[usize; 3]>,
    ) -> Result<(), String> {
        if let Some(&required) = required {
            let local = *self.local.get_or_insert(required);
            if local != required {
                return Err(format!(
                    "it requires work-groups of {required:?}, not {local:?}"
                ));
            }
            if required[self.dimensions as usize..]
                .iter()
                .any(|&size| size != 1)
            {
                return Err(format!(
                    "its work-groups of {required:?} have more dimensions than the grid"
                ));
            }
        }
        let Some(local) = &self.local else {
            return Ok(());
        };
        if local.contains(&0) {
            return Err(format!("work-groups of {local:?} are empty"));
        }
        if self.round_up {
            for (global, local) in self.global.iter_mut().zip(*local) {
                *global = global
                    .checked_next_multiple_of(local)
                    .ok_or("its global size overflows")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn global_size(
        grid: impl Geometry,
        required: Option<[usize; 3]>,
    ) -> Result<[usize; 3], String> {
        let mut range = grid.range();
        range.fit_to_work_groups(required.as_ref())?;
        Ok(range.global)
    }

    #[test]
    fn rounds_up_only_when_asked() {
        let grid = Grid::new([33, 16]);
        assert_eq!(global_size(grid, Some([16, 16, 1])), Ok([33, 16, 1]));
        assert_eq!(
            global_size(grid.round_up(), Some([16, 16, 1])),
            Ok([48, 16, 1])
        );
        assert_eq!(
            global_size(grid.round_up().local([8, 5]), None),
            Ok([40, 20, 1])
        );
        assert_eq!(global_size(grid.round_up(), None), Ok([33, 16, 1]));
    }

    #[test]
    fn refuses_impossible_work_groups() {
        let line = Grid::new([usize::MAX]).round_up();
        for (result, cause) in [
            (global_size(line.local([32]), Some([64, 1, 1])), "requires"),
            (global_size(64, Some([8, 8, 1])), "more dimensions"),
            (global_size(line.local([0]), None), "empty"),
            (global_size(line.local([2]), None), "overflows"),
        ] {
            assert!(result.unwrap_err().contains(cause), "{cause}");
        }
    }
}
