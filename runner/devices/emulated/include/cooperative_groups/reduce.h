#pragma once
#include <cooperative_groups.h>

namespace cooperative_groups {

#define EMU_OPERATION(name, result) \
    template <class _T> struct name { _T operator()(_T a, _T b) const { return result; } };
EMU_OPERATION(plus, a + b)
EMU_OPERATION(less, b < a ? b : a)
EMU_OPERATION(greater, a < b ? b : a)
EMU_OPERATION(bit_and, a & b)
EMU_OPERATION(bit_or, a | b)
EMU_OPERATION(bit_xor, a ^ b)
#undef EMU_OPERATION

template <class Tile, class _T, class Operation>
_T reduce(const Tile& tile, _T value, Operation operation, EMU_SITE) {
    for (unsigned distance = 16; distance; distance /= 2) {
        if (distance >= tile.size()) continue;
        const _T other = tile.shfl_down(value, distance, site);
        if (tile.thread_rank() + distance < tile.size()) value = operation(value, other);
    }
    return tile.shfl(value, 0, site);
}

}  // namespace cooperative_groups
