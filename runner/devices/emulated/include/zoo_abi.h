// What a compiled kernel and the scheduler know of each other.
#pragma once

namespace emu {

using u32 = unsigned int;
using u64 = unsigned long long;

constexpr u32 kWarpSize = 32;
// The most that any GPU offers a block, and the margin on each side of a shared array.
constexpr u32 kMaxSharedBytes = 227 * 1024;
constexpr u32 kSharedMarginBytes = 64 * 1024;

struct Index {
    u32 x, y, z;
};

// As a default argument, `here()` gives the place of the call.
struct Site {
    const char* file;
    int line;
};
constexpr Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
}

enum class WarpOp : u32 {
    Sync, Shuffle, Ballot, MatchAny, MatchAll, Add, Min, Max, And, Or, Xor, ActiveMask, Lockstep
};

// errors.py repeats these values.
enum class Outcome : int { Finished, Fault, NotEmulated, ReadOutOfBounds, WriteOutOfBounds, Race };

// The bits that describe an access to memory.
constexpr u32 kRead = 0, kWrite = 1, kVolatile = 2, kAtomic = 4;

struct Scheduler {
    // Returns how many threads arrived with a true predicate.
    u32 (*barrier)(bool predicate, Site);
    u64 (*warp)(WarpOp, u32 mask, u64 value, u32 source_lane, Site);
    void (*yield)(Site);
    void (*fence)(Site);
    void (*claim_shared)(void* start, u64 bytes, const char* name);
    void (*access)(u64 address, u64 bytes, u32 kind, const void* return_address);
    void (*misaligned)(const void* address, u64 alignment, Site);
    void (*stop)(Outcome, const char* message, Site);
    u64 (*now_ns)();
};

// A variable in shared memory that is declared outside any function.
struct SharedRange {
    void* start;
    u64 bytes;
    const char* name;
};

// One for each compiled module. The scheduler writes it and the kernel reads it.
struct State {
    Index thread, block, block_size, grid_size;
    u32 lane;
    int turns_before_yield;
    u64 block_serial;
    const Scheduler* scheduler;
    bool in_kernel;
    const char* dynamic_shared_name;
    u32 module_shared_count;
    SharedRange module_shared[256];
    unsigned char margin[kSharedMarginBytes];
    alignas(1024) unsigned char dynamic_shared[kMaxSharedBytes + kSharedMarginBytes];
};

// `kind` is 'p' for a pointer, 'i' for an integer, 'f' for a float or double, else 's'.
struct Parameter {
    u32 bytes, kind;
};

struct Kernel {
    void (*call)(void** arguments);
    State* state;
    const Parameter* parameters;
    u32 parameter_count;
    bool flushes_denormals;
};

}  // namespace emu
