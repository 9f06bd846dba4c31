// What the parts of the Level Zero stand-in share.
#pragma once

#include <level_zero/ze_ddi.h>
#include <stdlib.h>
#include <string.h>

#include "fault.h"

#define REQUIRE(rule) ((rule) ? (void)0 : fault_misuse(#rule))
#define NEW(...) ({ __auto_type value_ = (__VA_ARGS__); (typeof(value_) *)memcpy(malloc(sizeof value_), &value_, sizeof value_); })

// As on an Arc A770.
#define TICKS_PER_SECOND 19200000
// Work items run one after another, so wider groups would only thrash the cache.
#define GROUP_SIZE 2

enum { COMPUTE_GROUP, COPY_GROUP };

struct _ze_device_handle_t {
  int index;
};

// The arguments that every kernel takes, in order.
struct arguments {
  char *a;
  uint64_t a_at;
  char *b;
  uint64_t b_at;
  char *c;
  uint64_t c_at, words, first;
  uint32_t params[3];
};

struct _ze_kernel_handle_t {
  const struct entry_point *entry_point;
  bool stateful;
  uint32_t width, arguments_set;
  struct arguments arguments;
};

#pragma GCC visibility push(hidden)
ze_result_t result_of(enum fault_status status);
// The context that holds `address`; null for pageable memory. `device` becomes -1 for host memory.
ze_context_handle_t context_of(const void *address, int *device);
enum fault_status run_kernel(const struct _ze_kernel_handle_t *kernel, uint32_t groups);
#pragma GCC visibility pop

// Defines the function through which the loader fetches one table.
#define TABLE(name, type, ...)                                                                    \
  ze_result_t zeGet##name##ProcAddrTable(ze_api_version_t version, ze_##type##_dditable_t *table) { \
    *table = (ze_##type##_dditable_t){__VA_ARGS__};                                               \
    return ZE_RESULT_SUCCESS;                                                                     \
  }
