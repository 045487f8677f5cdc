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
    for (int distance = tile.size() / 2; distance; distance /= 2)
        value = operation(value, tile.shfl_xor(value, distance, site));
    return value;
}

}  // namespace cooperative_groups
