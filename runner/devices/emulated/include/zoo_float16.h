// 16-bit floats and pairs of them, for cuda_fp16.h and cuda_bf16.h. Arithmetic is done in a wider
// type and rounded once.
#pragma once

namespace emu {

template <bool> struct If {};
template <> struct If<true> : Identity<void> {};
template <bool condition> using Only = typename If<condition>::type;

// M bits of mantissa: 10 for a half, 7 for a bfloat16.
template <int M> struct Float16 {
    static constexpr int kBias = (1 << (14 - M)) - 1;
    static constexpr u32 kInfinity = 0x7fff >> M << M;
    unsigned short bits;

    Float16() = default;
    template <class T, class = Only<!__is_class(T)>, class = decltype(T() * 1.0)>
    Float16(T value) : bits(rounded(value)) {}

    static unsigned short rounded(double value) {
        const u64 raw = bits_as<u64>(value);
        const u32 sign = raw >> 48 & 0x8000;
        const int exponent = int(raw >> 52 & 0x7ff) - 1023 + kBias;
        if (value != value) return 0x7fff;
        if (exponent > 2 * kBias) return sign | kInfinity;
        const int dropped = 52 - M + (exponent < 1 ? 1 - exponent : 0);
        if (dropped > 53) return sign;
        const u64 mantissa = (raw & ((1ull << 52) - 1)) | 1ull << 52;
        const u64 to_even = (1ull << (dropped - 1)) - 1 + (mantissa >> dropped & 1);
        return sign | ((exponent < 1 ? 0 : (exponent - 1) << M) + ((mantissa + to_even) >> dropped));
    }

    operator float() const {
        if (M == 7) return bits_as<float>(u32(bits) << 16);
        const u32 size = bits & 0x7fff, sign = u32(bits & 0x8000) << 16;
        if (size < 1u << M) return bits_as<float>(sign | bits_as<u32>(size * 0x1p-24f));
        return bits_as<float>(sign | ((size << 13) + (size >= kInfinity ? 224u << 23 : 112u << 23)));
    }

    using H = Float16;
    friend H operator+(H a) { return a; }
    friend H operator-(H a) { return -(float)a; }
    friend H __hneg(H a) { return -a; }
    friend H __habs(H a) { return fabsf(a); }
    friend H __hmax(H a, H b) { return fmaxf(a, b); }
    friend H __hmin(H a, H b) { return fminf(a, b); }
    friend H __hfma(H a, H b, H c) { return fma((double)a, (double)b, (double)c); }
    friend bool __hisnan(H a) { return isnan((float)a); }
    friend int __hisinf(H a) { return isinf((float)a) ? ((float)a < 0 ? -1 : 1) : 0; }

#define EMU_ARITHMETIC(name, op)                                       \
    friend H operator op(H a, H b) { return (double)a op (double)b; }  \
    friend H& operator op##=(H& a, H b) { return a = a op b; }         \
    friend H __h##name(H a, H b) { return a op b; }                    \
    friend H __h##name##_rn(H a, H b) { return a op b; }
    EMU_ARITHMETIC(add, +) EMU_ARITHMETIC(sub, -) EMU_ARITHMETIC(mul, *) EMU_ARITHMETIC(div, /)
#undef EMU_ARITHMETIC

#define EMU_COMPARISON(name, op)                                        \
    friend bool operator op(H a, H b) { return (float)a op (float)b; }  \
    friend bool __h##name(H a, H b) { return a op b && !__hisnan(a) && !__hisnan(b); }
    EMU_COMPARISON(eq, ==) EMU_COMPARISON(ne, !=) EMU_COMPARISON(lt, <)
    EMU_COMPARISON(le, <=) EMU_COMPARISON(gt, >) EMU_COMPARISON(ge, >=)
#undef EMU_COMPARISON

#define EMU_FUNCTIONS(F) \
    F(ceil) F(cos) F(exp) F(exp2) F(exp10) F(floor) F(log) F(log2) F(log10) F(rint) F(rsqrt) \
    F(sin) F(sqrt) F(tanh) F(trunc)
#define EMU_FUNCTION(name) friend H h##name(H a) { return name##f(a); }
    EMU_FUNCTIONS(EMU_FUNCTION)
#undef EMU_FUNCTION
    friend H hrcp(H a) { return 1 / (float)a; }
};

template <class H> struct alignas(4) Pair {
    H x, y;

    using P = Pair;
    friend P operator+(P a) { return a; }
    friend P operator-(P a) { return {-a.x, -a.y}; }
    friend P __hneg2(P a) { return -a; }
    friend P __habs2(P a) { return {__habs(a.x), __habs(a.y)}; }
    friend P __hmax2(P a, P b) { return {__hmax(a.x, b.x), __hmax(a.y, b.y)}; }
    friend P __hmin2(P a, P b) { return {__hmin(a.x, b.x), __hmin(a.y, b.y)}; }
    friend P __hfma2(P a, P b, P c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }
    friend P __lowhigh2highlow(P a) { return {a.y, a.x}; }
    friend float __low2float(P a) { return a.x; }
    friend float __high2float(P a) { return a.y; }
    friend bool operator==(P a, P b) { return a.x == b.x && a.y == b.y; }

#define EMU_ARITHMETIC(name, op)                                         \
    friend P operator op(P a, P b) { return {a.x op b.x, a.y op b.y}; }  \
    friend P& operator op##=(P& a, P b) { return a = a op b; }           \
    friend P name(P a, P b) { return a op b; }
    EMU_ARITHMETIC(__hadd2, +) EMU_ARITHMETIC(__hsub2, -)
    EMU_ARITHMETIC(__hmul2, *) EMU_ARITHMETIC(__h2div, /)
#undef EMU_ARITHMETIC

#define EMU_COMPARISON(name) \
    friend P __h##name##2(P a, P b) { return {__h##name(a.x, b.x), __h##name(a.y, b.y)}; }
    EMU_COMPARISON(eq) EMU_COMPARISON(ne) EMU_COMPARISON(lt)
    EMU_COMPARISON(le) EMU_COMPARISON(gt) EMU_COMPARISON(ge)
#undef EMU_COMPARISON

#define EMU_FUNCTION(name) friend P h2##name(P a) { return {h##name(a.x), h##name(a.y)}; }
    EMU_FUNCTIONS(EMU_FUNCTION) EMU_FUNCTION(rcp)
#undef EMU_FUNCTION
#undef EMU_FUNCTIONS
};

}  // namespace emu

// The conversions, whose names differ between the two types by one word.
#define EMU_FLOAT16_CONVERSIONS(name, H, P)                                                \
    inline H __float2##name(float a) { return a; }                                         \
    inline H __float2##name##_rn(float a) { return a; }                                    \
    inline H __double2##name(double a) { return a; }                                       \
    inline H __int2##name##_rn(int a) { return a; }                                        \
    inline H __uint2##name##_rn(unsigned a) { return a; }                                  \
    inline float __##name##2float(H a) { return a; }                                       \
    inline int __##name##2int_rn(H a) { return __float2int_rn(a); }                        \
    inline int __##name##2int_rz(H a) { return __float2int_rz(a); }                        \
    inline short __##name##_as_short(H a) { return a.bits; }                               \
    inline unsigned short __##name##_as_ushort(H a) { return a.bits; }                     \
    inline H __short_as_##name(short a) { return emu::bits_as<H>(a); }                     \
    inline H __ushort_as_##name(unsigned short a) { return emu::bits_as<H>(a); }           \
    inline P make_##name##2(H a, H b) { return {a, b}; }                                   \
    inline P __halves2##name##2(H a, H b) { return {a, b}; }                               \
    inline P __##name##2##name##2(H a) { return {a, a}; }                                  \
    inline P __float2##name##2_rn(float a) { return {a, a}; }                              \
    inline P __floats2##name##2_rn(float a, float b) { return {a, b}; }                    \
    inline P __float22##name##2_rn(float2 a) { return {a.x, a.y}; }                        \
    inline float2 __##name##22float2(P a) { return {a.x, a.y}; }                           \
    inline H __low2##name(P a) { return a.x; }                                             \
    inline H __high2##name(P a) { return a.y; }                                            \
    inline P __low2##name##2(P a) { return {a.x, a.x}; }                                   \
    inline P __high2##name##2(P a) { return {a.y, a.y}; }                                  \
    inline P __lows2##name##2(P a, P b) { return {a.x, b.x}; }                             \
    inline P __highs2##name##2(P a, P b) { return {a.y, b.y}; }
