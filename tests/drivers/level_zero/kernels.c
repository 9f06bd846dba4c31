// A Level Zero driver's modules and kernels. The code that runs is gpumem's own SPIR-V, which
// `translate` has turned into machine code; any other module is rejected.
#include "driver.h"

#define STATELESS "-ze-opt-greater-than-4GB-buffer-required"

__asm__(".pushsection .rodata\n"
        "spirv: .incbin \"../../probes/level_zero/kernels.spv\"\n"
        "spirv_end: .popsection");
extern const char spirv[] __attribute__((visibility("hidden"))), spirv_end[] __attribute__((visibility("hidden")));

typedef void kernel_function(char *, uint64_t, char *, uint64_t, char *, uint64_t, uint64_t, uint64_t, uint32_t,
                             uint32_t, uint32_t);
kernel_function pattern_write, pattern_compare, copy_words, gather_rows, churn;

#define ENTRY(name) {#name, name}
static const struct entry_point {
  const char *name;
  kernel_function *function;
} ENTRY_POINTS[] = {ENTRY(pattern_write), ENTRY(pattern_compare), ENTRY(copy_words), ENTRY(gather_rows), ENTRY(churn)};

static _Thread_local uint64_t groups, group, width, item;

// The built-in functions, under their mangled names.
uint64_t _Z14get_num_groupsj(void) { return groups; }
uint64_t _Z12get_group_idj(void) { return group; }
uint64_t _Z14get_local_sizej(void) { return width; }
uint64_t _Z12get_local_idj(void) { return item; }
uint64_t _Z15get_global_sizej(void) { return groups * width; }
uint64_t _Z13get_global_idj(void) { return group * width + item; }

// One thread runs all of a launch.
uint32_t _Z10atomic_addPU3AS1Vii(uint32_t *word, uint32_t value) { return (*word += value) - value; }
uint32_t _Z10atomic_minPU3AS1Vjj(uint32_t *word, uint32_t value) {
  uint32_t old = *word;
  *word = value < old ? value : old;
  return old;
}

enum fault_status run_kernel(const struct _ze_kernel_handle_t *kernel, uint32_t group_count) {
  struct arguments given = kernel->arguments;
  char *a = given.a + given.a_at * 4, *b = given.b + given.b_at * 4;
  struct fault_command command = fault_launch(kernel->entry_point->name, a, b, given.words);
  command.stateful = kernel->stateful;
  enum fault_status status = fault_begin(&command);
  if (status) return status;
  fault_launch_arguments(&command, &a, &b, &given.words);
  for (groups = group_count, width = kernel->width, group = 0; group < groups; group++)
    for (item = 0; item < width; item++)
      kernel->entry_point->function(given.a, (a - given.a) / 4, given.b, (b - given.b) / 4, given.c, given.c_at,
                                    given.words, given.first, given.params[0], given.params[1], given.params[2]);
  fault_end(&command);
  return FAULT_OK;
}

struct _ze_module_handle_t { bool stateful; };
struct _ze_module_build_log_handle_t { const char *text; };

static ze_result_t create_module(ze_context_handle_t context, ze_device_handle_t device, const ze_module_desc_t *desc,
                                 ze_module_handle_t *out, ze_module_build_log_handle_t *log) {
  REQUIRE(desc->stype == ZE_STRUCTURE_TYPE_MODULE_DESC && desc->format == ZE_MODULE_FORMAT_IL_SPIRV);
  REQUIRE(desc->inputSize == (size_t)(spirv_end - spirv) && !memcmp(desc->pInputModule, spirv, desc->inputSize));
  const char *options = desc->pBuildFlags ?: "";
  REQUIRE(!*options || (fault_profile()->intel && !strcmp(options, STATELESS)));
  bool fails = getenv("STAND_IN_NO_COMPILER");
  if (log) *log = NEW((struct _ze_module_build_log_handle_t){fails ? "building\nerror: no compiler here\n" : ""});
  if (fails) return ZE_RESULT_ERROR_MODULE_BUILD_FAILURE;
  *out = NEW((struct _ze_module_handle_t){.stateful = !*options});
  return ZE_RESULT_SUCCESS;
}

static ze_result_t log_text(ze_module_build_log_handle_t log, size_t *size, char *text) {
  REQUIRE(!text || *size > strlen(log->text));
  *size = strlen(log->text) + 1;
  if (text) strcpy(text, log->text);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t create_kernel(ze_module_handle_t module, const ze_kernel_desc_t *desc, ze_kernel_handle_t *out) {
  REQUIRE(desc->stype == ZE_STRUCTURE_TYPE_KERNEL_DESC);
  for (size_t i = 0; i < sizeof ENTRY_POINTS / sizeof *ENTRY_POINTS; i++) {
    if (strcmp(desc->pKernelName, ENTRY_POINTS[i].name)) continue;
    *out = NEW((struct _ze_kernel_handle_t){.entry_point = &ENTRY_POINTS[i], .stateful = module->stateful});
    return ZE_RESULT_SUCCESS;
  }
  return ZE_RESULT_ERROR_INVALID_KERNEL_NAME;
}

static ze_result_t set_group_size(ze_kernel_handle_t kernel, uint32_t x, uint32_t y, uint32_t z) {
  if (x > GROUP_SIZE || y != 1 || z != 1) return ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION;
  kernel->width = x;
  return ZE_RESULT_SUCCESS;
}

static ze_result_t set_argument(ze_kernel_handle_t kernel, uint32_t index, size_t size, const void *value) {
  if (index >= 11) return ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX;
  if (size != (index < 8 ? 8 : 4)) return ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE;
  memcpy((char *)&kernel->arguments + (index < 8 ? index * 8 : 64 + (index - 8) * 4), value, size);
  kernel->arguments_set |= 1 << index;
  return ZE_RESULT_SUCCESS;
}

#define DESTROY(kind)                                          \
  static ze_result_t destroy_##kind(ze_##kind##_handle_t handle) { \
    free(handle);                                              \
    return ZE_RESULT_SUCCESS;                                  \
  }
DESTROY(module) DESTROY(module_build_log) DESTROY(kernel)

TABLE(Module, module, .pfnCreate = create_module, .pfnDestroy = destroy_module)
TABLE(ModuleBuildLog, module_build_log, .pfnDestroy = destroy_module_build_log, .pfnGetString = log_text)
TABLE(Kernel, kernel, .pfnCreate = create_kernel, .pfnDestroy = destroy_kernel, .pfnSetGroupSize = set_group_size,
      .pfnSetArgumentValue = set_argument)
