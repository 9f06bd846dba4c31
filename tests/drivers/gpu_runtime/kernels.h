// gpumem's CUDA kernels, compiled for the host.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

struct launch {
  const char *name;
  unsigned groups, width;
  char *a, *b, *c;
  unsigned long long words, first;
  unsigned p0, p1, p2;
};

__attribute__((visibility("hidden"))) void kernels_run(const struct launch *launch);

#ifdef __cplusplus
}
#endif
