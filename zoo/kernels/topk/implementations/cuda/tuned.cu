// Top-k as a tournament of radix selects. Each element becomes an integer key that no other in its
// row shares: its value above its reversed index. So ties need no code of their own.
// Bits is unsigned or unsigned short, and holds a float32 or a float16 as it lies in memory.

using Key = unsigned long long;
constexpr unsigned ALL_LANES = 0xffffffffu;

// Both zeros get the same level, and no float comparison can flush a subnormal.
template <typename Bits>
__device__ Key key_at(const Bits* row, int index, int index_bits) {
    const unsigned bits = row[index], sign = 1u << (8 * sizeof(Bits) - 1);
    const unsigned level = bits & sign ? 2 * sign - bits : sign + bits;
    return (Key)level << index_bits | (~index & ((1u << index_bits) - 1));
}

// Later rounds read the keys that the round before kept.
__device__ Key key_at(const Key* row, int index, int) { return row[index]; }

template <typename Bits>
__device__ void write_result(const Bits* row, Key key, int index_bits, Bits* value,
                             long long* index) {
    const unsigned column = ~(unsigned)key & ((1u << index_bits) - 1);
    *index = column;
    *value = row[column];
}

// Calls `visit` with this thread's keys from a stretch of a row. The compiler moves no load past
// an atomic, so they are loaded eight at a time, to be in flight together.
template <typename Source, typename Visit>
__device__ void visit_keys(const Source* row, int begin, int end, int index_bits, Visit visit) {
    for (int first = begin + threadIdx.x; first < end; first += 8 * blockDim.x) {
        Key keys[8];
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            keys[i] = key_at(row, min(first + i * (int)blockDim.x, end - 1), index_bits);
        }
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            if (first + i * (int)blockDim.x < end) visit(keys[i]);
        }
    }
}

// Where the k-th key lies in a histogram of 256 digits.
struct Cut {
    int digit;   // Its digit.
    int wanted;  // How many of the keys with that digit belong to the result.
    int count;   // How many keys have that digit.
};

// Run by the first warp. Each lane takes eight digits, from the top down.
__device__ void find_cut(const int* counts, int wanted, Cut* cut) {
    const int top = 255 - 8 * threadIdx.x;
    int mine = 0;
    for (int i = 0; i < 8; ++i) mine += counts[top - i];
    int above = mine;
    for (int step = 1; step < 32; step *= 2) {
        const int earlier = __shfl_up_sync(ALL_LANES, above, step);
        if (threadIdx.x >= step) above += earlier;
    }
    above -= mine;
    for (int digit = top; digit > top - 8; above += counts[digit--]) {
        if (above < wanted && wanted <= above + counts[digit]) {
            *cut = Cut{digit, wanted - above, counts[digit]};
        }
    }
}

// Cuts each row into `parts`, none shorter than k. A block keeps its part's k largest keys, in no
// order. It fixes the k-th key eight bits at a pass; passes after the first read from the cache.
template <typename Source>
__global__ void __launch_bounds__(1024, 1)
    keep_largest(const Source* __restrict__ source, Key* __restrict__ kept, int length, int parts,
                 int k, int index_bits, int key_bits) {
    __shared__ int counts[256];
    __shared__ Cut cut;
    __shared__ int filled;
    const Source* row = source + (size_t)(blockIdx.x / parts) * length;
    const long long part = blockIdx.x % parts;
    const int begin = part * length / parts, end = (part + 1) * length / parts;
    if (threadIdx.x == 0) filled = 0;

    Key lowest = 0;  // The k-th key's digits so far, then zeros.
    int wanted = k;
    for (int open_bits = key_bits; open_bits > 0;) {
        const int shift = max(open_bits - 8, 0);
        for (int i = threadIdx.x; i < 256; i += blockDim.x) counts[i] = 0;
        __syncthreads();
        visit_keys(row, begin, end, index_bits, [&](Key key) {
            const Key rest = key ^ lowest;
            if (rest >> open_bits == 0) atomicAdd(counts + (int)(rest >> shift), 1);
        });
        __syncthreads();
        if (threadIdx.x < 32) find_cut(counts, wanted, &cut);
        __syncthreads();
        lowest |= (Key)cut.digit << shift;
        wanted = cut.wanted;
        // Once every key with this digit is wanted, the lower bits no longer matter.
        open_bits = wanted == cut.count ? 0 : shift;
    }

    kept += (size_t)blockIdx.x * k;
    visit_keys(row, begin, end, index_bits, [&](Key key) {
        if (key >= lowest) kept[atomicAdd(&filled, 1)] = key;
    });
}

// Sorts each row's k keys by counting: a warp takes a key, whose place is the number above it.
template <typename Bits>
__global__ void __launch_bounds__(1024)
    place_keys(const Bits* __restrict__ x, const Key* __restrict__ kept, Bits* values,
               long long* indices, int rows, int columns, int k, int index_bits) {
    const int mine = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32, row = mine / k;
    if (row >= rows) return;
    const Key key = kept[mine];
    int above = 0;
    for (int i = threadIdx.x % 32; i < k; i += 32) above += kept[row * k + i] > key;
    for (int step = 16; step > 0; step /= 2) above += __shfl_xor_sync(ALL_LANES, above, step);
    if (threadIdx.x % 32 == 0) {
        const int place = row * k + above;
        write_result(x + (size_t)row * columns, key, index_bits, values + place, indices + place);
    }
}

// For rows of at most 256 and k of at most 32, as in a router: a warp holds the row in registers
// and takes the largest key k times. Lane i keeps the i-th.
template <typename Bits>
__global__ void __launch_bounds__(1024)
    short_rows(const Bits* __restrict__ x, Bits* values, long long* indices, int rows, int columns,
               int k, int index_bits) {
    const int lane = threadIdx.x % 32, row = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
    if (row >= rows) return;
    x += (size_t)row * columns;
    Key keys[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) {
        // Slots past the end repeat the last key, which is harmless: it is taken only once.
        keys[i] = key_at(x, min(32 * i + lane, columns - 1), index_bits);
    }
    Key taken = ~0ull, mine = 0;
    for (int place = 0; place < k; ++place) {
        Key best = 0;
#pragma unroll
        for (int i = 0; i < 8; ++i) best = keys[i] < taken ? max(best, keys[i]) : best;
#pragma unroll
        for (int step = 16; step > 0; step /= 2) {
            best = max(best, __shfl_xor_sync(ALL_LANES, best, step));
        }
        taken = best;
        if (lane == place) mine = best;
    }
    if (lane < k) {
        write_result(x, mine, index_bits, values + row * k + lane, indices + row * k + lane);
    }
}
