// Stands in for the display driver's HIP: an integrated GPU, then a card of 48 WGPs.
#include <stddef.h>
#include <string.h>

int hipInit(unsigned flags) { return 0; }
int hipGetDeviceCount(int *count) { return *count = 2, 0; }
int hipDeviceTotalMem(size_t *bytes, int device) { return *bytes = (size_t)24 << 30, 0; }

int hipDeviceGetAttribute(int *value, int attribute, int device) {
    *value = device ? 48 : 1;
    return attribute != 63;
}

int hipDeviceGetPCIBusId(char *address, int room, int device) {
    return strcpy(address, device ? "0000:03:00.0" : "0000:1A:00.0"), 0;
}

int hipGetDevicePropertiesR0600(char *properties, int device) {
    return strcpy(properties + 1160, device ? "gfx1100" : "gfx1036:xnack-"), 0;
}

// Looked up when the library is loaded, but of no use in finding devices.
#define UNSUPPORTED(name) int name(void) { return 801; }
UNSUPPORTED(hipDrvGetErrorName) UNSUPPORTED(hipDrvGetErrorString) UNSUPPORTED(hipMemGetInfo)
UNSUPPORTED(hipMalloc) UNSUPPORTED(hipFree) UNSUPPORTED(hipMemsetD8) UNSUPPORTED(hipMemcpyHtoD)
UNSUPPORTED(hipMemcpyDtoH) UNSUPPORTED(hipModuleLoadData) UNSUPPORTED(hipModuleGetFunction)
UNSUPPORTED(hipModuleLaunchKernel) UNSUPPORTED(hipEventCreateWithFlags) UNSUPPORTED(hipEventRecord)
UNSUPPORTED(hipEventQuery) UNSUPPORTED(hipEventElapsedTime) UNSUPPORTED(hipEventDestroy)
