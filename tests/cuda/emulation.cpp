// Runs a kernel's threads on the CPU, in one of two ways.
//
// As a library, threads are fibres. Each warp runs as far as it can before the next one starts, in
// a shuffled order, so a missing barrier gives a wrong result every time.
//
// With REAL_THREADS it is a program for the sanitizers. It reads one launch from standard input,
// gives each array an allocation of exactly its size, and writes the arrays back.

#include "emulation.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

struct Launch {
  long long kernel, blocks, threads, shared_bytes, cooperative, count;
};

#ifdef REAL_THREADS
struct Barrier {
  pthread_barrier_t barrier;
  void expect(int threads) { pthread_barrier_init(&barrier, nullptr, threads); }
  void wait() { pthread_barrier_wait(&barrier); }
};
struct Context {
  pthread_t handle;
};
#else
struct Barrier {
  int expected, arrived = 0, round = 0;
  void expect(int threads) { expected = threads; }
  void wait();
};
struct Context {
  void* resume[5];
  char* stack = nullptr;
  Barrier* waiting = nullptr;
  int round = 0;
  bool done = false;
};
#endif

struct Warp {
  Barrier barrier;
  long long offers[2][32];  // used in turn, so that an exchange needs only one barrier
};
struct Thread : Identity, Context {
  Barrier* barrier;
  Warp* warp;
  int exchanges = 0, kernel;
  const Word* arguments;
};

__thread Identity* self;
static Thread& me() { return *static_cast<Thread*>(self); }
static __thread long looks;  // a thread that spins has not stopped for good: it may yet give up
static void let_others_run();
static bool run_together(Thread* threads, int count);

void __syncthreads() { me().barrier->wait(); }
void __syncwarp() { me().warp->barrier.wait(); }

const long long* exchange(long long offer) {
  long long* offers = me().warp->offers[me().exchanges++ % 2];
  offers[threadIdx.x % 32] = offer;
  __syncwarp();
  return offers;
}

// As on a GPU, atomics order nothing without a fence. ThreadSanitizer sees only this kind of fence.
void __threadfence() {
  static unsigned fences;
  __atomic_fetch_add(&fences, 1, __ATOMIC_ACQ_REL);
}

unsigned atomicAdd(unsigned* word, unsigned amount) {
  return __atomic_fetch_add(word, amount, __ATOMIC_RELAXED);
}

unsigned peek(const unsigned* word) {
  ++looks, let_others_run();
  return __atomic_load_n(word, __ATOMIC_RELAXED);
}

// Only a cooperative launch promises that blocks run at once. Shared memory starts out as NaNs.
extern "C" bool launch(const Launch& shape, const Word* arguments) {
  const unsigned blocks = shape.blocks, size = shape.threads, count = blocks * size;
  Thread* threads = new Thread[count];
  Warp* warps = new Warp[count / 32];
  Barrier* barriers = new Barrier[blocks];
  bool* flags = new bool[blocks];
  char* shared = nullptr;
  for (unsigned i = 0; i < count; ++i) {
    if (i % 32 == 0) warps[i / 32].barrier.expect(32);
    if (i % size == 0) {
      barriers[i / size].expect(size);
      shared = (char*)memset(malloc(shape.shared_bytes), 0xff, shape.shared_bytes);
    }
    Thread& thread = threads[i];
    static_cast<Identity&>(thread) = {{i % size}, {i / size}, {size}, {blocks}, shared};
    thread.flag = &flags[i / size];
    thread.barrier = &barriers[i / size], thread.warp = &warps[i / 32];
    thread.kernel = shape.kernel, thread.arguments = arguments;
  }
  bool finished = true;
  const unsigned together = shape.cooperative ? count : size;
  for (unsigned i = 0; i < count; i += together) finished &= run_together(threads + i, together);
  for (unsigned i = 0; i < count; i += size) free(threads[i].shared);
  delete[] threads, delete[] warps, delete[] barriers, delete[] flags;
  return finished;
}

#ifdef REAL_THREADS

static void let_others_run() { sched_yield(); }

static void* thread_main(void* thread) {
  self = static_cast<Thread*>(thread);
  call_kernel(me().kernel, me().arguments);
  return nullptr;
}

static bool run_together(Thread* threads, int count) {
  for (int i = 0; i < count; ++i) {
    if (pthread_create(&threads[i].handle, nullptr, thread_main, &threads[i])) abort();
  }
  for (int i = 0; i < count; ++i) pthread_join(threads[i].handle, nullptr);
  return true;
}

static void receive(void* place, long long size) {
  if (size && fread(place, size, 1, stdin) != 1) abort();
}

// After the launch, each argument is a size and that many bytes, or -1 and an integer.
int main() {
  Launch shape;
  receive(&shape, sizeof shape);
  Word arguments[shape.count];
  long long sizes[shape.count];
  for (int i = 0; i < shape.count; ++i) {
    receive(&sizes[i], 8);
    if (sizes[i] < 0) receive(&arguments[i], 8);
    else receive(arguments[i] = Word{(long long)malloc(sizes[i])}, sizes[i]);
  }
  launch(shape, arguments);
  for (int i = 0; i < shape.count; ++i) {
    if (sizes[i] > 0) fwrite(arguments[i], sizes[i], 1, stdout);
    if (sizes[i] >= 0) free(arguments[i]);
  }
}

#else

static const int STACK_BYTES = 1 << 18;
static __thread void* scheduler[5];
static __thread long progress;  // counts arrivals at barriers, and threads that have ended

// swapcontext would make a system call at every switch.
[[gnu::noipa]] static void jump(void** place) { __builtin_longjmp(place, 1); }

[[gnu::noipa]] static void let_others_run() {
  if (!__builtin_setjmp(me().resume)) jump(scheduler);
}

void Barrier::wait() {
  ++progress;
  me().waiting = this, me().round = round;
  if (++arrived == expected) arrived = 0, ++round;
  let_others_run();
}

static void fibre_main() {
  call_kernel(me().kernel, me().arguments);
  ++progress, me().done = true;
  jump(scheduler);
}

[[gnu::noipa]] static void start(Thread& thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = thread.stack = (char*)malloc(STACK_BYTES);
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, fibre_main, 0);
  setcontext(&context);
}

[[gnu::noipa]] static void run_if_ready(Thread& thread) {
  if (thread.done || (thread.waiting && thread.waiting->round == thread.round)) return;
  self = &thread;
  if (__builtin_setjmp(scheduler)) return;
  if (thread.stack) jump(thread.resume);
  start(thread);
}

// False if the threads come to wait for each other for ever.
static bool run_together(Thread* threads, int count) {
  static __thread unsigned seed;
  const int warps = count / 32;
  for (long before = -1; before != progress + looks;) {
    before = progress + looks;
    const int first = rand_r(&seed) % warps, way = rand_r(&seed) % 2 ? 1 : warps - 1;
    for (int turn = 0; turn < warps; ++turn) {
      Thread* lanes = threads + (first + turn * way) % warps * 32;
      for (long seen = -1; seen != progress;) {
        seen = progress;
        for (int i = 0, shuffle = rand_r(&seed) % 32; i < 32; ++i) run_if_ready(lanes[i ^ shuffle]);
      }
    }
  }
  bool finished = true;
  for (int i = 0; i < count; ++i) finished &= threads[i].done, free(threads[i].stack);
  return finished;
}

#endif
