// Barriers and warp operations: the points at which a thread waits for others.
#pragma once

#define EMU_SITE emu::Site site = emu::here()

inline int __syncthreads_count(int predicate, EMU_SITE) {
    return emu::state.scheduler->barrier(predicate, site);
}
inline int __syncthreads_or(int predicate, EMU_SITE) { return __syncthreads_count(predicate, site) > 0; }
inline int __syncthreads_and(int predicate, EMU_SITE) { return !__syncthreads_or(!predicate, site); }
inline void __syncthreads(EMU_SITE) { __syncthreads_count(0, site); }

namespace emu {

inline u64 vote(WarpOp op, u32 mask, u64 value, Site site) {
    return state.scheduler->warp(op, mask, value, 0, site);
}

// `lane` counts from the start of the thread's segment of `width` lanes. Outside the segment,
// the thread keeps its own value.
template <class T> inline T shuffle(u32 mask, T value, long lane, int width, Site site) {
    static_assert(sizeof(T) <= 8, "a shuffle moves at most 8 bytes");
    if (width < 1 || width > 32 || width & (width - 1))
        fault("the width of a shuffle must be a power of two, at most 32", site);
    const long source = (state.lane & -width) + lane;
    const bool own = lane >= width || source < 0;
    return bits_as<T>(state.scheduler->warp(
        WarpOp::Shuffle, mask, bits_as<u64>(value), own ? state.lane : source, site));
}

}  // namespace emu

inline void __syncwarp(unsigned mask = ~0u, EMU_SITE) { emu::vote(emu::WarpOp::Sync, mask, 0, site); }
inline unsigned __activemask(EMU_SITE) { return emu::vote(emu::WarpOp::ActiveMask, ~0u, 0, site); }
inline unsigned __ballot_sync(unsigned mask, int predicate, EMU_SITE) {
    return emu::vote(emu::WarpOp::Ballot, mask, predicate != 0, site);
}
inline int __any_sync(unsigned mask, int predicate, EMU_SITE) {
    return __ballot_sync(mask, predicate, site) != 0;
}
inline int __all_sync(unsigned mask, int predicate, EMU_SITE) {
    return __ballot_sync(mask, !predicate, site) == 0;
}
inline int __uni_sync(unsigned mask, int predicate, EMU_SITE) {
    return emu::vote(emu::WarpOp::MatchAll, mask, predicate != 0, site) != 0;
}

// The unary plus promotes small integers, as CUDA's overloads do.
template <class T> inline auto __shfl_sync(unsigned mask, T value, int lane, int width = 32, EMU_SITE) {
    return emu::shuffle(mask, +value, lane & (width - 1), width, site);
}
template <class T>
inline auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32, EMU_SITE) {
    const long own = emu::state.lane & (width - 1), lane = own - (delta & 31);
    return emu::shuffle(mask, +value, lane < 0 ? own : lane, width, site);
}
template <class T>
inline auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32, EMU_SITE) {
    return emu::shuffle(mask, +value, (emu::state.lane & (width - 1)) + (delta & 31), width, site);
}
template <class T>
inline auto __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = 32, EMU_SITE) {
    const long source = emu::state.lane ^ (lane_mask & 31);
    return emu::shuffle(mask, +value, source - (emu::state.lane & -width), width, site);
}

template <class T> inline unsigned __match_any_sync(unsigned mask, T value, EMU_SITE) {
    return emu::vote(emu::WarpOp::MatchAny, mask, emu::bits_as<emu::u64>(value), site);
}
template <class T> inline unsigned __match_all_sync(unsigned mask, T value, int* same, EMU_SITE) {
    *same = emu::vote(emu::WarpOp::MatchAll, mask, emu::bits_as<emu::u64>(value), site) != 0;
    return *same ? mask : 0;
}

#define EMU_REDUCE(name, op, T)                                           \
    inline T __reduce_##name##_sync(unsigned mask, T value, EMU_SITE) {   \
        return emu::vote(emu::WarpOp::op, mask, (long long)value, site);  \
    }
EMU_REDUCE(add, Add, int) EMU_REDUCE(add, Add, unsigned)
EMU_REDUCE(min, Min, int) EMU_REDUCE(min, Min, unsigned)
EMU_REDUCE(max, Max, int) EMU_REDUCE(max, Max, unsigned)
EMU_REDUCE(and, And, unsigned) EMU_REDUCE(or, Or, unsigned) EMU_REDUCE(xor, Xor, unsigned)
#undef EMU_REDUCE
