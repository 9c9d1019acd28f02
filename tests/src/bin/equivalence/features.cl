// One kernel for each way in which a binary could differ from its source.

#define INDEX ((get_global_id(1) - get_global_offset(1)) * get_global_size(0) + get_global_id(0) - get_global_offset(0))

typedef struct {
    char tag;
    float4 scale;
    short shift[3];
    long count;
} Settings;

constant float TABLE[4] = {0.5f, 1.25f, -3.0f, 7.5f};
constant sampler_t NEAREST = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;

kernel void arithmetic(global float *out, global const float *in) {
    float x = in[INDEX], y = in[INDEX + 1], tiny = x * 1e-39f;
    global float *row = out + 4 * INDEX;
    row[0] = x * y + x / (y + 0.1f) - y * y;
    row[1] = sqrt(x) * sin(y * 40.0f) + pow(x, y) + exp(x) * log(y + 1.0f);
    row[2] = tiny + tiny * y - 0.0f * x;
    row[3] = (x + 1e7f) - 1e7f + mad(x, y, 0.1f) + (float)(x * 0.1) + native_recip(y + 1.0f);
}

kernel void local_memory(global float *out, global const float *in, local float *passed) {
    local float declared[64];
    int i = get_local_id(1) * get_local_size(0) + get_local_id(0);
    passed[i] = in[INDEX];
    declared[63 - i] = in[INDEX] * 3.0f;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[INDEX] = passed[63 - i] * declared[(i + 5) % 64] + passed[0];
}

kernel void constant_memory(global float *out, constant float *in) {
    out[INDEX] = in[INDEX % 256] * TABLE[INDEX % 4] + in[3];
}

// The first variable of an address space must not lie where the null pointer points.
kernel void null_pointers(global float *out, global const float *in, local float *passed) {
    local float declared[4];
    float own[4] = {1, 2, 3, 4};
    bool taken = in[INDEX] >= 0.0f;
    constant float *volatile a = taken ? TABLE : 0;
    local float *volatile b = taken ? declared : 0;
    local float *volatile c = taken ? passed : 0;
    float *volatile d = taken ? own : 0;
    out[INDEX] = (a != 0) + 2 * (b != 0) + 4 * (c != 0) + 8 * (d != 0);
}

kernel void structs(global float4 *out, Settings by_value, global const Settings *in) {
    out[INDEX] = by_value.scale * (float)(by_value.tag + by_value.shift[INDEX % 3])
        + (float)(by_value.count % 1000) + in[INDEX % 16].scale;
}

kernel void images(read_only image2d_t in, write_only image2d_t out, sampler_t passed) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    float4 smooth = read_imagef(in, passed, convert_float2(at) * 0.037f);
    write_imagef(out, at, smooth + read_imagef(in, NEAREST, at - 1) * get_image_width(in));
}

kernel void offsets(global uint4 *out) {
    out[INDEX] = (uint4)(get_global_id(0), get_global_id(1), get_global_offset(0) + get_work_dim(),
                         get_group_id(0) + get_num_groups(1));
}

kernel void printing(global const float *in) {
    if (INDEX == 5) printf("printed %d %s %.9g %v2d\n", 42, "text", in[INDEX], (int2)(1, 2));
}

kernel void atomics(global uint *out, global const uint *in) {
    local uint sum;
    bool is_first = get_local_id(0) + get_local_id(1) == 0;
    if (is_first) sum = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&sum, in[INDEX] % 1000);
    atomic_max(&out[1], in[INDEX]);
    atomic_xor(&out[2 + INDEX % 7], in[INDEX]);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (is_first) atomic_add(&out[0], sum);
}
