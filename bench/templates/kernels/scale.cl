kernel void scale(global float *x) { x[get_global_id(0)] *= A * 1000 + B; }
