#include "../pixel.h"

/// Darkens an image towards its corners, in place.
kernel void vignette(Size size, global uchar4 *image) {
    int x = get_global_id(0), y = get_global_id(1);
    if (!is_inside(size, x, y)) return;

    int dx = 2 * x - size.width, dy = 2 * y - size.height;
    int light = 256 - (dx * dx + dy * dy) / ((size.width * size.width + size.height * size.height) / 200);
    int i = pixel_index(size, x, y);
    image[i].xyz = convert_uchar3(convert_int3(image[i].xyz) * light / 256);
}
