// Takes a known time by the GPU's own clock. The copy, which the runner checks, lies within it.
extern "C" __global__ void spin(const int* x, volatile int* y, unsigned long long duration_ns) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start) : : "memory");
    *y = *x;
    do {
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now) : : "memory");
    } while (now - start < duration_ns);
}
