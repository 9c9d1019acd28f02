// Shared by all programs. The arithmetic is in integers, so every device gives the same image.
#pragma once

/// The size of an image in pixels.
typedef struct {
    int width;
    int height;
} Size;

int pixel_index(Size size, int x, int y) {
    return clamp(y, 0, size.height - 1) * size.width + clamp(x, 0, size.width - 1);
}

bool is_inside(Size size, int x, int y) {
    return x < size.width && y < size.height;
}
