//! What the probe is given, and what it must make of that.

use std::array::from_fn;

pub const OFFSET: [usize; 3] = [11, 7, 5];
pub const GLOBAL: [usize; 3] = [6, 4, 2];
pub const LOCAL: [usize; 3] = [3, 2, 1];
pub const ITEMS: usize = 48;
/// The words that each work-item writes.
pub const ROW: usize = 32;

pub const CHAR: i8 = -3;
pub const SHORT: i16 = -12_345;
pub const LONG: i64 = 0x0123_4567_89ab_cdef;
pub const FLOAT: f32 = 6.25;
/// The `uint4` (1, 2, 3, 4).
pub const VECTOR: [u8; 16] = [1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0, 4, 0, 0, 0];
/// The `Record` whose tag is 9, whose count is 40 << 32 and whose shifts are 50, 100 and 150.
pub const RECORD: [u8; 24] = [
    9, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 40, 0, 0, 0, 50, 0, 100, 0, 150, 0, 0, 0,
];

pub const IMAGE: [usize; 3] = [4, 2, 1];
pub const PIXELS: usize = 8;

pub fn input() -> [u32; ITEMS] {
    from_fn(|item| 1000 + 17 * item as u32)
}

/// Each word of the row of `item`, with what it shows.
fn row(item: usize) -> Vec<(&'static str, u32)> {
    let at = [item % 6, item / 6 % 4, item / 24];
    let mut row = Vec::new();
    for d in 0..3 {
        let words = [
            ("global ids", at[d] + OFFSET[d]),
            ("offsets", OFFSET[d]),
            ("the global size", GLOBAL[d]),
            ("local ids", at[d] % LOCAL[d]),
            ("the local size", LOCAL[d]),
            ("group ids", at[d] / LOCAL[d]),
            ("the number of groups", GLOBAL[d] / LOCAL[d]),
        ];
        row.extend(words.map(|(what, word)| (what, word as u32)));
    }
    // Each work-item reads what the one opposite to it in its group stored.
    let opposite = |d: usize| at[d] - at[d] % LOCAL[d] + (LOCAL[d] - 1 - at[d] % LOCAL[d]);
    let stored = input()[opposite(0) + 6 * opposite(1) + 24 * at[2]];
    row.extend([
        ("the number of dimensions", 3),
        ("global and local arguments", stored),
        ("constant arguments and local variables", stored * 3),
        ("constant variables", [2, 3, 5, 7][item % 4]),
        ("null pointers", 7),
        ("a char", CHAR as u32),
        ("a short", SHORT as u32),
        ("a long", (LONG >> 16) as u32),
        ("a float", 25),
        ("a vector", 4321),
        ("a struct", 49 + [50, 100, 150][item % 3]),
    ]);
    row
}

/// What the first wrong word of `rows` shows.
pub fn first_wrong(rows: &[[u32; ROW]; ITEMS]) -> Option<&'static str> {
    let mut words = (0..ITEMS).flat_map(row).zip(rows.as_flattened());
    words.find_map(|((what, right), found)| (right != *found).then_some(what))
}

pub fn input_pixels() -> [[u8; 4]; PIXELS] {
    from_fn(|pixel| from_fn(|channel| (1 + 12 * pixel + 3 * channel) as u8))
}

/// Each pixel is the sum of the one to its right, wrapping around, and the one above it, if any.
pub fn output_pixels() -> [[u8; 4]; PIXELS] {
    let (input, width) = (input_pixels(), IMAGE[0]);
    from_fn(|pixel| {
        let right = input[pixel - pixel % width + (pixel + 1) % width];
        let above = pixel.checked_sub(width).map_or([0; 4], |it| input[it]);
        from_fn(|channel| right[channel] + above[channel])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_word_of_every_row_is_checked() {
        let right: [[u32; ROW]; ITEMS] = from_fn(|item| from_fn(|word| row(item)[word].1));
        assert_eq!(first_wrong(&right), None);
        for (item, word) in (0..ITEMS).map(|item| (item, (item + 16) % ROW)) {
            let mut rows = right;
            rows[item][word] ^= 1;
            assert_eq!(first_wrong(&rows), Some(row(item)[word].0));
        }
    }
}
