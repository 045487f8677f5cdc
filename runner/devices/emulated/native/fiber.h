// A stack and a way to switch to it. swapcontext makes a system call on every switch, so it
// serves only where there is no assembly version.
#pragma once
#include <stddef.h>
#include <string.h>

#if !defined(EMU_UCONTEXT) && (defined(__x86_64__) || defined(__aarch64__))

#ifdef __APPLE__
#define EMU_SWITCH_LABEL "_emu_switch:\n"
#else
#define EMU_SWITCH_LABEL "emu_switch:\n"
#endif

// Pushes the callee-saved registers, exchanges stack pointers, and pops the other fiber's.
extern "C" __attribute__((visibility("hidden"))) void emu_switch(void** save, void* resume);

#ifdef __x86_64__
asm(".text\n.p2align 4\n" EMU_SWITCH_LABEL
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
    "ret\n");
// The last word stands for the return address that a call would have pushed.
constexpr size_t kFrameWords = 8, kEntryWord = 6;
#else
asm(".text\n.p2align 4\n" EMU_SWITCH_LABEL
    "sub sp, sp, #160\n"
    "stp x19, x20, [sp]\n stp x21, x22, [sp, #16]\n stp x23, x24, [sp, #32]\n"
    "stp x25, x26, [sp, #48]\n stp x27, x28, [sp, #64]\n stp x29, x30, [sp, #80]\n"
    "stp d8, d9, [sp, #96]\n stp d10, d11, [sp, #112]\n"
    "stp d12, d13, [sp, #128]\n stp d14, d15, [sp, #144]\n"
    "mov x2, sp\n str x2, [x0]\n mov sp, x1\n"
    "ldp x19, x20, [sp]\n ldp x21, x22, [sp, #16]\n ldp x23, x24, [sp, #32]\n"
    "ldp x25, x26, [sp, #48]\n ldp x27, x28, [sp, #64]\n ldp x29, x30, [sp, #80]\n"
    "ldp d8, d9, [sp, #96]\n ldp d10, d11, [sp, #112]\n"
    "ldp d12, d13, [sp, #128]\n ldp d14, d15, [sp, #144]\n"
    "add sp, sp, #160\n ret\n");
constexpr size_t kFrameWords = 20, kEntryWord = 11;
#endif

struct Fiber {
    void* stack_pointer;

    // `entry` must never return, and the stack's end must be a multiple of 16.
    void start(char* stack, size_t bytes, void (*entry)()) {
        void** frame = reinterpret_cast<void**>(stack + bytes) - kFrameWords;
        memset(frame, 0, kFrameWords * sizeof(void*));
        frame[kEntryWord] = reinterpret_cast<void*>(entry);
        stack_pointer = frame;
    }
    void switch_to(Fiber& next) { emu_switch(&stack_pointer, next.stack_pointer); }
};

#else
#include <ucontext.h>

struct Fiber {
    ucontext_t context;

    void start(char* stack, size_t bytes, void (*entry)()) {
        getcontext(&context);
        context.uc_stack.ss_sp = stack;
        context.uc_stack.ss_size = bytes;
        makecontext(&context, entry, 0);
    }
    void switch_to(Fiber& next) { swapcontext(&context, &next.context); }
};

#endif
