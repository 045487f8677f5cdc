// A scan in one pass, by the decoupled look-back of Merrill and Garland. A block scans its tile in
// registers, publishes the tile's sum, and adds up earlier tiles' sums until it meets a tile that
// already knows its whole prefix. T is float, or unsigned for int32, which may wrap around.

constexpr unsigned ALL_LANES = 0xffffffffu;
// For each thread. Tiles must be large: a look-back passes only 32 of them in a trip to L2.
constexpr int PACKS = 8;

template <typename T>
struct alignas(16) Pack {
    T at[4];
};

// A tile's status is one 64-bit word, a tag above a value, so no fence need order the two. The
// tag holds the number of the call, which makes the last call's words stale without a memset.
using Status = unsigned long long;

__device__ unsigned bits_of(unsigned value) { return value; }
__device__ unsigned bits_of(float value) { return __float_as_uint(value); }
__device__ void set_bits(unsigned& value, unsigned bits) { value = bits; }
__device__ void set_bits(float& value, unsigned bits) { value = __uint_as_float(bits); }

template <typename T>
__device__ T warp_scan(T value) {
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
        const T earlier = __shfl_up_sync(ALL_LANES, value, step);
        if (threadIdx.x % 32 >= step) value += earlier;
    }
    return value;
}

// What the lanes before this one hold, from their scan. Subtracting would lose float32's digits.
template <typename T>
__device__ T of_earlier_lanes(T scanned) {
    const T earlier = __shfl_up_sync(ALL_LANES, scanned, 1);
    return threadIdx.x % 32 == 0 ? T(0) : earlier;
}

// Run by the first warp. Publishes the tile's sum, and gives the sum of all tiles before it.
template <typename T>
__device__ T look_back(volatile Status* statuses, int tile, unsigned call, T tile_sum) {
    const unsigned own_sum = 2 * call + 1, whole_prefix = 2 * call + 2;
    const int lane = threadIdx.x;
    if (lane == 0) statuses[tile] = (Status)own_sum << 32 | bits_of(tile_sum);

    T before = 0;
    unsigned complete = 0;
    for (int other = tile - 1 - lane; !complete; other -= 32) {
        Status status;
        unsigned tag;
        do {
            // Before the first tile lies a prefix of zero.
            status = other >= 0 ? statuses[other] : (Status)whole_prefix << 32;
            tag = status >> 32;
        } while (__any_sync(ALL_LANES, tag != own_sum && tag != whole_prefix));
        T value;
        set_bits(value, (unsigned)status);
        // The nearest whole prefix already covers the tiles behind it.
        complete = __ballot_sync(ALL_LANES, tag == whole_prefix);
        before += __shfl_sync(ALL_LANES, warp_scan(value), complete ? __ffs(complete) - 1 : 31);
    }
    if (lane == 0) statuses[tile] = (Status)whole_prefix << 32 | bits_of(before + tile_sum);
    return before;
}

template <typename T>
__global__ void __launch_bounds__(1024)
    prefix_sum(const T* __restrict__ x, T* __restrict__ y, int n, unsigned long long* tickets,
               volatile Status* statuses) {
    __shared__ int tile;
    __shared__ unsigned call;
    __shared__ T of_warp[32];
    // Blocks may start in any order. By ticket, the tiles that one waits for are already running.
    if (threadIdx.x == 0) {
        const unsigned long long ticket = atomicAdd(tickets, 1ull);
        tile = ticket % gridDim.x;
        call = ticket / gridDim.x;
    }
    __syncthreads();

    // A warp takes PACKS stripes of 128 elements in a row, and a lane one pack of each stripe.
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;
    const int warp_start = (tile * warps + warp) * PACKS * 128, start = warp_start + lane * 4;
    const bool whole_packs = warp_start + PACKS * 128 <= n && ((size_t)x | (size_t)y) % 16 == 0;
    Pack<T> packs[PACKS];
    if (whole_packs) {
#pragma unroll
        for (int p = 0; p < PACKS; ++p) {
            packs[p] = *reinterpret_cast<const Pack<T>*>(x + start + p * 128);
        }
    } else {
#pragma unroll
        for (int i = 0; i < PACKS * 4; ++i) {
            const int index = start + i / 4 * 128 + i % 4;
            packs[i / 4].at[i % 4] = index < n ? x[index] : T(0);
        }
    }

    T warp_sum = 0;
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
#pragma unroll
        for (int i = 1; i < 4; ++i) packs[p].at[i] += packs[p].at[i - 1];
        const T scanned = warp_scan(packs[p].at[3]);
        const T before = warp_sum + of_earlier_lanes(scanned);
#pragma unroll
        for (int i = 0; i < 4; ++i) packs[p].at[i] += before;
        warp_sum += __shfl_sync(ALL_LANES, scanned, 31);
    }

    // of_warp goes from each warp's own sum to the sum of everything before that warp.
    if (lane == 0) of_warp[warp] = warp_sum;
    __syncthreads();
    if (warp == 0) {
        const T scanned = warp_scan(lane < warps ? of_warp[lane] : T(0));
        const T before = look_back(statuses, tile, call, __shfl_sync(ALL_LANES, scanned, 31));
        of_warp[lane] = before + of_earlier_lanes(scanned);
    }
    __syncthreads();

    const T before = of_warp[warp];
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
        const int index = start + p * 128;
#pragma unroll
        for (int i = 0; i < 4; ++i) packs[p].at[i] += before;
        if (whole_packs) {
            *reinterpret_cast<Pack<T>*>(y + index) = packs[p];
        } else {
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                if (index + i < n) y[index + i] = packs[p].at[i];
            }
        }
    }
}
