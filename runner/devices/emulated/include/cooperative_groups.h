// A block, and groups within a warp. Groups that span blocks are left out, as blocks never run together.
#pragma once

namespace cooperative_groups {

// Some lanes of a warp, or with no lanes the whole block.
struct thread_group {
    unsigned lanes, rank_of_group, group_count;

    unsigned num_threads() const { return lanes ? __popc(lanes) : blockDim.x * blockDim.y * blockDim.z; }
    unsigned size() const { return num_threads(); }
    unsigned thread_rank() const {
        return lanes ? __popc(lanes & ((1u << emu::state.lane) - 1))
                     : (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    }
    void sync(EMU_SITE) const { lanes ? __syncwarp(lanes, site) : __syncthreads(site); }
};

struct thread_block : thread_group {
    static dim3 group_index() { return blockIdx; }
    static dim3 thread_index() { return threadIdx; }
    static dim3 dim_threads() { return blockDim; }
    static dim3 group_dim() { return blockDim; }
    static unsigned num_threads() { return thread_group{}.size(); }
    static unsigned size() { return num_threads(); }
    static unsigned thread_rank() { return thread_group{}.thread_rank(); }
    static void sync(EMU_SITE) { __syncthreads(site); }
};

struct coalesced_group : thread_group {
    unsigned meta_group_rank() const { return rank_of_group; }
    unsigned meta_group_size() const { return group_count; }

    int any(int predicate, EMU_SITE) const { return __any_sync(lanes, predicate, site); }
    int all(int predicate, EMU_SITE) const { return __all_sync(lanes, predicate, site); }
    unsigned ballot(int predicate, EMU_SITE) const { return by_rank(__ballot_sync(lanes, predicate, site)); }
    template <class _T> unsigned match_any(_T value, EMU_SITE) const {
        return by_rank(__match_any_sync(lanes, value, site));
    }

    // Unlike the intrinsics, these move values of any size.
    template <class _T> _T shfl(_T value, unsigned rank, EMU_SITE) const { return from(value, rank % size(), site); }
    template <class _T> _T shfl_up(_T value, unsigned by, EMU_SITE) const { return from(value, thread_rank() - by, site); }
    template <class _T> _T shfl_down(_T value, unsigned by, EMU_SITE) const { return from(value, thread_rank() + by, site); }
    template <class _T> _T shfl_xor(_T value, unsigned by, EMU_SITE) const { return from(value, thread_rank() ^ by, site); }

    template <class _T> _T from(_T value, unsigned rank, emu::Site site) const {
        const unsigned lane = rank < size() ? __fns(lanes, 0, rank + 1) : emu::state.lane;
        struct Words { emu::u64 word[(sizeof(_T) + 7) / 8]; };
        Words words = emu::bits_as<Words>(value);
        for (emu::u64& word : words.word) word = __shfl_sync(lanes, word, lane, 32, site);
        return emu::bits_as<_T>(words);
    }
    unsigned by_rank(unsigned by_lane) const {
        unsigned bits = 0;
        for (unsigned rank = 0, rest = lanes; rest; ++rank, rest &= rest - 1) bits |= unsigned(!!(by_lane & rest & -rest)) << rank;
        return bits;
    }
};

template <unsigned _N, class Parent = void> struct thread_block_tile : coalesced_group {
    static_assert(_N <= 32, "the emulated device lacks tiles larger than a warp");

    explicit thread_block_tile(thread_group group) : coalesced_group{group} {}
    template <class Other> thread_block_tile(const thread_block_tile<_N, Other>& other) : coalesced_group(other) {}
    static constexpr unsigned num_threads() { return _N; }
    static constexpr unsigned size() { return _N; }
    static unsigned thread_rank() { return emu::state.lane % _N; }
};

inline thread_block this_thread_block() { return {}; }
inline coalesced_group coalesced_threads(EMU_SITE) { return {{__activemask(site), 0, 1}}; }

inline coalesced_group tiled_partition(const thread_group& parent, unsigned size) {
    const unsigned rank = parent.thread_rank(), among = parent.lanes ? parent.lanes : ~0u;
    const unsigned first = (parent.lanes ? rank : emu::state.lane) / size * size;
    unsigned lanes = 0;
    for (unsigned at = 0, rest = among; rest; ++at, rest &= rest - 1) lanes |= at - first < size ? rest & -rest : 0;
    return {{lanes, rank / size, (parent.size() + size - 1) / size}};
}
template <unsigned _N> thread_block_tile<_N> tiled_partition(const thread_group& parent) {
    return thread_block_tile<_N>(tiled_partition(parent, _N));
}

template <class Label> coalesced_group labeled_partition(const coalesced_group& parent, Label label, EMU_SITE) {
    return {{__match_any_sync(parent.lanes, label, site), 0, 1}};
}
inline coalesced_group binary_partition(const coalesced_group& parent, bool label, EMU_SITE) {
    return {{labeled_partition(parent, label, site).lanes, label, 2}};
}

template <class Group> void sync(const Group& group, EMU_SITE) { group.sync(site); }

}  // namespace cooperative_groups
