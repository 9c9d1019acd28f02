#include "pixel.h"

/// A Julia set, in fixed point with 12 bits after the point.
typedef struct {
    int2 seed;
    /// The distance between two pixels.
    int step;
    int iterations;
} Fractal;

/// Colours each pixel by how soon its orbit escapes.
kernel __attribute__((reqd_work_group_size(TILE, TILE, 1)))
void draw(Size size, Fractal fractal, global uchar4 *image) {
    int x = get_global_id(0), y = get_global_id(1);
    if (!is_inside(size, x, y)) return;

    int2 z = ((int2)(x, y) - (int2)(size.width, size.height) / 2) * fractal.step;
    int n = 0;
    for (; n < fractal.iterations && z.x * z.x + z.y * z.y <= 4 << 24; n++) {
        z = ((int2)(z.x * z.x - z.y * z.y, 2 * z.x * z.y) >> 12) + fractal.seed;
    }
    image[pixel_index(size, x, y)] = convert_uchar4_sat((int4)(n * 3, n * n / 48, 40 + n * 5, 255));
}
