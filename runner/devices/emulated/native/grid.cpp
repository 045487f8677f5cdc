// Runs a launch: its blocks one after another, with a fault reported instead of ending the process.
#include <fenv.h>
#include <signal.h>
#include <sys/mman.h>

#include "block.h"

namespace emu {

// launch.py repeats this layout.
struct Launch {
    const Kernel* kernel;
    void** arguments;
    Index grid, block;
    u32 dynamic_shared_bytes, shared_limit_bytes;
    u64 seed;
    double block_limit_s;
};

constexpr size_t kStackBytes = 640 * 1024, kStackGuardBytes = 64 * 1024;
constexpr u64 kMaxStaticSharedBytes = 48 * 1024;
constexpr int kSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
constexpr int kSignalCount = sizeof kSignals / sizeof *kSignals;

static const Launch* launch;
static char* stacks;
static u64 static_shared_bytes, block_serial;

static bool on_a_stack(const void* address) {
    return size_t((const char*)address - stacks) < kMaxThreads * kStackBytes;
}

static bool allocate_stacks() {
    void* start = mmap(nullptr, kMaxThreads * kStackBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return false;
    stacks = static_cast<char*>(start);
    for (u32 id = 0; id < kMaxThreads; ++id) mprotect(stacks + id * kStackBytes, kStackGuardBytes, PROT_NONE);
    return true;
}

static unsigned char garbage_byte(u64 offset) { return kGarbage >> offset % 4 * 8; }

static void fill_with_garbage(void* start, u64 bytes) {
    auto* to = static_cast<unsigned char*>(start);
    u64 done = 0;
    for (; done + 4 <= bytes; done += 4) memcpy(to + done, &kGarbage, 4);
    for (; done < bytes; ++done) to[done] = garbage_byte(done);
}

static void claim_shared(void* start, u64 bytes) {
    fill_with_garbage(start, bytes);
    static_shared_bytes += bytes;
    if (static_shared_bytes > kMaxStaticSharedBytes)
        fail({}, "too much shared memory: the __shared__ variables take %llu bytes, and the limit is %llu",
             static_shared_bytes, kMaxStaticSharedBytes);
    if (static_shared_bytes + launch->dynamic_shared_bytes > launch->shared_limit_bytes)
        fail({}, "too much shared memory: %llu static and %u dynamic bytes, where the limit is %u",
             static_shared_bytes, launch->dynamic_shared_bytes, launch->shared_limit_bytes);
}

static void misaligned(const void* address, u64 alignment, Site site) {
    // A GPU keeps a thread's own variables in registers, which have no alignment.
    if (!on_a_stack(address))
        fail(site, "misaligned address: an access that needs a multiple of %llu bytes is off by %llu",
             alignment, (u64)address % alignment);
}

static void stop(Outcome why, const char* message, Site site) {
    if (why == Outcome::Fault) fail(site, "%s", message);
    snprintf(report, sizeof report, "%s (%s:%d)", message, site.file, site.line);
    outcome = why;
    siglongjmp(abandon, 1);
}

static void on_signal(int number, siginfo_t* info, void*) {
    if (number == SIGFPE) fail({}, "integer division by zero");
    if (number == SIGILL || number == SIGTRAP) fail({}, "illegal instruction");
    if (on_a_stack(info->si_addr)) fail({}, "stack overflow, or an access far outside a local array");
    fail({}, "illegal memory access at address %p", info->si_addr);
}

static const Scheduler scheduler = {barrier, warp_operation, yield, claim_shared, misaligned, stop, now_ns};

static void thread_main() {
    launch->kernel->call(launch->arguments);
    exit_thread();
}

static Index unflatten(u64 id, Index size) {
    return {u32(id % size.x), u32(id / size.x % size.y), u32(id / size.x / size.y)};
}

static void run_block(u64 id) {
    state->block = unflatten(id, launch->grid);
    state->block_serial = ++block_serial;
    static_shared_bytes = deadline_ns = barrier_count = barrier_votes = 0;
    for (u32 i = 0; i < state->module_shared_count; ++i)
        fill_with_garbage(state->module_shared[i].start, state->module_shared[i].bytes);
    const u32 used = launch->dynamic_shared_bytes;
    fill_with_garbage(state->dynamic_shared, used);
    unsigned char* margin = state->dynamic_shared + used;

    memset(warps, 0, sizeof warps);
    for (u32 thread = 0; thread < thread_count; ++thread) {
        // Stacks that all ended at a page's end would compete for the same cache lines.
        const size_t bytes = kStackBytes - kStackGuardBytes - thread % 64 * 320;
        threads[thread].fiber.start(stacks + thread * kStackBytes + kStackGuardBytes, bytes, thread_main);
        warps[thread / kWarpSize].live |= 1u << thread % kWarpSize;
        ready[thread] = thread;
    }
    ready_count = live_count = thread_count;

    static unsigned char untouched[kSharedMarginBytes];
    if (!untouched[0]) fill_with_garbage(untouched, sizeof untouched);
    memcpy(margin, untouched, sizeof untouched);
    run_next(host);
    if (memcmp(margin, untouched, sizeof untouched))
        fail({}, "the block wrote past its %u bytes of dynamic shared memory; pass more as shared_mem", used);
}

static u64 greatest_common_divisor(u64 a, u64 b) { return b ? greatest_common_divisor(b, a % b) : a; }

static void run_grid() {
    const u64 count = (u64)launch->grid.x * launch->grid.y * launch->grid.z;
    // A stride with no factor in common with the count visits every block once, and needs no table.
    u64 id = 0, stride = 1;
    if (random_state) {
        id = draw(~0u) % count;
        for (stride = draw(~0u) % count; greatest_common_divisor(stride, count) != 1;) ++stride;
    }
    for (u64 done = 0; done < count; ++done, id = (id + stride) % count) run_block(id);
}

static void flush_denormals() {
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__)
    u64 control;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    asm volatile("msr fpcr, %0" : : "r"(control | 1 << 24));
#endif
}

static void run_guarded() {
    static char signal_stack[1 << 17];
    stack_t ours = {}, theirs;
    ours.ss_sp = signal_stack, ours.ss_size = sizeof signal_stack;
    sigaltstack(&ours, &theirs);
    struct sigaction action = {}, previous[kSignalCount];
    action.sa_sigaction = on_signal, action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (int i = 0; i < kSignalCount; ++i) sigaction(kSignals[i], &action, &previous[i]);
    fenv_t environment;
    fegetenv(&environment);

    if (!sigsetjmp(abandon, 1)) {
        if (launch->kernel->flushes_denormals) flush_denormals();
        run_grid();
    }

    fesetenv(&environment);
    for (int i = 0; i < kSignalCount; ++i) sigaction(kSignals[i], &previous[i], nullptr);
    sigaltstack(&theirs, nullptr);
}

}  // namespace emu

// Not re-entrant. `*message` explains any outcome but Finished.
extern "C" emu::Outcome emu_launch(const emu::Launch* request, const char** message) {
    using namespace emu;
    *message = "there is no memory for the threads' stacks";
    if (!stacks && !allocate_stacks()) return Outcome::Fault;
    launch = request;
    state = launch->kernel->state;
    state->scheduler = &scheduler;
    state->grid_size = launch->grid, state->block_size = launch->block;
    state->turns_before_yield = kTurnsBeforeYield;
    thread_count = launch->block.x * launch->block.y * launch->block.z;
    for (u32 id = 0; id < thread_count; ++id) threads[id].index = unflatten(id, launch->block);
    random_state = launch->seed * 0x9e3779b97f4a7c15;
    limit_s = launch->block_limit_s;
    yields = 0;
    outcome = Outcome::Finished;
    run_guarded();
    fflush(stdout);
    *message = report;
    return outcome;
}
