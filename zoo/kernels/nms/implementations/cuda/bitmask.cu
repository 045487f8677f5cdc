// Bit mask, in three launches: sort a window of each group's best candidates, test all its pairs
// on the whole GPU, then decide from the bits with one block for each group.
//
// A candidate has a word of bits for every 32 better ones, and a summary with a bit for each word.
// Words without an overlap are neither written nor read. Should a window keep too few boxes, its
// block goes on below it by select-then-tile, so the workspace need not grow with the input.
#include "_tiles.cuh"

constexpr int GRID_THREADS = 256;  // Of the kernels whose blocks have 32 candidates each.
constexpr int SPAN = 32 * 32;      // The rivals that one summary covers.
constexpr int LONGEST_WINDOW = 8192;

// Where a group's arrays start. In each, the candidate is the innermost axis.
__device__ __forceinline__ int spans_in(int window) { return (window + SPAN - 1) / SPAN; }
__device__ __forceinline__ size_t start_of(int group, int rows, int window) {
    return size_t(group) * rows * window;
}

// Sorts on the whole GPU: a candidate's place is the number of better ones. `sizes` must be zero.
extern "C" __global__ void __launch_bounds__(GRID_THREADS)
sort_window(Settings settings, const float4* boxes, const float* scores, int window, int* sizes,
            Key* sorted_keys, Box* sorted_boxes) {
    constexpr int STAGED = 4096, TEAM_LOG2 = 3;
    __shared__ Key staged[STAGED];
    const int blocks = (settings.count + 31) / 32;
    const Group group(settings, blockIdx.x / blocks, boxes, scores);
    const int index = blockIdx.x % blocks * 32 + (threadIdx.x >> TEAM_LOG2);
    const Key key = make_key(group.score(index), index);
    const float4 given = __ldg(group.boxes + min(index, settings.count - 1));
    const bool passes = group.lowest <= key && key < ABOVE_ALL;

    int place = 0;
    for (int first = 0; first < settings.count; first += STAGED) {
#pragma unroll
        for (int turn = 0; turn < STAGED / GRID_THREADS; ++turn) {
            const int slot = turn * GRID_THREADS + threadIdx.x;
            const Key other = make_key(group.score(first + slot), first + slot);
            staged[slot] = other < ABOVE_ALL ? other : 0;
        }
        if (!__syncthreads_or(passes && place < window)) return;
        place += count_above(staged, min(STAGED, settings.count - first), key, TEAM_LOG2);
        __syncthreads();
    }
    if (passes && place < window && threadIdx.x % (1 << TEAM_LOG2) == 0) {
        sorted_keys[start_of(group.id, 1, window) + place] = key;
        sorted_boxes[start_of(group.id, 1, window) + place] = group.corners(given);
        atomicAdd(sizes + group.id, 1);
    }
}

// The same result from one block for each group, where comparing all pairs would take too long.
extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1)
select_window(Settings settings, const float4* boxes, const float* scores, void* selected,
              int* workspace, int window, int* sizes, Key* sorted_keys, Box* sorted_boxes) {
    __shared__ Chunk chunk;
    const Group group(settings, blockIdx.x, boxes, scores);
    const Selection none(group, selected, workspace);
    int size = 0;
    for (Key ceiling = ABOVE_ALL; size < window && ceiling > group.lowest;) {
        ceiling = collect(chunk, none, ceiling, window - size, false);
        const size_t start = start_of(group.id, 1, window) + size;
        const int room = window - size;
        size += sort_chunk(chunk, group, [&](int rank, Key key, Box box) {
            if (rank < room) sorted_keys[start + rank] = key, sorted_boxes[start + rank] = box;
        });
    }
    if (threadIdx.x == 0) sizes[group.id] = min(size, window);
}

// Block (x, y) tests 32 candidates against the better ones in span y.
extern "C" __global__ void __launch_bounds__(GRID_THREADS, 4)
mark_overlaps(float iou_threshold, int window, const int* sizes, const Box* sorted_boxes,
              unsigned* summaries, unsigned* mask) {
    __shared__ Box rivals[SPAN];
    __shared__ unsigned summary[32];
    const int words = window / 32, group = blockIdx.x / words, span = blockIdx.y;
    const int own_word = blockIdx.x % words, c = 32 * own_word + lane_id();
    const int size = sizes[group];
    if (32 * own_word >= size || 32 * span > own_word) return;

    const Box* boxes = sorted_boxes + start_of(group, 1, window);
    const Box box = c < size ? boxes[c] : nowhere();
#pragma unroll
    for (int turn = 0; turn < SPAN / GRID_THREADS; ++turn) {
        const int slot = turn * GRID_THREADS + threadIdx.x, rival = span * SPAN + slot;
        rivals[slot] = rival < size ? boxes[rival] : nowhere();
    }
    if (warp_id() == 0) summary[lane_id()] = 0;
    __syncthreads();

    for (int n = warp_id(); n < 32 && 32 * span + n <= own_word; n += GRID_THREADS / 32) {
        const int word = 32 * span + n;
        unsigned bits = 0;
#pragma unroll 8
        for (int bit = 0; bit < 32; ++bit)
            if (touches(rivals[32 * n + bit], box)) bits |= 1u << bit;
        if (word == own_word) bits &= (1u << lane_id()) - 1;
        // Dividing in a loop of its own lets each lane go straight to the pairs that need it.
        for (unsigned rest = bits; rest; rest &= rest - 1) {
            const int bit = __ffs(rest) - 1;
            if (!iou_exceeds(rivals[32 * n + bit], box, iou_threshold)) bits ^= 1u << bit;
        }
        if (bits) {
            mask[start_of(group, words, window) + word * window + c] = bits;
            atomicOr(summary + lane_id(), 1u << n);
        }
    }
    __syncthreads();
    summaries += start_of(group, spans_in(window), window);
    if (warp_id() == 0) summaries[span * window + c] = summary[lane_id()];
}

// Of 32 candidates, those that are kept and those that have no verdict yet.
struct Verdicts {
    unsigned kept, open;
};

// Holds a candidate's words of one span, named by `pending`, against the verdicts so far. Closes
// it if a kept rival overlaps it, and returns the words in which a rival is still open.
__device__ __forceinline__ unsigned consult(bool& open, unsigned pending, const unsigned* words,
                                            int window, const Verdicts* verdicts) {
    constexpr int IN_FLIGHT = 4;
    unsigned waiting = 0;
    while (open && pending) {
        int word[IN_FLIGHT];
        unsigned bits[IN_FLIGHT];
#pragma unroll
        for (int n = 0; n < IN_FLIGHT; ++n) {
            word[n] = __ffs(pending) - 1;
            bits[n] = pending ? __ldg(words + word[n] * window) : 0;
            pending &= pending - 1;
        }
#pragma unroll
        for (int n = 0; n < IN_FLIGHT; ++n) {
            if (!bits[n]) continue;
            const Verdicts known = verdicts[word[n]];
            if (bits[n] & known.kept) open = false;
            if (bits[n] & known.open) waiting |= 1u << word[n];
        }
    }
    return waiting;
}

// A thread for each candidate of a stretch. Every round settles at least one more warp, and most
// often nearly all of them.
extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1)
resolve(Settings settings, const float4* boxes, const float* scores, void* selected,
        int* workspace, int window, int* sizes, const Key* sorted_keys, const Box* sorted_boxes,
        const unsigned* summaries, const unsigned* mask) {
    __shared__ Verdicts verdicts[LONGEST_WINDOW / 32];
    const Group group(settings, blockIdx.x, boxes, scores);
    Selection kept(group, selected, workspace);
    const int size = sizes[group.id], lane = lane_id(), warps = blockDim.x / 32;
    sorted_keys += start_of(group.id, 1, window);
    sorted_boxes += start_of(group.id, 1, window);
    summaries += start_of(group.id, spans_in(window), window);
    mask += start_of(group.id, window / 32, window);

    for (int first = 0; first < size && kept.room(); first += blockDim.x) {
        const int c = first + threadIdx.x, word = c / 32, span = first / SPAN;
        bool open = c < size;
        const int index = open ? index_of(sorted_keys[c]) : 0;
        const Box box = open ? sorted_boxes[c] : nowhere();
        unsigned pending = open ? summaries[span * window + c] : 0;
        const unsigned own_bit = 1u << word % 32;
        const unsigned rivals = pending & own_bit ? mask[word * window + c] : 0;
        pending &= ~own_bit;
        for (int earlier = 0; earlier < span && open; ++earlier)
            consult(open, summaries[earlier * window + c], mask + 32 * earlier * window + c, window,
                    verdicts + 32 * earlier);

        for (unsigned taken = 0;;) {
            taken |= settle_warp(open, pending != 0, rivals);
            const unsigned undecided = __ballot_sync(ALL_LANES, open);
            __syncthreads();
            if (lane == 0) verdicts[word] = {taken, undecided};
            if (!__syncthreads_or(open)) break;
            pending = consult(open, pending, mask + 32 * span * window + c, window,
                              verdicts + 32 * span);
        }

        const unsigned taken = verdicts[word].kept;
        const unsigned of_each_warp = lane < warps ? verdicts[first / 32 + lane].kept : 0;
        const int ends = warp_running_sum(__popc(of_each_warp));
        const int place = __shfl_sync(ALL_LANES, ends, warp_id()) - __popc(taken >> lane);
        if (taken >> lane & 1) kept.put(kept.count + place, index, box);
        kept.count = min(kept.count + __shfl_sync(ALL_LANES, ends, 31), settings.limit);
    }
    __syncthreads();
    if (threadIdx.x == 0) sizes[group.id] = 0;
    if (size == window && size < settings.count)
        select_and_tile(kept, sorted_keys[size - 1], size);
    kept.finish();
}
