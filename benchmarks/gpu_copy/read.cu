// Reads every word once and writes next to nothing: each block gives the XOR of its tile.
constexpr int THREADS = 256, VECTORS_PER_THREAD = 8;

extern "C" __global__ void read_tiles(const uint4* x, unsigned* y, unsigned long long vectors) {
    __shared__ unsigned of_tile;
    if (threadIdx.x == 0) of_tile = 0;
    const size_t first = (size_t)blockIdx.x * THREADS * VECTORS_PER_THREAD + threadIdx.x;
    unsigned bits = 0;
#pragma unroll
    for (int step = 0; step < VECTORS_PER_THREAD; ++step) {
        const size_t i = first + step * THREADS;
        const uint4 vector = i < vectors ? x[i] : make_uint4(0, 0, 0, 0);
        bits ^= vector.x ^ vector.y ^ vector.z ^ vector.w;
    }
    for (int lanes = 16; lanes; lanes /= 2) bits ^= __shfl_xor_sync(~0u, bits, lanes);
    __syncthreads();
    if (threadIdx.x % 32 == 0) atomicXor(&of_tile, bits);
    __syncthreads();
    if (threadIdx.x == 0) y[blockIdx.x] = of_tile;
}
