// Two kernels that need no HIP headers. SCALE tells translation units apart.
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, __SIZE_TYPE__, void *);

// Each target gets its own size, so that reading another's code object shows.
#if defined(__gfx1250__)
#define FLOATS 12288
#elif defined(__gfx1201__)
#define FLOATS 4096
#elif defined(__gfx1151__)
#define FLOATS 2048
#elif defined(__gfx1101__)
#define FLOATS 1024
#elif defined(__gfx90c__)
#define FLOATS 512
#else
#define FLOATS 256
#endif

template <int Scale, int Divisor> __attribute__((global)) void stage(float *data) {
    __attribute__((shared)) volatile float tile[FLOATS * Scale / Divisor];
    tile[(int)data[0]] = data[1];
    data[2] = tile[(int)data[3]];
}

template __attribute__((global)) void stage<SCALE, 1>(float *);
template __attribute__((global)) void stage<SCALE, 4>(float *);
