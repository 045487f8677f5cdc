// One thread for each element of c. A warp reads one value of a and neighbouring values of b.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <typename T>
__global__ void matmul(const T* a, const T* b, T* c, int m, int k, int n) {
    const int element = blockIdx.x * blockDim.x + threadIdx.x;
    const int row = element / n, column = element % n;
    if (row >= m) return;
    float sum = 0.0f;
    for (int i = 0; i < k; ++i) sum += float(a[row * k + i]) * float(b[i * n + column]);
    c[element] = T(sum);
}
