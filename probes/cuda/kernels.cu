// The kernels of ../README.md in CUDA C, which is also HIP. It includes no header, so that NVRTC and
// hiprtc take it as it is. After a change, run ./build-ptx.

typedef unsigned int u32;
typedef unsigned long long u64;

#define KERNEL(name, widest)                                     \
  extern "C" __global__ void __launch_bounds__(widest)           \
      name(u32 *a, u32 *b, u32 *c, u64 words, u64 first, u32 p0, u32 p1, u32 p2)

#define THREAD ((u64)blockIdx.x * blockDim.x + threadIdx.x)
#define THREADS ((u64)gridDim.x * blockDim.x)

// Neighbouring threads take neighbouring items, so that their accesses coalesce.
#define EACH(i, from, to) for (u64 i = (from) + THREAD; i < (to); i += THREADS)

// A bus is only kept busy by many loads in flight, so a thread issues this many before it uses one.
#define DEPTH 4

// Calls visit(v, from[v]) for this thread's share of `count` vectors.
template <typename Visit> static __device__ void read_vectors(const uint4 *from, u64 count, Visit visit) {
  u64 v = THREAD;
  for (; v + (DEPTH - 1) * THREADS < count; v += DEPTH * THREADS) {
    uint4 held[DEPTH];
    for (int k = 0; k < DEPTH; k++) held[k] = from[v + k * THREADS];
    for (int k = 0; k < DEPTH; k++) visit(v + k * THREADS, held[k]);
  }
  for (; v < count; v += THREADS) visit(v, from[v]);
}

struct Pattern {
  u64 first;
  u32 p0, p1, p2;

  // Word i + k. `first` is a multiple of 64, so no vector straddles a change of the high half.
  __device__ u32 word(u64 i, u32 k) const {
    u64 n = first + i;
    u32 x = ((u32)n + k) * 0x9E3779B1u + (u32)(n >> 32) * 0x7F4A7C15u + p0;
    return ((x ^ (x >> 16)) * p1) ^ p2;
  }

  __device__ uint4 vector(u64 v) const {
    return make_uint4(word(v * 4, 0), word(v * 4, 1), word(v * 4, 2), word(v * 4, 3));
  }
};

KERNEL(pattern_write, 256) {
  Pattern pattern = {first, p0, p1, p2};
  EACH(v, 0, words / 4) ((uint4 *)a)[v] = pattern.vector(v);
  EACH(i, words - words % 4, words) a[i] = pattern.word(i, 0);
}

KERNEL(pattern_compare, 256) {
  Pattern pattern = {first, p0, p1, p2};
  u32 compared = 0, wrong = 0, lowest = 0xFFFFFFFFu;
  auto note = [&](u64 i, u32 difference) {
    if (difference == 0) return;
    wrong++;
    if (i < lowest) lowest = (u32)i;
  };
  read_vectors((const uint4 *)a, words / 4, [&](u64 v, uint4 seen) {
    uint4 due = pattern.vector(v);
    u32 x = seen.x ^ due.x, y = seen.y ^ due.y, z = seen.z ^ due.z, w = seen.w ^ due.w;
    if (x | y | z | w) {
      note(v * 4, x);
      note(v * 4 + 1, y);
      note(v * 4 + 2, z);
      note(v * 4 + 3, w);
    }
    compared += 4;
  });
  EACH(i, words - words % 4, words) {
    note(i, a[i] ^ pattern.word(i, 0));
    compared++;
  }

  // Atomics on one global word queue up, so each group sums its own count first.
  __shared__ u32 group_compared;
  if (threadIdx.x == 0) group_compared = 0;
  __syncthreads();
  if (compared) atomicAdd(&group_compared, compared);
  __syncthreads();
  if (threadIdx.x == 0 && group_compared) atomicAdd(b, group_compared);
  if (wrong) {
    atomicAdd(b + 1, wrong);
    atomicMin(b + 2, lowest);
  }
}

KERNEL(copy_words, 256) {
  read_vectors((const uint4 *)a, words / 4, [&](u64 v, uint4 held) { ((uint4 *)b)[v] = held; });
  EACH(i, words - words % 4, words) b[i] = a[i];
}

// A group is wider than most rows, so it splits into teams that each take a row.
KERNEL(gather_rows, 1024) {
  u32 width = p0 / 4, lanes = width < blockDim.x ? width : (u32)blockDim.x;
  u32 teams = blockDim.x / lanes, team = threadIdx.x / lanes, lane = threadIdx.x % lanes;
  if (team >= teams) return;
  u64 rows = words / p0;
  for (u64 row = (u64)blockIdx.x * teams + team; row < rows; row += (u64)gridDim.x * teams) {
    const uint4 *from = (const uint4 *)a + (u64)c[row] * width;
    uint4 *to = (uint4 *)b + row * width;
    for (u32 v = lane; v < width; v += lanes) to[v] = from[v];
  }
}

KERNEL(churn, 256) {
  EACH(i, 0, words) {
    u32 x = (u32)i + p1;
    for (u32 k = 0; k < p0; k++) x = (x ^ (x >> 15)) * 0x2C1B3C6Du + 1;
    a[i] = x;
  }
}
