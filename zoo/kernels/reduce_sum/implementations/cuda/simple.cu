// Each block adds its share of x in a tree and writes one sum. blockDim.x is a power of two.
#include <cuda_fp16.h>

template <typename T>
__global__ void block_sums(const T* x, float* sums, int n) {
    __shared__ float tree[1024];
    float sum = 0.0f;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        sum += float(x[i]);
    }
    tree[threadIdx.x] = sum;
    __syncthreads();
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) tree[threadIdx.x] += tree[threadIdx.x + half];
        __syncthreads();
    }
    if (threadIdx.x == 0) sums[blockIdx.x] = tree[0];
}
