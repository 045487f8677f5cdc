// Runs a launch: its blocks one after another, with a fault reported instead of ending the process.
#include <fenv.h>
#include <signal.h>
#include <sys/mman.h>

#include "bounds.h"

namespace emu {

// launch.py repeats this layout.
struct Launch {
    const Kernel* kernel;
    void** arguments;
    Index grid, block;
    u32 dynamic_shared_bytes, shared_limit_bytes;
    u64 seed;
    double block_limit_s;
    // The size of the one argument that holds all the parameters of a <<<...>>> launch, or else zero.
    u64 closure_bytes;
};

constexpr size_t kStackBytes = 640 * 1024, kStackGuardBytes = 64 * 1024;
constexpr u64 kMaxStaticSharedBytes = 48 * 1024;
constexpr int kSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
constexpr int kSignalCount = sizeof kSignals / sizeof *kSignals;

static const Launch* launch;
static char* stacks;
static u64 static_shared_bytes, block_serial;
// Set while this thread runs a solution's host code, until that touches the device's memory.
static thread_local Message* host_fault;

static bool on_a_stack(const void* address) {
    return stacks && size_t((const char*)address - stacks) < kMaxThreads * kStackBytes;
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

static void claim_shared(void* start, u64 bytes, const char* name) {
    fill_with_garbage(start, bytes);
    add_shared_array(start, bytes, name, false);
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

static void stop_at(Outcome why, const char* message, Site site) {
    why == Outcome::Fault ? fail(site, "%s", message) : give_up(message, site);
}

// On a GPU, host code that follows a pointer to device memory crashes.
static void access_on_host(u64 address, u32 kind, const void* code) {
    if (!host_fault) return;
    if (const Region* array = region_at(address); array && array->is_device_only) {
        snprintf(host_fault->text, sizeof host_fault->text, "%s: host code %s %s, which is in the device's "
                 "memory; use a kernel, cudaMemcpy or cudaMemset", Place(code).text,
                 kind & kWrite ? "writes to" : "reads", array->name);
        host_fault = nullptr;
    }
}

static void access(u64 address, u64 bytes, u32 kind, const void* code) {
    if (!on_a_stack(__builtin_frame_address(0))) return access_on_host(address, kind, code);
    if (!on_a_stack((void*)address)) access_in_kernel(address, bytes, kind, code);
}

static void on_signal(int number, siginfo_t* info, void*) {
    if (number == SIGFPE) fail({}, "integer division by zero");
    if (number == SIGILL || number == SIGTRAP) fail({}, "illegal instruction");
    if (on_a_stack(info->si_addr)) fail({}, "stack overflow, or an access far outside a local array");
    fail(last_access, "illegal memory access at address %p, far from any array, or in one that is freed", info->si_addr);
}

static const Scheduler scheduler = {
    barrier, warp_operation, yield, fence, claim_shared, access, misaligned, stop_at, now_ns};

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
    shared_array_count = used_cells = pending_count = 0;
    order.block_started = order.barrier = ++order.now;
    const u32 used = launch->dynamic_shared_bytes;
    fill_with_garbage(state->dynamic_shared, used);
    add_shared_array(state->dynamic_shared, used, nullptr, true);
    for (u32 i = 0; i < state->module_shared_count; ++i) {
        const SharedRange& array = state->module_shared[i];
        fill_with_garbage(array.start, array.bytes);
        add_shared_array(array.start, array.bytes, array.name, false);
    }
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

    // For a compiler that cannot report accesses, and for what memcpy and memset do.
    static unsigned char untouched[4096];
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
    for (u64 done = 0; done < count; ++done, id = (id + stride) % count) {
        may_wait_for_blocks = launch->closure_bytes && done + 1 < count;
        run_block(id);
    }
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

// host.py sets it. It lies here so that a module finds it while its constructors run.
void* emu_host;

extern "C" const emu::Scheduler* emu_scheduler() { return &emu::scheduler; }

// They must stay until others take their place.
extern "C" void emu_use_regions(const emu::Region* regions, emu::u64 count) {
    emu::regions = regions, emu::regions_end = regions + count;
}

// Begins or ends the watch on this thread's host code. Returns what the last one found.
extern "C" const char* emu_watch_host(bool begins) {
    static emu::Message found;
    if (begins) *found.text = 0;
    emu::host_fault = begins ? &found : nullptr;
    return found.text;
}

// Of the last launch. It is empty if there was none of that kind.
extern "C" const char* emu_suspicion(int kind) { return emu::suspicions[kind].text; }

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
    order.launch_started = ++order.now;
    last_access = nullptr;
    parameter_words = launch->closure_bytes ? static_cast<const u64*>(launch->arguments[0]) : nullptr;
    parameter_words_end = parameter_words + launch->closure_bytes / 8;
    for (Message& suspicion : suspicions) *suspicion.text = 0;
    state->in_kernel = true;
    run_guarded();
    state->in_kernel = false;
    fflush(stdout);
    *message = report.text;
    return outcome;
}
