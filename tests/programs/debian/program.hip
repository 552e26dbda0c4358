// A program with device code for the targets that it is compiled for, which it never launches.
#include <hip/hip_runtime.h>

__global__ void scale(float *values) { values[threadIdx.x] *= 2; }

int main() {}
