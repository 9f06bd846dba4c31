// The kernels of README.md in OpenCL C 1.2. A buffer cannot be offset when it is bound, so each
// comes with an offset in words.

#define ARGUMENTS                                                                       \
  global uint *a, ulong a_at, global uint *b, ulong b_at, global uint *c, ulong c_at,   \
      ulong words, ulong first, uint p0, uint p1, uint p2

// A CPU runs a group of one work item with wide vectors; a GPU wants 16 bytes per item.
#ifdef WIDE
#define WIDTH 16
#define RAMP (uint16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)
typedef uint16 vector;
#else
#define WIDTH 4
#define RAMP (uint4)(0, 1, 2, 3)
typedef uint4 vector;
#endif

// Each group takes one contiguous share of `count` items, which its work items interleave.
#define EACH(i, count)                                                                  \
  for (ulong share_ = ((count) + get_num_groups(0) - 1) / get_num_groups(0),            \
             end_ = min((ulong)(count), share_ * (get_group_id(0) + 1)),                \
             i = share_ * get_group_id(0) + get_local_id(0);                            \
       i < end_; i += get_local_size(0))

// The words after the last whole vector.
#define EACH_LEFT(i) \
  for (ulong i = words - words % WIDTH + get_global_id(0); i < words; i += get_global_size(0))

#define MIX(x) ((((x) ^ ((x) >> 16)) * p1) ^ p2)

uint start(ulong n, uint p0) { return (uint)n * 0x9E3779B1u + (uint)(n >> 32) * 0x7F4A7C15u + p0; }

// `first` is a multiple of 64, so no vector straddles a change of the position's high half.
kernel void pattern_write(ARGUMENTS) {
  a += a_at;
  EACH(v, words / WIDTH) {
    vector x = start(first + v * WIDTH, p0) + RAMP * 0x9E3779B1u;
    ((global vector *)a)[v] = MIX(x);
  }
  EACH_LEFT(i) {
    uint x = start(first + i, p0);
    a[i] = MIX(x);
  }
}

#define COMPARE(i)                      \
  do {                                  \
    uint y = start(first + (i), p0);    \
    if (a[i] != MIX(y)) {               \
      wrong++;                          \
      lowest = min(lowest, (uint)(i));  \
    }                                   \
  } while (0)

kernel void pattern_compare(ARGUMENTS) {
  a += a_at;
  b += b_at;
  uint compared = 0, wrong = 0, lowest = 0xFFFFFFFFu;
  EACH(v, words / WIDTH) {
    vector x = start(first + v * WIDTH, p0) + RAMP * 0x9E3779B1u;
    vector seen = ((global vector *)a)[v], expected = MIX(x);
    if (any(seen != expected)) {
      // Counted from the vector that was read: a second read might see something else.
      union { vector all; uint word[WIDTH]; } difference = {seen ^ expected};
      for (uint k = 0; k < WIDTH; k++)
        if (difference.word[k]) {
          wrong++;
          lowest = min(lowest, (uint)v * WIDTH + k);
        }
    }
    compared += WIDTH;
  }
  EACH_LEFT(i) {
    COMPARE(i);
    compared++;
  }
  if (compared) atomic_add(b, compared);
  if (wrong) {
    atomic_add(b + 1, wrong);
    atomic_min(b + 2, lowest);
  }
}

kernel void copy_words(ARGUMENTS) {
  a += a_at;
  b += b_at;
  EACH(v, words / WIDTH) ((global vector *)b)[v] = ((global vector *)a)[v];
  EACH_LEFT(i) b[i] = a[i];
}

kernel void gather_rows(ARGUMENTS) {
  ulong width = p0 / 4, rows = words / p0;
  for (ulong row = get_group_id(0); row < rows; row += get_num_groups(0)) {
    global uint4 *from = (global uint4 *)(a + a_at) + c[c_at + row] * width;
    global uint4 *to = (global uint4 *)(b + b_at) + row * width;
    for (ulong v = get_local_id(0); v < width; v += get_local_size(0)) to[v] = from[v];
  }
}

kernel void churn(ARGUMENTS) {
  EACH(i, words) {
    uint x = (uint)i + p1;
    for (uint k = 0; k < p0; k++) x = (x ^ (x >> 15)) * 0x2C1B3C6Du + 1;
    a[a_at + i] = x;
  }
}
