// Select, then tile: one block for each class of each image, in a single launch.
#include "_tiles.cuh"

extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1)
select_tile(Settings settings, const float4* boxes, const float* scores, void* selected,
            int* workspace) {
    const Group group(settings, blockIdx.x, boxes, scores);
    Selection kept(group, selected, workspace);
    select_and_tile(kept, ABOVE_ALL, 0);
    kept.finish();
}
