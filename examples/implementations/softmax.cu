// Softmax with one block for each row, for every dtype.
//
// TUNABLES = {"THREADS": [64, 128, 256]}
#include <cmath>

#ifndef THREADS
#define THREADS 128
#endif

// Every thread gets the result.
template <class Combine> __device__ float across_block(float value, Combine combine) {
    __shared__ float by_warp[THREADS / 32];
    for (int distance = 16; distance; distance /= 2)
        value = combine(value, __shfl_xor_sync(0xffffffff, value, distance));
    if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32] = value;
    __syncthreads();
    value = by_warp[0];
    for (int warp = 1; warp < THREADS / 32; ++warp) value = combine(value, by_warp[warp]);
    return value;
}

template <class T> __global__ void softmax(const T* x, T* y, int cols) {
    x += size_t(blockIdx.x) * cols, y += size_t(blockIdx.x) * cols;
    float largest = -INFINITY, sum = 0;
    for (int i = threadIdx.x; i < cols; i += THREADS) largest = fmaxf(largest, float(x[i]));
    largest = across_block(largest, [](float a, float b) { return fmaxf(a, b); });
    for (int i = threadIdx.x; i < cols; i += THREADS) sum += expf(float(x[i]) - largest);
    sum = across_block(sum, [](float a, float b) { return a + b; });
    for (int i = threadIdx.x; i < cols; i += THREADS) y[i] = T(expf(float(x[i]) - largest) / sum);
}

template <class T> void solution(const T* x, T* y, int rows, int cols, cudaStream_t stream) {
    softmax<<<rows, THREADS, 0, stream>>>(x, y, cols);
}
