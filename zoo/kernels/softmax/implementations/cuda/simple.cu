// One block a row, and three passes over it: the maximum, the sum, the result.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

// Every thread gets the maximum or the sum of all `value`s. blockDim.x is a power of two.
template <bool MAXIMUM>
__device__ float combine_block(float value) {
    __shared__ float slots[1024];
    slots[threadIdx.x] = value;
    __syncthreads();
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) {
            const float mine = slots[threadIdx.x], other = slots[threadIdx.x + half];
            slots[threadIdx.x] = MAXIMUM ? fmaxf(mine, other) : mine + other;
        }
        __syncthreads();
    }
    return slots[0];
}

template <typename T>
__global__ void softmax(const T* x, T* y, int columns) {
    x += (size_t)blockIdx.x * columns;
    y += (size_t)blockIdx.x * columns;

    float top = float(x[0]);
    for (int i = threadIdx.x; i < columns; i += blockDim.x) top = fmaxf(top, float(x[i]));
    top = combine_block<true>(top);

    float total = 0.0f;
    for (int i = threadIdx.x; i < columns; i += blockDim.x) total += expf(float(x[i]) - top);
    total = combine_block<false>(total);

    for (int i = threadIdx.x; i < columns; i += blockDim.x) {
        y[i] = T(expf(float(x[i]) - top) / total);
    }
}
