// Atomics, fences, and loads and stores with cache hints. One thread runs at a time and gives way
// only at known points, so plain operations are atomic.
#pragma once

#define EMU_LOAD(name) template <class T> EMU_INLINE T name(const T* from) { return *from; }
EMU_LOAD(__ldg) EMU_LOAD(__ldca) EMU_LOAD(__ldcg) EMU_LOAD(__ldcs) EMU_LOAD(__ldcv) EMU_LOAD(__ldlu)
#undef EMU_LOAD

#define EMU_STORE(name) template <class T> EMU_INLINE void name(T* to, emu::Same<T> value) { *to = value; }
EMU_STORE(__stcg) EMU_STORE(__stcs) EMU_STORE(__stwb) EMU_STORE(__stwt)
#undef EMU_STORE

// They report their access themselves, as an atomic one at the line of their call.
#define EMU_ATOMIC_FUNCTION template <class T> EMU_UNCHECKED __attribute__((noinline))
#define EMU_ATOMIC_AS(name, result)                                \
    EMU_ATOMIC_FUNCTION T name(T* at, emu::Same<T> value) {        \
        EMU_ACCESS(at, sizeof(T), emu::kAtomic | emu::kWrite);     \
        const T old = *at;                                         \
        *at = result;                                              \
        return old;                                                \
    }
#define EMU_ATOMIC(name, result) \
    EMU_ATOMIC_AS(name, result) EMU_ATOMIC_AS(name##_block, result) EMU_ATOMIC_AS(name##_system, result)
EMU_ATOMIC(atomicAdd, old + value)
// Of the 64-bit integers, a GPU adds to unsigned long long alone.
void atomicAdd(long*, long) = delete;
void atomicAdd(long long*, long long) = delete;
void atomicAdd(unsigned long*, unsigned long) = delete;
EMU_ATOMIC(atomicSub, old - value)
EMU_ATOMIC(atomicExch, value)
// A GPU has no atomic minimum or maximum of floats, so `| 0` refuses them.
EMU_ATOMIC(atomicMin, (value < old ? value : old) | 0)
EMU_ATOMIC(atomicMax, (value > old ? value : old) | 0)
EMU_ATOMIC(atomicAnd, old & value)
EMU_ATOMIC(atomicOr, old | value)
EMU_ATOMIC(atomicXor, old ^ value)
EMU_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
EMU_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
#undef EMU_ATOMIC
#undef EMU_ATOMIC_AS

#define EMU_CAS(name)                                                                      \
    EMU_ATOMIC_FUNCTION T name(T* at, emu::Same<T> expected, emu::Same<T> value) {         \
        EMU_ACCESS(at, sizeof(T), emu::kAtomic | emu::kWrite);                             \
        const T old = *at;                                                                 \
        if ((old ^ expected) == 0) *at = value;                                            \
        return old;                                                                        \
    }
EMU_CAS(atomicCAS) EMU_CAS(atomicCAS_block) EMU_CAS(atomicCAS_system)
#undef EMU_CAS
#undef EMU_ATOMIC_FUNCTION

inline void __threadfence(emu::Site site = emu::here()) { emu::state.scheduler->fence(site); }
inline void __threadfence_block(emu::Site site = emu::here()) { __threadfence(site); }
inline void __threadfence_system(emu::Site site = emu::here()) { __threadfence(site); }
inline void __nanosleep(unsigned, emu::Site site = emu::here()) { emu::state.scheduler->yield(site); }
