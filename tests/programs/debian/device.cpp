// A GPU for the real MIOpen and rocBLAS, preloaded over HIP. Its memory is the host's. It computes
// MIOpen's naive convolution kernels, and every other launch does nothing.
//
//   DEVICE_ARCH   gfx1030 unless set
//   DEVICE_WGPS   what HIP calls the multiprocessor count; 36 unless set
//   DEVICE_FAULT  idle    no kernel does anything
//                 skewed  each result is 3% too large, in the solver and the reference alike
//                 zeros   the naive kernel writes zeros until it is launched as the reference

#include <hip/hip_runtime_api.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>

namespace {

std::string setting(const char *name, const char *otherwise) {
    const char *value = std::getenv(name);
    return value ? value : otherwise;
}

constexpr size_t MEMORY = size_t{16} << 30;
// Keeps MIOpen from choosing by chance: a kernel that does nothing always wins a search.
float last_launch_ms = 0.1f;
// The driver fetches a solver's result before it launches its reference.
bool has_copied_back = false;

struct Tensor {
    char *data;
    std::string type;
    // Outer, group, inner, depth, height, width.
    std::array<size_t, 6> strides;

    size_t at(std::array<int, 6> index) const {
        size_t offset = 0;
        for (int i = 0; i < 6; i++) offset += index[i] * strides[i];
        return offset;
    }

    template <class T> T *as() const { return reinterpret_cast<T *>(data); }

    double get(size_t offset) const {
        if (type == "float") return as<float>()[offset];
        if (type == "half") return as<_Float16>()[offset];
        if (type == "int8") return as<int8_t>()[offset];
        return __builtin_bit_cast(float, uint32_t{as<uint16_t>()[offset]} << 16);
    }

    void set(size_t offset, double value) const {
        if (type == "float") as<float>()[offset] = value;
        else if (type == "half") as<_Float16>()[offset] = value;
        else if (type == "int8") as<int32_t>()[offset] = value;
        else as<uint16_t>()[offset] = (__builtin_bit_cast(uint32_t, float(value)) + 0x7fff) >> 16;
    }
};

// The packed arguments of a kernel, each at its own alignment.
struct Arguments {
    const char *bytes;
    size_t offset = 0;

    template <class T> T next() {
        offset = (offset + alignof(T) - 1) / alignof(T) * alignof(T) + sizeof(T);
        return *reinterpret_cast<const T *>(bytes + offset - sizeof(T));
    }

    std::array<int, 3> sizes(bool is_3d, int flat) {
        return {is_3d ? next<int>() : flat, next<int>(), next<int>()};
    }

    // They come fastest first.
    std::array<size_t, 6> strides(bool is_3d, std::array<int, 6> order) {
        std::array<size_t, 6> strides{};
        for (int dimension : order)
            if (is_3d || dimension != 3) strides[dimension] = next<size_t>();
        return strides;
    }
};

template <class Visit> void for_each(std::array<int, 6> extents, Visit visit) {
    for (std::array<int, 6> index{}; index[0] < extents[0];) {
        visit(index);
        for (int i = 5; ++index[i] == extents[i] && i > 0; i--) index[i] = 0;
    }
}

void convolve(const std::string &name, Arguments arguments) {
    auto has = [&](const char *part) { return name.find(part) != std::string::npos; };
    bool is_3d = has("dhw"), is_channels_last = has("hwc_");
    std::string type = has("int8") ? "int8" : has("half") ? "half" : has("ushort") ? "bf16" : "float";
    Tensor x{arguments.next<char *>(), type, {}}, w{arguments.next<char *>(), type, {}};
    arguments.offset += 2 * sizeof(double);
    Tensor y{arguments.next<char *>(), type, {}};
    using Order = std::array<int, 6>;
    Order image = is_channels_last ? Order{2, 1, 5, 4, 3, 0} : Order{5, 4, 3, 2, 1, 0};
    Order filter = is_channels_last ? Order{2, 5, 4, 3, 0, 1} : Order{5, 4, 3, 2, 0, 1};
    x.strides = arguments.strides(is_3d, image);
    w.strides = arguments.strides(is_3d, filter);
    y.strides = arguments.strides(is_3d, image);
    auto in = arguments.sizes(is_3d, 1);
    int batch = arguments.next<int>(), k = arguments.next<int>(), c = arguments.next<int>();
    auto out = arguments.sizes(is_3d, 1), stride = arguments.sizes(is_3d, 1);
    auto dilation = arguments.sizes(is_3d, 1), pad = arguments.sizes(is_3d, 0);
    auto taps = arguments.sizes(is_3d, 1);
    int groups = arguments.next<int>();

    Order x_extents{batch, groups, c, in[0], in[1], in[2]};
    Order w_extents{k, groups, c, taps[0], taps[1], taps[2]};
    Order y_extents{batch, groups, k, out[0], out[1], out[2]};
    bool is_forward = has("_fwd_"), is_data = has("_bwd_");
    const Tensor &result = is_forward ? y : is_data ? x : w;
    Order extents = is_forward ? y_extents : is_data ? x_extents : w_extents;
    size_t length = 1;
    for (int extent : extents) length *= extent;
    double *sums = new double[length]();
    for_each(y_extents, [&](Order o) {
        for_each({1, 1, c, taps[0], taps[1], taps[2]}, [&](Order t) {
            Order i{o[0], o[1], t[2]};
            for (int axis = 0; axis < 3; axis++) {
                i[3 + axis] = o[3 + axis] * stride[axis] + t[3 + axis] * dilation[axis] - pad[axis];
                if (i[3 + axis] < 0 || i[3 + axis] >= in[axis]) return;
            }
            size_t at_x = x.at(i), at_w = w.at({o[2], o[1], t[2], t[3], t[4], t[5]}), at_y = y.at(o);
            if (is_forward) sums[at_y] += x.get(at_x) * w.get(at_w);
            else if (is_data) sums[at_x] += y.get(at_y) * w.get(at_w);
            else sums[at_w] += x.get(at_x) * y.get(at_y);
        });
    });
    std::string fault = setting("DEVICE_FAULT", "");
    double scale = fault == "skewed" ? 1.03 : fault == "zeros" && !has_copied_back ? 0 : 1;
    for (size_t offset = 0; offset < length; offset++) result.set(offset, sums[offset] * scale);
    delete[] sums;
}

hipError_t allocate(void **address, size_t bytes) {
    *address = bytes > MEMORY ? nullptr : std::calloc(bytes + 1, 1);
    return *address ? hipSuccess : hipErrorOutOfMemory;
}

hipError_t copy(void *to, const void *from, size_t bytes, hipMemcpyKind kind) {
    has_copied_back |= kind == hipMemcpyDeviceToHost;
    if (bytes) std::memmove(to, from, bytes);
    return hipSuccess;
}

template <class T, class V> hipError_t answer(T *place, V value) {
    *place = value;
    return hipSuccess;
}

template <class T> hipError_t handle(T *place) { return answer(place, static_cast<T>(std::malloc(1))); }

}  // namespace

extern "C" {

hipError_t hipGetDevicePropertiesR0600(hipDeviceProp_t *it, int) {
    *it = {};
    std::strcpy(it->name, "Made-up GPU");
    std::strcpy(it->gcnArchName, setting("DEVICE_ARCH", "gfx1030").c_str());
    bool is_rdna = it->gcnArchName[3] == '1';
    it->totalGlobalMem = MEMORY;
    it->multiProcessorCount = std::stoi(setting("DEVICE_WGPS", "36"));
    it->major = is_rdna ? 10 : 9;
    it->warpSize = is_rdna ? 32 : 64;
    it->sharedMemPerBlock = it->maxSharedMemoryPerMultiProcessor = 64 << 10;
    it->maxThreadsPerBlock = 1024;
    it->clockRate = it->memoryClockRate = 1'000'000;
    for (int &size : it->maxGridSize) size = INT32_MAX;
    return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int) {
    hipDeviceProp_t it;
    (void)hipGetDevicePropertiesR0600(&it, 0);
    switch (attribute) {
    case hipDeviceAttributeMultiprocessorCount: return answer(value, it.multiProcessorCount);
    case hipDeviceAttributeWarpSize: return answer(value, it.warpSize);
    case hipDeviceAttributeMaxSharedMemoryPerBlock: return answer(value, it.sharedMemPerBlock);
    case hipDeviceAttributeMaxThreadsPerBlock: return answer(value, it.maxThreadsPerBlock);
    case hipDeviceAttributeMaxGridDimX: return answer(value, it.maxGridSize[0]);
    default: return answer(value, 0);
    }
}

hipError_t hipGetDeviceCount(int *count) { return answer(count, 1); }
hipError_t hipGetDevice(int *device) { return answer(device, 0); }
hipError_t hipSetDevice(int device) { return device == 0 ? hipSuccess : hipErrorInvalidDevice; }
hipError_t hipRuntimeGetVersion(int *version) { return answer(version, HIP_VERSION); }
hipError_t hipDeviceTotalMem(size_t *bytes, hipDevice_t) { return answer(bytes, MEMORY); }
hipError_t hipMemGetInfo(size_t *free, size_t *total) { return answer(free, *total = MEMORY); }

hipError_t hipMalloc(void **address, size_t bytes) { return allocate(address, bytes); }
hipError_t hipMallocAsync(void **address, size_t bytes, hipStream_t) { return allocate(address, bytes); }
hipError_t hipMallocManaged(void **address, size_t bytes, unsigned) { return allocate(address, bytes); }
hipError_t hipHostMalloc(void **address, size_t bytes, unsigned) { return allocate(address, bytes); }
hipError_t hipFree(void *address) { return std::free(address), hipSuccess; }
hipError_t hipFreeAsync(void *address, hipStream_t) { return hipFree(address); }
hipError_t hipHostFree(void *address) { return hipFree(address); }
hipError_t hipMemPtrGetInfo(void *, size_t *bytes) { return answer(bytes, 0); }
hipError_t hipPointerGetAttributes(hipPointerAttribute_t *it, const void *) {
    *it = {};
    return answer(&it->type, hipMemoryTypeDevice);
}

hipError_t hipMemset(void *to, int byte, size_t bytes) { return std::memset(to, byte, bytes), hipSuccess; }
hipError_t hipMemsetAsync(void *to, int byte, size_t bytes, hipStream_t) { return hipMemset(to, byte, bytes); }
hipError_t hipMemcpy(void *to, const void *from, size_t bytes, hipMemcpyKind kind) {
    return copy(to, from, bytes, kind);
}
hipError_t hipMemcpyAsync(void *to, const void *from, size_t bytes, hipMemcpyKind kind, hipStream_t) {
    return copy(to, from, bytes, kind);
}
hipError_t hipMemcpyWithStream(void *to, const void *from, size_t bytes, hipMemcpyKind kind, hipStream_t) {
    return copy(to, from, bytes, kind);
}
hipError_t hipMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                       size_t height, hipMemcpyKind kind) {
    for (size_t row = 0; row < height; row++)
        (void)copy(static_cast<char *>(to) + row * to_pitch, static_cast<const char *>(from) + row * from_pitch,
                   width, kind);
    return hipSuccess;
}
hipError_t hipMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                            size_t height, hipMemcpyKind kind, hipStream_t) {
    return hipMemcpy2D(to, to_pitch, from, from_pitch, width, height, kind);
}

hipError_t hipStreamCreate(hipStream_t *stream) { return handle(stream); }
hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned) { return handle(stream); }
hipError_t hipStreamGetFlags(hipStream_t, unsigned *flags) { return answer(flags, 0); }
hipError_t hipStreamIsCapturing(hipStream_t, hipStreamCaptureStatus *status) {
    return answer(status, hipStreamCaptureStatusNone);
}
hipError_t hipEventCreate(hipEvent_t *event) { return handle(event); }
hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned) { return handle(event); }
hipError_t hipEventElapsedTime(float *ms, hipEvent_t, hipEvent_t) { return answer(ms, last_launch_ms); }
hipError_t hipLaunchHostFunc(hipStream_t, hipHostFn_t function, void *data) { return function(data), hipSuccess; }

hipError_t hipModuleLoad(hipModule_t *module, const char *) { return handle(module); }
hipError_t hipModuleLoadData(hipModule_t *module, const void *) { return handle(module); }
hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t, const char *name) {
    return answer(function, reinterpret_cast<hipFunction_t>(strdup(name)));
}
hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, hipFunction_t, int, size_t) {
    return answer(blocks, 1);
}

hipError_t hipExtModuleLaunchKernel(hipFunction_t function, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t,
                                    uint32_t, size_t, hipStream_t, void **, void **extra, hipEvent_t,
                                    hipEvent_t, uint32_t) {
    std::string name = reinterpret_cast<const char *>(function);
    bool is_naive = name.rfind("naive_conv_", 0) == 0;
    last_launch_ms = is_naive ? 1.0f : 0.1f;
    if (is_naive && setting("DEVICE_FAULT", "") != "idle") convolve(name, {static_cast<const char *>(extra[1])});
    return hipSuccess;
}

}  // extern "C"

// These succeed and do nothing. They are named apart from their declarations, whose arguments they ignore.
#define SUCCEEDS(name) \
    extern "C" int succeeds_##name() __asm__(#name); \
    int succeeds_##name() { return 0; }

SUCCEEDS(hipInit)
SUCCEEDS(hipDeviceSynchronize)
SUCCEEDS(hipDeviceGetDefaultMemPool)
SUCCEEDS(hipMemPoolTrimTo)
SUCCEEDS(hipGetLastError)
SUCCEEDS(hipPeekAtLastError)
SUCCEEDS(hipGetStreamDeviceId)
SUCCEEDS(hipStreamDestroy)
SUCCEEDS(hipStreamQuery)
SUCCEEDS(hipStreamSynchronize)
SUCCEEDS(hipStreamWaitEvent)
SUCCEEDS(hipStreamBeginCapture)
SUCCEEDS(hipStreamEndCapture)
SUCCEEDS(hipGraphInstantiate)
SUCCEEDS(hipGraphLaunch)
SUCCEEDS(hipGraphDestroy)
SUCCEEDS(hipGraphExecDestroy)
SUCCEEDS(hipEventDestroy)
SUCCEEDS(hipEventRecord)
SUCCEEDS(hipEventSynchronize)
SUCCEEDS(hipModuleUnload)
SUCCEEDS(hipModuleLaunchCooperativeKernel)
SUCCEEDS(hipLaunchKernel)
SUCCEEDS(__hipPushCallConfiguration)
SUCCEEDS(__hipPopCallConfiguration)
SUCCEEDS(__hipRegisterFatBinary)
SUCCEEDS(__hipRegisterFunction)
SUCCEEDS(__hipUnregisterFatBinary)
