// As much of CUDA C as the generated kernels use, for a CPU. The rest is in emulation.cpp.

#define __global__
#define __device__
#define __launch_bounds__(threads, blocks)

struct Along {
  unsigned x;
};
struct Identity {
  Along thread, block, threads, blocks;
  char* shared;
  bool* flag;
};
extern __thread Identity* self;
#define threadIdx (self->thread)
#define blockIdx (self->block)
#define blockDim (self->threads)
#define gridDim (self->blocks)
#define on_chip (self->shared)
#define gave_up (*self->flag)

void __syncthreads();
void __syncwarp();
void __threadfence();
unsigned atomicAdd(unsigned* word, unsigned amount);
unsigned peek(const unsigned* word);
const long long* exchange(long long offer);  // what each lane of the warp has offered

template <typename T>
T __shfl_sync(unsigned, T value, int lane) {
  long long offer = 0;
  __builtin_memcpy(&offer, &value, sizeof value);
  __builtin_memcpy(&value, exchange(offer) + lane, sizeof value);
  return value;
}

inline unsigned __ballot_sync(unsigned, bool vote) {
  const long long* votes = exchange(vote);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= unsigned(votes[lane]) << lane;
  return bits;
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

// Reading the entry lets AddressSanitizer check that even a hint stays within its array.
inline void prefetch(const void* entry) { (void)*(const volatile char*)entry; }

template <typename T>
T __ldg(const T* entry) { return *entry; }

// <math.h> would take longer to compile than most kernels.
extern "C" {
#define UNARY(name) double name(double); float name##f(float);
UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(sqrt) UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh)
double pow(double, double), fma(double, double, double);
float powf(float, float), fmaf(float, float, float);
}

// A kernel's argument: an integer or an address.
struct Word {
  long long bits;
  template <typename T>
  operator T() const { return (T)bits; }
};
void call_kernel(int number, const Word* arguments);
