// The boxes that a block has kept for its group, and how all groups' rows end up packed.
//
// A block writes its rows where they belong if every earlier group reaches the limit, and pads the
// rest of that stretch. If any group falls short, the last block to finish closes the gaps. So
// packing takes no launch of its own, and no block waits for another.
#pragma once
#include "_candidates.cuh"

constexpr int CACHED_BOXES = 512;

__device__ __forceinline__ int warp_running_sum(int value) {
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
        const int earlier = __shfl_up_sync(ALL_LANES, value, step);
        if (lane_id() >= step) value += earlier;
    }
    return value;
}

// Enough to hand data from one block to another. __threadfence also orders all fences among
// themselves, which costs more, but before Volta there is nothing else.
__device__ __forceinline__ void fence_release_acquire() {
#if __CUDA_ARCH__ >= 700
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
#else
    __threadfence();
#endif
}

struct Selection {
    const Group& group;
    void* output;
    // Finished blocks in the high half, their rows in the low half. It is zero between calls.
    unsigned long long* tally;
    int* counts;   // [groups]
    int* indices;  // [groups][limit]
    Box* cache;
    int count = 0;  // Each thread keeps its own copy up to date.

    __device__ Selection(const Group& of, void* selected, int* workspace)
        : group(of), output(selected) {
        __shared__ Box first_boxes[CACHED_BOXES];
        cache = first_boxes;
        tally = reinterpret_cast<unsigned long long*>(workspace);
        counts = workspace + 2;
        indices = counts + group.settings.groups;
#ifdef __CUDA_ARCH__
        // Spares `finish` a trip to memory.
        if (threadIdx.x == 0) asm volatile("prefetch.L2 [%0];" ::"l"(tally));
#endif
    }

    __device__ int room() const { return group.settings.limit - count; }

    // Other threads may read the box after the next barrier.
    __device__ void put(int place, int index, Box box) const {
        if (place >= group.settings.limit) return;
        if (place < CACHED_BOXES) cache[place] = box;
        const int row = group.id * group.settings.limit + place;
        indices[row] = index;
        write_row(row, group.id, index);
    }

    __device__ Box box(int place) const {
        if (place < CACHED_BOXES) return cache[place];
        return group.box(indices[group.id * group.settings.limit + place]);
    }

    // Calls visit(key, box) for the candidates first, first + stride, ... whose key is from `floor`
    // up to `ceiling`. With `thin` it leaves out those that a kept box overlaps; without, it reads
    // no boxes. The visitor may raise the floor as it goes.
    template <class Visit>
    __device__ void scan(int first, int stride, const Key& floor, Key ceiling, bool thin,
                         Visit visit) const {
        constexpr int IN_FLIGHT = 2;  // More would spill at 1,024 threads a block.
        const float least = score_of(floor);
        for (; first < group.settings.count; first += IN_FLIGHT * stride) {
            float scores[IN_FLIGHT];
            float4 given[IN_FLIGHT] = {};
#pragma unroll
            for (int n = 0; n < IN_FLIGHT; ++n) {
                const int index = first + n * stride;
                scores[n] = group.score(index);
                if (thin && index < group.settings.count) given[n] = __ldg(group.boxes + index);
            }
#pragma unroll
            for (int n = 0; n < IN_FLIGHT; ++n) {
                if (!(scores[n] >= least)) continue;
                const Key key = make_key(scores[n], first + n * stride);
                if (key < floor || key >= ceiling) continue;
                const Box candidate = thin ? group.corners(given[n]) : nowhere();
                if (!thin || !suppresses(candidate)) visit(key, candidate);
            }
        }
    }

    // Every thread of every block calls this once, last.
    __device__ void finish() const {
        const Settings& all = group.settings;
        const int start = group.id * all.limit, reserved = all.groups * all.limit;
        pad(start + count, start + all.limit, threadIdx.x, blockDim.x);
        const int share = (max(all.rows - reserved, 0) + all.groups - 1) / all.groups;
        const int spare = reserved + group.id * share;
        pad(spare, spare + share, threadIdx.x, blockDim.x);
        if (all.groups == 1) return;

        __shared__ int total_if_last;
        __syncthreads();
        if (threadIdx.x == 0) {
            counts[group.id] = count;
            fence_release_acquire();  // After the barrier, it covers the whole block's writes.
            const unsigned long long before = atomicAdd(tally, (1ull << 32) + count);
            total_if_last = reserved;
            if (int(before >> 32) == all.groups - 1) {
                *tally = 0;
                total_if_last = int(unsigned(before)) + count;
                if (total_if_last < reserved) fence_release_acquire();
            }
        }
        __syncthreads();
        if (0 < total_if_last && total_if_last < reserved) close_gaps(total_if_last);
    }

private:
    __device__ bool suppresses(Box candidate) const {
#pragma unroll 1
        for (int place = 0; place < count; ++place)
            if (group.overlaps(box(place), candidate)) return true;
        return false;
    }

    __device__ void write(int element, long long value) const {
        if (group.settings.index_bytes == 8) static_cast<long long*>(output)[element] = value;
        else static_cast<unsigned*>(output)[element] = unsigned(value);
    }

    __device__ void write_row(int row, int of_group, int index) const {
        if (row >= group.settings.rows) return;
        write(3 * row, of_group / group.settings.classes);
        write(3 * row + 1, of_group % group.settings.classes);
        write(3 * row + 2, index);
    }

    __device__ void pad(int first_row, int end_row, int thread, int threads) const {
        const int rows = group.settings.rows, end = 3 * min(end_row, rows);
#pragma unroll 1
        for (int element = 3 * min(first_row, rows) + thread; element < end; element += threads)
            write(element, group.settings.padding);
    }

    // Rows below `total` are rewritten and those from there on are padded, so no two writes meet.
    // Other blocks' results are read with __ldcg, as this block's L1 may hold an older copy.
    __device__ void close_gaps(int total) const {
        __shared__ int ends[MAX_THREADS], warp_totals[32];
        const int threads = blockDim.x, groups = group.settings.groups;
        for (int first = 0, packed = 0; packed < total; first += threads) {
            const int mine = first + threadIdx.x;
            const int end = warp_running_sum(mine < groups ? __ldcg(counts + mine) : 0);
            if (lane_id() == 31) warp_totals[warp_id()] = end;
            __syncthreads();
            const int earlier = lane_id() < warp_id() ? warp_totals[lane_id()] : 0;
            ends[threadIdx.x] = end + __shfl_sync(ALL_LANES, warp_running_sum(earlier), 31);
            __syncthreads();
            const int here = ends[threads - 1];
            const int widest = 1 << (31 - __clz(max(min(groups - first, threads) - 1, 1)));
            for (int row = threadIdx.x; row < here; row += threads) {
                int owner = 0, start = 0;
                for (int step = widest; step; step /= 2)
                    if (ends[owner + step - 1] <= row) owner += step, start = ends[owner - 1];
                const int from = (first + owner) * group.settings.limit + row - start;
                if (from == packed + row) continue;
                if (from >= total) pad(from, from + 1, 0, 1);
                write_row(packed + row, first + owner, __ldcg(indices + from));
            }
            packed += here;
        }
    }
};
