// Repeated arg-max: one block for each class of each image, one round for each box kept, no sort.
// A thread holds its two best candidates in registers, and looks for more only when both are gone.
#include "_selection.cuh"

__device__ __forceinline__ unsigned warp_max(unsigned value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(ALL_LANES, value);
#else
    for (int step = 16; step; step /= 2)
        value = max(value, __shfl_xor_sync(ALL_LANES, value, step));
    return value;
#endif
}

__device__ __forceinline__ Key best_in_warp(Key key) {
    const unsigned high = warp_max(unsigned(key >> 32));
    return Key(high) << 32 | warp_max(key >> 32 == high ? unsigned(key) : 0);
}

struct Candidate {
    Key key;  // 0 for none.
    Box box;
};

// Successive calls take turns between two buffers, so one barrier each is enough.
__device__ __forceinline__ Candidate best_in_block(Candidate mine, int turn) {
    __shared__ Key keys[2][32];
    __shared__ Box boxes[2][32];
    const Key top = best_in_warp(mine.key);
    if (top ? mine.key == top : lane_id() == 0) {
        keys[turn][warp_id()] = top;
        boxes[turn][warp_id()] = mine.box;
    }
    __syncthreads();
    const Key key = lane_id() < blockDim.x / 32 ? keys[turn][lane_id()] : 0;
    const Key winner = best_in_warp(key);
    return {winner, boxes[turn][__ffs(__ballot_sync(ALL_LANES, key == winner)) - 1]};
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1)
argmax(Settings settings, const float4* boxes, const float* scores, void* selected,
       int* workspace) {
    const Group group(settings, blockIdx.x, boxes, scores);
    Selection kept(group, selected, workspace);
    const bool holds_all = settings.count <= 2 * blockDim.x;

    Candidate first = {0, nowhere()}, second = first;
    Key unseen = ABOVE_ALL;  // This thread's other candidates lie below this; 0 if it has none.
    if (!holds_all) {
        Key keys[2];
        group.best_keys(threadIdx.x, blockDim.x, keys);
        if (keys[0]) {
            first = {keys[0], group.box(index_of(keys[0]))};
            second = {keys[1], group.box(index_of(keys[1] ? keys[1] : keys[0]))};
        }
        if (keys[1] || settings.has_score_threshold) unseen = keys[1];
        else if (keys[0]) unseen = keys[0];
    }

    while (kept.room()) {
        if (!first.key && unseen) {
            Key floor = group.lowest;
            kept.scan(threadIdx.x, blockDim.x, floor, unseen, true, [&](Key key, Box box) {
                if (key > first.key) second = first, first = {key, box};
                else second = {key, box};
                floor = max(floor, second.key);
            });
            unseen = holds_all ? 0 : second.key;
        }
        const Candidate winner = best_in_block(first, kept.count % 2);
        if (!winner.key) break;
        if (threadIdx.x == 0) kept.put(kept.count, index_of(winner.key), winner.box);
        ++kept.count;
        if (!kept.room()) break;
        if (second.key && group.overlaps(winner.box, second.box)) second.key = 0;
        if (first.key && (first.key == winner.key || group.overlaps(winner.box, first.box)))
            first = second, second.key = 0;
        if (!holds_all) __syncthreads();  // The next scan reads the box just kept.
    }
    kept.finish();
}
