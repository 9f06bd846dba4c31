// The kernels of README.md in the Metal Shading Language. Buffers are bound at their offsets.
// Thread positions have only 32 bits, so a small grid strides over 64-bit indices.

#include <metal_stdlib>
using namespace metal;

// The 64-bit numbers come in halves, so that no buffer holds a 64-bit type.
struct Arguments {
  uint words_low, words_high, first_low, first_high, p0, p1, p2;
};

#define ARGUMENTS constant Arguments &given [[buffer(3)]]
#define GRID uint place [[thread_position_in_grid]], uint stride [[threads_per_grid]]
#define EACH(i, from, to) for (ulong i = (from) + place; i < (to); i += stride)

static ulong join(uint low, uint high) { return (ulong(high) << 32) | ulong(low); }

static uint pattern(constant Arguments &given, ulong i) {
  ulong n = join(given.first_low, given.first_high) + i;
  uint x = uint(n) * 0x9E3779B1u + uint(n >> 32) * 0x7F4A7C15u + given.p0;
  return ((x ^ (x >> 16)) * given.p1) ^ given.p2;
}

kernel void pattern_write(device uint *a [[buffer(0)]], ARGUMENTS, GRID) {
  ulong words = join(given.words_low, given.words_high);
  EACH(i, ulong(0), words) a[i] = pattern(given, i);
}

kernel void pattern_compare(device const uint *a [[buffer(0)]], device atomic_uint *b [[buffer(1)]],
                            ARGUMENTS, GRID) {
  ulong words = join(given.words_low, given.words_high);
  uint compared = 0, wrong = 0, lowest = 0;
  EACH(i, ulong(0), words) {
    if (a[i] != pattern(given, i)) {
      if (wrong == 0) lowest = uint(i);
      wrong++;
    }
    compared++;
  }
  if (compared != 0) atomic_fetch_add_explicit(&b[0], compared, memory_order_relaxed);
  if (wrong != 0) {
    atomic_fetch_add_explicit(&b[1], wrong, memory_order_relaxed);
    atomic_fetch_min_explicit(&b[2], lowest, memory_order_relaxed);
  }
}

kernel void copy_words(device const uint *a [[buffer(0)]], device uint *b [[buffer(1)]], ARGUMENTS, GRID) {
  ulong words = join(given.words_low, given.words_high), vectors = words >> 2;
  EACH(v, ulong(0), vectors) ((device uint4 *)b)[v] = ((device const uint4 *)a)[v];
  EACH(i, vectors << 2, words) b[i] = a[i];
}

kernel void gather_rows(device const uint4 *a [[buffer(0)]], device uint4 *b [[buffer(1)]],
                        device const uint *c [[buffer(2)]], ARGUMENTS,
                        uint group [[threadgroup_position_in_grid]], uint groups [[threadgroups_per_grid]],
                        uint place [[thread_position_in_threadgroup]],
                        uint stride [[threads_per_threadgroup]]) {
  ulong vectors = join(given.words_low, given.words_high) >> 2, width = given.p0 >> 2;
  for (ulong row = group; row * width < vectors; row += groups) {
    ulong source = ulong(c[row]) * width;
    EACH(v, ulong(0), width) b[row * width + v] = a[source + v];
  }
}

kernel void churn(device uint *a [[buffer(0)]], ARGUMENTS, GRID) {
  ulong words = join(given.words_low, given.words_high);
  EACH(i, ulong(0), words) {
    uint x = uint(i) + given.p1;
    for (uint k = 0; k < given.p0; k++) x = (x ^ (x >> 15)) * 0x2C1B3C6Du + 1u;
    a[i] = x;
  }
}
