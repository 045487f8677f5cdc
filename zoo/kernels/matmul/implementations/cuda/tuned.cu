// A block of 256 threads computes a tile of c, 128 wide, with its sums in registers. Slices of a
// and b pass through two buffers in shared memory: the next is loaded while this one is multiplied.
// When there are too few tiles to fill the GPU, blockIdx.y splits k into stretches of `depth`.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

constexpr int THREADS = 256, WIDTH = 128;

// The part of the problem that is this block's.
struct Tile {
    int top, left, k_begin, k_end;

    __device__ Tile(int height, int k, int n, int depth) {
        const int across = (n + WIDTH - 1) / WIDTH;
        top = blockIdx.x / across * height;
        left = blockIdx.x % across * WIDTH;
        k_begin = blockIdx.y * depth;
        k_end = min(k, k_begin + depth);
    }
};

// With k split, each stretch has a float32 copy of c in `partial`, and add_stretches sums them.
template <typename T>
__device__ void put(T* c, float* partial, int m, int n, int row, int column, float sum) {
    if (row >= m || column >= n) return;
    if (gridDim.y == 1) {
        c[row * n + column] = T(sum);
    } else {
        partial[(blockIdx.y * m + row) * n + column] = sum;
    }
}

template <typename T>
__global__ void add_stretches(const float* __restrict__ partial, T* c, int size, int stretches) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= size) return;
    float sum = 0.0f;
#pragma unroll 8
    for (int stretch = 0; stretch < stretches; ++stretch) sum += partial[stretch * size + i];
    c[i] = T(sum);
}

// A thread's columns are two groups of four, 64 apart, so that a warp's reads do not conflict.
__device__ constexpr int spread(int j) { return j / 4 * 64 + j % 4; }

// On the ordinary cores, for any shape. A thread sums ROWS x 8 elements, so each value it takes
// from shared memory feeds up to eight multiplications. ROWS is 8, or 1 when m is small.
template <typename T, int ROWS>
__global__ void __launch_bounds__(THREADS, 2)
    register_tiles(const T* __restrict__ a, const T* __restrict__ b, T* c, float* partial, int m,
                   int k, int n, int depth) {
    constexpr int HEIGHT = 16 * ROWS, SLICE = ROWS == 1 ? 16 : 8;
    constexpr int A_LOADS = HEIGHT * SLICE / THREADS, B_LOADS = SLICE * WIDTH / THREADS;
    // a is stored transposed, and padded so that those stores spread over the banks.
    alignas(16) __shared__ float a_slices[2][SLICE][HEIGHT + 4];
    alignas(16) __shared__ float b_slices[2][SLICE][WIDTH];
    const Tile tile(HEIGHT, k, n, depth);
    const int a_row = threadIdx.x / SLICE, a_k = threadIdx.x % SLICE;
    const int b_k = threadIdx.x / WIDTH, b_column = threadIdx.x % WIDTH;
    const int my_row = threadIdx.x / 16 * ROWS, my_column = threadIdx.x % 16 * 4;

    float sums[ROWS][8] = {};
    for (int next = tile.k_begin, buffer = 0;; next += SLICE, buffer ^= 1) {
        T a_next[A_LOADS], b_next[B_LOADS];
#pragma unroll
        for (int i = 0; i < A_LOADS; ++i) {
            const int row = tile.top + a_row + i * (THREADS / SLICE), at = next + a_k;
            a_next[i] = row < m && at < tile.k_end ? a[row * k + at] : T(0.0f);
        }
#pragma unroll
        for (int i = 0; i < B_LOADS; ++i) {
            const int at = next + b_k + i * (THREADS / WIDTH), column = tile.left + b_column;
            b_next[i] = at < tile.k_end && column < n ? b[at * n + column] : T(0.0f);
        }

        if (next > tile.k_begin) {
#pragma unroll
            for (int at = 0; at < SLICE; ++at) {
                const float* from_a = &a_slices[buffer ^ 1][at][my_row];
                const float* from_b = &b_slices[buffer ^ 1][at][my_column];
#pragma unroll
                for (int i = 0; i < ROWS; ++i) {
#pragma unroll
                    for (int j = 0; j < 8; ++j) sums[i][j] += from_a[i] * from_b[spread(j)];
                }
            }
        }
        if (next >= tile.k_end) break;

#pragma unroll
        for (int i = 0; i < A_LOADS; ++i) {
            a_slices[buffer][a_k][a_row + i * (THREADS / SLICE)] = float(a_next[i]);
        }
#pragma unroll
        for (int i = 0; i < B_LOADS; ++i) {
            b_slices[buffer][b_k + i * (THREADS / WIDTH)][b_column] = float(b_next[i]);
        }
        __syncthreads();
    }

#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
#pragma unroll
        for (int j = 0; j < 8; ++j) {
            const int column = tile.left + my_column + spread(j);
            put(c, partial, m, n, tile.top + my_row + i, column, sums[i][j]);
        }
    }
}

// Slices for the tensor cores. Eight halves of padding put the rows of ldmatrix in different banks.
constexpr int HALF_SLICE = 32, A_PITCH = HALF_SLICE + 8, B_PITCH = WIDTH + 8;

#if __CUDA_ARCH__ >= 800
#define MULTIPLY_PIECE(T, type)                                                                  \
    __device__ void multiply_piece(float* sum, const unsigned* a, const unsigned* b, const T*) { \
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "              \
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"           \
                     : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])                    \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));        \
    }
MULTIPLY_PIECE(__half, "f16")
MULTIPLY_PIECE(__nv_bfloat16, "bf16")
#elif defined(__CUDA_ARCH__)
// Turing goes eight deep at a time.
__device__ void multiply_piece(float* sum, const unsigned* a, const unsigned* b, const __half*) {
#pragma unroll
    for (int step = 0; step < 2; ++step) {
        asm volatile(
            "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
            "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
            : "r"(a[2 * step]), "r"(a[2 * step + 1]), "r"(b[step]));
    }
}
// Its tensor cores have no bfloat16, so tuned.py never launches this there.
__device__ void multiply_piece(float*, const unsigned*, const unsigned*, const __nv_bfloat16*) {
    __trap();
}
#endif

// A warp adds a[64 x 16] times b[16 x 32] to `sums`, as 4 x 4 pieces of 16 x 8. Of piece (i, j),
// sums[i][j][e] is the element at row lane / 4 + 8 * (e / 2) and column 2 * (lane % 4) + e % 2.
template <typename T>
__device__ void warp_multiply(float (&sums)[4][4][4], const T* a, const T* b) {
    const int lane = threadIdx.x % 32;
#ifdef __CUDA_ARCH__
    // ldmatrix reads four 8 x 8 matrices, for which each lane names one row.
    const int row = lane % 16, column = lane / 16 * 8;
    unsigned of_b[8];
#pragma unroll
    for (int j = 0; j < 2; ++j) {
        const unsigned address = __cvta_generic_to_shared(b + row * B_PITCH + 16 * j + column);
        unsigned* to = of_b + 4 * j;
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(address)
                     : "memory");
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const unsigned address = __cvta_generic_to_shared(a + (16 * i + row) * A_PITCH + column);
        unsigned of_a[4];
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(of_a[0]), "=r"(of_a[1]), "=r"(of_a[2]), "=r"(of_a[3])
                     : "r"(address)
                     : "memory");
#pragma unroll
        for (int j = 0; j < 4; ++j) multiply_piece(sums[i][j], of_a, of_b + 2 * j, a);
    }
#else
    // The same in plain C++, so that the emulated device can check everything around it.
    for (int n = 0; n < 64; ++n) {
        const int i = n / 16, j = n / 4 % 4, e = n % 4;
        const int row = 16 * i + lane / 4 + 8 * (e / 2), column = 8 * j + 2 * (lane % 4) + e % 2;
        for (int at = 0; at < 16; ++at) {
            sums[i][j][e] += float(a[row * A_PITCH + at]) * float(b[at * B_PITCH + column]);
        }
    }
#endif
}

#if __CUDA_ARCH__ >= 800
constexpr int TENSOR_BLOCKS = 2;
#else
constexpr int TENSOR_BLOCKS = 1;  // Turing's shared memory holds no second block.
#endif

// 16-bit floats on the tensor cores, where the rows of a and b are aligned to 16 bytes. The tile is
// 128 x 128, and its eight warps lie two down and four across.
template <typename T>
__global__ void __launch_bounds__(THREADS, TENSOR_BLOCKS)
    tensor_tiles(const T* __restrict__ a, const T* __restrict__ b, T* c,
                 float* partial, int m, int k, int n, int depth) {
    alignas(16) __shared__ T a_slices[2][128][A_PITCH];
    alignas(16) __shared__ T b_slices[2][HALF_SLICE][B_PITCH];
    const Tile tile(128, k, n, depth);
    const int a_row = threadIdx.x / 4, a_k = threadIdx.x % 4 * 8;
    const int b_k = threadIdx.x / 16, b_column = threadIdx.x % 16 * 8;
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int warp_row = warp / 4 * 64, warp_column = warp % 4 * 32;

    float sums[4][4][4] = {};
    for (int next = tile.k_begin, buffer = 0;; next += HALF_SLICE, buffer ^= 1) {
        uint4 a_next[2] = {}, b_next[2] = {};
#pragma unroll
        for (int i = 0; i < 2; ++i) {
            const int row = tile.top + a_row + 64 * i, column = tile.left + b_column;
            const int at = next + b_k + 16 * i;
            if (row < m && next + a_k < tile.k_end) {
                a_next[i] = *reinterpret_cast<const uint4*>(a + (row * k + next + a_k));
            }
            if (at < tile.k_end && column < n) {
                b_next[i] = *reinterpret_cast<const uint4*>(b + (at * n + column));
            }
        }

        if (next > tile.k_begin) {
#pragma unroll
            for (int at = 0; at < HALF_SLICE; at += 16) {
                warp_multiply(sums, &a_slices[buffer ^ 1][warp_row][at],
                              &b_slices[buffer ^ 1][at][warp_column]);
            }
        }
        if (next >= tile.k_end) break;

#pragma unroll
        for (int i = 0; i < 2; ++i) {
            *reinterpret_cast<uint4*>(&a_slices[buffer][a_row + 64 * i][a_k]) = a_next[i];
            *reinterpret_cast<uint4*>(&b_slices[buffer][b_k + 16 * i][b_column]) = b_next[i];
        }
        __syncthreads();
    }

#pragma unroll
    for (int index = 0; index < 64; ++index) {
        const int i = index / 16, j = index / 4 % 4, e = index % 4;
        const int row = tile.top + warp_row + 16 * i + lane / 4 + 8 * (e / 2);
        const int column = tile.left + warp_column + 8 * j + 2 * (lane % 4) + e % 2;
        put(c, partial, m, n, row, column, sums[i][j][e]);
    }
}
