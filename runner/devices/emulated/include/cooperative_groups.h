// Blocks and tiles of a warp. Groups that span blocks are left out, as blocks never run together.
#pragma once

namespace cooperative_groups {

struct thread_block {
    static dim3 group_index() { return blockIdx; }
    static dim3 thread_index() { return threadIdx; }
    static dim3 dim_threads() { return blockDim; }
    static dim3 group_dim() { return blockDim; }
    static unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
    static unsigned size() { return num_threads(); }
    static unsigned thread_rank() {
        return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    }
    static void sync(EMU_SITE) { __syncthreads(site); }
};

template <unsigned _N, class Parent = void> struct thread_block_tile {
    static_assert(_N <= 32, "the emulated device lacks tiles larger than a warp");
    unsigned rank_in_parent, parent_size;

    static constexpr unsigned num_threads() { return _N; }
    static constexpr unsigned size() { return _N; }
    static unsigned thread_rank() { return emu::state.lane % _N; }
    unsigned meta_group_rank() const { return rank_in_parent / _N; }
    unsigned meta_group_size() const { return (parent_size + _N - 1) / _N; }

    static unsigned first_lane() { return emu::state.lane - thread_rank(); }
    static unsigned mask() { return ~0u >> (32 - _N) << first_lane(); }
    static void sync(EMU_SITE) { __syncwarp(mask(), site); }
    static int any(int predicate, EMU_SITE) { return __any_sync(mask(), predicate, site); }
    static int all(int predicate, EMU_SITE) { return __all_sync(mask(), predicate, site); }
    static unsigned ballot(int predicate, EMU_SITE) {
        return __ballot_sync(mask(), predicate, site) >> first_lane();
    }

    // Unlike the intrinsics, these move values of any size.
#define EMU_TILE_SHUFFLE(name)                                                                   \
    template <class _T> static _T name(_T value, int which, EMU_SITE) {                          \
        struct Words { emu::u64 word[(sizeof(_T) + 7) / 8]; };                                   \
        Words words = emu::bits_as<Words>(value);                                                \
        for (emu::u64& word : words.word) word = __##name##_sync(mask(), word, which, _N, site); \
        return emu::bits_as<_T>(words);                                                          \
    }
    EMU_TILE_SHUFFLE(shfl) EMU_TILE_SHUFFLE(shfl_up) EMU_TILE_SHUFFLE(shfl_down) EMU_TILE_SHUFFLE(shfl_xor)
#undef EMU_TILE_SHUFFLE
};

inline thread_block this_thread_block() { return {}; }

template <unsigned _N, class Parent> thread_block_tile<_N> tiled_partition(const Parent& parent) {
    return {parent.thread_rank(), parent.num_threads()};
}

template <class Group> void sync(const Group& group, EMU_SITE) { group.sync(site); }

}  // namespace cooperative_groups
