// What generated kernels share. A worker is a warp, and all its lanes make every call together.

#define LANE ((int)(threadIdx.x % 32))
#define ALL_LANES 0xffffffffu

#ifdef __CUDACC__  // an emulation on the CPU brings its own
extern __shared__ __align__(16) char on_chip[];
__shared__ bool gave_up;

__device__ inline unsigned peek(const unsigned* word) { return *(const volatile unsigned*)word; }

__device__ inline void prefetch(const void* entry) {
  asm volatile("prefetch.L2 [%0];" : : "l"(entry));
}
#endif

// Each lane asks for a cache line of its own. The row need not start on one.
template <typename T>
__device__ inline void prefetch_row(const T* row, int width) {
  constexpr int line = 128 / sizeof(T);
  for (int i = LANE * line; i < width - 1 + line; i += 32 * line) {
    prefetch(row + (i < width ? i : width - 1));
  }
}

// Each look is a read of the card's memory, so these are meant to take about a second.
constexpr unsigned MOST_LOOKS = 1u << 22;

// Together the blocks add 2^31, so the top bit flips at the last arrival, and the other bits are
// back at zero for a launch of any size. A cooperative launch should keep all blocks running at
// once. If a block waits in vain all the same, it marks the word after `arrivals`. From then on the
// result is false in every block and launch, until the host clears both words.
__device__ inline bool wait_for_grid(unsigned* arrivals) {
  __syncthreads();
  if (gridDim.x == 1) return true;
  if (threadIdx.x == 0) {
    __threadfence();
    unsigned before = atomicAdd(arrivals, blockIdx.x ? 1u : 0x80000001u - gridDim.x), looks = 0;
    bool waiting, in_vain;
    do {
      waiting = (peek(arrivals) ^ before) < 0x80000000u;
      in_vain = peek(arrivals + 1) || ++looks == MOST_LOOKS;
    } while (waiting && !in_vain);
    if (in_vain) atomicAdd(arrivals + 1, 1u);
    gave_up = in_vain;
    __threadfence();
  }
  __syncthreads();
  return !gave_up;
}

__device__ inline void copy_arena(char* target, const char* source, long long bytes) {
  for (long long i = threadIdx.x; i < bytes / 8; i += blockDim.x) {
    ((long long*)target)[i] = ((const long long*)source)[i];
  }
  __syncthreads();
}

// Indexing an array by a variable would move it from registers to memory.
template <typename T, int N>
__device__ inline T pick(const T (&values)[N], long long index) {
  T found = values[0];
#pragma unroll
  for (int i = 1; i < N; ++i) {
    T value = values[i];
    found = index == i ? value : found;
  }
  return found;
}

// Each lane copies one row of the source. With `skew` they start in different columns, and so in
// different banks of shared memory. Eight loads are under way before the first is waited for.
template <typename T>
__device__ inline void transpose(
    const T* source, long long source_stride, T* target, long long target_stride, bool skew) {
#pragma unroll 1
  for (int group = 0; group < 32; group += 8) {
    const int first = group + (skew ? LANE : 0);
    T held[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) held[i] = source[LANE * source_stride + (first + i) % 32];
#pragma unroll
    for (int i = 0; i < 8; ++i) target[(first + i) % 32 * target_stride + LANE] = held[i];
  }
}
