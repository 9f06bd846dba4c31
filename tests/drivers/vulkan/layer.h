// What the parts of the Vulkan layer share. It presents lavapipe's device as a GPU and spoils its
// commands; lavapipe still runs them, on the fault engine's memory. It serves one device at a time.
#pragma once

#define VK_NO_PROTOTYPES
#include <stdlib.h>
#include <string.h>
#include <vulkan/vk_layer.h>

#include "fault.h"

// The memory types, each on the heap of the same number.
enum { DEVICE_MEMORY, HOST_MEMORY };

// For lists of functions: one that is wrapped has the API's name without its `vk`.
#define DECLARE_BELOW(name) PFN_vk##name name;
#define RETURN_IF_WANTED(name) \
  if (!strcmp(wanted, "vk" #name)) return (PFN_vkVoidFunction)(PFN_vk##name){name};

#pragma GCC visibility push(hidden)
void wrap_device(VkDevice device, PFN_vkGetDeviceProcAddr find);
PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *wanted);
#pragma GCC visibility pop
