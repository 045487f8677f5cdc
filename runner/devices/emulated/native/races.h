// Finds accesses of two threads to one place, with a write among them and no barrier between them.
//
// Each word of shared memory has a cell that holds its last write and two of its readers. Global
// memory shares a small table of cells. Whatever is forgotten can hide a race, but never invent one.
//
// Right code has races too: threads store the same flag, or read a value that they then discard.
// So a write that changes nothing is no write, and only two kinds of race end the launch: one between
// warps on shared memory, and an update such as `sum += x` that would be lost on a GPU. The others
// are suspicions, which the runner shows if the output turns out wrong.
#pragma once
#include "block.h"

namespace emu {

struct Access {
    u64 time;
    const void* code;
    unsigned short thread;
    unsigned char bytes;  // a bit for each byte of the word
    bool is_plain;        // neither atomic nor volatile
};

struct Cell {
    const u32* word;
    Access write, reads[2];
};

// The compiler reports a store before it is made, so it is judged when its thread next gives way.
struct PendingWrite {
    Cell* cell;
    const u32* word;
    u32 old;
    Access access;
    const char* array;
    bool is_shared;
};

constexpr u32 kGlobalCells = 1 << 16, kMaxPendingWrites = 1024;
static Cell shared_cells[kMaxSharedBytes / 2], global_cells[kGlobalCells];
static PendingWrite pending_writes[kMaxPendingWrites];
static u32 pending_count;

static bool in_another_block(const Access& access) { return access.time < order.block_started; }

static bool races_with(const Access& earlier, const Access& now, bool is_shared) {
    if (!(earlier.bytes & now.bytes) || !(earlier.is_plain || now.is_plain)) return false;
    // A fence is how threads hand data over with no barrier, so what came before one is let pass.
    if (earlier.time < order.launch_started || earlier.time < order.fence) return false;
    if (in_another_block(earlier)) return !is_shared;
    if (earlier.time < order.barrier || earlier.thread == now.thread) return false;
    return earlier.thread / kWarpSize != now.thread / kWarpSize ||
           earlier.time >= threads[earlier.thread].last_warp_operation ||
           earlier.time >= threads[now.thread].last_warp_operation;
}

struct Rival {
    char text[80];

    explicit Rival(const Access& access) {
        const Index index = threads[access.thread].index;
        snprintf(text, sizeof text, "thread (%u,%u,%u)%s", index.x, index.y, index.z,
                 in_another_block(access) ? " of another block" : "");
    }
};

static void found_race(const Access& now, const char* does, const Access& earlier, const char* did,
                       const char* array, bool is_shared, bool one_reads) {
    const bool same_warp = earlier.thread / kWarpSize == now.thread / kWarpSize;
    const bool is_fatal = is_shared && one_reads && !same_warp && now.is_plain && earlier.is_plain;
    if (!is_fatal && is_suspected(Suspicion::Race)) return;
    const char* remedy = in_another_block(earlier) ? "in the same launch"
                         : same_warp               ? "with no __syncwarp or __syncthreads barrier between them"
                                                   : "with no __syncthreads barrier between them";
    const Message message(now.code, "data race on %s: this thread %s what %s %s at %s, %s", array, does,
                          Rival(earlier).text, did, Place(earlier.code).text, remedy);
    is_fatal ? stop(Outcome::Race, message) : suspect(Suspicion::Race, message);
}

static bool is_own(const Access& access) { return access.thread == current && !in_another_block(access); }

static void judge(const PendingWrite& write) {
    Cell& cell = *write.cell;
    if (cell.word != write.word) return;
    const Access& now = write.access;
    const bool follows_a_write = races_with(cell.write, now, write.is_shared);
    // An atomic counts even so: adding to a poisoned output changes nothing.
    if (*write.word == write.old && now.is_plain) {
        if (follows_a_write) cell.write = {};  // the value is now as much this thread's
        return;
    }
    for (const Access& read : cell.reads) {
        if (follows_a_write && is_own(read) && read.time >= cell.write.time && read.bytes & now.bytes &&
            now.is_plain && cell.write.is_plain)
            stop(Outcome::Race, Message(now.code, "data race on %s: this thread and %s at %s both update one "
                                        "element, so a GPU would lose an update; use an atomic or a barrier",
                                        write.array, Rival(cell.write).text, Place(cell.write.code).text));
        if (races_with(read, now, write.is_shared))
            found_race(now, "overwrites", read, "read", write.array, write.is_shared, true);
    }
    if (follows_a_write) found_race(now, "overwrites", cell.write, "wrote", write.array, write.is_shared, false);
    cell.write = now;
}

static void judge_writes() {
    const u32 count = pending_count;
    pending_count = 0;
    for (u32 i = 0; i < count; ++i) judge(pending_writes[i]);
}

static void note_write(Cell& cell, const u32* word, const Access& now, const char* array, bool is_shared) {
    if (cell.word != word) cell = {word};
    if (pending_count == kMaxPendingWrites) judge_writes();
    pending_writes[pending_count++] = {&cell, word, *word, now, array, is_shared};
}

static void note_read(Cell& cell, const u32* word, const Access& now, const char* array, bool is_shared) {
    if (cell.word != word) {
        if (!is_shared) return;
        cell = {word};
    }
    if (races_with(cell.write, now, is_shared)) {
        for (u32 i = 0; i < pending_count; ++i)
            if (pending_writes[i].word == word) return;  // it reads what it wrote itself
        found_race(now, "reads", cell.write, "wrote", array, is_shared, true);
    }
    // The second reader is of another warp, if there is one.
    const Access& last = cell.reads[0];
    if (last.thread != now.thread &&
        (last.thread / kWarpSize != now.thread / kWarpSize || cell.reads[1].time < order.barrier))
        cell.reads[1] = last;
    cell.reads[0] = now;
}

}  // namespace emu
