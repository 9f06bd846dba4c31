// A stand-in libnvidia-ml, for cards that nothing else uses.
#include <nvml.h>
#include <stdio.h>
#include <string.h>

#include "fault.h"

static bool started;

nvmlReturn_t nvmlInit(void) { return started = true, NVML_SUCCESS; }

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned len) {
  snprintf(version, len, "575.57.08");
  return started ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *wanted, nvmlDevice_t *handle) {
  for (int device = 0; started && device < fault_profile()->devices; device++) {
    uint8_t uuid[16];
    char name[NVML_DEVICE_UUID_V2_BUFFER_SIZE] = "GPU-";
    fault_uuid(device, uuid);
    for (int i = 0; i < 16; i++)
      sprintf(name + strlen(name), i >= 4 && i <= 10 && i % 2 == 0 ? "-%02x" : "%02x", uuid[i]);
    if (!strcmp(name, wanted)) return *handle = (nvmlDevice_t)&started, NVML_SUCCESS;
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t handle, nvmlMemory_t *memory) {
  // NVML counts what the driver keeps for itself, which CUDA leaves out of its total.
  const uint64_t reserved = 5 << 20, usable = fault_profile()->memory;
  *memory = (nvmlMemory_t){.total = usable + reserved, .free = usable, .used = reserved};
  return handle == (nvmlDevice_t)&started ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}
