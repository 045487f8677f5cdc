// Scan, then propagate. A tile is one block's worth of elements, one for each thread.

// Scans each tile by itself, by the doubling steps of Hillis and Steele. x may be y.
template <typename T>
__global__ void scan_tiles(const T* x, T* y, T* tile_sums, int n) {
    __shared__ T tile[1024];
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    T sum = i < n ? x[i] : T(0);
    for (int step = 1; step < blockDim.x; step *= 2) {
        tile[threadIdx.x] = sum;
        __syncthreads();
        if (threadIdx.x >= step) sum += tile[threadIdx.x - step];
        __syncthreads();
    }
    if (i < n) y[i] = sum;
    if (threadIdx.x == blockDim.x - 1) tile_sums[blockIdx.x] = sum;
}

// Adds to each tile after the first the sum of all the tiles before it.
template <typename T>
__global__ void add_offsets(T* y, const T* scanned_sums, int n) {
    const int i = (blockIdx.x + 1) * blockDim.x + threadIdx.x;
    if (i < n) y[i] += scanned_sums[blockIdx.x];
}
