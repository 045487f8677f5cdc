// Checks each load and store of a kernel against the array that it is nearest to.
//
// Kernels are compiled with -fsanitize=thread and linked with no sanitizer, so that the compiler
// reports every access to the hooks in zoo_hooks.h, which pass it on to here.
#pragma once
#include "races.h"

namespace emu {

// An array, and the margins round it in which an access counts as meant for it. regions.py repeats this.
struct Region {
    u64 low, start, end, high;
    const char* name;
    bool is_device_only;
};

struct SharedArray : Region {
    Cell* cells;
    bool is_dynamic;
};

constexpr u32 kMaxSharedArrays = 256;
static SharedArray shared_arrays[kMaxSharedArrays];
static u32 shared_array_count, used_cells;
// Sorted, and apart from each other.
static const Region *regions, *regions_end;
// For a fault that only the system notices.
static const void* last_access;
static const u64 *parameter_words, *parameter_words_end;

static void add_shared_array(const void* start, u64 bytes, const char* name, bool is_dynamic) {
    const u64 at = (u64)start, cells = bytes / 4 + 1;
    if (shared_array_count == kMaxSharedArrays || used_cells + cells > sizeof shared_cells / sizeof(Cell)) return;
    shared_arrays[shared_array_count++] = {
        {at - kSharedMarginBytes, at, at + bytes, at + bytes + kSharedMarginBytes, name, true},
        shared_cells + used_cells, is_dynamic};
    used_cells += cells;
}

static const Region* region_at(u64 address) {
    const Region* first = regions;
    for (u64 count = regions_end - regions; count > 1; count -= count / 2)
        first = first[count / 2].low <= address ? first + count / 2 : first;
    return first != regions_end && address - first->low < first->high - first->low ? first : nullptr;
}

[[noreturn]] static void out_of_bounds(const Region& array, const char* name, const char* space, u64 address,
                                       u64 bytes, bool writes, const void* code) {
    stop(writes ? Outcome::WriteOutOfBounds : Outcome::ReadOutOfBounds,
         Message(code, "illegal memory access (out-of-bounds %s) to %s: it %s %s its %llu bytes of %s memory, "
                 "with %llu bytes at offset %lld", writes ? "write" : "read", name, writes ? "wrote" : "read",
                 address < array.start ? "before" : "past", array.end - array.start, space, bytes,
                 (long long)(address - array.start)));
}

// Calls `visit(word, access)` for each word that the access touches.
template <class Visit> static void each_word(u64 address, u64 bytes, u32 kind, const void* code, Visit visit) {
    for (u64 word = address & ~3ull, end = address + bytes; word < end; word += 4) {
        const u32 from = address > word ? address - word : 0, to = end - word < 4 ? end - word : 4;
        const unsigned char touched = (1 << to) - (1 << from);
        visit((const u32*)word, Access{order.now, code, (unsigned short)current, touched, kind <= kWrite});
    }
}

// The first to read garbage is the one to blame. Others may have copied it from there.
static void check_is_set(const u32* word, const Region& array, const char* name, const void* code) {
    if (*word == kGarbage && !is_suspected(Suspicion::Unset))
        suspect(Suspicion::Unset, Message(code, "it reads %s at offset %llu, which nothing has set", name,
                                          (u64)word - array.start));
}

static void access_shared(const SharedArray& array, u64 address, u64 bytes, u32 kind, const void* code) {
    const char* name = array.is_dynamic ? state->dynamic_shared_name : array.name;
    if (address < array.start || address + bytes > array.end)
        out_of_bounds(array, name, array.is_dynamic ? "dynamic shared" : "shared", address, bytes, kind & kWrite, code);
    if (kind & kVolatile) wait_for_warp(code);
    each_word(address, bytes, kind, code, [&](const u32* word, const Access& now) {
        Cell& cell = array.cells[((u64)word - array.start) / 4];
        if (kind & kWrite) return note_write(cell, word, now, name, true);
        note_read(cell, word, now, name, true);
        check_is_set(word, array, name, code);
    });
}

// Memory that nobody registered may be the module's own, or come from a kernel's malloc. But if a
// parameter points straight at it, it is the host's.
static void access_unknown(u64 address, const void* code) {
    if (address - (u64)parameter_words < 4096) return;
    Dl_info module;
    for (const u64* word = parameter_words; word < parameter_words_end; ++word)
        if (address - *word < 64 && *word >> 24 && !dladdr((void*)address, &module))
            fail(code, "illegal memory access through a pointer to the host's memory; use cudaMalloc and cudaMemcpy");
}

static void access_in_kernel(u64 address, u64 bytes, u32 kind, const void* code) {
    last_access = code;
    for (const SharedArray* array = shared_arrays; array < shared_arrays + shared_array_count; ++array)
        if (address - array->low < array->high - array->low) return access_shared(*array, address, bytes, kind, code);
    polls_global_memory |= kind > kWrite;
    const Region* array = region_at(address);
    if (!array) return access_unknown(address, code);
    if (address < array->start || address + bytes > array->end)
        out_of_bounds(*array, array->name, "global", address, bytes, kind & kWrite, code);
    each_word(address, bytes, kind, code, [&](const u32* word, const Access& now) {
        Cell& cell = global_cells[(u64)word / 4 % kGlobalCells];
        (kind & kWrite ? note_write : note_read)(cell, word, now, array->name, false);
        if (kind != kWrite) check_is_set(word, *array, array->name, code);
    });
}

}  // namespace emu
