// Runs kernels.metal on the host, one thread after another. The Metal Shading Language is C++14
// with address spaces and attributes, so this checks the kernels' arithmetic, not that Metal
// accepts them. The test supplies an empty <metal_stdlib>.

#include <cstdint>

namespace metal {
using uint = std::uint32_t;
using ulong = std::uint64_t;
struct uint4 {
  uint word[4];
};
struct atomic_uint {
  uint value;
};
enum memory_order { memory_order_relaxed };
inline void atomic_fetch_add_explicit(atomic_uint *to, uint value, memory_order) { to->value += value; }
inline void atomic_fetch_min_explicit(atomic_uint *to, uint value, memory_order) {
  if (value < to->value) to->value = value;
}
}  // namespace metal

#define kernel static
#define device
#define constant const
#include "../../../probes/kernels.metal"

// `which` counts in the order of Kernel::ALL.
extern "C" void dispatch(uint which, uint *a, uint *b, uint *c, const Arguments *given, uint groups,
                         uint width) {
  for (uint group = 0; group < groups; group++)
    for (uint lane = 0; lane < width; lane++) {
      uint place = group * width + lane, grid = groups * width;
      switch (which) {
        case 0: pattern_write(a, *given, place, grid); break;
        case 1: pattern_compare(a, (atomic_uint *)b, *given, place, grid); break;
        case 2: copy_words(a, b, *given, place, grid); break;
        case 3: gather_rows((uint4 *)a, (uint4 *)b, c, *given, group, groups, lane, width); break;
        case 4: churn(a, *given, place, grid); break;
      }
    }
}
