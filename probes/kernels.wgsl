// The kernels of README.md in WGSL. No binding reaches 4 GiB, so indices have 32 bits. Buffers are
// arrays of single words, because a buffer may not be bound a second time to reach a ragged end.

struct Arguments {
  words: u32,
  first_low: u32,
  first_high: u32,
  groups: u32,
  p0: u32,
  p1: u32,
  p2: u32,
}

override WIDTH: u32;

var<immediate> args: Arguments;

@group(0) @binding(0) var<storage, read_write> a: array<u32>;
@group(0) @binding(1) var<storage, read_write> b: array<u32>;
@group(0) @binding(1) var<storage, read_write> tally: array<atomic<u32>, 3>;
@group(0) @binding(2) var<storage, read_write> c: array<u32>;

struct Invocation {
  @builtin(workgroup_id) group: vec3u,
  @builtin(local_invocation_index) lane: u32,
}

// Each group takes one contiguous share of the words, which its invocations interleave. This gives
// an invocation's first word and the end of the share.
fn share(me: Invocation) -> vec2u {
  let size = ((args.words + args.groups - 1) / args.groups + WIDTH - 1) / WIDTH * WIDTH;
  let begin = size * me.group.x;
  return vec2(begin + me.lane, min(begin + size, args.words));
}

fn pattern(i: u32) -> u32 {
  let low = args.first_low + i;
  let high = args.first_high + u32(low < i);
  let x = low * 0x9E3779B1u + high * 0x7F4A7C15u + args.p0;
  return ((x ^ (x >> 16)) * args.p1) ^ args.p2;
}

@compute @workgroup_size(WIDTH)
fn pattern_write(me: Invocation) {
  let mine = share(me);
  for (var i = mine.x; i < mine.y; i += WIDTH) {
    a[i] = pattern(i);
  }
}

@compute @workgroup_size(WIDTH)
fn pattern_compare(me: Invocation) {
  let mine = share(me);
  var compared = 0u;
  var wrong = 0u;
  var lowest = 0xFFFFFFFFu;
  for (var i = mine.x; i < mine.y; i += WIDTH) {
    if a[i] != pattern(i) {
      wrong++;
      lowest = min(lowest, i);
    }
    compared++;
  }
  if compared != 0 {
    atomicAdd(&tally[0], compared);
  }
  if wrong != 0 {
    atomicAdd(&tally[1], wrong);
    atomicMin(&tally[2], lowest);
  }
}

@compute @workgroup_size(WIDTH)
fn copy_words(me: Invocation) {
  let mine = share(me);
  for (var i = mine.x; i < mine.y; i += WIDTH) {
    b[i] = a[i];
  }
}

@compute @workgroup_size(WIDTH)
fn gather_rows(me: Invocation) {
  let mine = share(me);
  for (var i = mine.x; i < mine.y; i += WIDTH) {
    b[i] = a[c[i / args.p0] * args.p0 + i % args.p0];
  }
}

@compute @workgroup_size(WIDTH)
fn churn(me: Invocation) {
  let mine = share(me);
  for (var i = mine.x; i < mine.y; i += WIDTH) {
    var x = i + args.p1;
    for (var k = 0u; k < args.p0; k++) {
      x = (x ^ (x >> 15)) * 0x2C1B3C6Du + 1;
    }
    a[i] = x;
  }
}
