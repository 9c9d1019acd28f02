typedef struct { char tag; long count; short shift[3]; } Record;

constant uint TABLE[4] = {2, 3, 5, 7};

kernel void oclbuild_probe(global uint *out, global const uint *in, constant uint *fixed,
                           local uint *passed, global uint *null, char c, short s, long l, float f,
                           uint4 v, Record r) {
    local uint declared[6];
    uint item = 0, slot = (get_local_id(1) * 3 + get_local_id(0)) % 6;
    for (int d = 2; d >= 0; d--)
        item = item * get_global_size(d) + get_global_id(d) - get_global_offset(d);
    item %= 48;
    passed[slot] = in[item];
    declared[slot] = fixed[item] * 3;
    barrier(CLK_LOCAL_MEM_FENCE);

    global uint *row = out + 32 * item;
    for (int d = 0; d < 3; d++) {
        *row++ = get_global_id(d);
        *row++ = get_global_offset(d);
        *row++ = get_global_size(d);
        *row++ = get_local_id(d);
        *row++ = get_local_size(d);
        *row++ = get_group_id(d);
        *row++ = get_num_groups(d);
    }
    constant uint *volatile first_constant = TABLE;
    local uint *volatile first_local = declared;
    *row++ = get_work_dim();
    *row++ = passed[5 - slot];
    *row++ = declared[5 - slot];
    *row++ = TABLE[item % 4];
    *row++ = (null == 0) + 2 * (first_constant != 0) + 4 * (first_local != 0);
    *row++ = c;
    *row++ = s;
    *row++ = l >> 16;
    *row++ = f * 4.0f;
    *row++ = v.x + 10 * v.y + 100 * v.z + 1000 * v.w;
    *row++ = r.tag + (r.count >> 32) + r.shift[item % 3];
}

#ifdef __IMAGE_SUPPORT__
constant sampler_t CLAMP = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;

kernel void oclbuild_probe_images(read_only image2d_t in, write_only image2d_t out, sampler_t wrap) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    float2 next = (convert_float2(at) + (float2)(1.5f, 0.5f)) / convert_float2(get_image_dim(in));
    float4 sum = read_imagef(in, wrap, next) + read_imagef(in, CLAMP, at - (int2)(0, 1));
    write_imagef(out, at, sum / 255.0f);
}
#endif
