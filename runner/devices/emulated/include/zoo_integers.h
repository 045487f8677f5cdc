// Integer functions and bit intrinsics.
#pragma once

#define EMU_MIN_MAX(R, A, B)                                     \
    inline R min(A a, B b) { return (R)a < (R)b ? (R)a : (R)b; } \
    inline R max(A a, B b) { return (R)a > (R)b ? (R)a : (R)b; }
#define EMU_INTEGER(T)                              \
    EMU_MIN_MAX(T, T, T)                            \
    EMU_MIN_MAX(unsigned T, unsigned T, T)          \
    EMU_MIN_MAX(unsigned T, T, unsigned T)          \
    EMU_MIN_MAX(unsigned T, unsigned T, unsigned T)
EMU_INTEGER(int)
EMU_INTEGER(long)
EMU_INTEGER(long long)
#undef EMU_INTEGER
#undef EMU_MIN_MAX

inline unsigned umin(unsigned a, unsigned b) { return min(a, b); }
inline unsigned umax(unsigned a, unsigned b) { return max(a, b); }
inline long long llmin(long long a, long long b) { return min(a, b); }
inline long long llmax(long long a, long long b) { return max(a, b); }
inline emu::u64 ullmin(emu::u64 a, emu::u64 b) { return min(a, b); }
inline emu::u64 ullmax(emu::u64 a, emu::u64 b) { return max(a, b); }
#ifndef EMU_HOSTED
inline long labs(long a) { return a < 0 ? -a : a; }
inline long long llabs(long long a) { return labs(a); }
inline int abs(int a) { return labs(a); }
inline long abs(long a) { return labs(a); }
inline long long abs(long long a) { return labs(a); }
#endif

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(emu::u64 x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }

inline emu::u64 __brevll(emu::u64 x) {
    x = (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
    x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
    x = (x & 0x0f0f0f0f0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0f);
    return __builtin_bswap64(x);
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }

// The position of the offset-th set bit, counted from `base` in the direction of offset's sign.
inline unsigned __fns(unsigned mask, unsigned base, int offset) {
    if (offset == 0) return mask >> base & 1 ? base : ~0u;
    const int step = offset > 0 ? 1 : -1;
    for (unsigned bit = base; bit < 32; bit += step)
        if (mask >> bit & 1 && (offset -= step) == 0) return bit;
    return ~0u;
}

inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
    const emu::u64 bytes = (emu::u64)y << 32 | x;
    unsigned result = 0;
    for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
    return ((emu::u64)high << 32 | low) << min(shift, 32u) >> 32;
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
    return ((emu::u64)high << 32 | low) >> min(shift, 32u);
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
    return __funnelshift_lc(low, high, shift & 31);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return __funnelshift_rc(low, high, shift & 31);
}

inline int __mulhi(int a, int b) { return (long long)a * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (emu::u64)a * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
inline emu::u64 __umul64hi(emu::u64 a, emu::u64 b) { return (unsigned __int128)a * b >> 64; }
inline int __mul24(int a, int b) { return (a << 8 >> 8) * (b << 8 >> 8); }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline int __hadd(int a, int b) { return ((long long)a + b) >> 1; }
inline int __rhadd(int a, int b) { return ((long long)a + b + 1) >> 1; }
inline unsigned __uhadd(unsigned a, unsigned b) { return ((emu::u64)a + b) >> 1; }
inline unsigned __urhadd(unsigned a, unsigned b) { return ((emu::u64)a + b + 1) >> 1; }
inline unsigned __sad(int a, int b, unsigned c) { return max(a, b) - min(a, b) + c; }
inline unsigned __usad(unsigned a, unsigned b, unsigned c) { return max(a, b) - min(a, b) + c; }

inline int __dp4a(char4 a, char4 b, int c) { return c + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
inline unsigned __dp4a(uchar4 a, uchar4 b, unsigned c) {
    return c + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
}
inline int __dp4a(int a, int b, int c) {
    return __dp4a(emu::bits_as<char4>(a), emu::bits_as<char4>(b), c);
}
inline unsigned __dp4a(unsigned a, unsigned b, unsigned c) {
    return __dp4a(emu::bits_as<uchar4>(a), emu::bits_as<uchar4>(b), c);
}
