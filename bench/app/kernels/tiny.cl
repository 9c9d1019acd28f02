kernel void twice(global float *values)
{
    values[get_global_id(0)] *= 2.0f;
}
