// out = a * x + b * y
kernel void axpby(uint n, float a, global const float *x, float b, global const float *y,
                  global float *out)
{
    size_t i = get_global_id(0);
    if (i < n)
        out[i] = a * x[i] + b * y[i];
}
