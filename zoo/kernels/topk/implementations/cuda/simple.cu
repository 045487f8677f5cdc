// One block a row, and k passes over it: each finds the best element after the last one taken.
// Bits is unsigned or unsigned short, and holds a float32 or a float16 as it lies in memory.

// Larger for a larger value, then for a lower index. Integers, because CuPy compiles float
// comparisons to take subnormals for zero.
template <typename Bits>
__device__ unsigned long long rank_key(Bits bits, int index) {
    const unsigned sign = 1u << (8 * sizeof(Bits) - 1), magnitude = bits & (sign - 1);
    const unsigned level = bits & sign ? sign - magnitude : sign + magnitude;
    return (unsigned long long)level << 32 | ~(unsigned)index;
}

template <typename Bits>
__global__ void topk(const Bits* x, Bits* values, long long* indices, int columns, int k) {
    __shared__ unsigned long long tree[1024];  // blockDim.x is a power of two.
    x += (size_t)blockIdx.x * columns;
    values += (size_t)blockIdx.x * k;
    indices += (size_t)blockIdx.x * k;

    unsigned long long taken = ~0ull;
    for (int place = 0; place < k; ++place) {
        unsigned long long best = 0;
        for (int i = threadIdx.x; i < columns; i += blockDim.x) {
            const unsigned long long key = rank_key(x[i], i);
            if (key < taken && key > best) best = key;
        }
        tree[threadIdx.x] = best;
        __syncthreads();
        for (int half = blockDim.x / 2; half > 0; half /= 2) {
            if (threadIdx.x < half) {
                tree[threadIdx.x] = max(tree[threadIdx.x], tree[threadIdx.x + half]);
            }
            __syncthreads();
        }
        taken = tree[0];
        __syncthreads();  // All must read the winner before the next pass overwrites it.
        if (threadIdx.x == 0) {
            const unsigned index = ~(unsigned)taken;
            indices[place] = index;
            values[place] = x[index];
        }
    }
}
