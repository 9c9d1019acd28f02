//! The same pipeline on the CPU, to check the device against.

use crate::kernels::RADIUS;
use crate::kernels::types::{Fractal, Size};

type Pixel = [u8; 4];

/// The finished image, row by row.
pub fn image(size: Size, fractal: Fractal) -> Vec<Pixel> {
    let places = || (0..size.height).flat_map(|y| (0..size.width).map(move |x| (x, y)));
    let drawn: Vec<_> = places().map(|(x, y)| draw(size, fractal, x, y)).collect();
    places()
        .map(|(x, y)| vignette(size, blur(size, &drawn, x, y), x, y))
        .collect()
}

fn draw(size: Size, fractal: Fractal, x: i32, y: i32) -> Pixel {
    let [seed_x, seed_y] = *fractal.seed;
    let mut z = (
        (x - size.width / 2) * fractal.step,
        (y - size.height / 2) * fractal.step,
    );
    let mut n = 0;
    while n < fractal.iterations && z.0 * z.0 + z.1 * z.1 <= 4 << 24 {
        z = (
            ((z.0 * z.0 - z.1 * z.1) >> 12) + seed_x,
            ((2 * z.0 * z.1) >> 12) + seed_y,
        );
        n += 1;
    }
    [n * 3, n * n / 48, 40 + n * 5, 255].map(|value| value.min(255) as u8)
}

fn blur(size: Size, image: &[Pixel], x: i32, y: i32) -> Pixel {
    let mut sum = [0; 4];
    for row in y - RADIUS..=y + RADIUS {
        for column in x - RADIUS..=x + RADIUS {
            let index =
                row.clamp(0, size.height - 1) * size.width + column.clamp(0, size.width - 1);
            let [r, g, b, a] = image[index as usize];
            sum = [
                sum[0] + r as i32,
                sum[1] + g as i32,
                sum[2] + b as i32,
                sum[3] + a as i32,
            ];
        }
    }
    sum.map(|total| (total / (2 * RADIUS + 1).pow(2)) as u8)
}

fn vignette(size: Size, [r, g, b, a]: Pixel, x: i32, y: i32) -> Pixel {
    let distance = (2 * x - size.width).pow(2) + (2 * y - size.height).pow(2);
    let light = 256 - distance / ((size.width.pow(2) + size.height.pow(2)) / 200);
    let [r, g, b] = [r, g, b].map(|value| (i32::from(value) * light / 256) as u8);
    [r, g, b, a]
}
