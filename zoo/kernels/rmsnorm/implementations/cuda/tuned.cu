// RMSNorm is bound by memory, so a row is read once, 16 bytes at a load, and waits in registers.
// A team of blockDim.x threads shares a row; a block holds blockDim.y teams.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

// N elements that move in one instruction. N is 1 for rows that are not aligned.
template <typename T, int N>
struct alignas(sizeof(T) * N) Pack {
    T at[N];

    __device__ float sum_of_squares() const {
        float sum = 0.0f;
#pragma unroll
        for (int i = 0; i < N; ++i) sum += float(at[i]) * float(at[i]);
        return sum;
    }

    __device__ Pack scaled(float factor, Pack weight) const {
        Pack result;
#pragma unroll
        for (int i = 0; i < N; ++i) result.at[i] = T(float(at[i]) * factor * float(weight.at[i]));
        return result;
    }
};

__device__ float sum_of_lanes(float value, int lanes) {
    for (int step = lanes / 2; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
    return value;
}

// The team is a power of two below 32, or whole warps.
__device__ float team_sum(float value) {
    if (blockDim.x <= 32) return sum_of_lanes(value, blockDim.x);

    __shared__ float warp_sums[32];
    const int lane = threadIdx.x % 32, warps = blockDim.x / 32;
    float* ours = warp_sums + threadIdx.y * warps;
    value = sum_of_lanes(value, 32);
    if (lane == 0) ours[threadIdx.x / 32] = value;
    __syncthreads();
    return sum_of_lanes(lane < warps ? ours[lane] : 0.0f, 32);
}

// A row has `count` packs. Each thread holds HELD of them; any beyond those are read twice.
// With N = 1, CUDA 12.8 spills for sm_100 to fit two of the largest blocks on a multiprocessor,
// unless told that one will do. Zero leaves the choice to the compiler.
template <typename T, int N>
__global__ void __launch_bounds__(1024, N == 1 ? 1 : 0)
    rmsnorm(const Pack<T, N>* __restrict__ x, const Pack<T, N>* __restrict__ weight,
            Pack<T, N>* __restrict__ y, int rows, int count, float epsilon) {
    constexpr int HELD = N == 1 ? 16 : 4;
    const int lane = threadIdx.x, team = blockDim.x;
    const int row = blockIdx.x * blockDim.y + threadIdx.y;
    // A team past the last row must still reach the barrier: it reads that row and stores nothing.
    x += (size_t)min(row, rows - 1) * count;

    // Loads past the end repeat the last pack. With no branch, all are in flight together.
    Pack<T, N> held[HELD];
#pragma unroll
    for (int p = 0; p < HELD; ++p) held[p] = x[min(p * team + lane, count - 1)];
    float sum = 0.0f;
#pragma unroll
    for (int p = 0; p < HELD; ++p) {
        sum += held[p].sum_of_squares() * (p * team + lane < count ? 1.0f : 0.0f);
    }
    for (int i = HELD * team + lane; i < count; i += team) sum += Pack<T, N>(x[i]).sum_of_squares();

    const float factor = rsqrtf(team_sum(sum) / (count * N) + epsilon);
    if (row >= rows) return;
    y += (size_t)row * count;
#pragma unroll
    for (int p = 0; p < HELD; ++p) {
        const int i = p * team + lane;
        if (i < count) y[i] = held[p].scaled(factor, weight[i]);
    }
    for (int i = HELD * team + lane; i < count; i += team) {
        y[i] = Pack<T, N>(x[i]).scaled(factor, weight[i]);
    }
}
