// The threads of the block that is running, and how they wait for each other. The next to run is
// drawn at random from those that are ready, so code that lacks a barrier goes wrong.
#pragma once
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "../include/zoo_abi.h"
#include "fiber.h"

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
};

struct Warp {
    u32 live, waiting;
};

static State* state;
static Thread threads[kMaxThreads];
static Warp warps[kMaxThreads / kWarpSize];
static Fiber host;
static u32 current, thread_count, live_count;
static u32 ready[kMaxThreads], ready_count;
static u32 at_barrier[kMaxThreads], barrier_count, barrier_votes;
static u64 random_state;  // zero keeps the natural order
static u64 yields, deadline_ns;
static double limit_s;

static sigjmp_buf abandon;
static Outcome outcome;
static char report[1024];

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

[[noreturn]] __attribute__((format(printf, 2, 3))) static void fail(Site site, const char* format, ...) {
    int used = site.file ? snprintf(report, 300, "%.250s:%d: ", site.file, site.line) : 0;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(report + used, 600, format, arguments);
    va_end(arguments);
    used = strlen(report);
    const Index block = state->block, thread = threads[current].index;
    snprintf(report + used, sizeof report - used, " [block (%u,%u,%u), thread (%u,%u,%u)]",
             block.x, block.y, block.z, thread.x, thread.y, thread.z);
    outcome = Outcome::Fault;
    siglongjmp(abandon, 1);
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
    FOR_LANES(lane, group) {
        Thread& thread = lanes[lane];
        if (first.op == WarpOp::Shuffle)
            thread.result = group >> thread.source_lane & 1 ? lanes[thread.source_lane].value
                                                            : kGarbage * 0x100000001ull;
        else
            thread.result = first.op == WarpOp::MatchAny ? lanes_holding(lanes, group, thread.value) : common;
        ready[ready_count++] = warp * kWarpSize + lane;
    }
    warps[warp].waiting &= ~group;
}

// An operation completes once every lane of its mask that has not exited waits in the same one.
static void try_to_complete(u32 id) {
    const u32 warp = id / kWarpSize, group = threads[id].mask & warps[warp].live;
    if ((warps[warp].waiting & group) != group || threads[id].op == WarpOp::ActiveMask) return;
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

[[noreturn]] static void report_deadlock() {
    u32 warp = 0;
    while (!warps[warp].waiting) ++warp;
    Thread* lanes = threads + warp * kWarpSize;
    current = warp * kWarpSize + __builtin_ctz(warps[warp].waiting);
    const Thread& stuck = threads[current];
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
        complete_active_masks();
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
}

static u32 barrier(bool predicate, Site site) {
    Thread& self = threads[current];
    if (barrier_count && !same_site(site, threads[at_barrier[0]].site))
        fail(site, "divergent barrier: other threads of the block wait in the __syncthreads at line %d",
             threads[at_barrier[0]].site.line);
    self.site = site;
    at_barrier[barrier_count++] = current;
    barrier_votes += predicate;
    try_to_release_barrier();
    run_next(self.fiber);
    return self.result;
}

static u64 warp_operation(WarpOp op, u32 mask, u64 value, u32 source_lane, Site site) {
    Thread& self = threads[current];
    if (!(mask >> state->lane & 1))
        fail(site, "lane %u takes part in a warp operation whose mask 0x%08x leaves it out", state->lane, mask);
    self.site = site, self.op = op, self.mask = mask, self.value = value, self.source_lane = source_lane;
    warps[current / kWarpSize].waiting |= 1u << state->lane;
    try_to_complete(current);
    run_next(self.fiber);
    return self.result;
}

static void yield(Site site) {
    state->turns_before_yield = kTurnsBeforeYield;
    if (++yields % 4096 == 0) {
        if (!deadline_ns) deadline_ns = cpu_ns() + limit_s * 1e9;
        if (cpu_ns() > deadline_ns)
            fail(site, "deadlock or endless loop: the block is still here after %g s. Blocks run one after "
                 "another in any order, so a block can wait only for one that has started", limit_s);
        complete_active_masks();
    }
    ready[ready_count++] = current;
    run_next(threads[current].fiber);
}

// As on a GPU, nobody waits for a thread that has exited.
static void exit_thread() {
    Warp& warp = warps[current / kWarpSize];
    warp.live &= ~(1u << state->lane);
    --live_count;
    FOR_LANES(lane, warp.waiting)
        if (warp.waiting >> lane & 1) try_to_complete(current - state->lane + lane);
    try_to_release_barrier();
    run_next(threads[current].fiber);
}

}  // namespace emu
