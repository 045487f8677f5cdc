// The kernels that measuring needs. They share a module so that one compilation serves all.

__device__ __forceinline__ unsigned long long now_ns() {
    unsigned long long time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

// Keeps its stream from going on until the host sets flags[0]. Sets flags[1] if it gives up.
extern "C" __global__ void hold(volatile unsigned* flags, unsigned long long limit_ns) {
    const unsigned long long start = now_ns();
    while (!flags[0]) {
        if (now_ns() - start > limit_ns) {
            flags[1] = 1;
            return;
        }
    }
}

// The multiprocessor's clock, as cycles over nanoseconds.
extern "C" __global__ void measure_clock(double* hertz, unsigned long long window_ns) {
    // Some GPUs advance the timer only once a microsecond, so the window runs from step to step.
    const unsigned long long between_steps = now_ns();
    unsigned long long start, end;
    do start = now_ns(); while (start == between_steps);
    const long long first_cycle = clock64();
    do end = now_ns(); while (end - start < window_ns);
    *hertz = 1e9 * (clock64() - first_cycle) / (end - start);
}

extern "C" __global__ void do_nothing() {}

// The buffer holds zeros, so nothing is written. The compiler cannot know that, and keeps the loads.
extern "C" __global__ void read_through(uint4* buffer, unsigned long long vectors) {
    const size_t step = (size_t)gridDim.x * blockDim.x;
    unsigned bits = 0;
    for (size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x; i < vectors; i += step) {
        const uint4 vector = buffer[i];
        bits |= vector.x | vector.y | vector.z | vector.w;
    }
    if (bits) buffer[0].x = bits;
}

extern "C" __global__ void differ(
    const unsigned char* a, const unsigned char* b, unsigned long long bytes, unsigned* found) {
    const size_t first = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    const size_t step = (size_t)gridDim.x * blockDim.x;
    const size_t vectors = ((size_t)a | (size_t)b) % sizeof(uint4) ? 0 : bytes / sizeof(uint4);
    unsigned difference = 0;
    for (size_t i = first; i < vectors; i += step) {
        const uint4 x = reinterpret_cast<const uint4*>(a)[i];
        const uint4 y = reinterpret_cast<const uint4*>(b)[i];
        difference |= (x.x ^ y.x) | (x.y ^ y.y) | (x.z ^ y.z) | (x.w ^ y.w);
    }
    for (size_t i = vectors * sizeof(uint4) + first; i < bytes; i += step) difference |= a[i] ^ b[i];
    if (difference) *found = 1;
}
