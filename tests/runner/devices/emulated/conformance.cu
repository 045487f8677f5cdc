// Kernels whose results CUDA defines. The emulator and a real GPU must both give them.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda/std/limits>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math_constants.h>

namespace cg = cooperative_groups;
typedef unsigned long long u64;
constexpr unsigned FULL = 0xffffffffu;

__device__ unsigned flat_thread() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

extern "C" {

__global__ void indices(unsigned* out) {
    const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    const unsigned id = block * blockDim.x * blockDim.y * blockDim.z + flat_thread();
    unsigned lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    out[id] += id * 32 + lane;
}

__global__ void shuffles(const long long* in, long long* out, int width) {
    const long long value = in[threadIdx.x];
    out += threadIdx.x * 4;
    out[0] = __shfl_sync(FULL, value, 37, width);
    out[1] = __shfl_up_sync(FULL, value, 3, width);
    out[2] = __shfl_down_sync(FULL, value, 3, width);
    out[3] = __shfl_xor_sync(FULL, value, 9, width);
}

// The odd and the even lanes each vote among themselves.
__global__ void votes(const int* in, unsigned* out) {
    const int value = in[threadIdx.x];
    const unsigned mask = threadIdx.x % 2 ? 0xaaaaaaaa : 0x55555555;
    int same;
    out += threadIdx.x * 5;
    out[0] = __ballot_sync(mask, value > 0);
    out[1] = __any_sync(mask, value == 2);
    out[2] = __all_sync(mask, value < 2);
#if __CUDA_ARCH__ >= 700
    out[3] = __match_any_sync(mask, value);
    out[4] = __match_all_sync(mask, threadIdx.x % 2 ? 7 : value, &same);
#endif
}

__global__ void reductions(const int* in, int* out) {
#if __CUDA_ARCH__ >= 800
    const int value = in[threadIdx.x];
    out += threadIdx.x * 4;
    out[0] = __reduce_add_sync(FULL, value);
    out[1] = __reduce_min_sync(FULL, value);
    out[2] = __reduce_max_sync(FULL, (unsigned)value);
    out[3] = __reduce_xor_sync(FULL, (unsigned)value);
#endif
}

// Threads from `staying` on leave at once, and nobody waits for them.
__global__ void barriers(int* out, unsigned staying) {
    if (threadIdx.x >= staying) return;
    const int count = __syncthreads_count(threadIdx.x % 3 == 0);
    const int all = __syncthreads_and(threadIdx.x < staying), any = __syncthreads_or(threadIdx.x == 5);
    const unsigned voters = __ballot_sync(FULL, true);
    if (threadIdx.x == staying - 1) out[0] = count, out[1] = all, out[2] = any, out[3] = voters;
}

// Whichever lanes happen to be converged, each must get a place of its own.
__global__ void compaction(const int* in, unsigned* count, int* out) {
    if (in[threadIdx.x] <= 0) return;
    const unsigned active = __activemask(), lane = threadIdx.x % 32;
    unsigned first = 0;
    if (lane == __ffs(active) - 1) first = atomicAdd(count, __popc(active));
    first = __shfl_sync(active, first, __ffs(active) - 1);
    out[first + __popc(active & ((1u << lane) - 1))] = in[threadIdx.x];
}

__global__ void atomics(int* i, unsigned* u, u64* wide, float* f) {
    const int id = blockIdx.x * blockDim.x + threadIdx.x;
    atomicAdd(&i[0], id), atomicSub(&i[1], 1), atomicMin(&i[2], -id), atomicMax(&i[3], id);
    atomicOr(&u[0], 1u << id % 20), atomicXor(&u[1], id), atomicInc(&u[2], 9), atomicDec(&u[3], 9);
    atomicAdd(wide, 1ull << 33);
    atomicAdd(f, 0.5f);
}

__global__ void lock(int* owner, volatile int* total) {
    if (threadIdx.x % 32) return;
    while (atomicCAS(owner, 0, 1)) {}
    const int seen = *total;
    __threadfence();
    *total = seen + 1;
    __threadfence();
    atomicExch(owner, 0);
}

__global__ void polling(int* out) {
    __shared__ volatile int turn;
    if (threadIdx.x == 0) turn = 3;
    __syncthreads();
    if (threadIdx.x % 32) return;
    const int warp = threadIdx.x / 32;
    if (warp % 2) {
        while (turn != warp) {}
    } else {
        for (;;) if (turn == warp) break;
    }
    out[3 - warp] = warp;
    turn = warp - 1;
}

// Each block takes a ticket, waits for the total before it and passes its own on.
__global__ void look_back(unsigned* tickets, volatile unsigned* totals) {
    const unsigned ticket = atomicAdd(tickets, 1);
    while (ticket && !totals[ticket - 1]) __nanosleep(20);
    totals[ticket] = (ticket ? totals[ticket - 1] : 0) + ticket + 1;
}

__global__ void bits(const unsigned* in, unsigned* out) {
    const unsigned x = in[threadIdx.x];
    out += threadIdx.x * 8;
    out[0] = __popc(x), out[1] = __clz(x), out[2] = __ffs(x), out[3] = __brev(x);
    out[4] = __umulhi(x, 0x9e3779b9), out[5] = __byte_perm(x, 0, 0x0123);
    out[6] = __funnelshift_l(x, x, 5), out[7] = __fns(x, 0, 2);
}

__global__ void arithmetic(const float* in, float* out, int* whole) {
    const float x = __ldg(in + threadIdx.x);
    out += threadIdx.x * 6;
    out[0] = expf(x), out[1] = rsqrtf(fabsf(x)), out[2] = fmaxf(x, CUDART_NAN_F), out[3] = tanh(x);
    out[4] = fminf(x, cuda::std::numeric_limits<float>::infinity()), out[5] = __saturatef(x);
    whole[threadIdx.x] = __float2int_rn(x * 1e9f);
}

__global__ void denormals(const float* in, int* positive) { *positive = *in > 0; }

__global__ void halves(const float* in, const __half* every, __half* rounded, float* widened,
                       __half2* products, __nv_bfloat16* brain) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    rounded[i] = __float2half(in[i]);
    brain[i] = __float2bfloat16(in[i]);
    widened[i] = every[i];
    const __half2 pair = __halves2half2(every[i], rounded[i]);
    products[i] = __hmul2(pair, __float2half2_rn(3.0f));
}

__global__ void tiles(const int* in, int* out) {
    const cg::thread_block block = cg::this_thread_block();
    const auto tile = cg::tiled_partition<8>(block);
    const int value = in[block.thread_rank()];
    out += block.thread_rank() * 3;
    out[0] = cg::reduce(tile, value, cg::plus<int>());
    out[1] = tile.ballot(value > 0);
    block.sync();
    out[2] = tile.meta_group_rank();
}

__global__ void groups(int* out) {
    const cg::thread_group block = cg::this_thread_block();
    out += block.thread_rank() * 4;
    out[0] = cg::exclusive_scan(cg::tiled_partition<16>(cg::this_thread_block()), 2);
    out[1] = cg::tiled_partition(block, 4).thread_rank();
    const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    out[1] += 10 * cg::binary_partition(warp, threadIdx.x % 2).thread_rank();
    if (threadIdx.x % 3 == 0) {
        const cg::coalesced_group active = cg::coalesced_threads();
        out[2] = cg::reduce(active, 1, cg::plus<int>()) - int(active.size());
        out[3] = cg::inclusive_scan(active, 1) - int(active.thread_rank());
    }
}

}  // extern "C"

struct Affine {
    float scale;
    int offset;
};
__constant__ int kBias[2];
__shared__ float whole_file_tile[64];

template <class T, int N> struct Row { T item[N]; };

template <class T, int N>
__global__ void __launch_bounds__(N) reverse(const T* __restrict__ in, T* out, Affine affine) {
    alignas(16) __shared__ Row<T, N> first, second[1];
    extern __shared__ __align__(16) unsigned char raw[];
    T* third = reinterpret_cast<T*>(raw);
    const int i = threadIdx.x, mirrored = N - 1 - i;
    first.item[i] = in[blockIdx.x * N + i];
    __syncthreads();
    second[0].item[i] = first.item[mirrored];
    __syncthreads();
    whole_file_tile[i] = second[0].item[mirrored];
    __syncthreads();
    third[i] = whole_file_tile[i];
    __syncthreads();
    out[blockIdx.x * N + i] = third[mirrored] * affine.scale + affine.offset + kBias[1] + EXTRA;
}
