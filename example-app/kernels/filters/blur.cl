#include "../pixel.h"

#define SIDE (TILE + 2 * RADIUS)

/// Averages each pixel with those up to `RADIUS` away, through a tile in local memory.
kernel __attribute__((reqd_work_group_size(TILE, TILE, 1)))
void box_blur(Size size, global const uchar4 *input, global uchar4 *output) {
    local uchar4 tile[SIDE][SIDE];
    int left = get_group_id(0) * TILE - RADIUS, top = get_group_id(1) * TILE - RADIUS;
    int column = get_local_id(0), row = get_local_id(1);
    for (int i = row * TILE + column; i < SIDE * SIDE; i += TILE * TILE) {
        tile[i / SIDE][i % SIDE] = input[pixel_index(size, left + i % SIDE, top + i / SIDE)];
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    int4 sum = 0;
    for (int dy = 0; dy <= 2 * RADIUS; dy++) {
        for (int dx = 0; dx <= 2 * RADIUS; dx++) sum += convert_int4(tile[row + dy][column + dx]);
    }
    int x = get_global_id(0), y = get_global_id(1);
    if (is_inside(size, x, y)) {
        output[pixel_index(size, x, y)] = convert_uchar4(sum / ((2 * RADIUS + 1) * (2 * RADIUS + 1)));
    }
}
