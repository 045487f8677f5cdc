// One launch: each block sums its share with 16-byte loads, and the last block to finish adds the
// blocks' sums. They are added in a fixed order, so every call gives the same bits.
#include <cuda_fp16.h>

constexpr int LOADS = 4;  // In flight for each thread, to cover DRAM's latency.

template <typename T>
struct alignas(16) Pack {
    static constexpr int N = 16 / sizeof(T);
    T at[N];
};

template <typename T>
__device__ float pack_sum(Pack<T> pack) {
    float sum = float(pack.at[0]);
#pragma unroll
    for (int i = 1; i < Pack<T>::N; ++i) sum += float(pack.at[i]);
    return sum;
}

__device__ float warp_sum(float value) {
#pragma unroll
    for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(0xffffffffu, value, step);
    return value;
}

// Only the first warp gets the result.
__device__ float block_sum(float value) {
    __shared__ float of_warp[32];
    value = warp_sum(value);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    if (threadIdx.x >= 32) return 0.0f;
    return warp_sum(threadIdx.x < blockDim.x / 32 ? of_warp[threadIdx.x] : 0.0f);
}

template <typename T>
__global__ void __launch_bounds__(1024)
    reduce_sum(const T* __restrict__ x, float* y, int n, volatile float* sums, unsigned* finished) {
    constexpr int N = Pack<T>::N;
    const int thread = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;

    // The few elements before the first aligned pack and after the last go one to a thread.
    const int head = min(n, (int)((16 - (size_t)x % 16) % 16 / sizeof(T)));
    const int count = (n - head) / N, tail = head + count * N;
    const Pack<T>* packs = reinterpret_cast<const Pack<T>*>(x + head);
    float sum = 0.0f;
    for (int i = thread; i < count; i += LOADS * threads) {
        // Loads past the end repeat the last pack. With no branch, all are in flight together.
        Pack<T> loaded[LOADS];
#pragma unroll
        for (int p = 0; p < LOADS; ++p) loaded[p] = packs[min(i + p * threads, count - 1)];
#pragma unroll
        for (int p = 0; p < LOADS; ++p) {
            sum += pack_sum(loaded[p]) * (i + p * threads < count ? 1.0f : 0.0f);
        }
    }
    if (thread < head) sum += float(x[thread]);
    if (thread < n - tail) sum += float(x[tail + thread]);
    sum = block_sum(sum);

    if (gridDim.x > 1) {
        __shared__ bool is_last;
        if (threadIdx.x == 0) {
            sums[blockIdx.x] = sum;
            __threadfence();  // Whoever sees the count must see the sum.
            // atomicInc wraps, which leaves the count at zero for the next call.
            is_last = atomicInc(finished, gridDim.x - 1) == gridDim.x - 1;
            __threadfence();
        }
        __syncthreads();
        if (!is_last) return;
        sum = 0.0f;
        for (int block = threadIdx.x; block < gridDim.x; block += blockDim.x) sum += sums[block];
        sum = block_sum(sum);
    }
    if (threadIdx.x == 0) *y = sum;
}
