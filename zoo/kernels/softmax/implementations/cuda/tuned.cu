// Softmax is bound by memory, so each element comes from DRAM once, 16 bytes at a load, and waits
// in registers. A team of blockDim.x threads shares a row; a block holds blockDim.y teams.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

constexpr unsigned ALL_LANES = 0xffffffffu;
// Finite, so that -inf minus a maximum is never NaN, even where a whole segment is masked.
constexpr float LOWEST = -3.402823466e38f;

// N elements that move in one instruction. N is 1 for rows that are not aligned.
template <typename T, int N>
struct alignas(sizeof(T) * N) Pack {
    T at[N];
};

struct Maximum {
    static constexpr float NEUTRAL = LOWEST;
    __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};
struct Sum {
    static constexpr float NEUTRAL = 0.0f;
    __device__ float operator()(float a, float b) const { return a + b; }
};

template <typename Op>
__device__ float across_lanes(float value, Op op, int lanes) {
    for (int step = lanes / 2; step > 0; step /= 2) {
        value = op(value, __shfl_xor_sync(ALL_LANES, value, step));
    }
    return value;
}

// Combines `value` across the team, which is a power of two below 32 or whole warps.
template <typename Op>
__device__ float across_team(float value, Op op) {
    if (blockDim.x <= 32) return across_lanes(value, op, blockDim.x);

    __shared__ float of_warp[32];
    const int lane = threadIdx.x % 32, warps = blockDim.x / 32, first = threadIdx.y * warps;
    value = across_lanes(value, op, 32);
    if (lane == 0) of_warp[first + threadIdx.x / 32] = value;
    __syncthreads();
    value = lane < warps ? of_warp[first + lane] : Op::NEUTRAL;
    __syncthreads();  // The next call writes of_warp again.
    return across_lanes(value, op, 32);
}

// One thread's share of a stretch of `count` packs. Neighbouring threads take neighbouring packs.
template <typename T, int N>
struct Share {
    static constexpr int PACKS = N == 1 ? 16 : 4;
    float values[PACKS * N];

    __device__ void load(const Pack<T, N>* x, int count) {
        // Loads past the end repeat the last pack. With no branch, all are in flight together.
        Pack<T, N> packs[PACKS];
#pragma unroll
        for (int p = 0; p < PACKS; ++p) packs[p] = x[min(index(p), count - 1)];
#pragma unroll
        for (int p = 0; p < PACKS; ++p) {
            const float mask = index(p) < count ? 0.0f : -__int_as_float(0x7f800000);
#pragma unroll
            for (int i = 0; i < N; ++i) values[p * N + i] = float(packs[p].at[i]) + mask;
        }
    }

    __device__ float maximum() const {
        float top = LOWEST;
#pragma unroll
        for (int i = 0; i < PACKS * N; ++i) top = fmaxf(top, values[i]);
        return top;
    }

    // Replaces each value with exp(value - top), and gives their sum.
    __device__ float exponentiate(float top) {
        float total = 0.0f;
#pragma unroll
        for (int i = 0; i < PACKS * N; ++i) total += values[i] = __expf(values[i] - top);
        return total;
    }

    __device__ void store(Pack<T, N>* y, int count, float factor) const {
#pragma unroll
        for (int p = 0; p < PACKS; ++p) {
            Pack<T, N> pack;
#pragma unroll
            for (int i = 0; i < N; ++i) pack.at[i] = T(values[p * N + i] * factor);
            if (index(p) < count) y[index(p)] = pack;
        }
    }

    __device__ static int index(int p) { return p * blockDim.x + threadIdx.x; }
};

// For rows of `count` packs that fit in a team's registers.
template <typename T, int N>
__global__ void __launch_bounds__(1024)
    short_rows(const Pack<T, N>* __restrict__ x, Pack<T, N>* __restrict__ y, int rows, int count) {
    const int row = blockIdx.x * blockDim.y + threadIdx.y;
    // A team past the last row must still reach the barriers: it reads that row and stores nothing.
    const size_t start = (size_t)min(row, rows - 1) * count;
    Share<T, N> share;
    share.load(x + start, count);
    const float top = across_team(share.maximum(), Maximum());
    const float total = across_team(share.exponentiate(top), Sum());
    if (row < rows) share.store(y + start, count, 1.0f / total);
}

// For sm_80, CUDA 12.8 and 13.0 spill a register to fit two of the largest blocks on a
// multiprocessor, unless told that one will do. Zero leaves the choice to the compiler.
#if __CUDA_ARCH__ == 800
constexpr int LONG_BLOCKS = 1;
#else
constexpr int LONG_BLOCKS = 0;
#endif

// A longer row is cut into `parts` segments and read twice, the second time from L2: the block
// with ticket t measures segment t and then normalises segment t - lag. Since lag >= parts, it
// waits only for earlier tickets, whose blocks are already running, so it cannot deadlock.
// `tickets` and `visits` count with atomicInc, which leaves them at zero for the next call.
template <typename T, int N>
__global__ void __launch_bounds__(1024, LONG_BLOCKS)
    long_rows(const Pack<T, N>* __restrict__ x, Pack<T, N>* __restrict__ y, int count, int parts,
              int lag, unsigned* tickets, unsigned* visits, volatile float* tops,
              volatile float* totals) {
    __shared__ int ticket;
    if (threadIdx.x == 0) ticket = atomicInc(tickets, gridDim.x - 1);
    __syncthreads();
    const int segment_packs = blockDim.x * Share<T, N>::PACKS;
    Share<T, N> share;

    if (ticket < (int)gridDim.x - lag) {
        const int row = ticket / parts, start = ticket % parts * segment_packs;
        share.load(x + (size_t)row * count + start, count - start);
        const float top = across_team(share.maximum(), Maximum());
        const float total = across_team(share.exponentiate(top), Sum());
        if (threadIdx.x == 0) {
            tops[ticket] = top;
            totals[ticket] = total;
            __threadfence();  // Whoever sees the visit must see these two.
            atomicInc(visits + row, 2 * parts - 1);
        }
    }
    if (ticket < lag) return;

    const int row = (ticket - lag) / parts, start = (ticket - lag) % parts * segment_packs;
    share.load(x + (size_t)row * count + start, count - start);
    if (threadIdx.x == 0) {
        while (*(volatile unsigned*)(visits + row) < (unsigned)parts) {
        }
        __threadfence();
        atomicInc(visits + row, 2 * parts - 1);
    }
    __syncthreads();

    // Each segment's sum is relative to its own maximum, so it is rescaled to the row's.
    const int first = row * parts + threadIdx.x, end = (row + 1) * parts;
    float top = LOWEST, total = 0.0f;
    for (int i = first; i < end; i += blockDim.x) {
        const float part_top = tops[i], part_total = totals[i], new_top = fmaxf(top, part_top);
        total = total * __expf(top - new_top) + part_total * __expf(part_top - new_top);
        top = new_top;
    }
    const float row_top = across_team(top, Maximum());
    const float row_total = across_team(total * __expf(top - row_top), Sum());
    share.exponentiate(row_top);
    share.store(y + (size_t)row * count + start, count - start, 1.0f / row_total);
}
