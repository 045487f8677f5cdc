// The threads of the block that is running, and how they wait for each other. The next to run is
// drawn at random from those that are ready, so code that lacks a barrier goes wrong.
#pragma once
#include <time.h>

#include "fiber.h"
#include "report.h"

namespace emu {

constexpr u32 kMaxThreads = 1024;
constexpr int kTurnsBeforeYield = 64;
// NaN as a float or a half, and far out of range as an index.
constexpr u32 kGarbage = 0x7ff57e5a;

struct Thread {
    Fiber fiber;
    Index index;
    Site site;  // where it last waited
    WarpOp op;
    u32 mask, source_lane;
    u64 value, result;
    u64 last_warp_operation;  // by `order`'s clock
};

struct Warp {
    u32 live, waiting;
    Site barrier;  // the one that some of its lanes wait in
};

static Thread threads[kMaxThreads];
static Warp warps[kMaxThreads / kWarpSize];
static Fiber host;
static u32 current, thread_count, live_count;
static u32 ready[kMaxThreads], ready_count;
static u32 at_barrier[kMaxThreads], barrier_count, barrier_votes;
static u64 random_state;  // zero keeps the natural order
static u64 yields, deadline_ns;
static double limit_s;
// Whether a block that is stuck while it polls global memory might go on if others ran beside it.
static bool may_wait_for_blocks, polls_global_memory;

// A clock that ticks whenever accesses to memory are put in order, and when each last happened.
static struct {
    u64 now, launch_started, block_started, barrier, fence;
} order;

static void judge_writes();

static u64 now_ns() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

// A busy machine must not make a block look stuck.
static u64 cpu_ns() {
    timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static u32 draw(u32 bound) {
    random_state ^= random_state << 13;
    random_state ^= random_state >> 7;
    random_state ^= random_state << 17;
    return (random_state >> 32) * bound >> 32;
}

static bool same_site(Site a, Site b) {
    return a.line == b.line && (a.file == b.file || !strcmp(a.file, b.file));
}

#define FOR_LANES(lane, mask) \
    for (u32 rest = (mask), lane; rest && (lane = __builtin_ctz(rest), true); rest &= rest - 1)

static u64 combine(WarpOp op, u64 a, u64 b) {
    switch (op) {
        case WarpOp::Add: return a + b;
        case WarpOp::Min: return (long long)a < (long long)b ? a : b;
        case WarpOp::Max: return (long long)a > (long long)b ? a : b;
        case WarpOp::And: return a & b;
        case WarpOp::Or: return a | b;
        default: return a ^ b;
    }
}

static u32 lanes_holding(const Thread* lanes, u32 group, u64 value) {
    u32 found = 0;
    FOR_LANES(lane, group) found |= u32(lanes[lane].value == value) << lane;
    return found;
}

static u64 absent_lane(const Thread& reader) {
    if (!is_suspected(Suspicion::Shuffle)) {
        state->thread = reader.index;  // run_next sets it again
        suspect(Suspicion::Shuffle,
                Message(reader.site, "a shuffle with the mask 0x%08x reads lane %u, which %s", reader.mask,
                        reader.source_lane,
                        reader.mask >> reader.source_lane & 1 ? "has exited or does not exist" : "is outside the mask"));
    }
    return kGarbage * 0x100000001ull;
}

// Gives each lane of the group its result and lets it go on.
static void complete(u32 warp, u32 group) {
    Thread* lanes = threads + warp * kWarpSize;
    const Thread& first = lanes[__builtin_ctz(group)];
    u64 common = group;
    if (first.op == WarpOp::Ballot) {
        common = lanes_holding(lanes, group, 1);
    } else if (first.op == WarpOp::MatchAll) {
        common = lanes_holding(lanes, group, first.value) == group;
    } else if (first.op >= WarpOp::Add && first.op <= WarpOp::Xor) {
        common = first.value;
        FOR_LANES(lane, group & (group - 1)) common = combine(first.op, common, lanes[lane].value);
    }
    ++order.now;
    FOR_LANES(lane, group) {
        Thread& thread = lanes[lane];
        thread.last_warp_operation = order.now;
        if (first.op == WarpOp::Shuffle)
            thread.result = group >> thread.source_lane & 1 ? lanes[thread.source_lane].value : absent_lane(thread);
        else
            thread.result = first.op == WarpOp::MatchAny ? lanes_holding(lanes, group, thread.value) : common;
        ready[ready_count++] = warp * kWarpSize + lane;
    }
    warps[warp].waiting &= ~group;
}

// An operation completes once every lane of its mask that has not exited waits in the same one.
static void try_to_complete(u32 id) {
    const u32 warp = id / kWarpSize, group = threads[id].mask & warps[warp].live;
    if ((warps[warp].waiting & group) != group || threads[id].op >= WarpOp::ActiveMask) return;
    FOR_LANES(lane, group) {
        const Thread& other = threads[warp * kWarpSize + lane];
        if (other.op != threads[id].op || (other.mask & warps[warp].live) != group) return;
    }
    complete(warp, group);
}

// Lanes count as converged if they reach the same __activemask() before the block stalls.
static void complete_active_masks() {
    for (u32 id = 0; id < thread_count; ++id) {
        const u32 warp = id / kWarpSize;
        if (!(warps[warp].waiting >> id % kWarpSize & 1) || threads[id].op != WarpOp::ActiveMask) continue;
        u32 group = 0;
        FOR_LANES(lane, warps[warp].waiting) {
            const Thread& other = threads[warp * kWarpSize + lane];
            group |= u32(other.op == WarpOp::ActiveMask && same_site(other.site, threads[id].site)) << lane;
        }
        complete(warp, group);
    }
}

// In each warp, the lanes that are furthest behind in the code go on, so that branches meet again.
static void step_warps(bool all_lanes) {
    for (u32 warp = 0; warp * kWarpSize < thread_count; ++warp) {
        const Thread* lanes = threads + warp * kWarpSize;
        u32 stepping = 0;
        u64 earliest = ~0ull;
        FOR_LANES(lane, warps[warp].waiting) {
            if (lanes[lane].op != WarpOp::Lockstep) continue;
            stepping |= 1u << lane;
            if (lanes[lane].value < earliest) earliest = lanes[lane].value;
        }
        if (stepping) complete(warp, all_lanes ? stepping : lanes_holding(lanes, stepping, earliest));
    }
}

[[noreturn]] static void report_deadlock() {
    u32 warp = 0;
    while (!warps[warp].waiting) ++warp;
    Thread* lanes = threads + warp * kWarpSize;
    current = warp * kWarpSize + __builtin_ctz(warps[warp].waiting);
    const Thread& stuck = threads[current];
    state->thread = stuck.index;
    u32 absent = stuck.mask & warps[warp].live;
    FOR_LANES(lane, warps[warp].waiting)
        if (lanes[lane].op == stuck.op && lanes[lane].mask == stuck.mask) absent &= ~(1u << lane);
    const int lane = __builtin_ctz(absent);
    fail(stuck.site, "deadlock: a warp operation with the mask 0x%08x waits for lane %d, which waits "
         "in %s at line %d", stuck.mask, lane,
         warps[warp].waiting >> lane & 1 ? "one of another kind or mask" : "__syncthreads",
         lanes[lane].site.line);
}

static void run_next(Fiber& from) {
    if (!ready_count) {
        if (!live_count) return from.switch_to(host);
        step_warps(false);
        if (!ready_count) complete_active_masks();
        if (!ready_count) report_deadlock();
    }
    if (random_state) {
        u32& drawn = ready[draw(ready_count)];
        current = drawn;
        drawn = ready[--ready_count];
    } else {
        current = ready[0];
        memmove(ready, ready + 1, --ready_count * sizeof *ready);
    }
    state->thread = threads[current].index;
    state->lane = current % kWarpSize;
    if (&from != &threads[current].fiber) from.switch_to(threads[current].fiber);
}

static void try_to_release_barrier() {
    if (!barrier_count || barrier_count < live_count) return;
    for (u32 i = 0; i < barrier_count; ++i) {
        threads[at_barrier[i]].result = barrier_votes;
        ready[ready_count++] = at_barrier[i];
    }
    barrier_count = barrier_votes = 0;
    for (Warp& warp : warps) warp.barrier = {};
    order.barrier = ++order.now;
}

static u32 barrier(bool predicate, Site site) {
    judge_writes();
    Thread& self = threads[current];
    Site& of_warp = warps[current / kWarpSize].barrier;
    const Site other = of_warp.file ? of_warp : barrier_count ? threads[at_barrier[0]].site : site;
    if (!same_site(site, other) && (of_warp.file || !is_suspected(Suspicion::Barrier))) {
        const Message message(site, "divergent barrier: other threads of the block wait in the __syncthreads at line %d",
                              other.line);
        // A GPU counts arrivals from any line, and kernels that give warps different jobs rely on it.
        of_warp.file ? stop(Outcome::Fault, message) : suspect(Suspicion::Barrier, message);
    }
    self.site = of_warp = site;
    at_barrier[barrier_count++] = current;
    barrier_votes += predicate;
    try_to_release_barrier();
    run_next(self.fiber);
    return self.result;
}

static u64 warp_operation(WarpOp op, u32 mask, u64 value, u32 source_lane, Site site) {
    judge_writes();
    Thread& self = threads[current];
    if (!(mask >> state->lane & 1))
        fail(site, "lane %u takes part in a warp operation whose mask 0x%08x leaves it out", state->lane, mask);
    self.site = site, self.op = op, self.mask = mask, self.value = value, self.source_lane = source_lane;
    warps[current / kWarpSize].waiting |= 1u << state->lane;
    try_to_complete(current);
    run_next(self.fiber);
    return self.result;
}

// Older code leaves out __syncwarp and marks shared memory volatile. That works on a GPU, whose
// warps move in step, so here the lanes wait for each other before each such access.
static void wait_for_warp(const void* code) { warp_operation(WarpOp::Lockstep, ~0u, (u64)code, 0, {}); }

static void yield(Site site) {
    judge_writes();
    state->turns_before_yield = kTurnsBeforeYield;
    if (++yields % 4096 == 0) {
        if (!deadline_ns) deadline_ns = cpu_ns() + limit_s * 1e9;
        if (cpu_ns() > deadline_ns && may_wait_for_blocks && polls_global_memory)
            give_up("blocks that run at the same time, which this loop seems to wait for", site);
        polls_global_memory = false;
        if (cpu_ns() > deadline_ns)
            fail(site, "deadlock or endless loop: the block is still here after %g s. Blocks run one after "
                 "another in any order, so a block can wait only for one that has started", limit_s);
        complete_active_masks();
        step_warps(true);
    }
    ready[ready_count++] = current;
    run_next(threads[current].fiber);
}

static void fence(Site site) {
    judge_writes();
    order.fence = ++order.now;
    yield(site);
}

// As on a GPU, nobody waits for a thread that has exited.
static void exit_thread() {
    judge_writes();
    Warp& warp = warps[current / kWarpSize];
    warp.live &= ~(1u << state->lane);
    --live_count;
    FOR_LANES(lane, warp.waiting)
        if (warp.waiting >> lane & 1) try_to_complete(current - state->lane + lane);
    try_to_release_barrier();
    run_next(threads[current].fiber);
}

}  // namespace emu
