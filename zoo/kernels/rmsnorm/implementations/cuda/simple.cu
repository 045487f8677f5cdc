// One block a row, and two passes over it. blockDim.x is a power of two.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <typename T>
__global__ void rmsnorm(const T* x, const T* weight, T* y, int columns, float epsilon) {
    __shared__ float squares[1024];
    x += (size_t)blockIdx.x * columns;
    y += (size_t)blockIdx.x * columns;

    float sum = 0.0f;
    for (int i = threadIdx.x; i < columns; i += blockDim.x) sum += float(x[i]) * float(x[i]);
    squares[threadIdx.x] = sum;
    __syncthreads();
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) squares[threadIdx.x] += squares[threadIdx.x + half];
        __syncthreads();
    }

    const float factor = rsqrtf(squares[0] / columns + epsilon);
    for (int i = threadIdx.x; i < columns; i += blockDim.x) {
        y[i] = T(float(x[i]) * factor * float(weight[i]));
    }
}
