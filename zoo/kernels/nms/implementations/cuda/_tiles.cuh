// Greedy NMS by one block, without sorting all candidates. It finds a floor that a chunk of the
// best ones lie above, sorts that chunk, and settles it tile by tile. It repeats that below the
// floor until the limit is reached or no candidate is left.
#pragma once
#include "_selection.cuh"

constexpr int CHUNK = 512;
constexpr int MOST_LEADERS = 256;
constexpr int TILE = 128;

struct Chunk {
    Key maxima[MAX_THREADS], leaders[MOST_LEADERS], ranked[MOST_LEADERS];
    Key keys[CHUNK];
    int size;
    Box boxes[CHUNK];  // These two are in order, best first.
    int indices[CHUNK];
};

// How many keys exceed `key`. A team is 2^team_log2 neighbouring lanes that share the work.
__device__ __forceinline__ int count_above(const Key* keys, int size, Key key, int team_log2) {
    const int team = 1 << team_log2;
    int above = 0;
#pragma unroll 8
    for (int n = threadIdx.x & (team - 1); n < size; n += team) above += keys[n] > key;
    for (int step = team / 2; step; step /= 2) above += __shfl_xor_sync(ALL_LANES, above, step);
    return above;
}

// Sorts distinct keys by counting, with no barrier between steps: put(rank, key, fetch(key)).
// The count hides the latency of `fetch`.
template <class Fetch, class Put>
__device__ void rank_keys(const Key* keys, int size, Fetch fetch, Put put) {
    const int team_log2 = min(max(__clz(max(size - 1, 1)) - __clz(blockDim.x) - 1, 0), 5);
    for (int first = 0; first < size; first += blockDim.x >> team_log2) {
        const int item = first + (threadIdx.x >> team_log2);
        const Key key = keys[min(item, size - 1)];
        const auto fetched = fetch(key);
        const int rank = count_above(keys, item < size ? size : 0, key, team_log2);
        if (item < size && (threadIdx.x & ((1 << team_log2) - 1)) == 0) put(rank, key, fetched);
    }
    __syncthreads();
}

// Deals the threads' maxima into hands and sorts the best of each. At least n candidates are as
// good as the n-th of those leaders, and seldom more than 2n.
__device__ void rank_leaders(Chunk& chunk, int wanted) {
    const int threads = blockDim.x;
    int hands = 32;
    while (hands < min(MOST_LEADERS, threads) && 4 * hands < 5 * wanted) hands *= 2;
    if (threadIdx.x < hands) {
        Key best = 0;
        // The turn keeps scores that repeat with a power of two from landing in a few hands.
        for (int first = 0, turn = threadIdx.x; first < threads; first += hands, turn += 3)
            best = max(best, chunk.maxima[first + (turn & (hands - 1))]);
        chunk.leaders[threadIdx.x] = best;
    }
    __syncthreads();
    rank_keys(chunk.leaders, hands, [](Key) { return 0; },
              [&](int rank, Key key, int) { chunk.ranked[rank] = key; });
}

// Fills chunk.keys with the best keys below `ceiling`, about `wanted` of them if a chunk holds
// that many, and returns their floor.
__device__ Key collect(Chunk& chunk, const Selection& kept, Key ceiling, int wanted, bool thin) {
    const Group& group = kept.group;
    wanted = min(max(wanted, 16), min(MOST_LEADERS, int(blockDim.x)) / 4 * 3);
    // An odd stride, for the same reason as the turn above. It leaves the last thread idle.
    const int stride = blockDim.x - 1;
    const int first = threadIdx.x < stride ? threadIdx.x : group.settings.count;

    Key best[1] = {0};
    if (ceiling == ABOVE_ALL) group.best_keys(first, stride, best);
    if (ceiling != ABOVE_ALL || !(best[0] || group.settings.has_score_threshold)) {
        Key bar = group.lowest;
        kept.scan(first, stride, bar, ceiling, thin, [&](Key key, Box) { best[0] = bar = key; });
    }
    chunk.maxima[threadIdx.x] = best[0] ? best[0] : threadIdx.x;  // Distinct, to be ranked.
    if (threadIdx.x == 0) chunk.size = 0;
    bool crowded = __syncthreads_count(best[0] != 0) > wanted && group.settings.count > 2 * wanted;

    for (bool ranked = false;; crowded = true) {
        if (ranked) wanted = (wanted + 1) / 2;  // At 1 the floor is the best key, so this ends.
        else if (crowded) rank_leaders(chunk, wanted), ranked = true;
        const Key floor = ranked ? max(chunk.ranked[wanted - 1], group.lowest) : group.lowest;
        if (best[0] >= floor)
            kept.scan(first, stride, floor, ceiling, thin, [&](Key key, Box) {
                const int slot = atomicAdd(&chunk.size, 1);
                if (slot < CHUNK) chunk.keys[slot] = key;
            });
        __syncthreads();
        if (chunk.size <= CHUNK) return floor;
        __syncthreads();
        if (threadIdx.x == 0) chunk.size = 0;
        __syncthreads();
    }
}

// Calls put(rank, key, box) for each key that `collect` found, and returns their number.
template <class Put>
__device__ int sort_chunk(const Chunk& chunk, const Group& group, Put put) {
    const int size = chunk.size;
    rank_keys(chunk.keys, size, [&](Key key) { return __ldg(group.boxes + index_of(key)); },
              [&](int rank, Key key, float4 given) { put(rank, key, group.corners(given)); });
    return size;
}

// Greedy NMS among a warp's candidates, best in lane 0. `rivals` has a bit for each better lane
// that overlaps this one. Returns the lanes newly kept, and leaves `open` only those that depend
// on a lane which is `waiting` for a verdict from outside the warp.
__device__ __forceinline__ unsigned settle_warp(bool& open, bool waiting, unsigned rivals) {
    unsigned taken = 0;
    while (const unsigned undecided = __ballot_sync(ALL_LANES, open)) {
        const unsigned clear = __ballot_sync(ALL_LANES, open && !waiting && !(rivals & undecided));
        if (!clear) break;
        taken |= clear;
        open = open && !(clear & (rivals | 1u << lane_id()));
    }
    return taken;
}

// Settles up to TILE sorted candidates, and no more than there are threads. Each warp tests its
// share of them against 32 rivals at a time; then the first warp decides from the bits alone.
__device__ void settle_tile(Selection& kept, const Box* boxes, const int* indices, int size) {
    __shared__ unsigned rivals[TILE / 32][TILE];
    __shared__ bool spared[TILE];
    __shared__ int new_count;
    const Group& group = kept.group;
    const int lane = lane_id(), warps = blockDim.x / 32;

    unsigned beaten = 0;  // A bit for each of this warp's candidates.
    for (int first = 0; first < kept.count; first += 32) {
        const Box rival = first + lane < kept.count ? kept.box(first + lane) : nowhere();
        for (int c = warp_id(), n = 0; c < size; c += warps, ++n)
            if (!(beaten >> n & 1) && __any_sync(ALL_LANES, group.overlaps(rival, boxes[c])))
                beaten |= 1u << n;
    }
    if (warp_id() + lane * warps < size) spared[warp_id() + lane * warps] = !(beaten >> lane & 1);
    for (int first = 0, skipped = 0; first < size; first += 32, skipped += 32 / warps) {
        const Box rival = boxes[min(first + lane, size - 1)];
        for (int c = first + warp_id(), n = skipped; c < size; c += warps, ++n) {
            if (beaten >> n & 1) continue;
            const bool hit = first + lane < c && group.overlaps(rival, boxes[c]);
            const unsigned bits = __ballot_sync(ALL_LANES, hit);
            if (lane == 0) rivals[first / 32][c] = bits;
        }
    }
    __syncthreads();

    if (warp_id() == 0) {
        unsigned taken[TILE / 32];
        int count = kept.count;
#pragma unroll
        for (int word = 0; word < TILE / 32; ++word) {
            if (32 * word >= size) break;
            const int c = 32 * word + lane;
            bool open = c < size && spared[c];
#pragma unroll
            for (int earlier = 0; earlier < word; ++earlier)
                open = open && !(rivals[earlier][c] & taken[earlier]);
            taken[word] = settle_warp(open, false, open ? rivals[word][c] : 0);
            if (taken[word] >> lane & 1)
                kept.put(count + __popc(taken[word] & ((1u << lane) - 1)), indices[c], boxes[c]);
            count += __popc(taken[word]);
        }
        if (lane == 0) new_count = min(count, group.settings.limit);
    }
    __syncthreads();
    kept.count = new_count;
}

// Goes on from `kept`, the outcome of the `examined` candidates with keys from `ceiling` up.
__device__ void select_and_tile(Selection& kept, Key ceiling, int examined) {
    __shared__ Chunk chunk;
    const Group& group = kept.group;
    const int threads = blockDim.x;
    while (kept.room() && ceiling > group.lowest) {
        // Where a few boxes suppress nearly all others, it pays to drop those before sorting.
        const bool thin = 0 < kept.count && kept.count <= min(16, examined / 8);
        ceiling = collect(chunk, kept, ceiling, max(kept.room(), examined), thin);
        const int size = sort_chunk(chunk, group, [&](int rank, Key key, Box box) {
            chunk.boxes[rank] = box, chunk.indices[rank] = index_of(key);
        });
        for (int start = 0; start < size && kept.room();) {
            const int enough = (max(kept.room(), examined) + 31) / 32 * 32;
            const int tile = min(min(enough, size - start), min(TILE, threads));
            settle_tile(kept, chunk.boxes + start, chunk.indices + start, tile);
            start += tile, examined += tile;
        }
    }
}
