#pragma once
#include <cooperative_groups/reduce.h>

namespace cooperative_groups {

template <class Tile, class _T, class Operation = plus<_T>>
_T inclusive_scan(const Tile& tile, _T value, Operation operation = {}, EMU_SITE) {
    for (unsigned distance = 1; distance < tile.size(); distance *= 2) {
        const _T earlier = tile.shfl_up(value, distance, site);
        if (tile.thread_rank() >= distance) value = operation(earlier, value);
    }
    return value;
}

template <class Tile, class _T, class Operation = plus<_T>>
_T exclusive_scan(const Tile& tile, _T value, Operation operation = {}, EMU_SITE) {
    const _T earlier = tile.shfl_up(inclusive_scan(tile, value, operation, site), 1, site);
    return tile.thread_rank() ? earlier : _T();
}

}  // namespace cooperative_groups
