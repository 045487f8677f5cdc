// The candidates of one group, which is one class of one image: their order and their overlaps.
#pragma once

constexpr unsigned ALL_LANES = 0xffffffffu;
constexpr int MAX_THREADS = 1024;  // Blocks have a power of two from 32 to this.

// Mirrored by _SETTINGS in _launch.py.
struct Settings {
    long long padding;
    int index_bytes, rows;
    int groups, classes, count;
    int limit;  // At most `count` and `rows`.
    int centred, has_score_threshold;
    float iou_threshold, score_threshold;  // Minus infinity where there is no score threshold.
};

// Plain IEEE float32. CuPy forces -ftz=true, which flushes denormals in every operator and
// intrinsic, but it does not touch PTX. The explicit rounding also rules out fused multiply-adds.
namespace exact {
#ifdef __CUDA_ARCH__
#define EXACT(name, instruction, on_host)                                   \
    __device__ __forceinline__ float name(float a, float b) {               \
        float result;                                                       \
        asm(instruction " %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));    \
        return result;                                                      \
    }
__device__ __forceinline__ bool above(float a, float b) {
    unsigned result;
    asm("{ .reg .pred p; setp.gt.f32 p, %1, %2; selp.u32 %0, 1, 0, p; }"
        : "=r"(result) : "f"(a), "f"(b));
    return result;
}
// For sm_100, masks on __float_as_uint's result are turned back into float operations, which flush.
__device__ __forceinline__ unsigned bits_of(float a) {
    unsigned result;
    asm("mov.b32 %0, %1;" : "=r"(result) : "f"(a));
    return result;
}
#else
#define EXACT(name, instruction, on_host) \
    __device__ __forceinline__ float name(float a, float b) { return on_host; }
__device__ __forceinline__ bool above(float a, float b) { return a > b; }
__device__ __forceinline__ unsigned bits_of(float a) { return __float_as_uint(a); }
#endif
EXACT(add, "add.rn.f32", a + b)
EXACT(sub, "sub.rn.f32", a - b)
EXACT(mul, "mul.rn.f32", a * b)
EXACT(div, "div.rn.f32", a / b)
EXACT(lower, "min.f32", fminf(a, b))
EXACT(upper, "max.f32", fmaxf(a, b))
#undef EXACT
}  // namespace exact

__device__ __forceinline__ float infinity() { return __uint_as_float(0x7f800000u); }
__device__ __forceinline__ int lane_id() { return threadIdx.x % 32; }
__device__ __forceinline__ int warp_id() { return threadIdx.x / 32; }

// A larger key is a better candidate: the score's order above, the inverted index below. No two
// keys of a group are equal, -0.0 counts as 0.0, and no candidate's key is below 2^32.
typedef unsigned long long Key;
constexpr Key ABOVE_ALL = 0xff800001ull << 32;  // Just past +inf. A NaN lies beyond either end.

__device__ __forceinline__ Key make_key(float score, int index) {
    const unsigned bits = exact::bits_of(score);
    const unsigned order = bits >> 31 ? 0u - bits : bits | 0x80000000u;
    return Key(order) << 32 | ~unsigned(index);
}

__device__ __forceinline__ int index_of(Key key) { return ~unsigned(key); }

__device__ __forceinline__ float score_of(Key key) {
    const unsigned order = key >> 32;
    return __uint_as_float(order >> 31 ? order & 0x7fffffffu : 0u - order);
}

// The low corner in x and y, the high one in z and w.
typedef float4 Box;

// Stands for every box without an area, so that those fail the quick test too.
__device__ __forceinline__ Box nowhere() {
    return make_float4(infinity(), infinity(), -infinity(), -infinity());
}

// A quick test that never misses an overlap, even with denormals flushed.
__device__ __forceinline__ bool touches(Box a, Box b) {
    return (a.z >= b.x) & (b.z >= a.x) & (a.w >= b.y) & (b.w >= a.y);
}

__device__ __forceinline__ bool iou_exceeds(Box a, Box b, float threshold) {
    using namespace exact;
    const float shared = mul(upper(sub(lower(a.z, b.z), upper(a.x, b.x)), 0.0f),
                             upper(sub(lower(a.w, b.w), upper(a.y, b.y)), 0.0f));
    const float areas = add(mul(sub(a.z, a.x), sub(a.w, a.y)), mul(sub(b.z, b.x), sub(b.w, b.y)));
    return above(exact::div(shared, sub(areas, shared)), threshold);
}

struct Group {
    const Settings settings;
    const int id;
    const float4* boxes;
    // Those of all groups. A 32-bit offset into them takes half the instructions a load.
    const float* scores;
    const unsigned first_score;
    Key lowest;  // A score passes if its key is from this up to ABOVE_ALL.

    __device__ Group(Settings all, int group, const float4* all_boxes, const float* all_scores)
        : settings(all), id(group), scores(all_scores), first_score(group * all.count) {
        boxes = all_boxes + group / all.classes * all.count;
        lowest = ((make_key(all.score_threshold, 0) >> 32) + all.has_score_threshold) << 32;
    }

    // Past the end it is a NaN, which passes no test.
    __device__ float score(int index) const {
        if (index >= settings.count) return __uint_as_float(0x7fffffffu);
        return __ldg(scores + (first_score + index));
    }

    __device__ Box box(int index) const { return corners(__ldg(boxes + index)); }

    __device__ Box corners(float4 given) const {
        using namespace exact;
        Box box = make_float4(lower(given.x, given.z), lower(given.y, given.w),
                              upper(given.x, given.z), upper(given.y, given.w));
        if (settings.centred) {
            const float half_x = mul(given.z, 0.5f), half_y = mul(given.w, 0.5f);
            box = make_float4(sub(given.x, half_x), sub(given.y, half_y),
                              add(given.x, half_x), add(given.y, half_y));
        }
        return above(box.z, box.x) && above(box.w, box.y) ? box : nowhere();
    }

    __device__ bool overlaps(Box a, Box b) const {
        return touches(a, b) && iou_exceeds(a, b, settings.iou_threshold);
    }

    // The best keys among the indices first, first + stride, ..., or 0 where there are too few.
    // It reads each score once, many at a time, and passes over scores of minus infinity.
    template <int HELD>
    __device__ void best_keys(int first, int stride, Key (&keys)[HELD]) const {
        constexpr int IN_FLIGHT = 12;
        float top[HELD];
        int where[HELD];
#pragma unroll
        for (int h = 0; h < HELD; ++h) top[h] = settings.score_threshold, where[h] = -1;
        for (; first < settings.count; first += IN_FLIGHT * stride) {
            float loaded[IN_FLIGHT];
#pragma unroll
            for (int n = 0; n < IN_FLIGHT; ++n) loaded[n] = score(first + n * stride);
#pragma unroll
            for (int n = 0; n < IN_FLIGHT; ++n) {
#pragma unroll
                for (int h = HELD - 1; h >= 0; --h) {
                    if (!exact::above(loaded[n], top[h])) break;
                    if (h + 1 < HELD) top[h + 1] = top[h], where[h + 1] = where[h];
                    top[h] = loaded[n], where[h] = first + n * stride;
                }
            }
        }
#pragma unroll
        for (int h = 0; h < HELD; ++h) keys[h] = where[h] < 0 ? 0 : make_key(top[h], where[h]);
    }
};
