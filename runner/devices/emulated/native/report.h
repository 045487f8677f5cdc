// What the scheduler has to say about a launch: the fault that ended it, and what it only suspects.
#pragma once
#include <dlfcn.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "../include/zoo_abi.h"

namespace emu {

static State* state;

// A file and line, or an offset in the module, which errors.py turns into those.
struct Place {
    char text[520] = "";

    Place() = default;
    Place(Site site) {
        if (site.file) snprintf(text, sizeof text, "@{%.480s:%d}", site.file, site.line);
    }
    Place(const void* return_address) {
        Dl_info module;
        if (dladdr(return_address, &module))
            snprintf(text, sizeof text, "@{%.480s+0x%llx}", module.dli_fname, (u64)return_address - 1 - (u64)module.dli_fbase);
    }
};

// About the thread that is running.
struct Message {
    char text[2000] = "";

    Message() = default;
    __attribute__((format(printf, 3, 4))) Message(const Place& place, const char* format, ...) {
        char what[1300];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(what, sizeof what, format, arguments);
        va_end(arguments);
        const Index block = state->block, thread = state->thread;
        snprintf(text, sizeof text, "%s%s%s [block (%u,%u,%u), thread (%u,%u,%u)]", place.text,
                 *place.text ? ": " : "", what, block.x, block.y, block.z, thread.x, thread.y, thread.z);
    }
};

// What is undefined, and harmless as long as the value is not used. errors.py repeats this order.
enum class Suspicion { Race, Shuffle, Unset, Barrier, Count };

static sigjmp_buf abandon;
static Outcome outcome;
static Message report, suspicions[int(Suspicion::Count)];

[[noreturn]] static void stop(Outcome why, const Message& message) {
    outcome = why;
    report = message;
    siglongjmp(abandon, 1);
}

template <class... Arguments> [[noreturn]] static void fail(const Place& place, const char* format, Arguments... all) {
    stop(Outcome::Fault, Message(place, format, all...));
}

[[noreturn]] static void give_up(const char* lacking, Site site) {
    Message message;
    snprintf(message.text, sizeof message.text, "%s (%s)", lacking, Place(site).text);
    stop(Outcome::NotEmulated, message);
}

static bool is_suspected(Suspicion kind) { return *suspicions[int(kind)].text; }
static void suspect(Suspicion kind, const Message& message) { suspicions[int(kind)] = message; }

}  // namespace emu
